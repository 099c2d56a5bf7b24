"""Measures a ganglion search against labelled slides."""
