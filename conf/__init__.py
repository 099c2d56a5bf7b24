"""Hydra configs: a file per job, and the schemas that check them."""
