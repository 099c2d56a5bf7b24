"""Runs a job's tasks on threads or on Ray."""
