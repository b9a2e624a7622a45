"""Finds what a block's Python reads, so that a trace is used only while all of that is unchanged."""
