"""Reads nCounter lanes from the files that they come in."""
