"""The task `handwriting`."""
