"""Parses the rows of a delimited matrix, a block of whole lines at a time.

`pyarrow.csv` is the parser. This module adds what it cannot do: plain rows at a speed that does not fall with their
width, rows that need tidying (comments, missing trailing cells), and the line and column of a fault.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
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
#: pyarrow.csv pays for each column of each block. Above this width, tidying the lines in Python is faster.
_WIDE = 20_000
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
    try:
        labels, values = _read_plain(file, columns, data)
    except pa.ArrowInvalid:
        if len(file.names) > _WIDE:
            raise
        labels, values = _read_csv(file, columns, data)
    ids, *annotations = map(pc.utf8_trim_whitespace, labels)
    annotations = [pc.if_else(pc.is_in(cells, _NO_ANNOTATION), None, cells) for cells in annotations]
    names = [file.names[column] for column in columns.annotations]
    return Block(pa.table([ids, *annotations], names=["feature", *names]), values)


def _empty_columns(file: DelimitedFile, columns: Columns, width: int) -> list[int]:
    """The columns that must be empty: those after the IDs that have no name, and those past the header."""
    return [column for column in file.unnamed if column > columns.ids] + list(range(len(file.names), width))


def _read_csv(file: DelimitedFile, columns: Columns, data: bytes) -> tuple[list[Any], Floats]:
    """The labels and the values of a block, by pyarrow.csv."""
    width = max(len(file.names), len(split_line(data[: data.find(b"\n") + 1].decode(), file.separator)))
    if width > 2 * len(file.names):
        raise pa.ArrowInvalid("a long row")
    labels, values = list(map(str, columns.labels)), list(map(str, columns.values))
    types = dict.fromkeys(map(str, _empty_columns(file, columns, width)), pa.null())
    types |= dict.fromkeys(labels, pa.string()) | dict.fromkeys(values, pa.float64())
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=list(map(str, range(width))), block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(delimiter=file.separator, quote_char=file.separator != _TIDY_SEPARATOR and '"'),
        csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=list(MISSING_VALUES),
            decimal_point=file.decimal,
        ),
    )
    if not len(table):
        raise pa.ArrowInvalid("no rows")
    [numbers] = table.select(values).combine_chunks().to_batches()
    return table.select(labels).columns, np.asarray(numbers.to_tensor(null_to_nan=True))


def _read_plain(file: DelimitedFile, columns: Columns, data: bytes) -> tuple[list[Any], Floats]:
    """As `_read_csv`, for rows with bare numbers and no separator within quotes.

    One Arrow array of strings lies over the text, with cells and separators in turn, and its cells of values are cast
    to numbers at once. This is 1.4 times as fast as pyarrow.csv at 200 columns, and 5 times at 20,000.
    """
    data = data if data.endswith(b"\n") else data + b"\n"
    text = np.frombuffer(data, np.uint8)
    is_break = text == ord("\n")
    ends = np.flatnonzero(is_break | (text == ord(file.separator)))
    rows = int(np.count_nonzero(is_break))
    width = len(ends) // rows
    if width < len(file.names) or rows * width != len(ends) or not is_break[ends[width - 1 :: width]].all():
        raise pa.ArrowInvalid("rows of different lengths")
    offsets = np.zeros(2 * len(ends) + 1, np.int32)
    offsets[1::2] = ends
    offsets[2::2] = offsets[1::2] + 1
    cells = pa.StringArray.from_buffers(2 * len(ends), pa.py_buffer(offsets), pa.py_buffer(data))
    row_starts = 2 * width * np.arange(rows)
    empty = np.add.outer(row_starts, 2 * np.array(_empty_columns(file, columns, width), int))
    if (offsets[empty] != offsets[empty + 1]).any():
        raise pa.ArrowInvalid("a value in a column with no name")

    labels = [cells.take(row_starts + 2 * column) for column in columns.labels]
    if file.separator != _TIDY_SEPARATOR and b'"' in data:
        labels = [pc.replace_substring_regex(label, '^"([^"]*)"$', r"\1") for label in labels]
        if any(pc.any(pc.match_substring(label, '"')).as_py() for label in labels):
            raise pa.ArrowInvalid("quotes within a cell")

    chosen: Any = columns.values
    if chosen[-1] - chosen[0] == len(chosen) - 1:
        chosen = slice(chosen[0], chosen[-1] + 1)
    is_number = np.zeros((rows, width, 2), bool)
    is_number[:, chosen, 0] = True
    # Only a cell that does not end in a digit can be a word for a missing value.
    is_digit = (text[ends - 1] - np.uint8(ord("0")) <= 9).reshape(rows, width)
    words = 2 * np.flatnonzero(is_number[:, :, 0] & ~is_digit)
    missing = words[pc.is_in(cells.take(words), pa.array(MISSING_VALUES)).to_numpy(zero_copy_only=False)]
    is_number.reshape(-1)[missing] = False
    if file.decimal == ",":
        data = data.translate(bytes.maketrans(b",.", b".,"))
    buffers = map(pa.py_buffer, (offsets, data, np.packbits(is_number, bitorder="little")))
    numbers = pa.StringArray.from_buffers(len(cells), *buffers).cast(pa.float64())
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(cells)).reshape(is_number.shape)[:, chosen, 0].copy()
    if len(missing):
        values[~is_number[:, chosen, 0]] = np.nan
    return labels, values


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
    unnamed, values = set(_empty_columns(file, columns, 0)), set(columns.values)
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
