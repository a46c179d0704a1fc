"""Stores: versioned Zarr groups that hold a matrix or a result. Nothing else in ddecon writes Zarr."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from dask.task_spec import TaskRef
from numpy.typing import NDArray

from ddecon.engine.blocks import graph_of
from ddecon.engine.checkpoint import checkpointing
from ddecon.engine.source import as_dask, source_of
from ddecon.engine.tasks import run_tasks
from ddecon.errors import InputError, RunError, listed
from ddecon.io.chunks import Document, StoredMatrix, chunk_rows, describe, read_array, write_chunk
from ddecon.io.labels import data_of, oriented, uncategorised
from ddecon.io.paths import Location, absolute, is_local, locate, make_folder
from ddecon.io.stream import arrow_column, prefetched, regrouped

FORMAT = 1
MATRIX = "matrix"
_ROOT = "zarr.json"
_INCOMPLETE = "ddecon-incomplete"
_DIMS = ("feature", "sample")


class StoreWriter:
    """Adds arrays to a store that is being written. See `new_store`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.attrs: Document = {}
        self.documents: dict[str, Document] = {}
        self._coordinates: list[str] = []

    def folder(self, key: str) -> str:
        """Make the folder of an array, and return its URL."""
        filesystem, inner = locate(self.url)
        make_folder(filesystem, f"{inner}/{key}")
        return f"{self.url}/{key}"

    def add(self, name: str, dims: Sequence[Any], values: Any, attrs: Any = (), *, label: bool = True) -> None:
        """Write a coordinate, or without `label` a data variable, from a NumPy, pandas or Arrow array."""
        values, levels = uncategorised(values)
        key, attrs = self._key(name, is_index=list(dims) == [name]), dict(attrs) | levels
        if key != name:
            attrs["ddecon_name"] = name
        shape = values.shape if isinstance(values, np.ndarray) else (len(values),)
        if not isinstance(values, pa.ChunkedArray) and values.dtype.kind not in "biuf":
            values = arrow_column(pd.Series(np.ravel(values), dtype=None if values.dtype.kind in "mM" else object))
        if isinstance(values, np.ndarray) or values.type != pa.string():
            values = np.asarray(values)
            values = (values.astype(float) if values.dtype == object else values).reshape(shape)
            dtype = values.dtype
        else:
            attrs |= {"missing_value": ""} if values.null_count else {}
            # Long columns of text stay in Arrow, which holds them in a fifth of the memory.
            values, dtype = values.fill_null(""), np.dtype(object)
            values = values if len(shape) == 1 else np.asarray(values).reshape(shape)
        folder, height = self.folder(key), chunk_rows(shape, dtype)
        for index, start in enumerate(range(0, shape[0] if shape else 1, height) if all(shape) else ()):
            write_chunk(folder, index, np.asarray(values[start : start + height] if shape else values), height)
        self.documents[key] = describe(shape, dtype, [str(dim) for dim in dims], attrs)
        self._coordinates += [key] if label else []

    def add_variables(self, variables: Mapping[Any, xr.Variable], *, label: bool) -> None:
        """Write xarray's variables. Indexes go first, so that they keep their names."""
        for name, variable in sorted(variables.items(), key=lambda item: item[1].dims != (item[0],)):
            self.add(str(name), variable.dims, data_of(variable), variable.attrs, label=label)

    def _key(self, name: str, *, is_index: bool) -> str:
        """A name for an array that suits xarray's list of coordinates and file systems that ignore case."""
        key = re.sub(r"^(?=__)", "x", re.sub(r"[^A-Za-z0-9_-]", "_", name)[:100])
        taken = {"", MATRIX, _INCOMPLETE, *map(str.lower, self.documents), *(() if is_index else _DIMS)}
        while key.lower() in taken:
            key += "_"
        return key

    def add_matrix(self, blocks: Iterator[NDArray[Any]], attrs: Document) -> tuple[int, int]:
        """Write the matrix from consecutive blocks of rows, and return its shape."""
        first, folder = next(blocks), self.folder(MATRIX)
        height = chunk_rows((1 << 62, first.shape[1]), first.dtype)

        def write(job: tuple[int, NDArray[Any]]) -> tuple[int, int]:
            index, chunk = job
            return len(chunk), write_chunk(folder, index, chunk, height if index else len(chunk))

        with ThreadPoolExecutor(2) as pool:
            written = list(prefetched(pool, write, enumerate(regrouped(chain([first], blocks), height))))
        shape = sum(rows for rows, _ in written), first.shape[1]
        self.describe_matrix(shape, first.dtype, [checksum for _, checksum in written], attrs)
        return shape

    def describe_matrix(
        self, shape: Sequence[int], dtype: np.dtype[Any], checksums: Sequence[int], attrs: Mapping[Any, Any]
    ) -> None:
        """Record a matrix whose chunks are all written."""
        self.documents[MATRIX] = describe(shape, dtype, _DIMS, dict(attrs))
        self.attrs["ddecon_checksums"] = "".join(f"{checksum:08x}" for checksum in checksums)

    def metadata(self, kind: str) -> bytes:
        """Write each array's metadata, and return the root's, without which the store does not open."""
        filesystem, inner = locate(self.url)
        documents = json.loads(_json(self.documents))
        for key, document in documents.items():
            filesystem.pipe_file(f"{inner}/{key}/{_ROOT}", _json(document))
        own = {"ddecon_format": FORMAT, "ddecon_kind": kind, "ddecon_layout": _digest(documents)}
        return _json(
            {
                "zarr_format": 3,
                "node_type": "group",
                "attributes": {**self.attrs, **own, "coordinates": " ".join(self._coordinates)},
                "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": documents},
            }
        )


