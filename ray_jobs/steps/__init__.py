"""Holds the steps that several commands of one task share."""
