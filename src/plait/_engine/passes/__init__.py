"""Makes a program of a trace: hoists work on weights, adds the backward pass, and removes waste."""
