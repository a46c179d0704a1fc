"""Several matrices as one: stacked, or side by side."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from ddecon.arrays import Ints
from ddecon.errors import InputError, listed
from ddecon.io.options import Options
from ddecon.io.samples import check_unique
from ddecon.io.stream import Block, Spill, Stream, Tile, values_of


def combined(streams: list[Stream], options: Options) -> Stream:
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
    """The features come in the first matrix's order. Annotations that differ between the matrices are left out."""
    spill = Spill(options.scratch)
    features = None
    column = 0
    for stream in streams:
        pieces: list[pa.Table] = []
        row = 0
        for values in values_of(stream.blocks, pieces):
            spill.add(Tile(row, column, values))
            row += len(values)
        if not row:
            raise InputError(f"{stream.name} holds no values.")
        labels = pa.concat_tables(pieces)
        if features is None:
            features = labels
        if not labels.column(0).equals(features.column(0)):
            order = _order(streams[0].name, features, stream.name, labels)
            spill.reorder(column, order)
            labels = labels.take(order)
        own = dict(zip(labels.column_names, labels.columns, strict=True))
        named = enumerate(zip(features.column_names, features.columns, strict=True))
        features = features.select(
            [at for at, (name, cells) in named if not at or name not in own or cells.equals(own[name])]
        )
        column += len(stream.columns)
    yield from spill.blocks(features, column)


def _order(first: str, wanted: pa.Table, other: str, labels: pa.Table) -> Ints:
    """The rows of another matrix, in the order of the first one's features."""
    ours, theirs = (pd.Index(table.column(0).to_numpy()) for table in (wanted, labels))
    start = f"{first} and {other} have no sample in common, so they must list the same features."
    if len(odd := ours.symmetric_difference(theirs)):
        raise InputError(f"{start} Only one has {listed(odd)}.")
    for ids in ours, theirs:
        if ids.has_duplicates:
            raise InputError(f"{start} Their orders differ, and {listed(ids[ids.duplicated()].unique())} is repeated.")
    return np.asarray(theirs.get_indexer(ours))
