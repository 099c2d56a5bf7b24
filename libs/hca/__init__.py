"""Hierarchical contextual analysis: the search for ganglion cells."""
