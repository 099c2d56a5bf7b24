"""Neural nets: their shape, their training, and running them on a CPU or a GPU."""
