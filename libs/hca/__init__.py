"""Searches slides for ganglion cells by hierarchical contextual analysis (HCA)."""
