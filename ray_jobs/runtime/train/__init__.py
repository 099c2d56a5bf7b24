"""Runs any training task on Ray Train."""
