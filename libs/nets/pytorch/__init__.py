"""Holds all that needs PyTorch: the nets, their training and their export."""
