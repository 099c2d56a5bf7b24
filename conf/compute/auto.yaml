# Less data than this is done before Ray could have started. A running cluster is always used.
ray_from_mb: 1000
