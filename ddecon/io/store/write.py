"""Write a matrix or a result as a store."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
import zarr
from dask.task_spec import TaskRef
from numpy.typing import NDArray
from zarr.storage import MemoryStore

from ddecon.engine.blocks import from_kept_copy, graph_of
from ddecon.engine.checkpoint import checkpointing
from ddecon.engine.source import source_of
from ddecon.engine.tasks import run_tasks
from ddecon.errors import InputError
from ddecon.io.aside import written_aside
from ddecon.io.chunks import MATRIX, array_metadata, chunk_rows, write_rows, zarr_store
from ddecon.io.files import INCOMPLETE, ROOT
from ddecon.io.guard import Inputs, check_place, read_json
from ddecon.io.labels import data_of, oriented, uncategorised
from ddecon.io.paths import Location, locate
from ddecon.io.store.layout import DIMS, FORMAT, Document, check_only_ours, layout_digest
from ddecon.io.store.opened import with_source
from ddecon.io.stream import arrow_column, prefetched, regrouped

#: The height of a matrix that is still being read.
_UNKNOWN_ROWS = 1 << 40


class StoreWriter:
    """Adds arrays to a store that is being written. See `new_store`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.attrs: Document = {}
        self._arrays: dict[str, Any] = {}
        self._coordinates: list[str] = []
        self._taken = {"", MATRIX, INCOMPLETE}

    def add(self, name: str, dims: Sequence[Any], values: Any, attrs: Any = (), *, label: bool = True) -> None:
        """Write a coordinate, or without `label` a data variable, from a NumPy, pandas or Arrow array."""
        values, levels = uncategorised(values)
        values, missing = _storable(values)
        key, attrs = self._key(name, is_index=list(dims) == [name]), dict(attrs) | levels | missing
        if key != name:
            attrs["ddecon_name"] = name
        metadata = array_metadata(values.shape, values.dtype, [str(dim) for dim in dims], _plain(attrs))
        if values.size:
            write_rows(self.url, key, metadata, 0, values)
        self._arrays[key] = metadata
        if label:
            self._coordinates.append(key)

    def add_variables(self, variables: Mapping[Any, xr.Variable], *, label: bool) -> None:
        """Write xarray's variables. Indexes go first, so that they keep their names."""
        for name, variable in sorted(variables.items(), key=lambda item: item[1].dims != (item[0],)):
            self.add(str(name), variable.dims, data_of(variable), variable.attrs, label=label)

    def add_matrix(self, blocks: Iterator[NDArray[Any]], attrs: Document) -> tuple[int, int]:
        """Write the matrix from consecutive blocks of rows, and return its shape."""
        block = next(blocks)
        samples, dtype = block.shape[1], block.dtype
        height = chunk_rows((_UNKNOWN_ROWS, samples), dtype)
        chunks = regrouped(chain([block], blocks), height)
        first = next(chunks)
        # A matrix that ends within its first chunk gets a chunk of its own height.
        rows = _UNKNOWN_ROWS if len(first) == height else len(first)
        metadata = array_metadata((rows, samples), dtype, DIMS, {})
        numbered = enumerate(chain([first], chunks))
        del block, first

        def write(job: tuple[int, NDArray[Any]]) -> tuple[int, list[bytes]]:
            index, chunk = job
            return len(chunk), write_rows(self.url, MATRIX, metadata, index * height, chunk)

        with ThreadPoolExecutor(2) as pool:
            heights, checksums = zip(*prefetched(pool, write, numbered), strict=True)
        shape = sum(heights), samples
        self.record_matrix(array_metadata(shape, dtype, DIMS, _plain(attrs)), checksums)
        return shape

    def record_matrix(self, metadata: Any, checksums: Iterable[list[bytes]]) -> None:
        """Record a matrix whose chunks are all written, with what each call of `write_rows` returned."""
        self._arrays[MATRIX] = metadata
        self.attrs["ddecon_checksums"] = b"".join(chain.from_iterable(checksums)).hex()

    def finish(self, kind: str) -> None:
        """Write the metadata, without which the store does not open."""
        variables = [key for key in self._arrays if key not in self._coordinates]
        attrs = _plain(self.attrs) | {
            "ddecon_format": FORMAT,
            "ddecon_kind": kind,
            "ddecon_variables": " ".join(variables),
            "coordinates": " ".join(self._coordinates),
        }
        store = zarr_store(self.url, read_only=False)
        root = zarr.create_group(MemoryStore(), zarr_format=3, attributes=attrs).metadata
        list(zarr.create_hierarchy(store=store, nodes={"": root, **self._arrays}))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            group = zarr.consolidate_metadata(store, zarr_format=3)
        fs, path = locate(self.url)
        group.update_attributes({"ddecon_layout": layout_digest(read_json(fs, f"{path}/{ROOT}"))})

    def _key(self, name: str, *, is_index: bool) -> str:
        """A new name for an array that suits xarray's list of coordinates and file systems that ignore case."""
        key = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:100]
        if key.startswith("__"):  # Zarr reserves such names
            key = f"x{key}"
        while key.lower() in self._taken or (key.lower() in DIMS and not is_index):
            key += "_"
        self._taken.add(key.lower())
        return key


