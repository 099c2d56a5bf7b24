"""Stores the cases that pathologists review, with their scores, signatures and marks."""
