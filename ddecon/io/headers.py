"""What the first lines of a text matrix say about the rest: plain and headerless tables, GCT and GEO."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ddecon.errors import InputError
from ddecon.io import geo, limits
from ddecon.io.delimited import DelimitedFile, read_blocks
from ddecon.io.layouts import STRANDS, is_annotation, names_ids
from ddecon.io.limits import check_limit
from ddecon.io.options import Options
from ddecon.io.paths import Location
from ddecon.io.stream import Block, Columns
from ddecon.io.table import HEAD_ROWS, Table, is_numeric
from ddecon.io.text import (
    MISSING_VALUES,
    NUMBER,
    Row,
    find_header,
    find_separator,
    is_number,
    open_text,
    split_line,
    trimmed,
)

_HEAD_CHARACTERS = 2_000_000


@dataclass
class _Head:
    """The header and first rows of a matrix, and what its format adds. See `Table` and `DelimitedFile`."""

    names: list[str]
    rows: list[Row]
    id_column: int = 0
    leading: int | None = None
    covariates: dict[str, list[str]] = field(default_factory=dict)
    headerless: bool = False
    end: str | None = None
    count: int | None = None


def open_text_table(path: Location, options: Options, separator: str | None = None) -> Table:
    """Open a delimited matrix."""
    lines = _read_head(path)
    if geo.is_series(lines) and "\t" in lines[0][1]:
        separator = "\t"
    separator = separator or find_separator([text for _, text in lines if not text.startswith(("!", '"!'))])
    rows = [Row(line, trimmed(split_line(text, separator))) for line, text in lines]
    rows = [row for row in rows if row.cells]
    if not rows:
        raise InputError(f"{path} is empty.")
    if geo.is_series(lines):
        head = _geo(path, rows)
    elif rows[0].cells in (["#1.2"], ["#1.3"]):
        head = _gct(path, rows)
    else:
        head = _plain(path, rows, options)
    if not head.rows:
        raise InputError(f"{path} has a header and no rows of values.")

    def read(columns: Columns) -> Iterator[Block]:
        decimal = options.decimal or _decimal(path, head.rows, columns.values, separator)
        file = DelimitedFile(path, head.rows[0].line, separator, decimal, head.names, head.end, head.count)
        return read_blocks(file, columns)

    return Table(str(path), head.names, head.rows, read, head.id_column, head.leading, head.covariates, head.headerless)


def _read_head(path: Location) -> list[tuple[int, str]]:
    """The numbered lines of a file's preamble, header and first rows, without the blank ones."""
    lines: list[tuple[int, str]] = []
    number = rows = size = preamble = cells = 0
    with open_text(path) as file:
        wanted = HEAD_ROWS
        while rows < wanted and (size < _HEAD_CHARACTERS or rows < wanted - HEAD_ROWS + 4):
            if not (text := file.readline(limits.LINE_CHARACTERS + 1)):
                break
            number += 1
            check_limit(str(path), len(text), limits.LINE_CHARACTERS, "characters on one line")
            check_limit(str(path), width := max(map(text.count, "\t,;| ")), limits.COLUMNS, "columns")
            check_limit(str(path), cells := cells + width, limits.TABLE_CELLS, "cells above its values")
            check_limit(str(path), number - rows, limits.PREAMBLE_LINES, "lines above its header")
            check_limit(str(path), preamble + size, limits.PREAMBLE_CHARACTERS, "characters above its values")
            if text.strip(' \t\n,;"'):
                lines.append((number, text))
                if text.startswith(("#", "!", '"!')):
                    preamble += len(text)
                else:
                    rows, size = rows + 1, size + len(text)
            if number == 2 and len(lines) == 2 and lines[0][1].startswith("#1.3"):
                # The rows that describe a GCT file's columns come before its values.
                wanted += min(int([*re.findall(r"\d{1,9}", text), *"0000"][3]), limits.PREAMBLE_LINES)
    return lines


