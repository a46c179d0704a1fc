"""From whatever the user gives to one matrix with matched samples. `read` and `ingest` share this."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from numpy.typing import DTypeLike

from ddecon.engine.context import current
from ddecon.engine.source import source_of
from ddecon.errors import InputError, listed
from ddecon.io import containers, limits, store
from ddecon.io.combine import combined
from ddecon.io.headers import open_text_table
from ddecon.io.labels import axis_table, oriented
from ddecon.io.layouts import LAYOUTS
from ddecon.io.limits import check_limit
from ddecon.io.matrix_market import BANNER, lists_beside, open_matrix_market
from ddecon.io.options import Options
from ddecon.io.parquet import open_parquet
from ddecon.io.paths import is_folder, is_local, locate, signature
from ddecon.io.r_matrices import open_r_matrix
from ddecon.io.r_objects import R_SIGNATURES
from ddecon.io.samples import SampleTable, match_samples
from ddecon.io.stream import Block, Stream, labels_of, tiled_blocks
from ddecon.io.table import Table, frame_table
from ddecon.io.tables import open_tables
from ddecon.io.workbook import XLSX, SheetAsText
from ddecon.options.read import ReadOptions

#: A path or URL, a DataArray, a DataFrame or an AnnData object; or several of them.
Matrices = Any

_POSITIONS = {"start", "end", "length", "pos", "position", "chromstart", "chromend", "mapinfo"}


def make_options(given: ReadOptions) -> Options:
    """The options of `read` and `ingest`, with the sample table read."""
    table = None if given.samples is None else SampleTable(given.samples)
    scratch = current().scratch if given.scratch is None else os.fspath(given.scratch)
    shared = {field.name: getattr(given, field.name) for field in fields(Options)}
    return replace(Options(**shared), samples=table, scratch=scratch)


def open_parts(matrices: Matrices, options: Options) -> list[tuple[str, xr.DataArray | Stream]]:
    """Open each input, as a lazy array where its format allows and otherwise as a stream."""
    given = expanded(matrices)
    if not given:
        raise InputError("No matrix was given.")
    names = [str(item) if isinstance(item, str | os.PathLike) else "the matrix" for item in given]
    if repeated := {name for name, count in Counter(names).items() if count > 1} - {"the matrix"}:
        raise InputError(f"{listed(sorted(repeated))} is given more than once.")
    opened = [_open(item, options) for item in given]
    tables = [part for part in opened if isinstance(part, Table)]
    streams = iter(open_tables(tables, options) if tables else [])
    return [
        (name, next(streams) if isinstance(part, Table) else part) for name, part in zip(names, opened, strict=True)
    ]


def expanded(matrices: Matrices) -> list[Any]:
    """The inputs as a list, with each pattern and folder replaced by its files."""
    given = matrices if isinstance(matrices, list | tuple | Iterator) else [matrices]
    return [path for item in given for path in _files(item)]


def files_read(matrices: Matrices) -> list[Any]:
    """The expanded inputs, and the lists that lie beside an .mtx file."""
    inputs = expanded(matrices)
    sparse = [path for path in inputs if isinstance(path, str | os.PathLike) and ".mtx" in str(path)]
    return inputs + [other for path in sparse for other in lists_beside(path)]


def _files(item: Any) -> list[Any]:
    """The files that a pattern or a folder of a known program's files stands for. Anything else stands for itself."""
    if not isinstance(item, str | os.PathLike) or str(item).startswith("http"):
        return [item]
    filesystem, inner = locate(item)
    if "*" in inner and not filesystem.exists(inner):
        found = {str(item): filesystem.glob(inner)}
        if not found[str(item)]:
            raise InputError(f"No file fits {item}.")
    elif is_folder(item) and not any(filesystem.exists(f"{inner}/{name}") for name in ("zarr.json", ".zgroup")):
        patterns = ["*.mtx", "*.mtx.gz", *(layout.files for layout in LAYOUTS if layout.files)]
        found = {f"{str(item).rstrip('/')}/{own}": filesystem.glob(f"{inner}/{own}", maxdepth=2) for own in patterns}
        found = {pattern: paths for pattern, paths in found.items() if paths}
    else:
        return [item]
    if len(found) > 1:
        raise InputError(f"{item} holds the files of several programs. Give one of {listed(found, 10)}, in quotes.")
    paths = sorted(next(iter(found.values()), []))
    if "*" not in inner and len(paths) > 1 and ".mtx" in paths[0]:
        raise InputError(f"{item} holds several MatrixMarket files. Give the ones to read: {listed(paths)}.")
    return (paths if is_local(filesystem) else list(map(filesystem.unstrip_protocol, paths))) or [item]


