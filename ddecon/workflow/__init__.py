"""Whole analyses, from input files to an output folder."""
