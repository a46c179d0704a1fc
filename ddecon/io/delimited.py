"""The one parser of delimited matrices. `layouts` configures it for each format.

A block of text is cut into cells by vector operations and converted by Arrow, at the same speed for any
number of columns. A block that this cannot take, because of stray spaces or quoted separators, is first
tidied line by line, and that is also where a faulty line is found.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ddecon.arrays import Ints
from ddecon.errors import InputError
from ddecon.io import limits
from ddecon.io.limits import check_limit
from ddecon.io.paths import Location
from ddecon.io.stream import Block, prefetched
from ddecon.io.text import MISSING, NUMBER, open_text, split_line, trimmed

_BLOCK_CHARACTERS = 1 << 21
_TIDY_SEPARATOR = "\x1f"
_NO_ANNOTATION = pa.array(["NA", "na", "-666"])
_MISSING = pa.array(sorted(MISSING), pa.binary())


@dataclass(frozen=True)
class Layout:
    """Where a file's rows start, and what each of their cells holds."""

    path: Location
    first_line: int
    separator: str
    decimal: str
    names: list[str]
    """The name of each column."""
    labels: list[int]
    """The column of IDs, then the columns of annotations."""
    values: Ints
    """The columns of numbers."""
    blank: Ints
    """The columns that have no name, and must be empty."""
    end: str | None = None
    """A line that must follow the last row."""
    rows: int | None = None
    """The number of rows, if the file declares it."""


def read_blocks(layout: Layout) -> Iterator[Block]:
    """Parse a file's rows in threads, and yield them in order."""
    rows = 0
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for block in prefetched(pool, partial(_parse, layout), _pieces(layout)):
            rows += len(block.values)
            yield block
    if layout.rows not in (None, rows):
        raise InputError(
            f"{layout.path} declares {layout.rows:,} rows on line 2 and has {rows:,}. It may be truncated."
        )


def _pieces(layout: Layout) -> Iterator[tuple[int, bytes]]:
    """Runs of whole lines as UTF-8, each with the number of its first line."""
    line = layout.first_line
    with open_text(layout.path, watched=True) as file:
        for _ in range(line - 1):
            file.readline()
        while text := file.read(_BLOCK_CHARACTERS):
            rest = file.readline(limits.LINE_CHARACTERS + 1)
            check_limit(str(layout.path), len(rest), limits.LINE_CHARACTERS, "characters on one line")
            check_limit(str(layout.path), rest.count(layout.separator), limits.COLUMNS, "columns")
            text += rest
            end = text.find(layout.end) if layout.end else -1
            text = text if end < 0 else text[: text.rfind("\n", 0, end) + 1]
            data = (text if text.endswith("\n") else text + "\n").encode()
            yield line, data
            if end >= 0:
                return
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            check_limit(str(layout.path), line, limits.ROWS, "lines")
    if layout.end:
        raise InputError(f"{layout.path} is truncated: it ends at line {line - 1}, without {layout.end}.")


def _parse(layout: Layout, piece: tuple[int, bytes]) -> Block:
    line, data = piece
    if block := _convert(layout, data, layout.separator, quoted=b'"' in data):
        return block
    rows = list(_tidy_rows(layout, line, data.decode()))
    tidy = "".join([_TIDY_SEPARATOR.join(cells) + "\n" for _, cells in rows]).encode()
    return _convert(layout, tidy, _TIDY_SEPARATOR, quoted=False) or _blame(layout, rows)


def _convert(layout: Layout, data: bytes, separator: str, *, quoted: bool) -> Block | None:
    """The block, or `None` unless every line has the same cells and every cell is as the layout says."""
    text = np.frombuffer(data, np.uint8)
    breaks = text == ord("\n")
    rows = int(np.count_nonzero(breaks))
    ends: Ints = np.flatnonzero(breaks | (text == ord(separator)))
    ends = _outside_quotes(text, ends) if quoted else ends
    width = len(ends) // rows if rows else len(layout.names)
    if width < len(layout.names) or rows * width != len(ends) or not breaks[ends[width - 1 :: width]].all():
        return None
    # Cells and separators alternate in one Arrow array over the text, so that nothing is copied.
    offsets = np.zeros(2 * len(ends) + 1, np.int32)
    offsets[1::2] = ends
    np.add(offsets[1::2], 1, out=offsets[2::2])
    starts, stops = offsets[:-1:2].reshape(rows, width), offsets[1::2].reshape(rows, width)
    blank = np.r_[layout.blank, len(layout.names) : width]
    if (starts[:, blank] != stops[:, blank]).any():
        return None
    cells, firsts = _strings(data, offsets), np.arange(rows) * 2 * width
    labels = [_label(cells.take(firsts + 2 * column), quoted) for column in layout.labels]
    if any(label is None for label in labels) or (labels[0].null_count and separator != _TIDY_SEPARATOR):
        return None
    values = _numbers(layout, data, offsets, text[ends - 1].reshape(rows, width))
    if values is None:
        return None
    names = ["feature", *(layout.names[column] for column in layout.labels[1:])]
    annotations = [pc.if_else(pc.is_in(label, _NO_ANNOTATION), None, label) for label in labels[1:]]
    return Block(pa.table([labels[0].fill_null(""), *annotations], names=names), values)