@contextmanager
def new_store(path: Location, kind: str, *, overwrite: bool = False) -> Iterator[StoreWriter]:
    """Write a store that opens only once it is whole. One that it replaces stays until then."""
    filesystem, final = locate(path)
    if is_local(filesystem):
        final = os.path.realpath(final)
    elif re.search(r"[*?[]", final):
        raise InputError(f"{path} would be taken as a pattern. Choose a name without *, ? or [.")
    suffix = ".partial" if _check_target(path, overwrite) else ""
    url = (final if is_local(filesystem) else absolute(path)) + suffix
    if suffix and filesystem.exists(f"{final}{suffix}/{_ROOT}"):
        raise InputError(f"A replacement of {path} was cut short, and left the new store as {url}. Move or delete it.")
    _check_target(url, overwrite=False)
    inner, claim = final + suffix, uuid.uuid4().hex.encode()
    marker = f"{inner}/{_INCOMPLETE}"

    def ours() -> bool:
        return bool(filesystem.exists(marker) and filesystem.cat_file(marker) == claim)

    try:
        if filesystem.exists(marker):
            _remove(filesystem, inner)
        make_folder(filesystem, inner)
        filesystem.pipe_file(marker, claim)
        yield (writer := StoreWriter(url))
        if not ours():
            raise RunError(f"Another process has started to write {path}.")
        filesystem.pipe_file(f"{inner}/{_ROOT}", writer.metadata(kind))
        filesystem.rm_file(marker)
        if suffix:  # From here on the new store is whole, and stays whatever happens.
            filesystem.pipe_file(f"{final}/{_INCOMPLETE}", claim)
            _remove(filesystem, final)
            move(filesystem, inner, final)
            _remove(filesystem, inner)
    except BaseException as error:
        with suppress(OSError):
            if ours():
                _remove(filesystem, inner)
        if isinstance(error, OSError):
            raise RunError(f"Cannot write {path}: {error.strerror or error}.") from error
        raise


