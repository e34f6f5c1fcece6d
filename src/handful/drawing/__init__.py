"""Charts drawn from plain arrays."""
