"""Exactly k rows: the outlier policy, the three modes, and the steps that they share."""
