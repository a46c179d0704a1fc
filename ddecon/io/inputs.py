"""From whatever the user gives to one matrix with matched samples. `read` and `ingest` share this."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from ddecon.io.labels import axis_table, oriented
from ddecon.io.layouts import open_text_matrix
from ddecon.io.limits import check_limit
from ddecon.io.options import Options
from ddecon.io.paths import locate, signature
from ddecon.io.samples import SampleTable, check_unique, match_samples
from ddecon.io.stream import Block, Spill, Stream, Tile, labels_of, tiled_blocks, values_of
from ddecon.io.text import XLSX
from ddecon.options.read import ReadOptions

#: A path or URL, a DataArray or an AnnData object; or several of them.
Matrices = Any

_POSITIONS = {"start", "end", "length", "pos", "position", "chromstart", "chromend", "mapinfo"}


def make_options(given: ReadOptions) -> Options:
    """The options of `read` and `ingest`, with the sample table read."""
    table = None if given.samples is None else SampleTable(given.samples)
    scratch = current().scratch if given.scratch is None else os.fspath(given.scratch)
    return Options(table, given.samples_in, given.decimal, given.layer, scratch)


def open_parts(matrices: Matrices, options: Options) -> list[tuple[str, xr.DataArray | Stream]]:
    """Open each input, as a lazy array where its format allows and otherwise as a stream."""
    given = list(matrices) if isinstance(matrices, list | tuple | Iterator) else [matrices]
    if not given:
        raise InputError("No matrix was given.")
    names = [str(item) if isinstance(item, str | os.PathLike) else "the matrix" for item in given]
    if repeated := {name for name, count in Counter(names).items() if count > 1} - {"the matrix"}:
        raise InputError(f"{listed(sorted(repeated))} is given more than once.")
    return [(name, _open(item, options)) for name, item in zip(names, given, strict=True)]


def _open(item: Any, options: Options) -> xr.DataArray | Stream:
    if isinstance(item, xr.DataArray) and set(item.dims) == {"feature", "sample"}:
        return oriented(item)
    if hasattr(item, "obs") and hasattr(item, "layers"):
        return containers.anndata_stream(item, options)
    if not isinstance(item, str | os.PathLike):
        raise InputError(
            "Expected a path, an AnnData object or a DataArray with the dimensions 'feature' and 'sample', "
            f"not {type(item).__name__}."
        )
    filesystem, inner = locate(item)
    if filesystem.isdir(inner):
        root = store.read_root(item)
        return store.open_matrix(item, root) if root and store.is_intact(root) else containers.open_zarr(item, options)
    start = signature(item)
    if start.startswith(b"\x89HDF"):
        return containers.open_h5ad(item, options)
    if start.startswith(b"PAR1"):
        return containers.open_parquet(item, options)
    if start.startswith((XLSX, b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{item} is a workbook or a zip archive. Give the matrix as CSV or TSV.")
    return open_text_matrix(item, options)


def matched_stream(
    parts: Sequence[tuple[str, xr.DataArray | Stream]], options: Options, dtype: DTypeLike | None
) -> Stream:
    """All parts as one stream of floats, with the samples that the sample table has."""
    streams = [part if isinstance(part, Stream) else _stream_of(name, part, options) for name, part in parts]
    stream = streams[0] if len(streams) == 1 else _combined(streams, options)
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


def _combined(streams: list[Stream], options: Options) -> Stream:
    """Files with the same samples, one under another; or files with the same features, side by side."""
    first, name = streams[0], f"{streams[0].name} and {len(streams) - 1} more"
    for stream in streams:
        check_unique(stream.name, stream.columns.index)
        if (stream.transform or "none") != (first.transform or "none"):
            raise InputError(f"{first.name} and {stream.name} have had different transforms.")
    ids = first.columns.index
    if not ids.isin(streams[1].columns.index).any():
        columns = pd.concat([stream.columns for stream in streams])
        return Stream(name, columns, _side_by_side(streams, options), first.transform)
    for stream in streams[1:]:
        if len(odd := ids.symmetric_difference(stream.columns.index)):
            raise InputError(
                f"{first.name} and {stream.name} must have the same samples, or none in common. "
                f"Only one has {listed(odd)}."
            )

    def stacked() -> Iterator[Block]:
        for stream in streams:
            order = slice(None) if ids.equals(stream.columns.index) else stream.columns.index.get_indexer(ids)
            yield from (Block(labels, values[:, order]) for labels, values in stream.blocks)

    return Stream(name, first.columns, stacked(), first.transform)


def _side_by_side(streams: list[Stream], options: Options) -> Iterator[Block]:
    spill, column, features = Spill(options.scratch), 0, None
    for stream in streams:
        pieces: list[pa.Table] = []
        row = 0
        for values in values_of(stream.blocks, pieces):
            spill.add(Tile(row, column, values))
            row += len(values)
        labels, column = pa.concat_tables(pieces), column + len(stream.columns)
        features = labels if features is None else features
        if not labels.column(0).equals(features.column(0)):
            raise InputError(
                f"{streams[0].name} and {stream.name} have no sample in common, so they must list the same "
                "features in the same order, and they do not."
            )
    yield from spill.blocks(features, column)
