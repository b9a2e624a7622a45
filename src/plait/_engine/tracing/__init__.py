"""Runs the body of an op or a block on stand-ins, and writes down its calls."""
