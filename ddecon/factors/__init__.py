"""Hidden factors: count them, correct for them, test each feature."""
