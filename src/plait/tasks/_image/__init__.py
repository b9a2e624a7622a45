"""The task `image`."""
