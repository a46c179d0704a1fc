"""Simulated cohorts with the truth attached."""
