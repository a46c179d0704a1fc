"""What the first lines of a text matrix say about the rest: plain tables, BED, featureCounts, GCT and GEO."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ddecon.errors import InputError, listed
from ddecon.io import geo, limits
from ddecon.io.delimited import DelimitedFile, read_blocks
from ddecon.io.limits import check_limit
from ddecon.io.options import Options, is_annotation, samples_are_rows
from ddecon.io.paths import Location
from ddecon.io.samples import likely_renaming, typed
from ddecon.io.stream import Block, Columns, Stream, turned
from ddecon.io.text import MISSING, NUMBER, Row, find_header, find_separator, open_text, split_line, trimmed

log = logging.getLogger(__name__)

_HEAD_ROWS = 200
_HEAD_CHARACTERS = 2_000_000
#: What htseq-count and STAR list among the genes.
_UNASSIGNED = pa.array(
    [
        *("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
        *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
    ]
)
_THOUSANDS = re.compile(r"[,.'\s](?=\d{3}\b)")
_BED = re.compile(r"#?\s*chr(om(osome)?)?\t(chrom)?start\t(chrom)?end", re.IGNORECASE)
_ID_NAME = re.compile(r"(gene|feature|probe|sample|transcript|cpg)?[ _.]?(id|name)?|id_ref", re.IGNORECASE)


@dataclass
class _Table:
    """The header and first rows of a matrix, and what its format adds."""

    names: list[str]
    rows: list[Row]
    leading: int | None = None
    """How many columns of labels come first, where the format fixes that."""
    id_column: int = 0
    skipped: int = 0
    """How many columns at the left hold nothing of use."""
    covariates: dict[str, list[str]] = field(default_factory=dict)
    end: str | None = None
    count: int | None = None


def open_text_matrix(path: Location, options: Options) -> Stream:
    """Open a delimited matrix of any supported layout, with samples as columns."""
    stream, turn = _as_written(path, options)
    if turn:
        across = turned(stream, options.scratch)
        ids, given = across.columns.index.tolist(), options.samples
        # Where nothing matches either way, the error should list the header.
        if options.samples_in or not given or given.matches(ids) or likely_renaming(given.best_ids(ids), ids):
            return replace(across, columns=typed(across.columns))
    return stream


def _as_written(path: Location, options: Options) -> tuple[Stream, bool]:
    """The file's rows and columns, and whether its samples are the rows."""
    lines = _read_head(path)
    separator = find_separator([text for _, text in lines if not text.startswith(("!", '"!'))])
    separator = "\t" if geo.is_series(lines) and "\t" in lines[0][1] else separator
    rows = [Row(n, split_line(text, separator)) for n, text in lines]
    rows = [Row(line, kept) for line, cells in rows if (kept := trimmed(cells))]
    if not rows:
        raise InputError(f"{path} is empty.")
    if geo.is_series(lines):
        table = _geo(path, rows)
    elif rows[0].cells in (["#1.2"], ["#1.3"]):
        table = _gct(path, rows)
    else:
        table = _plain(path, rows)
    if not table.rows:
        raise InputError(f"{path} has a header and no rows of values.")

    ids = [row.cells[table.id_column] for row in table.rows if len(row.cells) > table.id_column]
    turn = table.leading is None and samples_are_rows(str(path), table.names, ids, options, complete=False)
    labels, values = _classify(path, table, options, turn)
    decimal = options.decimal or _decimal(path, table.rows, values, separator)
    file = DelimitedFile(path, table.rows[0].line, separator, decimal, table.names, table.end, table.count)
    blocks = read_blocks(file, Columns(labels[0], labels[1:], values))
    index = pd.Index([table.names[column] for column in values], dtype=object)
    stream = Stream(str(path), typed(pd.DataFrame(table.covariates, index)), _genes(blocks))
    return stream, turn


def _read_head(path: Location) -> list[tuple[int, str]]:
    """The numbered lines of a file's preamble, header and first rows, without the blank ones."""
    lines: list[tuple[int, str]] = []
    number = rows = size = preamble = cells = 0
    with open_text(path) as file:
        wanted = _HEAD_ROWS
        while rows < wanted and (size < _HEAD_CHARACTERS or rows < wanted - _HEAD_ROWS + 4):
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


def _plain(path: Location, rows: list[Row]) -> _Table:
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows[-3:])
    start = find_header(rows)
    names, body = rows[start].cells, [row for row in rows[start + 1 :] if not _is_comment(row)]
    widths = Counter(len(row.cells) for row in body)
    if len(names) == 2 and names[1].isdigit() and set(widths) <= {2}:
        # htseq-count writes one sample to a file, with no header.
        name = re.sub(r"(\.(htseq|counts?|txt|tsv|csv|gz))+$", "", PurePosixPath(path).name)
        return _Table(["feature", name], rows[start:], leading=1)
    if _BED.fullmatch("\t".join(names[:3])):
        lead = 6 if names[5:6] == ["strand"] else 4
        return _Table([names[0].lstrip("# "), *names[1:]], body, leading=lead, id_column=3)
    if body and max(widths) == len(names) + 1 and 2 * widths[len(names) + 1] > len(body):
        if names[0] and _ID_NAME.fullmatch(names[0]) and _is_numeric(body, 1):
            raise InputError(
                f"{path}, line {rows[start].line}: the header has {len(names)} cells, starting with "
                f"{names[0]!r}, and the rows have {len(names) + 1}. A sample's name is missing."
            )
        names = ["", *names]
    # Row numbers from R or pandas are not IDs when a column of text follows them.
    firsts = [row.cells[0] for row in body]
    numbered = any(firsts == [str(i + base) for i in range(len(body))] for base in (0, 1))
    if numbered and not names[0] and len(names) > 2 and not _is_numeric(body, 1):
        return _Table(names, body, id_column=1, skipped=1)
    return _Table(names, body, id_column=margin)


