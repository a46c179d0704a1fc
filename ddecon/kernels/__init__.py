"""NumPy, SciPy and Numba on one block. Nothing here imports Dask, xarray or Zarr."""
