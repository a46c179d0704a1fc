"""Edge lists: which columns hold the ends of the edges, and which their signs and directions."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ddecon.errors import InputError, listed
from ddecon.io.edges import Edge, fault_of, graph_of_edges, sign_of
from ddecon.io.graphs_xml import EDGES
from ddecon.io.limits import check_limit
from ddecon.io.paths import Location
from ddecon.io.text import NUMBER, TOTALS, Row, find_header, read_rows

log = logging.getLogger(__name__)

_SOURCES = {"source", "from", "src", "parent", "regulator", "tf", "cause"}
_TARGETS = {"target", "to", "dest", "child", "targets"}
_NUMBERED = re.compile(r"(v|x|node|gene|protein|entry|symbol|column|col)[ _.]?(\d+|[a-z])", re.IGNORECASE)
_SUFFIX = re.compile(r"[ _.]?(gene|node|genesymbol|symbol|name|id)$")
#: Columns that may hold an edge's sign, best first.
_SIGNS = ["sign", "mor", "effect", "mode", "interaction", "annotation", "subtype", "type", "weight"]
_DIRECTIONS = ["direction", "directed", "is_directed"]
_ATTRIBUTES = {*_SIGNS, *_DIRECTIONS, "score", "combined_score", "confidence", "pathway"}
#: Directions as Reactome's functional interactions write them. A bar is an arrowhead that inhibits.
_ARROW = re.compile(r"[<|]?-+[>|]?")
_AS_ARROW = {"directed": "->", "true": "->", "undirected": "-", "false": "-"}


def edge_rows(path: Location) -> list[Row]:
    """The rows from the header on, or from the first edge if there is none."""
    rows = [row for row in read_rows(path) if not row.cells[0].startswith("#") or _named_ends(row.cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    if any("" in row.cells for row in rows):
        used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
        rows = [Row(line, [cell for i, cell in enumerate(cells) if i in used]) for line, cells in rows]
    header = next((i for i, row in enumerate(rows[:50]) if _named_ends(row.cells)), None)
    if header is not None and all(_is_title(row.cells, rows[header].cells) for row in rows[:header]):
        return rows[header:]
    return rows[min(find_header(rows), next((i for i, row in enumerate(rows) if len(row.cells) > 1), 0)) :]


def _is_title(cells: list[str], header: list[str]) -> bool:
    """Whether a row above the header is a title or names groups of columns, and is no edge."""
    return len(cells) < len(header) or " " in cells[0] or "" in cells or len(set(cells)) < len(cells)


def graph_of_rows(rows: list[Row], path: Location) -> Any:
    """The graph of an edge list, given as `edge_rows` returns it."""
    check_limit(str(path), len(rows), EDGES, "edges")
    if len(rows) > 2 and rows[0].cells[1 - len(rows) :] == [row.cells[0] for row in rows[1:]]:
        raise InputError(f"{path} is an adjacency matrix. Save it as an edge list: a source and a target a line.")
    if len(rows) > 1 and rows[-1].cells[0] in TOTALS:
        log.warning(f"The last row of {path}, {rows[-1].cells[0]!r}, is left out.")
        rows = rows[:-1]
    header, source, target, body = _edge_columns(rows, path)
    read_edges = _edge_reader(header, body, path)
    nodes: list[str] = []
    edges: list[Edge] = []
    for row in body:
        first, second = source(row), target(row)
        if not first or (not second and re.search(r"[\s,;]", first)):
            raise InputError(f"{path}, line {row.line}: expected a source and a target, and found {listed(row.cells)}.")
        nodes.append(first)
        if second:
            nodes.append(second)
            edges += read_edges(first, second, row)
    if len(set(nodes)) > 1 and not edges:
        raise InputError(f"{path} has one column. An edge list has two, the source and the target.")
    return graph_of_edges(edges, path, dict.fromkeys(nodes))


def cell_in(column: int) -> Callable[[Row], str]:
    return lambda row: row.cells[column] if column < len(row.cells) else ""


def _edge_columns(
    rows: list[Row], path: Location
) -> tuple[list[str], Callable[[Row], str], Callable[[Row], str], list[Row]]:
    """The header in lower case (empty if there is none), a row's source and target, and the rows of edges."""
    written = rows[0].cells
    has_row_names = has_row_numbers(rows)
    header = [cell.lstrip("# ").lower() for cell in written]
    if has_row_names and written[0]:
        header = ["", *header]
    source, target = int(has_row_names), has_row_names + 1
    body = [row for row in rows[1:] if row.cells != written]
    if ends := _named_ends(header):
        return header, cell_in(ends[0]), cell_in(ends[1]), body
    names_an_end = not {"source", "target", "from", "to"}.isdisjoint(header)
    if not (has_row_names or names_an_end or _has_numbered_header(rows) or _ATTRIBUTES.intersection(header[1:])):
        header, body = [], rows
    if header[source : source + 1] in (["target"], ["to"]):
        source, target = target, source
    _check_unlabelled(path, [] if has_row_names else body)
    targets = [cell for cell in map(cell_in(target), body) if cell]
    are_weights = all(map(NUMBER.fullmatch, targets)) and not all(map(str.isdigit, targets))
    if are_weights or _ATTRIBUTES.intersection(header[:2]):
        raise InputError(
            f"{path} has no column of targets: column {target + 1} holds {listed(targets, 3)}. An edge list has a "
            "source and a target on each line; head them 'source' and 'target'."
        )
    return header, cell_in(source), cell_in(target), body


