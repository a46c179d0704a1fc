"""Readers, exports, output folders and the only Zarr writer."""
