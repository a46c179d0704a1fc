"""Pathways: the DAG, d-separation, de-correlation and the path model."""
