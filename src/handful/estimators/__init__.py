"""`select` and the scikit-learn classes: validate, delegate, store."""
