"""Turns a program into the instructions and records that the core reads."""
