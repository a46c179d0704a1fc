"""Delimited text output, at full precision."""

import gzip
import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ddecon.io.paths import Location, locate, make_folder
from ddecon.io.stream import arrow_column, prefetched

log = logging.getLogger(__name__)

# What a spreadsheet would run. Signed numbers, strands ("-;-") and genotypes ("+/-") are not among it.
_FORMULA = r"^\s*(?:[=@].|[-+].*(?:[(|!=]|[A-Za-z]\$?\d+\s*[-+*/&]))"
_BATCH_CELLS = 250_000


def write_table(frame: pd.DataFrame | Iterable[pd.DataFrame], path: Location, *, exact: bool = False) -> None:
    """Write a table, or consecutive pieces of one, as TSV, or as CSV if the name says so; .gz compresses.

    A named index is written as the first columns. Numbers read back exactly, and a missing value is NA.
    Text that a spreadsheet would run as a formula gets a leading apostrophe, unless the file is for a program
    and so `exact`.
    """
    filesystem, inner = locate(path)
    separator = "," if inner.lower().removesuffix(".gz").endswith(".csv") else "\t"
    pieces = [frame] if isinstance(frame, pd.DataFrame) else frame
    make_folder(filesystem, inner.rpartition("/")[0])
    with (
        filesystem.open(inner, "wb") as raw,
        gzip.open(raw, "wb", compresslevel=2) if inner.endswith(".gz") else nullcontext(raw) as file,
        ThreadPoolExecutor(2) as pool,
    ):
        for index, piece in enumerate(pieces):
            table = piece.reset_index(allow_duplicates=True) if any(piece.index.names) else piece
            if index == 0:
                names = _text(pa.array([str(name) for name in table.columns], pa.string()), separator, exact)
                file.write((separator.join(names.to_pylist()) + "\n").encode())
            columns = [arrow_column(values) for _, values in table.items()]
            step = max(_BATCH_CELLS // max(len(columns), 1), 1000)
            batches = ([column[at : at + step] for column in columns] for at in range(0, len(table), step))
            for lines in prefetched(pool, partial(_lines, separator=separator, exact=exact), batches):
                file.write(lines)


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
    for column in columns:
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
