"""What happens to recorded tensors: asking for their values, `map`, profiles and gradient checks."""
