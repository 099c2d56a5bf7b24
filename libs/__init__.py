"""Holds the science, as plain functions and small classes. It imports neither Ray nor Hydra."""