def write_matrix(y: xr.DataArray, path: Location, *, overwrite: bool = False) -> None:
    """Write a matrix, lazy or in memory, as a store. Each task computes and writes chunks of its own."""
    if set(y.dims) != set(_DIMS) or not y.size:
        raise InputError(f"A store needs a matrix of features and samples, and this has {dict(y.sizes)}.")
    y = oriented(y)
    dtype = np.dtype(np.float32 if y.dtype == np.float32 else np.float64)
    height, source = chunk_rows(y.shape, dtype), source_of(y.data)
    with new_store(path, MATRIX, overwrite=overwrite) as store:
        graph = None
        # Reading several chunks at a time wastes little where they do not line up with the source's.
        span = height * (1 if source and height % source.rows == 0 else 4)
        starts = range(0, len(y), span)
        if source:
            inputs: list[Any] = [source.reader(start, min(start + span, len(y))) for start in starts]
        else:
            keys, graph = graph_of(y.data.rechunk((span, -1)))
            inputs = [TaskRef(key) for key in keys]
        jobs = [(start // height, block) for start, block in zip(starts, inputs, strict=True)]
        with checkpointing(None):  # a resumed run must write every chunk again
            written = run_tasks("write", _write_chunks, jobs, store.folder(MATRIX), height, dtype, needs=graph)
        store.describe_matrix(y.shape, dtype, list(chain.from_iterable(written)), y.attrs)
        store.add_variables(y.coords.variables, label=True)


def _write_chunks(first: int, block: Any, folder: str, height: int, dtype: np.dtype[Any]) -> list[int]:
    values = np.asarray(block() if callable(block) else block, dtype)
    return [write_chunk(folder, first + i, chunk, height) for i, chunk in enumerate(regrouped([values], height))]


def write_result(dataset: xr.Dataset, path: Location, *, overwrite: bool = False) -> None:
    """Write a result, such as that of `fit`, as a store."""
    with new_store(path, "result", overwrite=overwrite) as store:
        store.attrs.update(dataset.attrs)
        store.add_variables({name: dataset.variables[name] for name in dataset.data_vars}, label=False)
        store.add_variables(dataset.coords.variables, label=True)


def open_result(path: Location) -> xr.Dataset:
    """Load a result that `write_result` wrote, or the fit in an output folder."""
    inside = f"{absolute(path)}/fit.zarr"
    root = read_root(path) or read_root(path := inside)
    if not root or root["attributes"].get("ddecon_kind") != "result" or not is_intact(root):
        raise InputError(f"{path} is not a result as ddecon wrote it. Give the output folder of `ddecon fit`.")
    coords, data = _load(path, root)
    attrs = {k: v for k, v in root["attributes"].items() if not k.startswith("ddecon_") and k != "coordinates"}
    return xr.Dataset(data, coords, attrs)


def open_matrix(path: Location, root: Document) -> xr.DataArray:
    """The lazy matrix of an intact store."""
    if root["attributes"]["ddecon_kind"] != MATRIX:
        raise InputError(f"{path} holds a result of ddecon, not a matrix.")
    document = root["consolidated_metadata"]["metadata"][MATRIX]
    source = StoredMatrix(f"{absolute(path)}/{MATRIX}", document, root["attributes"]["ddecon_checksums"])
    y = xr.DataArray(as_dask(source), _load(path, root)[0], _DIMS, attrs=document["attributes"])
    y.name = None
    return y


def read_root(path: Location) -> Document | None:
    """The root metadata of a store that has ddecon's version attribute, or `None` for any other path."""
    filesystem, inner = locate(path)
    try:
        root = json.loads(filesystem.cat_file(f"{inner}/{_ROOT}"))
        version = root["attributes"]["ddecon_format"]
    except (OSError, ValueError, KeyError, TypeError):
        if filesystem.exists(f"{inner}/{_INCOMPLETE}"):
            raise InputError(f"{path} is incomplete: its writing has not finished. Write it again.") from None
        return None
    if version != FORMAT:
        raise InputError(f"{path} has store format {version}, and this ddecon reads {FORMAT}. Upgrade ddecon.")
    return dict(root)


def is_intact(root: Document) -> bool:
    """Whether the arrays are those that ddecon wrote. A copy by another program keeps only the attributes."""
    documents = (root.get("consolidated_metadata") or {}).get("metadata")
    return bool(root["attributes"].get("ddecon_layout") == _digest(documents))


def _load(path: Location, root: Document) -> tuple[dict[str, xr.Variable], dict[str, xr.Variable]]:
    """The coordinates, and the data variables other than the matrix."""
    coords: dict[str, xr.Variable] = {}
    data: dict[str, xr.Variable] = {}
    labels = set(root["attributes"]["coordinates"].split())
    for key, document in root["consolidated_metadata"]["metadata"].items():
        if key != MATRIX:
            values, attrs = read_array(f"{absolute(path)}/{key}", document), dict(document["attributes"])
            if values.dtype == object and attrs.pop("missing_value", None) == "":
                values[values == ""] = np.nan
            name = attrs.pop("ddecon_name", key)
            (coords if key in labels else data)[name] = xr.Variable(document["dimension_names"], values, attrs)
    return coords, data


def _check_target(path: Location, overwrite: bool) -> bool:
    """Whether a finished store is in the way. Anything else but an empty or unfinished one is refused."""
    filesystem, inner = locate(path)
    if not filesystem.exists(inner):
        return False
    names = {entry.rstrip("/").rpartition("/")[2] for entry in filesystem.ls(inner, detail=False)}
    if filesystem.isdir(inner) and (not names or (_INCOMPLETE in names and _ROOT not in names)):
        return False
    root = read_root(path)
    if not root or not is_intact(root):
        raise InputError(f"{path} exists and is not a store that ddecon wrote. Choose another path.")
    if extra := names - {_ROOT, _INCOMPLETE, ".DS_Store", *root["consolidated_metadata"]["metadata"]}:
        raise InputError(f"{path} also holds {listed(sorted(extra))}, so it is not replaced. Choose another path.")
    if not overwrite:
        raise InputError(f"{path} exists. Replace it with --overwrite (overwrite=True), or choose another path.")
    return True


def _remove(filesystem: Any, inner: str) -> None:
    """Delete a store, root metadata first, so that what an interruption leaves does not open."""
    for path in f"{inner}/{_ROOT}", inner:
        if filesystem.exists(path):
            filesystem.rm(path, recursive=True)


def move(filesystem: Any, source: str, target: str) -> None:
    """Rename a file or a store. In an object store that is a copy, and the source stays."""
    if is_local(filesystem):
        Path(source).replace(target)
        return
    # A store opens only once its root metadata is there, so that goes last.
    files, root = filesystem.find(source), f"{source}/{_ROOT}"
    for batch in ([file for file in files if file != root], [root] if root in files else []):
        if batch:
            filesystem.copy(batch, [target + file.removeprefix(source) for file in batch])


def _json(document: Any) -> bytes:
    return json.dumps(document, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x)).encode()


def _digest(documents: Any) -> str:
    return hashlib.sha256(json.dumps(documents, sort_keys=True).encode()).hexdigest()[:32]
