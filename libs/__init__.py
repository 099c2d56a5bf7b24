"""The science, as plain functions and small classes. Imports neither Ray nor Hydra."""
