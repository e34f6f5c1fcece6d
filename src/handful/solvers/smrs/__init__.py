"""The convex programs of the SMRS paper."""