def _plain(path: Location, rows: list[Row], options: Options) -> _Head:
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows[-3:])
    start = find_header(rows)
    names, body = rows[start].cells, [row for row in rows[start + 1 :] if not _is_comment(row)]
    names = [names[0].lstrip("# "), *names[1:]]
    if names[0] == "N_unmapped" and len(names) == 4:
        return _Head(["gene_id", *STRANDS], rows[start:])
    widths = Counter(len(row.cells) for row in body)
    if body and max(widths) == len(names) + 1 and 2 * widths[len(names) + 1] > len(body):
        if names_ids(names[0]) and is_numeric(body, 1):
            raise InputError(
                f"{path}, line {rows[start].line}: the header has {len(names)} cells, starting with "
                f"{names[0]!r}, and the rows have {len(names) + 1}. A sample's name is missing."
            )
        names = ["", *names]
    elif _holds_values(names, body, options):
        labels = [column for column in range(len(names)) if not column or not is_numeric(body, column)]
        if labels != list(range(len(names) - 1)):
            raise InputError(
                f"{path} has no header: its first line holds numbers. Add a line of sample IDs. If these numbers are "
                "the IDs, head the first column 'id'."
            )
        # One sample to a file, as htseq-count writes it.
        annotations = ["gene_name", *(f"column {column + 1}" for column in labels[2:])][: len(labels) - 1]
        return _Head(["feature", *annotations, "value"], rows[start:], headerless=True)

    # Rows of words between the header and the numbers describe the columns, as MetaboAnalyst's row of classes does.
    covariates = {}
    numbers = (
        [column for column, cell in enumerate(body[-1].cells) if column > margin and is_number(cell)] if body else []
    )
    while len(numbers) > 1:
        cells = body[0].cells + [""] * (len(names) - len(body[0].cells))
        above = [cells[column] for column in numbers if column < len(cells) and cells[column] not in MISSING_VALUES]
        if 2 * len(above) <= len(numbers) or any(map(is_number, above)):
            break
        covariates[cells[margin] or f"line {body[0].line}"] = cells
        body = body[1:]
    return _Head(names, body, id_column=margin, covariates=covariates)


def _holds_values(names: list[str], body: list[Row], options: Options) -> bool:
    """Whether the first line is a row of values like the others, and no header."""
    if len(names) < 2 or not (NUMBER.fullmatch(names[-1]) or names[-1] in MISSING_VALUES):
        return False
    cells = [name for column, name in enumerate(names) if column and is_numeric(body, column)]
    if not cells or not all(NUMBER.fullmatch(cell) or cell in MISSING_VALUES for cell in cells):
        return False
    is_heading = not names[0] or names_ids(names[0]) or is_annotation(names[0]) or names[0].lower().endswith("id")
    if is_heading or options.samples_in or options.values == "*":
        return False
    return (
        len(cells) == 1
        or not options.samples
        or 2 * options.samples.matches(cells) <= min(len(cells), len(options.samples.frame))
    )


def _gct(path: Location, rows: list[Row]) -> _Head:
    sizes = rows[1].cells if len(rows) > 2 else []
    if len(sizes) != (2 if rows[0].cells == ["#1.2"] else 4) or not all(map(str.isdecimal, sizes)):
        raise InputError(f"{path}, line 2: a GCT file gives its numbers of rows and columns here.")
    count, columns, annotations, described = map(int, [*sizes, "1", "0"][:4])
    names, lead = rows[2].cells, 1 + annotations
    if len(names) != lead + columns:
        raise InputError(
            f"{path} declares {columns} samples on line 2, and its header has {max(len(names) - lead, 0)}."
        )
    covariates = {
        cells[0]: ["" if cell in ("-666", "-666.0") else cell for cell in cells + [""] * columns]
        for _, cells in rows[3 : 3 + described]
    }
    return _Head(names, rows[3 + described :], leading=lead, covariates=covariates, count=count)


def _geo(path: Location, rows: list[Row]) -> _Head:
    body = [row for row in rows if not row.cells[0].startswith("!")]
    if len(body) < 2:
        raise InputError(
            f"{path} is a GEO series matrix with no values, as is usual for sequencing. Download the series' "
            "supplementary counts, and give this file as their sample table."
        )
    covariates, names = geo.covariates(path, rows), body[0].cells
    if covariates.pop(geo.ID, names[1:]) != names[1:]:
        raise InputError(f"{path}, line {body[0].line}: the samples differ from those described above.")
    covariates = {name: ["", *cells] for name, cells in covariates.items()}
    return _Head(names, body[1:], leading=1, covariates=covariates, end=geo.END)


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#") and len(row.cells) == 1


def _decimal(path: Location, rows: Sequence[Row], values: list[int], separator: str) -> str:
    """The decimal mark. One that is unusual for the separator, and could group thousands, is refused."""
    usual, unusual = ",." if separator == ";" else ".,"
    cells = [(line, row[column]) for line, row in rows for column in values[:200] if column < len(row)]
    marked = [(line, cell) for line, cell in cells if unusual in cell]
    if len(marked) <= sum(usual in cell for _, cell in cells):
        return usual
    grouped = re.compile(r"-?[1-9]\d{0,2}(?:[.,]\d{3})+")
    if all(grouped.fullmatch(cell) for _, cell in marked):
        line, cell = marked[0]
        raise InputError(
            f"{path}, line {line}: {cell!r} may have a decimal mark or a thousands separator. Save the file "
            f"without thousands separators or, for decimals, say --decimal '{unusual}'."
        )
    return unusual
