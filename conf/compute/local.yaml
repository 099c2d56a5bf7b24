# Threads of this process. Training still needs Ray.
ray_from_mb: null
