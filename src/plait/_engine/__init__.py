"""The engine: it traces ops and blocks into programs, which the core or the reference executor runs."""
