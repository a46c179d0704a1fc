"""Matrices in the binary formats of other programs: Zarr from xarray, and AnnData."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numpy.typing import NDArray

from ddecon.engine.source import Source, as_dask
from ddecon.errors import InputError
from ddecon.io.chunks import zarr_store
from ddecon.io.files import files_in
from ddecon.io.labels import axis_table, labelled
from ddecon.io.options import Options, choose_matrix, reading, samples_are_rows
from ddecon.io.paths import ZARR_GROUPS, Location, is_local, is_web, locate, open_binary
from ddecon.io.stream import Block, Stream, labels_of, tiled_blocks

log = logging.getLogger(__name__)

_SAMPLE_DIMS = {"sample", "samples", "sample_id", "obs"}


class ZarrMatrix(Source):
    """A variable of a store that another program wrote, decoded by xarray."""

    def __init__(self, name: str, variable: xr.Variable, dims: tuple[Any, Any]) -> None:
        self.name, self.variable, self.dims = name, variable, dims
        self.shape, self.dtype = (variable.sizes[dims[0]], variable.sizes[dims[1]]), variable.dtype
        chunks = dict(zip(variable.dims, variable.encoding["chunks"], strict=True))
        self.chunks = chunks[dims[0]], chunks[dims[1]]
        self.rows = min(self.chunks[0], self.shape[0])
        self.is_remote = not is_local(locate(name)[0])

    def tile(self, rows: slice, columns: slice) -> NDArray[Any]:
        with reading(self.name):
            values = self.variable.isel({self.dims[0]: rows, self.dims[1]: columns}).to_numpy()
        return values if self.variable.dims == self.dims else values.T

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return self.tile(slice(start, stop), slice(None))


def open_zarr(path: Location, options: Options) -> xr.DataArray | Stream:
    """Open a store that xarray or AnnData wrote, in Zarr format 2 or 3."""
    filesystem, inner = locate(path)
    if not any(filesystem.exists(f"{inner}/{name}") for name in ZARR_GROUPS):
        raise InputError(f"{path} is a folder, and not a Zarr store. Give a matrix file or a store.")
    with reading(path):
        group = zarr.open_group(zarr_store(path), mode="r")
        if group.attrs.get("encoding-type") == "anndata":
            return _open_anndata(path, options, is_zarr=True)
        dataset = _decoded(path, group)
        found = [str(name) for name, v in dataset.data_vars.variables.items() if v.ndim == 2 and v.dtype.kind in "fiub"]
        usual = [name for name in found if set(dataset[name].dims) == {"feature", "sample"}]
        name = choose_matrix(path, found if options.layer else usual or found, options.layer)
        # One-dimensional variables beside the matrix are covariates and annotations.
        array = dataset.set_coords([key for key, v in dataset.variables.items() if v.ndim == 1])[name]
        rows, columns = (axis_table(array, dim, text_ids=True) for dim in array.dims)
        _note_absent_chunks(path, [group[name]])
    turn = array.dims[0] in _SAMPLE_DIMS or array.dims[1] == "feature"
    if not turn and array.dims[1] not in _SAMPLE_DIMS and array.dims[0] != "feature":
        turn = samples_are_rows(str(path), columns.index.tolist(), rows.index.tolist(), options)
    features, samples = (columns, rows) if turn else (rows, columns)
    first, second = array.dims
    source = ZarrMatrix(str(path), array.variable, (second, first) if turn else (first, second))
    return labelled(as_dask(source), features, samples, array.attrs)


def _decoded(path: Location, group: zarr.Group) -> xr.Dataset:
    """The group as xarray decodes it, but with its zeros.

    In format 2, xarray takes the fill value to mean "missing". zarr-python sets it to 0 unless told otherwise.
    """
    consolidated = group.metadata.consolidated_metadata is not None
    if not consolidated and is_web(locate(path)[0]) and not list(group.array_keys()):
        raise InputError(f"The server does not list the arrays in {path}. Consolidate its metadata, or download it.")
    stored = xr.open_zarr(group.store, chunks=None, consolidated=consolidated, decode_cf=False)
    if group.metadata.zarr_format == 2:
        for variable in stored.variables.values():
            packed = "scale_factor" in variable.attrs or "add_offset" in variable.attrs
            if variable.attrs.get("_FillValue") == 0 and not packed:
                del variable.attrs["_FillValue"]
    return xr.decode_cf(stored, decode_times=False)


def _note_absent_chunks(path: Location, arrays: list[Any]) -> None:
    """Zarr leaves out a chunk that holds only the fill value, so an absent one may or may not be lost."""
    filesystem, inner = locate(path)
    expected = found = 0
    for array in arrays:
        grid = [math.ceil(size / chunk) for size, chunk in zip(array.shape, array.shards or array.chunks, strict=True)]
        keys = [f"{inner}/{array.path}/{array.metadata.encode_chunk_key(index)}" for index in np.ndindex(*grid)]
        expected += len(keys)
        if is_web(filesystem):
            found += sum(not isinstance(start, Exception) for start in filesystem.cat_ranges(keys, 0, 1))
        else:
            found += len(set(keys).intersection(files_in(filesystem, f"{inner}/{array.path}")))
    if found < expected:
        log.warning(
            f"{expected - found:,} of the {expected:,} chunks of {path} are absent, and read as its fill value. "
            "If its writing was interrupted, write it again."
        )


def open_h5ad(path: Location, options: Options) -> Stream:
    """Open an AnnData file, whose samples are rows."""
    return _open_anndata(path, options, is_zarr=False)


def _open_anndata(path: Location, options: Options, *, is_zarr: bool) -> Stream:
    try:
        import h5py
        from anndata.io import read_elem, sparse_dataset
    except ImportError as error:
        raise InputError(f'Reading {path} needs the anndata extra: pip install ".[anndata]"') from error

    @contextmanager
    def opened() -> Iterator[Any]:
        if is_zarr:
            with reading(path):
                yield zarr.open_group(zarr_store(path), mode="r")
        else:
            with open_binary(path) as raw, reading(path), h5py.File(raw, "r") as file:
                yield file

    with opened() as group:
        if "obs" not in group or "var" not in group:
            raise InputError(f"{path} is an HDF5 file, but not AnnData (.h5ad).")
        layers = {name: f"layers/{name}" for name in group.get("layers", ())}
        if "X" in group and group["X"].attrs.get("encoding-type") != "null":
            layers = {"X": "X", **(layers if options.layer else {})}
        key = layers[choose_matrix(path, list(layers), options.layer)]
        samples, features = read_elem(group["obs"]), read_elem(group["var"])
        if is_zarr:
            stored = group[key]
            sparse_parts = ("data", "indices", "indptr")
            _note_absent_chunks(path, [stored] if hasattr(stored, "dtype") else [stored[part] for part in sparse_parts])

    def blocks() -> Iterator[Block]:
        with opened() as group:
            stored = group[key]
            matrix = stored if hasattr(stored, "dtype") else sparse_dataset(stored)
            yield from _anndata_blocks(matrix, features, options)

    return Stream(str(path), samples, blocks())


def anndata_stream(data: Any, options: Options) -> Stream:
    """The matrix of an AnnData object."""
    layers = {} if data.X is None else {"X": data.X}
    layers |= dict(data.layers) if options.layer or not layers else {}
    matrix = layers[choose_matrix("The AnnData object", list(layers), options.layer)]
    return Stream("the AnnData object", data.obs, _anndata_blocks(matrix, data.var, options))


def _anndata_blocks(matrix: Any, features: Any, options: Options) -> Iterator[Block]:
    count, size = matrix.shape
    kind = getattr(matrix, "format", None)
    chunks = (count, 1) if kind == "csc" else getattr(matrix, "chunks", None) or (1, size)

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        return np.asarray(matrix[columns, rows].toarray() if kind else matrix[columns, rows]).T

    return tiled_blocks(read, labels_of(features), count, (chunks[1], chunks[0]), options.scratch)
