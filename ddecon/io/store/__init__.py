"""Stores: versioned Zarr groups that hold a matrix or a result. Nothing else in ddecon writes Zarr."""

from ddecon.io.chunks import MATRIX
from ddecon.io.store.layout import is_intact, read_root
from ddecon.io.store.opened import with_source
from ddecon.io.store.read import open_matrix, open_result
from ddecon.io.store.write import StoreWriter, new_store, write_matrix, write_result

__all__ = [
    "MATRIX",
    "StoreWriter",
    "is_intact",
    "new_store",
    "open_matrix",
    "open_result",
    "read_root",
    "with_source",
    "write_matrix",
    "write_result",
]
