"""The reference executor, which runs each call at once in NumPy."""
