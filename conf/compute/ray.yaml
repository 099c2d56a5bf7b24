# Ray, however little data there is.
ray_from_mb: 0