@contextmanager
def new_store(path: Location, kind: str, *, overwrite: bool = False, inputs: Inputs = ()) -> Iterator[StoreWriter]:
    """Write a store that appears only once it is whole.

    With `overwrite` it replaces a store of the same kind that holds only what ddecon wrote. It never replaces
    one of the `inputs`, or an output of a finished run.
    """
    inputs = list(inputs)

    def check() -> None:
        check_place(path, inputs)
        fs, inner = locate(path)
        existing = check_only_ours(path) if fs.exists(inner) else None
        if existing and existing != kind:
            raise InputError(f"{path} holds a {existing}, which a {kind} does not replace. Choose another path.")
        if existing and not overwrite:
            raise InputError(f"{path} exists. Replace it with --overwrite (overwrite=True), or choose another path.")

    with written_aside(path, check) as url:
        writer = StoreWriter(url)
        yield writer
        writer.finish(kind)


def write_matrix(y: xr.DataArray, path: Location, *, overwrite: bool = False) -> None:
    """Write a matrix, lazy or in memory, as a store. Each task computes and writes chunks of its own."""
    if set(y.dims) != set(DIMS) or not y.size:
        raise InputError(f"A store needs a matrix of features and samples, and this has {dict(y.sizes)}.")
    y = with_source(oriented(y))
    dtype = np.dtype(np.float32 if y.dtype == np.float32 else np.float64)
    metadata, values = array_metadata(y.shape, dtype, DIMS, _plain(y.attrs)), from_kept_copy(y.data)
    source = source_of(values)
    height = chunk_rows(y.shape, dtype)
    # Reading several chunks at a time wastes little where they do not line up with the source's.
    if source is None or height % source.rows:
        height *= 4
    starts = range(0, len(y), height)
    if source:
        blocks: list[Any] = [source.reader(start, min(start + height, len(y))) for start in starts]
        graph = None
    else:
        keys, graph = graph_of(values.rechunk((height, -1)))
        blocks = [TaskRef(key) for key in keys]
    # A resumed run must write every chunk again.
    with new_store(path, MATRIX, overwrite=overwrite) as store, checkpointing(None):
        jobs = list(zip(starts, blocks, strict=True))
        store.record_matrix(metadata, run_tasks("write", _write_block, jobs, store.url, metadata, dtype, needs=graph))
        store.add_variables(y.coords.variables, label=True)


def write_result(dataset: xr.Dataset, path: Location, *, overwrite: bool = False) -> None:
    """Write a result, such as that of `fit`, as a store."""
    with new_store(path, "result", overwrite=overwrite) as store:
        store.attrs.update(dataset.attrs)
        store.add_variables({name: dataset.variables[name] for name in dataset.data_vars}, label=False)
        store.add_variables(dataset.coords.variables, label=True)


def _write_block(start: int, block: Any, url: str, metadata: Any, dtype: np.dtype[Any]) -> list[bytes]:
    values = block() if callable(block) else block
    return write_rows(url, MATRIX, metadata, start, np.asarray(values, dtype))


def _storable(values: NDArray[Any]) -> tuple[NDArray[Any], Document]:
    """Values as numbers, booleans or text, and the attribute that says how missing text is written."""
    if values.dtype.kind in "biuf":
        return values, {}
    column = arrow_column(pd.Series(values.ravel(), dtype=None if values.dtype.kind in "mM" else object))
    if column.type != pa.string():
        numbers = np.asarray(column)
        # Booleans with missing values come back as objects.
        return (numbers.astype(float) if numbers.dtype == object else numbers).reshape(values.shape), {}
    text = np.asarray(column.fill_null("")).reshape(values.shape)
    return text, {"missing_value": ""} if column.null_count else {}


def _plain(attrs: Mapping[Any, Any]) -> Document:
    """Attributes as JSON holds them."""
    text = json.dumps(dict(attrs), default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    return dict(json.loads(text))
