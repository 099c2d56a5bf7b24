"""Trains the nets of a ganglion model, and calibrates its final score."""