def _gct(path: Location, rows: list[Row]) -> _Table:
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
        cells[0]: ["" if cell in ("-666", "-666.0") else cell for cell in (cells[lead:] + [""] * columns)[:columns]]
        for _, cells in rows[3 : 3 + described]
    }
    return _Table(names, rows[3 + described :], leading=lead, covariates=covariates, count=count)


def _geo(path: Location, rows: list[Row]) -> _Table:
    body = [row for row in rows if not row.cells[0].startswith("!")]
    if len(body) < 2:
        raise InputError(
            f"{path} is a GEO series matrix with no values, as is usual for sequencing. Download the series' "
            "supplementary counts, and give this file as their sample table."
        )
    covariates, names = geo.covariates(path, rows), body[0].cells
    if covariates.pop(geo.ID, names[1:]) != names[1:]:
        raise InputError(f"{path}, line {body[0].line}: the samples differ from those described above.")
    return _Table(names, body[1:], leading=1, covariates=covariates, end=geo.END)


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#") and len(row.cells) == 1


def _present(rows: Sequence[Row], column: int) -> Iterator[str]:
    return (cells[column] for _, cells in rows if column < len(cells) and cells[column] not in MISSING)


def _is_numeric(rows: Sequence[Row], column: int) -> bool:
    """Whether a column is meant to hold numbers. A few words among them are faults, reported later."""
    lead = 0
    for cell in _present(rows, column):
        lead += 1 if NUMBER.fullmatch(cell) or NUMBER.fullmatch(_THOUSANDS.sub("", cell)) else -1
        if lead > 5:
            break
    return lead >= 0


def _id_column(path: Location, table: _Table, known: set[str]) -> int:
    """The column of feature IDs. IDs can be numbers, but numbers in the usual column may be a sample."""
    usual, name = table.id_column, table.names[table.id_column]
    if not name or is_annotation(name) or _ID_NAME.fullmatch(name) or not _is_numeric(table.rows, usual):
        return usual
    named = [at for at, other in enumerate(table.names) if other and _ID_NAME.fullmatch(other)]
    later = [at for at in named if table.leading is None and not _is_numeric(table.rows, at)]
    signed = any(cell.startswith("-") for cell in _present(table.rows, usual))
    if not later and (name in known or signed):
        raise InputError(f"{path} needs feature IDs in column {usual + 1}, where it has the sample {name!r}.")
    return later[0] if later else usual


def _classify(path: Location, table: _Table, options: Options, turn: bool) -> tuple[list[int], ...]:
    """The columns of labels (IDs first) and of values."""
    names = table.names
    known = set(options.samples.best_ids(names) if options.samples and not turn else ()) - {""}
    if not turn:
        table.id_column = _id_column(path, table, known)
    others = [column for column in range(table.skipped, len(names)) if column != table.id_column]
    blank = [column for column in others if not names[column]]
    named = [column for column in others if names[column]]
    if table.leading is not None:
        text = {column for column in named if column < table.leading}
    else:
        # A name in the sample table is a sample, or with samples as rows, a covariate.
        covariates = options.samples.names if turn and options.samples else ()
        text = {
            column
            for column in named
            if names[column] in covariates
            or (
                names[column] not in known
                and ((is_annotation(names[column]) and not turn) or not _is_numeric(table.rows, column))
            )
        }
    if table.leading and blank and blank[-1] >= table.leading:
        raise InputError(f"{path}: column {blank[-1] + 1} has no sample ID in the header.")
    values = [column for column in named if column not in text]
    if not values:
        raise InputError(
            f"{path} has no column of numbers. Its header, on or above line {table.rows[0].line}, reads "
            f"{listed(name[:40] for name in names)}."
        )
    if among := [names[column] for column in sorted(text) if column > values[0] and not turn]:
        log.warning(f"Columns of {path} taken as annotations, not samples: {listed(among)}.")
    header = [names[column] for column in values]
    numeric = all(NUMBER.fullmatch(name) or name in MISSING for name in header)
    if numeric and known.isdisjoint(header) and any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in header):
        raise InputError(f"{path} has no header: its first line holds numbers. Add a line of sample IDs.")
    return [table.id_column, *sorted(text)], values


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
            f"without thousands separators or, for decimals, use `ddecon ingest --decimal {unusual}`."
        )
    return unusual


def _genes(blocks: Iterator[Block]) -> Iterator[Block]:
    """The rows without the counts of unassigned reads."""
    last = ""
    for labels, values in blocks:
        last = labels.column(0)[-1].as_py() if len(labels) else last
        totals = pc.is_in(labels.column(0), _UNASSIGNED)
        if pc.any(totals).as_py():
            yield Block(labels.filter(pc.invert(totals)), values[~totals.to_numpy()])
        else:
            yield Block(labels, values)
    if last.lower() in ("total", "totals", "grand total", "sum"):
        log.warning(f"The last row, {last!r}, is read like the others; remove it if it is their sum.")