def _open(item: Any, options: Options) -> xr.DataArray | Stream | Table:
    if isinstance(item, pd.DataFrame):
        return frame_table("the data frame", item)
    if isinstance(item, xr.DataArray) and set(item.dims) == {"feature", "sample"}:
        return store.with_source(oriented(item))
    if hasattr(item, "obs") and hasattr(item, "layers"):
        return containers.anndata_stream(item, options)
    if not isinstance(item, str | os.PathLike):
        raise InputError(
            "Expected a path, a DataFrame, an AnnData or a DataArray with the dimensions 'feature' and 'sample', "
            f"not {type(item).__name__}."
        )
    if is_folder(item):
        root = store.read_root(item)
        return store.open_matrix(item, root) if root and store.is_intact(root) else containers.open_zarr(item, options)
    start = signature(item)
    if start.startswith(b"\x89HDF"):
        return containers.open_h5ad(item, options)
    if start.startswith(b"PAR1"):
        return open_parquet(item, options)
    if start.startswith(BANNER):
        return open_matrix_market(item, options)
    if start.startswith(R_SIGNATURES):
        return open_r_matrix(item, options)
    if start.startswith(XLSX):
        return open_text_table(SheetAsText(item, options.layer, options.scratch), options, separator="\t")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{item} is a workbook in Excel's old .xls format. Save it as .xlsx, CSV or TSV.")
    return open_text_table(item, options)


def matched_stream(
    parts: Sequence[tuple[str, xr.DataArray | Stream]], options: Options, dtype: DTypeLike | None
) -> Stream:
    """All parts as one stream of floats, with the samples that the sample table has."""
    streams = [part if isinstance(part, Stream) else _stream_of(name, part, options) for name, part in parts]
    stream = streams[0] if len(streams) == 1 else combined(streams, options)
    keep, samples = match_samples(stream.name, stream.columns, options.samples)

    def blocks() -> Iterator[Block]:
        kind, rows = dtype, 0
        for labels, values in stream.blocks:
            kind = kind or (np.float32 if values.dtype == np.float32 else np.float64)
            check_limit(stream.name, rows := rows + len(values), limits.ROWS, "features")
            yield Block(labels, (values if keep is None else values[:, keep]).astype(kind, copy=False))
        if not rows or not len(samples):
            raise InputError(f"{stream.name} holds no values.")

    return replace(stream, columns=samples, blocks=blocks())


def feature_labels(pieces: list[pa.Table]) -> pa.Table:
    """The labels of all blocks, with positions and lengths as numbers."""
    try:
        labels = pa.concat_tables(pieces, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files' annotation columns do not agree: {error}") from error
    for at, name in enumerate(labels.column_names):
        column = labels.column(at)
        if column.type == pa.string() and name.lower() in _POSITIONS and pc.all(pc.utf8_is_digit(column)).as_py():
            labels = labels.set_column(at, name, column.cast(pa.float64()).cast(pa.int64(), safe=False))
    return labels


def _stream_of(name: str, y: xr.DataArray, options: Options) -> Stream:
    source, labels, width = source_of(y.data), labels_of(axis_table(y, "feature", text_ids=True)), y.shape[1]
    if isinstance(source, containers.ZarrMatrix):
        blocks = tiled_blocks(source.tile, labels, width, source.chunks, options.scratch)
    elif source:
        blocks = tiled_blocks(lambda *index: source[index], labels, width, (source.rows, width), options.scratch)
    else:
        blocks = tiled_blocks(lambda *index: y.variable[index].values, labels, width, y.data.chunksize, options.scratch)
    return Stream(name, axis_table(y, "sample", text_ids=True), blocks, y.attrs.get("transform"))
