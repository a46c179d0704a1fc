"""Dask: the memory plan, passes over blocks, solvers and checkpoints."""