def _edge_reader(header: list[str], body: list[Row], path: Location) -> Callable[[str, str, Row], Iterator[Edge]]:
    """A function from a row's two ends to its edges, by the columns that give signs and directions."""
    words = [cell_in(header.index(name)) for name in _SIGNS if name in header]
    sign_column = next((word for word in words if any(sign_of(word(row)) for row in body)), None)
    direction = next((cell_in(header.index(name)) for name in _DIRECTIONS if name in header), None)
    arrows = _arrows({direction(row) for row in body}, "direction" not in header, path) if direction else {}
    # STRING's associations have no direction, whether each is listed once or twice.
    usual = "-" if "combined_score" in header else "->"
    flags = [cell_in(header.index(name)) for name in ("is_stimulation", "is_inhibition") if name in header]

    def edges(first: str, second: str, row: Row) -> Iterator[Edge]:
        sign = None
        if len(flags) == 2:
            stimulates, inhibits = (flag(row).lower() in ("1", "true") for flag in flags)
            sign = stimulates - inhibits
        elif sign_column:
            sign = sign_of(sign_column(row))
        elif words:
            sign = 0
        arrow = arrows.get(direction(row), usual) if direction else usual
        back, forward = arrow[0], arrow[-1]
        if back == forward == "-":
            yield Edge(first, second, fault="undirected")
        if forward != "-":
            kinds = [word(row) for word in words[:1]]
            yield Edge(first, second, -1 if forward == "|" else sign, fault_of(kinds))
        if back != "-":
            yield Edge(second, first, -1 if back == "|" else sign)

    return edges


def _arrows(cells: set[str], is_switch: bool, path: Location) -> dict[str, str]:
    """Each word of a column of directions as an arrow. A column of signs, such as `up` or `+`, gives none."""
    as_arrow = _AS_ARROW | ({"1": "->", "0": "-"} if is_switch else {})
    arrows = {cell: as_arrow.get(cell.lower(), cell) for cell in cells - {""}}
    unknown = sorted(cell for cell, arrow in arrows.items() if not _ARROW.fullmatch(arrow))
    if not unknown:
        return arrows
    if any(arrow != "-" and _ARROW.fullmatch(arrow) for arrow in arrows.values()):
        raise InputError(f"{path} has the direction {listed(unknown)}. Write ->, <-, -| or |-, or - for none.")
    return {}


def _named_ends(header: list[str]) -> tuple[int, int] | None:
    """The columns that a header calls the source and the target."""
    if header[:2] == ["a", "b"] and header[2:3] in (["r"], ["size"], ["precision"], ["covariance"]):
        return 0, 1
    words = [cell.lstrip("# ").lower() for cell in header]
    numbered = [column for column, word in enumerate(words) if _NUMBERED.fullmatch(word)]
    if len(numbered) == 2 and {"direction", "combined_score", "annotation"}.intersection(words):
        first, second = sorted(numbered, key=words.__getitem__)
        return first, second
    stems = [_SUFFIX.sub("", word) for word in words]
    source, target = ([i for i, stem in enumerate(stems) if stem in known] for known in (_SOURCES, _TARGETS))
    return (source[0], target[0]) if source and target else None


def _has_numbered_header(rows: list[Row]) -> bool:
    """Whether the first row is like `V1 V2` or `gene_a gene_b`, and the nodes are not named that way."""
    numbered = [[bool(_NUMBERED.fullmatch(cell)) for cell in row.cells[:2]] for row in rows[:1000]]
    return len(rows) > 1 and all(numbered[0]) and not any(map(any, numbered[1:]))


def has_row_numbers(rows: list[Row]) -> bool:
    """Whether R or pandas put row numbers first: under an empty corner, or with a header one cell short."""
    header, body = rows[0].cells, rows[1:]
    if not body or not all(row.cells[0].isdigit() for row in body):
        return False
    short = all(len(row.cells) == len(header) + 1 for row in body)
    return not header[0] or (short and len({row.cells[0] for row in body}) == len(body))


def _check_unlabelled(path: Location, rows: Iterable[Row]) -> None:
    """With no header to go by, refuse a table whose first two columns are plainly not the ends of edges."""
    wide = [row.cells for row in rows if len(row.cells) > 2]
    first, second, third = ({cells[column] for cells in wide} for column in range(3))
    if len(wide) > 1 and not first & second and (first & third or second & third):
        raise InputError(
            f"Cannot tell which columns of {path} hold the ends of the edges. Head them 'source' and "
            "'target', or name the file .sif if the middle column is the kind of interaction."
        )