def _outside_quotes(text: NDArray[np.uint8], ends: Ints) -> Ints:
    """The separators that do not stand between a pair of quotes."""
    quotes = np.searchsorted(ends, np.flatnonzero(text == ord('"')))
    if np.array_equal(quotes[::2], quotes[1::2]):
        return ends
    odd = np.bincount(quotes, minlength=len(ends) + 1).astype(np.uint8) & 1
    return np.asarray(ends[np.bitwise_xor.accumulate(odd)[:-1] == 0])


def _strings(data: bytes, offsets: Ints, valid: NDArray[np.bool_] | None = None) -> Any:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, [bits, *map(pa.py_buffer, (offsets, data))])


def _label(cells: Any, quoted: bool) -> Any:
    """Cells as text, and null where empty; or `None` if their quoting is irregular."""
    cells = pc.utf8_trim_whitespace(cells)
    if quoted:
        opened = pc.starts_with(cells, '"')
        if not pc.all(pc.match_substring_regex(cells, '^(?:[^"]*|"(?:[^"]|"")*")$')).as_py():
            return None
        inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
        cells = pc.if_else(opened, pc.utf8_trim_whitespace(inside), cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _numbers(layout: Layout, data: bytes, offsets: Ints, last: NDArray[np.uint8]) -> NDArray[Any] | None:
    """The numbers in a block. `last` holds the final byte of each cell."""
    first, count = int(layout.values[0]), len(layout.values)
    columns = slice(first, first + count) if layout.values[-1] == first + count - 1 else layout.values
    valid = np.zeros((*last.shape, 2), bool)
    valid[:, columns, 0] = True
    unusual = 2 * np.flatnonzero((last - np.uint8(ord("0")) > 9) & valid[:, :, 0])
    absent = pc.is_in(_strings(data, offsets).take(unusual).view(pa.binary()), _MISSING)
    valid.reshape(-1)[unusual[absent.to_numpy(zero_copy_only=False)]] = False
    if layout.decimal == ",":
        data = data.translate(bytes.maketrans(b",.", b".,"))
    try:
        numbers = _strings(data, offsets, valid).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    flat = np.frombuffer(numbers.buffers()[1], np.float64, valid.size)
    values: NDArray[Any] = flat.reshape(valid.shape)[:, columns, 0].copy()
    if absent.true_count:
        values[~valid[:, columns, 0]] = np.nan
    return values


def _tidy_rows(layout: Layout, first_line: int, text: str) -> Iterator[tuple[int, list[str]]]:
    width = len(layout.names)
    for line, content in enumerate(text.split("\n"), first_line):
        if not content or content.isspace():
            continue
        cells = split_line(content.strip() if layout.separator == " " else content, layout.separator)
        used = len(trimmed(cells))
        if not used or (cells[0].startswith("#") and (used == 1 or len(cells) < width)):
            continue
        if len(cells) < width or used > width:
            cause = "The file may be truncated or the row ragged" if used < width else "The row is ragged"
            where = f"after column {len(cells)}" if used < width else f"column {width + 1}"
            raise InputError(
                f"{layout.path}, line {line}, {where}: expected {width} cells and found "
                f"{len(cells) if used < width else used}, in the row of {cells[0][:40]!r}. {cause}."
            )
        yield line, cells[:width]


def _blame(layout: Layout, rows: list[tuple[int, list[str]]]) -> NoReturn:
    """Name the first cell that cannot be read."""
    other = "," if layout.decimal == "." else "."
    for line, cells in rows:
        for column in layout.blank:
            if cells[column]:
                raise InputError(
                    f"{layout.path}, line {line}, column {column + 1}: {cells[column][:40]!r} stands in a "
                    "column that has no name in the header."
                )
        for column in layout.values:
            cell = cells[column]
            if cell not in MISSING and (other in cell or not NUMBER.fullmatch(cell)):
                remedy = "Write a missing value as NA or leave it empty."
                if NUMBER.fullmatch(cell.replace(other, "")):
                    remedy = f"The file's decimal mark is {layout.decimal!r}; use no thousands separator."
                raise InputError(
                    f"{layout.path}, line {line}, column {column + 1} ({layout.names[column]!r}): "
                    f"{cell[:40]!r} is not a number. {remedy}"
                )
    raise InputError(f"{layout.path}, lines {rows[0][0]} to {rows[-1][0]}: a cell holds a control character.")
