"""Parses the rows of a delimited matrix with `pyarrow.csv`, a block of whole lines at a time.

This module adds what that library cannot do: wide rows at full speed, rows that need tidying (stray spaces, comments,
missing trailing cells), and the line and column of a fault.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from io import BytesIO
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ddecon.arrays import Floats
from ddecon.errors import InputError
from ddecon.io import limits
from ddecon.io.limits import check_limit
from ddecon.io.paths import Location
from ddecon.io.stream import Block, Columns, prefetched
from ddecon.io.text import MISSING_VALUES, NUMBER, Row, open_text, split_line, trimmed

_BLOCK_CHARACTERS = 1 << 21
#: Arrow pays for each column of each block. Above this width it is faster to parse all numbers as one column.
_WIDE = 800
_TIDY_SEPARATOR = "\x1f"
_NO_ANNOTATION = pa.array(["", "NA", "na", "-666", "-666.0"])


@dataclass(frozen=True)
class DelimitedFile:
    """Where a file's rows start, and how they are written."""

    path: Location
    first_line: int
    separator: str
    decimal: str
    names: list[str]
    """The name of each column. A column with no name must be empty, unless it holds labels."""
    end: str | None = None
    """A line that must follow the last row."""
    rows: int | None = None
    """The number of rows, if the file declares it."""

    @cached_property
    def unnamed(self) -> list[int]:
        return [column for column, name in enumerate(self.names) if not name]


def read_blocks(file: DelimitedFile, columns: Columns) -> Iterator[Block]:
    """Parse a file's rows in threads, and yield them in order.

    Some programs do not write the empty cells that end a row. So short rows are accepted where there are many, beside
    full ones. A few are a fault, and so is a short last row with no line ending.
    """
    rows = 0
    short_count = 0
    first_short = None
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for block, short_rows in prefetched(pool, partial(_parse, file, columns), _pieces(file)):
            if block is None:
                continue
            rows += len(block.values)
            short_count += len(short_rows)
            if short_rows and first_short is None:
                first_short = short_rows[0]
            yield block
    if first_short and not max(3, rows / 100) <= short_count < rows:
        raise _ragged(file, first_short)
    if file.rows not in (None, rows):
        raise InputError(f"{file.path} declares {file.rows:,} rows on line 2 and has {rows:,}. It may be truncated.")


def _pieces(file: DelimitedFile) -> Iterator[tuple[int, bytes]]:
    """Runs of whole lines as UTF-8, each with the number of its first line."""
    line = file.first_line
    with open_text(file.path, watched=True) as source:
        for _ in range(line - 1):
            source.readline()
        while text := source.read(_BLOCK_CHARACTERS):
            rest = source.readline(limits.LINE_CHARACTERS + 1)
            check_limit(str(file.path), len(rest), limits.LINE_CHARACTERS, "characters on one line")
            check_limit(str(file.path), rest.count(file.separator), limits.COLUMNS, "columns")
            text += rest
            if file.end and file.end in text:
                yield line, text[: text.rfind("\n", 0, text.find(file.end)) + 1].encode()
                return
            data = text.encode()
            yield line, data
            line += _count(data, "\n")
            check_limit(str(file.path), line, limits.ROWS, "lines")
    if file.end:
        raise InputError(f"{file.path} is truncated: it ends at line {line - 1}, without {file.end}.")


