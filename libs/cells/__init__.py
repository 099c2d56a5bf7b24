"""Segments layers and detects cells as points, for any tissue and any kind of cell."""
