"""Which rows of a table are features."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ddecon.errors import listed
from ddecon.io.layouts import NOT_FEATURES, Layout, matching
from ddecon.io.stream import Block, Columns
from ddecon.io.table import Table
from ddecon.io.text import TOTALS

log = logging.getLogger(__name__)

_LEFT_OUT = pa.array([*NOT_FEATURES, *TOTALS])
_MARKS = pa.array(["+", "1", "true", "True", "TRUE"])


def flag_columns(table: Table, layout: Layout | None) -> list[int]:
    """The columns that mark decoys and contaminants."""
    return [column for name in (layout.flags if layout else ()) for column in matching(name, table.names)]


def feature_rows(table: Table, columns: Columns, layout: Layout | None) -> Iterator[Block]:
    """A table's blocks without totals, counts of unassigned reads, and its layout's decoys and contaminants."""
    flags = flag_columns(table, layout)
    kept = [column for column in columns.annotations if column not in flags]
    blocks = table.read(columns._replace(annotations=kept + flags))
    return _without_others(table.name, blocks, 1 + len(kept), layout.prefixes if layout else ())


def _without_others(name: str, blocks: Iterator[Block], width: int, prefixes: tuple[str, ...]) -> Iterator[Block]:
    """The labels from column `width` on are the flags."""
    flagged_count = 0
    totals: list[str] = []
    for labels, values in blocks:
        ids = labels.column(0)
        flagged = np.zeros(len(ids), bool)
        for flag in labels.columns[width:]:
            flagged |= pc.is_in(flag.cast(pa.string()), _MARKS).to_numpy()
        for prefix in prefixes:
            flagged |= pc.starts_with(ids, prefix).to_numpy()
        flagged_count += int(flagged.sum())
        others = pc.is_in(ids, _LEFT_OUT)
        totals += TOTALS.intersection(ids.filter(others).to_pylist())
        keep = ~flagged & ~others.to_numpy()
        labels = labels.select(range(width))
        yield Block(labels, values) if keep.all() else Block(labels.filter(keep), values[keep])
    if flagged_count:
        log.warning(f"Rows of {name} left out as decoys or contaminants: {flagged_count:,}.")
    if totals:
        log.warning(f"The row {listed(set(totals))} of {name} is left out, as a sum of the others.")
