"""The report on a pathway model."""
