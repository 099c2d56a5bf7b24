"""Has a module per command, which reads the config, runs the work and writes the results."""
