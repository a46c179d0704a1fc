"""The estimators. Each takes a `Problem` and a count, and returns a `Solution`."""