def _count(data: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _parse(file: DelimitedFile, columns: Columns, piece: tuple[int, bytes]) -> tuple[Block | None, list[Row]]:
    """The block, unless it has no rows, and its rows that are short."""
    line, data = piece
    with suppress(pa.ArrowInvalid):
        block = _convert(file, columns, data)
        # An open quote joins lines, an empty row has no ID, and a space before a quote leaves the quote in the cell.
        has_ids = pc.all(pc.not_equal(block.labels.column(0), "")).as_py()
        has_quotes = any(pc.any(pc.starts_with(label, '"')).as_py() for label in block.labels.columns)
        if len(block.values) == _count(data, "\n") + (not data.endswith(b"\n")) and has_ids and not has_quotes:
            return block, []

    width = len(file.names)
    rows = list(_tidy_rows(file, line, data.decode()))
    if not rows:
        return None, []
    tidy = "\n".join(_TIDY_SEPARATOR.join(cells + [""] * (width - len(cells))) for _, cells in rows) + "\n"
    try:
        block = _convert(replace(file, separator=_TIDY_SEPARATOR), columns, tidy.encode())
    except pa.ArrowInvalid:
        _report_cell(file, columns, rows)
    return block, [row for row in rows if len(row.cells) < width]


def _convert(file: DelimitedFile, columns: Columns, data: bytes) -> Block:
    """Raises ArrowInvalid unless every row has the same cells and every cell is as expected."""
    labels = None
    if len(columns.values) > _WIDE and max(columns.labels + _unnamed(file, columns)) < columns.values[0]:
        with suppress(pa.ArrowInvalid):
            labels, values = _read_wide(file, columns, data)
    if labels is None:
        labels, values = _read_columns(file, columns, data)
    ids, *annotations = (pc.utf8_trim_whitespace(labels[str(column)]) for column in columns.labels)
    annotations = [pc.if_else(pc.is_in(cells, _NO_ANNOTATION), None, cells) for cells in annotations]
    names = [file.names[column] for column in columns.annotations]
    return Block(pa.table([ids, *annotations], names=["feature", *names]), values)


def _unnamed(file: DelimitedFile, columns: Columns) -> list[int]:
    """The columns that must be empty: those after the IDs that have no name."""
    return [column for column in file.unnamed if column > columns.ids]


def _read_columns(file: DelimitedFile, columns: Columns, data: bytes) -> tuple[pa.Table, Floats]:
    # Rows may end in separators that the header lacks.
    width = max(len(file.names), len(split_line(data[: data.find(b"\n") + 1].decode(), file.separator)))
    if width > 2 * len(file.names):
        raise pa.ArrowInvalid("a long row")
    types = dict.fromkeys([*_unnamed(file, columns), *range(len(file.names), width)], pa.null())
    types |= dict.fromkeys(columns.labels, pa.string()) | dict.fromkeys(columns.values, pa.float64())
    table = _read_csv(file, data, width, types)
    if not len(table):
        raise pa.ArrowInvalid("no rows")
    [numbers] = table.select(list(map(str, columns.values))).combine_chunks().to_batches()
    return table, np.asarray(numbers.to_tensor(null_to_nan=True))


def _read_wide(file: DelimitedFile, columns: Columns, data: bytes) -> tuple[pa.Table, Floats]:
    """Read the labels that start each line as a table, and all the numbers that follow as one column."""
    separator, first = file.separator.encode(), columns.values[0]
    count = len(file.names) - first
    starts, numbers = [], []
    for line in BytesIO(data):
        *start, rest = line.split(separator, first)
        if _count(rest, file.separator) != count - 1:
            raise pa.ArrowInvalid("rows of different lengths")
        starts += [separator.join(start), b"\n"]
        numbers += [rest.translate(bytes.maketrans(separator, b"\n"))]
    types = dict.fromkeys(_unnamed(file, columns), pa.null()) | dict.fromkeys(columns.labels, pa.string())
    labels = _read_csv(file, b"".join(starts), first, types)
    values = _read_csv(file, b"".join(numbers), 1, {0: pa.float64()}).column(0).to_numpy()
    if len(values) != len(labels) * count:
        raise pa.ArrowInvalid("an open quote")
    values = values.reshape(-1, count)
    return labels, values if len(columns.values) == count else values[:, np.subtract(columns.values, first)]


def _read_csv(file: DelimitedFile, data: bytes, width: int, types: dict[int, Any]) -> pa.Table:
    """The columns that `types` lists, each named by its position."""
    named = {str(column): kind for column, kind in types.items()}
    is_quoted = file.separator != _TIDY_SEPARATOR and b'"' in data
    return csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=list(map(str, range(width))), block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(delimiter=file.separator, quote_char=is_quoted and '"', ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=named,
            include_columns=list(named),
            null_values=list(MISSING_VALUES),
            decimal_point=file.decimal,
        ),
    )


def _tidy_rows(file: DelimitedFile, first_line: int, text: str) -> Iterator[Row]:
    """The rows without blank lines, comments, stray spaces and empty cells past the header's last."""
    width = len(file.names)
    lines = text.split("\n")
    for line, content in enumerate(lines, first_line):
        if not content or content.isspace():
            continue
        cells = split_line(content, file.separator)
        used = len(trimmed(cells))
        if not used or (cells[0].startswith("#") and (used == 1 or len(cells) < width)):
            continue
        # Between spaces, a missing cell leaves no trace of its place.
        # A row that ends the file with no line ending, or within quotes, is cut.
        must_be_full = file.separator == " " or line == first_line + len(lines) - 1 or content.count('"') % 2
        if used > width or (len(cells) < width and must_be_full):
            raise _ragged(file, Row(line, cells[:used] if used > width else cells))
        yield Row(line, cells[:width])


def _ragged(file: DelimitedFile, row: Row) -> InputError:
    width, found = len(file.names), len(row.cells)
    if found < width:
        where, cause = f"after column {found}", "The file may be truncated or the row ragged"
    else:
        where, cause = f"column {width + 1}", "The row is ragged"
    return InputError(
        f"{file.path}, line {row.line}, {where}: expected {width} cells and found {found}, in the row of "
        f"{row.cells[0][:40]!r}. {cause}."
    )


def _report_cell(file: DelimitedFile, columns: Columns, rows: list[Row]) -> NoReturn:
    """Name the first cell that cannot be read."""
    other_mark = "," if file.decimal == "." else "."
    unnamed, values = set(_unnamed(file, columns)), set(columns.values)
    for line, cells in rows:
        for column, cell in enumerate(cells):
            where = f"{file.path}, line {line}, column {column + 1}"
            if column in unnamed and cell:
                raise InputError(f"{where}: {cell[:40]!r} stands in a column that has no name in the header.")
            if column in values and cell not in MISSING_VALUES and (other_mark in cell or not NUMBER.fullmatch(cell)):
                remedy = "Write a missing value as NA or leave it empty."
                if NUMBER.fullmatch(cell.replace(other_mark, "")):
                    remedy = f"The file's decimal mark is {file.decimal!r}; use no thousands separator."
                raise InputError(f"{where} ({file.names[column]!r}): {cell[:40]!r} is not a number. {remedy}")
    raise InputError(f"{file.path}, lines {rows[0].line} to {rows[-1].line}: a cell cannot be read as a number.")
