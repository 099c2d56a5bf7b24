"""Trains the nets that map layers and detect cells, for any kind of cell."""
