"""Sets of files that each hold one sample."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ddecon.errors import InputError, listed
from ddecon.io.columns import id_column, named_column
from ddecon.io.layouts import STRANDS, Layout, first_of, is_annotation
from ddecon.io.options import Options
from ddecon.io.rows import feature_rows
from ddecon.io.stream import Columns, Stream
from ddecon.io.table import Table

log = logging.getLogger(__name__)

_ENDING = re.compile(
    r"([._-]?ReadsPerGene\.out|(^|[._-])(abundance|quant|genes|isoforms|results|htseq|counts?|fpkm_tracking)"
    r"|\.(sf|tab|txt|tsv|csv|xlsx|parquet|gz|bz2|xz))+$"
)
#: A library is stranded if this share of its assigned reads lies on one strand.
_STRANDED = 0.8
#: Files with the same header and the same features are taken as one sample each if they have no more numeric columns.
_MOST_MEASURES = 8


def are_per_sample(tables: Sequence[Table], layout: Layout | None, options: Options) -> bool:
    """Whether each table is one sample, whose columns are different measures."""
    first = tables[0]
    if options.samples_in or (options.samples and not first.headerless and options.samples.matches(first.names)):
        return False
    if options.values:
        return "*" not in options.values
    measures = [name for name in layout.values if "*" not in name] if layout else []
    if first.headerless or first_of(measures, first.names) is not None:
        return True
    if len(tables) < 2 or first.leading is not None or any(table.names != first.names for table in tables):
        return False
    ids = id_column(first, layout, options)
    shared = set(first.cells(ids)).intersection(tables[1].cells(ids))
    return 2 * len(shared) > len(first.head) and len(_measures(first, ids)) <= _MOST_MEASURES


def open_per_sample(tables: Sequence[Table], layout: Layout | None, options: Options) -> list[Stream]:
    """A stream of one column for each file."""
    measure = options.values or _default_measure(tables, layout, options)
    names = _sample_names([table.name for table in tables], options)
    if not tables[0].headerless:
        log.warning(f"Each file is one sample ({listed(names, 3)}), read from its column {measure!r}.")
    streams = []
    for table, name in zip(tables, names, strict=True):
        ids, value = id_column(table, layout, options), named_column(table, measure, "the values")
        annotations = [c for c, own in enumerate(table.names) if c not in (ids, value) and is_annotation(own)]
        blocks = feature_rows(table, Columns(ids, annotations, [value]), layout)
        streams.append(Stream(table.name, pd.DataFrame(index=pd.Index([name], dtype=object)), blocks))
    return streams


def _measures(table: Table, ids: int) -> list[str]:
    named = [(column, name) for column, name in enumerate(table.names) if name and column != ids]
    return [name for column, name in named if not is_annotation(name) and table.is_numeric(column)]


def _default_measure(tables: Sequence[Table], layout: Layout | None, options: Options) -> str:
    first = tables[0]
    if layout and layout.values == STRANDS and all(set(STRANDS) <= set(table.names) for table in tables):
        return _strand(tables, layout, options)
    if layout and (column := first_of(layout.values, first.names)) is not None:
        return first.names[column]
    measures = _measures(first, id_column(first, layout, options))
    if len(measures) != 1:
        raise InputError(
            f"{first.name} and {len(tables) - 1} more have the same columns and features, so each seems to be one "
            f"sample. Name the column of values with --values: they have {listed(measures, _MOST_MEASURES)}. If "
            "those are samples, say --values '*'."
        )
    return measures[0]


def _strand(tables: Sequence[Table], layout: Layout, options: Options) -> str:
    """STAR's column for the library's strand, from the share of assigned reads on the first strand."""
    shares = []
    for table in tables:
        columns = Columns(id_column(table, layout, options), [], sorted(map(table.names.index, STRANDS[1:])))
        first, second = np.nansum(
            np.concatenate([block.values for block in feature_rows(table, columns, layout)]), axis=0
        )
        shares.append(first / (first + second) if first + second else np.nan)
    lowest, highest = pd.Series(shares).min(), pd.Series(shares).max()
    if lowest >= _STRANDED:
        strand, reason = STRANDS[1], "are forward-stranded"
    elif highest <= 1 - _STRANDED:
        strand, reason = STRANDS[2], "are reverse-stranded"
    elif highest >= _STRANDED or lowest <= 1 - _STRANDED:
        strand, reason = STRANDS[0], "differ in strand, which may be a batch effect"
    else:
        strand, reason = STRANDS[0], "are unstranded"
    span = " to ".join(dict.fromkeys([f"{lowest:.0%}", f"{highest:.0%}"]))
    log.warning(
        f"The libraries {reason}: {span} of their assigned reads are on the first strand. So "
        f"STAR's column {strand!r} is read; --values chooses among {listed(STRANDS)}."
    )
    return strand


def _sample_names(paths: Sequence[str], options: Options) -> list[str]:
    """Each file's name without the usual endings or, where those do not differ, its nearest folder that does.

    A sample table may also list the whole names or the folders, as the GDC's sample sheet does.
    """
    parts = [path.replace("\\", "/").split("/")[::-1] for path in paths]
    files, *folders = map(list, zip(*parts, strict=False))
    stems = [_ENDING.sub("", name) for name in files]
    usable = [
        names for names in [stems, *folders, files, list(paths)] if "" not in names and len(set(names)) == len(paths)
    ]
    if not usable:
        raise InputError("Tables that each hold one sample take their names from their files. Give them as paths.")
    table = options.samples
    return max(usable, key=table.matches) if table and any(map(table.matches, usable)) else usable[0]
