"""From tables of any shape (wide, long, or one for each sample) to streams whose columns are samples."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ddecon.io.columns import feature_columns, id_column, row_id_column, rows_are_samples, sample_columns
from ddecon.io.layouts import Layout, recognise
from ddecon.io.long import open_long, sample_column
from ddecon.io.options import Options
from ddecon.io.per_sample import are_per_sample, open_per_sample
from ddecon.io.rows import feature_rows
from ddecon.io.sample_ids import likely_renaming
from ddecon.io.samples import typed
from ddecon.io.stream import Columns, Stream, turned
from ddecon.io.table import Table


def open_tables(tables: Sequence[Table], options: Options) -> list[Stream]:
    """A stream for each table."""
    layout = _layout(tables[0], options)
    if sample_column(tables[0], layout, options) is None and are_per_sample(tables, layout, options):
        return open_per_sample(tables, layout, options)
    return [_open_table(table, options) for table in tables]


def _layout(table: Table, options: Options) -> Layout | None:
    return None if options.samples_in == "rows" or table.leading is not None else recognise(table.names)


def _open_table(table: Table, options: Options) -> Stream:
    layout = _layout(table, options)
    if (sample := sample_column(table, layout, options)) is not None:
        return open_long(table, sample, layout, options)
    ids = id_column(table, layout, options)
    row_ids = row_id_column(table, ids, options)
    if layout is None and rows_are_samples(table, row_ids, options):
        columns = feature_columns(table, row_ids, options)
        stream = turned(_stream(table, columns, [table.names[c] for c in columns.values], None), options.scratch)
        rows, given = stream.columns.index.tolist(), options.samples
        # Where nothing matches either way, the error should list the header.
        if options.samples_in or not given or given.classes or given.find(rows):
            return replace(stream, columns=typed(stream.columns))
        if likely_renaming(given.best_ids(rows), rows):
            return stream
    return _stream(table, *sample_columns(table, ids, layout, options), layout)


def _stream(table: Table, columns: Columns, names: list[str], layout: Layout | None) -> Stream:
    described = {name: [cells[column] for column in columns.values] for name, cells in table.covariates.items()}
    covariates = typed(pd.DataFrame(described, pd.Index(names, dtype=object)))
    return Stream(table.name, covariates, feature_rows(table, columns, layout))
