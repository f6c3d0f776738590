"""The ingot-serve command. Only private_ray.start_ray() is for importing."""
