"""Slices of a store, and Zarr arrays that the user opened with xarray, as sources that tasks read for themselves."""

import io
import pickle
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numpy.typing import NDArray
from zarr.storage import FsspecStore, LocalStore

from ddecon.engine.selection import origin_of, selection_of
from ddecon.engine.source import Source, as_dask, selected, source_of
from ddecon.io.chunks import MATRIX, StoredMatrix, array_metadata
from ddecon.io.labels import relabelled
from ddecon.io.paths import absolute
from ddecon.io.store.layout import DIMS, is_intact, read_root

#: The attributes by which xarray changes values as it reads them.
_DECODING = {"scale_factor", "add_offset", "missing_value", "_FillValue"}


def with_source(y: xr.DataArray) -> xr.DataArray:
    """A features × samples matrix with the same values, which tasks read directly if they can.

    They can read a store, an array from `xarray.open_zarr`, and any samples of either with features in the
    stored order.
    """
    origin = origin_of(y.data) if y.variable.chunks else None
    if origin is None:
        return y
    name, matrix = origin
    source = None
    if isinstance(matrix, Source) and y.data.name != name:
        source = source_of(y.data)
    # With this name, xarray made the Dask array as it opened a file, so that it spans a whole variable.
    elif name.startswith("open_dataset-"):
        selection = selection_of(y.data, name, matrix)
        whole = _opened_source(matrix, selection.turned) if selection else None
        if selection and whole:
            source = selected(whole, selection)
    return relabelled(y, as_dask(source)) if source else y


def _opened_source(lazy: Any, turned: bool) -> Source | None:
    """The source for xarray's lazy array, if a Zarr array is behind it."""
    arrays = _instances_in(lazy, zarr.Array)
    if len(arrays) != 1 or arrays[0].shape != lazy.shape:
        return None
    [array] = arrays
    as_stored = not turned and not _DECODING & set(array.attrs)
    if as_stored and isinstance(array.store, LocalStore):
        path = array.store.root / array.path
        root = read_root(path.parent) if path.name == MATRIX else None
        if root and is_intact(root):
            return StoredMatrix(absolute(path.parent), array.metadata, root["attributes"]["ddecon_checksums"])
    # Only xarray's store has the user's storage options.
    if as_stored and isinstance(array.store, FsspecStore) and array.path == MATRIX and _has_our_layout(array.metadata):
        return StoredMatrix(array.store, array.metadata)
    return _Decoded(lazy, array.chunks, turned, is_remote=isinstance(array.store, FsspecStore))


def _has_our_layout(metadata: Any) -> bool:
    """Whether a matrix is chunked, named and encoded as ddecon writes it, and so has a file for every chunk."""
    if metadata.zarr_format != 3:
        return False
    ours = array_metadata(metadata.shape, np.dtype(np.float64), DIMS, {})
    alike = all(getattr(metadata, name) == getattr(ours, name) for name in ("codecs", "chunk_key_encoding"))
    return alike and metadata.dimension_names == ours.dimension_names and metadata.chunks[1:] == ours.chunks[1:]


def _instances_in(value: object, kind: type) -> list[Any]:
    """The objects of a kind that a value holds at any depth. xarray offers no way from its wrappers to their array."""
    found = []

    class Finder(pickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            if isinstance(part, kind):
                found.append(part)
                return "found"
            return None

    try:
        Finder(io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return []
    return found


class _Decoded(Source):
    """Another program's array, read through xarray's lazy array."""

    def __init__(self, lazy: Any, chunks: tuple[int, int], turned: bool, *, is_remote: bool) -> None:
        self.lazy, self.turned, self.dtype, self.is_remote = lazy, turned, lazy.dtype, is_remote
        self.shape = lazy.shape[::-1] if turned else lazy.shape
        self.rows = min(chunks[turned], self.shape[0])

    def read(self, start: int, stop: int) -> NDArray[Any]:
        if self.turned:
            return np.asarray(self.lazy[:, start:stop]).T
        return np.asarray(self.lazy[start:stop, :])
