"""Parquet tables, read a row group at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ddecon.errors import InputError
from ddecon.io.layouts import is_annotation, names_ids
from ddecon.io.options import Options, reading
from ddecon.io.paths import Location, open_binary
from ddecon.io.stream import Block, Columns, frame_of, labels_of, tiled_blocks
from ddecon.io.table import Table, head_height, head_of


def open_parquet(path: Location, options: Options) -> Table:
    """Open a Parquet table. Its IDs are the pandas index, or else its first column of IDs or text."""
    import pyarrow.parquet as pq

    with open_binary(path) as raw, reading(path):
        file = pq.ParquetFile(raw)
        schema = file.schema_arrow
        first = next(file.iter_batches(head_height(len(schema))), None)
    if first is None:
        raise InputError(f"{path} holds no values.")
    types = dict(zip(schema.names, schema.types, strict=True))
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    stored = [name for name in index if isinstance(name, str) and name in types]
    # pandas stores a RangeIndex as its bounds alone. Unless it has a name or starts late, it only numbers the rows.
    ranges = [own for own in index if isinstance(own, dict) and (own["name"] or own["start"])]
    order = [*(own["name"] or "" for own in ranges), *dict.fromkeys(stored + schema.names)]

    def labels_in(table: Any, names: list[str], row: int) -> list[Any]:
        steps = np.arange(row, row + len(table))
        return [
            table[name] if name in types else pa.array(ranges[0]["start"] + ranges[0]["step"] * steps) for name in names
        ]

    def numbers(file: Any, group: int, names: list[str], dtype: Any, _: slice, columns: slice) -> NDArray[Any]:
        table = file.read_row_group(group, names[columns])
        return np.array([column.to_numpy() for column in table.columns], dtype).T

    def read(columns: Columns) -> Iterator[Block]:
        labels, values = ([order[column] for column in chosen] for chosen in (columns.labels, columns.values))
        dtype = np.float32 if all(types[name] == pa.float32() for name in values) else np.float64
        with open_binary(path) as raw, reading(path):
            file = pq.ParquetFile(raw)
            row = 0
            for group in range(file.num_row_groups):
                table = file.read_row_group(group, [name for name in labels if name in types] or values[:1])
                ids, *others = labels_in(table, labels, row)
                table = pa.table(
                    [ids.cast(pa.string()).fill_null(""), *others],
                    names=["feature", *(names[column] for column in columns.annotations)],
                )
                row += len(table)
                # Each column of a row group is a chunk.
                tile = partial(numbers, file, group, values, dtype)
                yield from tiled_blocks(tile, labels_of(frame_of(table)), len(values), (len(table), 1), options.scratch)

    head = head_of(pa.table(labels_in(first, order, 0), names=order).to_pandas(integer_object_nulls=True))
    names = ["" if name.startswith("__index_level_") else name.lstrip("#") for name in order]
    table = Table(str(path), names, head, read)
    if not (stored or ranges or names_ids(names[0]) or is_annotation(names[0])):
        text = [
            c
            for c, name in enumerate(order)
            if not (pa.types.is_floating(types[name]) or pa.types.is_integer(types[name]))
        ]
        if not text:
            raise InputError(f"{path} has no column of IDs. Save it with its index, or add a column of text.")
        table.id_column = text[0]
    return table
