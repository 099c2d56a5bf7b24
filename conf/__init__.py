"""Holds a Hydra config file for each job, and the schemas that check them."""
