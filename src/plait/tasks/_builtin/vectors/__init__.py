"""The task `vectors`: word vectors from plain text."""
