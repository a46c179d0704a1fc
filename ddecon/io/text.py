"""Text files and small tables, in the ways that spreadsheets, Windows and R save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

import charset_normalizer

from ddecon.errors import InputError
from ddecon.io import limits
from ddecon.io.limits import check_limit
from ddecon.io.paths import Location, open_binary, signature
from ddecon.io.workbook import XLSX, sheet_rows

MISSING = frozenset({"", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"})
#: In a column of values, Spectronaut's word is missing too.
MISSING_VALUES = MISSING | {"Filtered"}
NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
#: Names of a row that sums the others.
TOTALS = frozenset({"Total", "TOTAL", "total", "Totals", "Grand Total", "Grand total", "Sum"})
_THOUSANDS = re.compile(r"[,.'\s](?=\d{3}\b)")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SNIFFED_BYTES = 1 << 20

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))


class Row(NamedTuple):
    """The cells of one line, without the spaces around them or the empty ones at its end."""

    line: int
    cells: list[str]


@contextmanager
def open_text(path: Location, *, watched: bool = False) -> Iterator[IO[str]]:
    """Open a UTF-8, UTF-16 or Windows-1252 file, compressed or not, with any line ending."""
    with open_binary(path, watched=watched) as file:
        start = file.read(_SNIFFED_BYTES)
        if not start[-1:].isascii():
            start += file.readline(_SNIFFED_BYTES)  # The library needs whole characters.
        file.seek(0)
        # One character is too little for the library's test of language, which tables of IDs and numbers fail.
        found = charset_normalizer.from_bytes(start, steps=1, chunk_size=1, cp_isolation=_ENCODINGS).best()
        if found is None or "\0" in str(found):
            raise InputError(f"{path} is not a text file that ddecon can read. Save it as UTF-8 CSV or TSV.")
        try:
            yield io.TextIOWrapper(file, "utf_8_sig" if found.encoding == "utf_8" else found.encoding)
        except UnicodeError as error:
            raise InputError(f"{path} is cut short or mixes text encodings. Save it as UTF-8.") from error


def read_text(path: Location) -> str:
    """The whole of a small text file."""
    pieces: list[str] = []
    with open_text(path) as file:
        while piece := file.read(1_000_000):
            pieces.append(piece)
            check_limit(str(path), (len(pieces) - 1) * 1_000_000 + 1, limits.TABLE_CHARACTERS, "characters")
    return "".join(pieces)


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line, unquoted and stripped."""
    if separator == " ":
        line = line.strip()
    if '"' in line:
        cells = next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, with or without thousands separators."""
    return bool(NUMBER.fullmatch(cell) or NUMBER.fullmatch(_THOUSANDS.sub("", cell)))


def trimmed(cells: list[str]) -> list[str]:
    """The cells up to the last one that holds something."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def find_separator(lines: Sequence[str], *, spaces: bool = True) -> str:
    """The separator that cuts most lines into the same number of cells."""
    sample = [line for line in lines if line.strip() and not line.startswith("#")]

    def agreement(separator: str) -> int:
        holding = [line for line in sample if separator in line]
        if 2 * len(holding) < len(sample) or not holding:
            return 0
        if separator == "\t":
            return len(sample)
        widths = Counter(len(split_line(line, separator)) for line in holding)
        return max((count for width, count in widths.items() if width > 1), default=0)

    scores = {separator: agreement(separator) for separator in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    if spaces and 2 * scores[best] <= len(sample) and agreement(" ") > scores[best]:
        return " "
    return best


def read_rows(path: Location, *, spaces: bool = True, trim: bool = True) -> list[Row]:
    """The rows of a small delimited file or of an .xlsx file's first table, all as text.

    Blank rows and empty leading columns are left out. With `spaces`, a file that has no other separator is
    split at spaces. Without `trim`, the empty cells at the end of a row are kept.
    """
    rows: list[Row] = []
    cells = 0
    for line, raw in sheet_rows(path) if signature(path).startswith(XLSX) else _text_rows(path, spaces):
        check_limit(str(path), cells := cells + len(raw), limits.TABLE_CELLS, "cells")
        if any(stripped := [cell.strip() for cell in raw]):
            rows.append(Row(line, trimmed(stripped) if trim else stripped))
    margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows] if margin else rows


def read_list(path: Location) -> list[str]:
    """The names in a file's first column, or along its only line. Lines that start with # are comments."""
    rows = [row.cells for row in read_rows(path, spaces=False) if not row.cells[0].startswith("#")]
    return [name for name in (rows[0] if len(rows) == 1 else [cells[0] for cells in rows]) if name]


def find_header(rows: Sequence[Row]) -> int:
    """The index of a table's first row, below any titles and comments.

    The header may be one cell short of the other rows, as R writes it.
    """
    widths = Counter(len(row.cells) for row in rows[:200] if not row.cells[0].startswith("#"))
    width = max(widths, key=lambda size: (widths[size] if size > 1 else 0, size), default=0)
    for index, (_, cells) in enumerate(rows[: limits.PREAMBLE_LINES]):
        comment = cells[0].startswith("#")
        if len(cells) < width - 1 or (width > 1 and sum(map(bool, cells)) == 1 and " " in cells[-1]):
            continue
        if (comment or len(cells) < width) and _heads_numbers(rows[index + 1 : index + 3], width):
            continue
        if not (comment and len(cells) < width):
            return index
    return 0


def _heads_numbers(rows: Sequence[Row], width: int) -> bool:
    """Whether the first of two rows is a full header: it has words wherever the second has numbers."""
    if len(rows) < 2 or len(rows[0].cells) < width:
        return False
    pairs = zip(rows[0].cells[1:], rows[1].cells[1:], strict=False)
    above = [upper for upper, lower in pairs if NUMBER.fullmatch(lower)]
    return bool(above) and not any(cell in MISSING or NUMBER.fullmatch(cell) for cell in above)


def _text_rows(path: Location, spaces: bool) -> Iterator[tuple[int, list[str]]]:
    text = read_text(path)
    check_limit(str(path), text.count("\n"), limits.TABLE_LINES, "lines")
    check_limit(str(path), max(map(text.count, "\t,;|")), limits.TABLE_CELLS, "cells")
    lines = text.split("\n")
    separator = find_separator(lines[:200], spaces=spaces)
    if separator == " ":
        check_limit(str(path), text.count(" "), 5 * limits.TABLE_CELLS, "spaces")
        lines = [line.strip() for line in lines]
    # The added blank line stays a row of its own unless an open quote swallows it.
    reader = csv.reader((line + "\n" for line in [*lines, ""]), delimiter=separator, skipinitialspace=True)
    start = 1
    for cells in reader:
        if reader.line_num > len(lines) and cells:
            raise InputError(f"{path}, line {start}: a quote is opened and never closed.")
        yield start, cells
        start = reader.line_num + 1
