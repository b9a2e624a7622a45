"""Pictures as `image` and `caption` give them to their networks."""
