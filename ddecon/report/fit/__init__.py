"""The report on a hidden-factor fit."""
