"""Defines, trains and exports the neural nets, and runs them on a CPU or a GPU."""
