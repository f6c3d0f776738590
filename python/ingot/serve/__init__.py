"""The ingot-serve command. Nothing in here is for importing."""
