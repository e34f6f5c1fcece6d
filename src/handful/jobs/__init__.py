"""Whole jobs: read files, select, write the result."""
