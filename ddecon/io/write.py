"""Tables and text as files. Each is written aside, and appears whole or not at all."""

import gzip
import logging
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ddecon.io.aside import written_aside
from ddecon.io.paths import Location, locate
from ddecon.io.stream import arrow_column, prefetched

log = logging.getLogger(__name__)

# What a spreadsheet would run. Signed numbers, strands ("-;-") and genotypes ("+/-") are not among it.
_FORMULA = r"^\s*(?:[=@].|[-+].*(?:[(|!=]|[A-Za-z]\$?\d+\s*[-+*/&]))"
_BATCH_CELLS = 250_000
_PARQUET_CELLS = 3_000_000


@contextmanager
def created(path: Location) -> Iterator[IO[bytes]]:
    """A new binary file, which takes the place of `path` if the block ends well."""
    with written_aside(path) as aside:
        filesystem, inner = locate(aside)
        with filesystem.open(inner, "wb") as file:
            yield file


def write_text(text: str, path: Location) -> None:
    """Write text as UTF-8."""
    with created(path) as file:
        file.write(text.encode())


def write_parquet(frame: pd.DataFrame, path: Location) -> None:
    """Write a table exactly, with a named index as its first columns. A large one is not copied whole."""
    import pyarrow.parquet as pq

    table = _with_index(frame)
    step = max(1, _PARQUET_CELLS // max(1, table.shape[1]))
    # A column that is empty in the first rows takes its type from the whole table.
    schema = pa.Schema.from_pandas(table, preserve_index=False)
    labels = [field.name for field in schema if not pa.types.is_floating(field.type)]
    options = {"use_dictionary": labels, "compression": dict.fromkeys(labels, "snappy"), "write_statistics": False}
    with created(path) as file, pq.ParquetWriter(file, schema, **options) as writer:
        for start in range(0, len(table), step):
            rows = table.iloc[start : start + step]
            writer.write_table(pa.Table.from_pandas(rows, schema, preserve_index=False))


def write_table(frame: pd.DataFrame | Iterable[pd.DataFrame], path: Location, *, exact: bool = False) -> None:
    """Write a table, or consecutive pieces of one, as TSV, or as CSV if the name says so; .gz compresses.

    A named index is written as the first columns. Numbers read back exactly, and a missing value is NA.
    Text that a spreadsheet would run as a formula gets a leading apostrophe, unless the file is for a program
    and so `exact`.
    """
    name = os.fspath(path).lower()
    separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"
    pieces = [frame] if isinstance(frame, pd.DataFrame) else frame
    with (
        created(path) as raw,
        gzip.open(raw, "wb", compresslevel=2) if name.endswith(".gz") else nullcontext(raw) as file,
        ThreadPoolExecutor(2) as pool,
    ):
        for index, piece in enumerate(pieces):
            table = _with_index(piece)
            if index == 0:
                names = _text(pa.array([str(name) for name in table.columns], pa.string()), separator, exact)
                file.write((separator.join(names.to_pylist()) + "\n").encode())
            columns = [values.values for _, values in table.items()]
            step = max(_BATCH_CELLS // max(len(columns), 1), 1000)
            batches = ([column[at : at + step] for column in columns] for at in range(0, len(table), step))
            for lines in prefetched(pool, partial(_lines, separator=separator, exact=exact), batches):
                file.write(lines)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with a named index as its first columns. The values are not copied."""
    table = frame.copy(deep=False)
    if any(frame.index.names):
        table.reset_index(allow_duplicates=True, inplace=True)
    return table


def _arrow(values: Any) -> Any:
    """A batch of a column in Arrow. Only a batch at a time is copied, and only the categories that it uses."""
    if isinstance(values, pd.Categorical):
        values = values.astype(object)
    is_number = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    return arrow_column(values if is_number else pd.Series(values))


def _text(cells: Any, separator: str, exact: bool) -> Any:
    """Make strings safe in a delimited file and, unless they must be exact, in a spreadsheet."""
    special = f'["\n\r{separator}]'
    if not pc.any(pc.match_substring_regex(cells, f"{_FORMULA}|{special}")).as_py():
        return cells
    formula = pc.match_substring_regex(cells, _FORMULA)
    if not exact and pc.any(formula).as_py():
        example = cells.filter(formula)[0].as_py()
        log.warning(f"Text such as {example!r} is written after an apostrophe, so that no spreadsheet runs it.")
        cells = pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, special), quoted, cells)


def _lines(columns: list[Any], separator: str, exact: bool) -> Any:
    cells = []
    for values in columns:
        column = _arrow(values)
        if pa.types.is_boolean(column.type):
            cells.append(pc.if_else(column, "TRUE", "FALSE"))
        elif column.type == pa.string():
            cells.append(_text(column, separator, exact))
        else:
            cells.append(column.cast(pa.string()))
    cells[-1] = pc.binary_join_element_wise(cells[-1].fill_null("NA"), "", "\n")
    lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace", null_replacement="NA")
    lines = lines.combine_chunks() if isinstance(lines, pa.ChunkedArray) else lines
    _, offsets, data = lines.buffers()
    return data[: np.frombuffer(offsets, np.int32)[len(lines)]]
