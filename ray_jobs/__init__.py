"""A module per command: read the config, lay the work out on Ray, write the results."""
