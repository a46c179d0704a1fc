"""Reads pathway graphs (edge lists, SIF, GraphML, KGML) and the maps between kinds of ID."""

import re
from collections.abc import Iterable
from itertools import product
from typing import Any

import networkx as nx

from ddecon.errors import InputError, listed
from ddecon.io.graphs_xml import EDGES, read_xml_graph
from ddecon.io.limits import check_limit
from ddecon.io.paths import Location, signature
from ddecon.io.text import XLSX, Row, find_header, open_text, read_rows, read_text

_SOURCES = {"source", "from", "src", "parent", "regulator", "tf", "cause"}
_TARGETS = {"target", "to", "dest", "child", "targets"}
_NUMBERED = re.compile(r"(v|x|node|gene|protein|entry|symbol|column|col)[ _.]?(\d+|[a-z])", re.IGNORECASE)
_SUFFIX = re.compile(r"[ _.]?(gene|node|genesymbol|symbol|name|id)$")


def read_graph(path: Location) -> Any:
    """Read an edge list (text or .xlsx), SIF, GraphML or KGML file as a `networkx.DiGraph`.

    Parameters
    ----------
    path : path or URL
        The file, which may be compressed.

    Returns
    -------
    networkx.DiGraph
        Its IDs are text. A file that says that it is undirected gives a `networkx.Graph`.

    Examples
    --------
    >>> import pathlib, ddecon
    >>> path = pathlib.Path("edges.csv")
    >>> _ = path.write_text("source,target\\nEGFR,KRAS\\nKRAS,BRAF\\n")
    >>> list(ddecon.read_graph(path).edges)
    [('EGFR', 'KRAS'), ('KRAS', 'BRAF')]
    """
    if _is_xml(path):
        return read_xml_graph(path)
    if re.search(r"\.sif(\.\w+)?$", str(path), re.IGNORECASE):
        return _read_sif(path)
    return _read_edge_list(path)


def read_id_map(path: Location) -> list[tuple[str, str]]:
    """The pairs in a two-column table. A header needs no telling apart, since no graph has it as a node."""
    rows = _table(path)
    if _has_row_names(rows):
        rows = [Row(row.line, row.cells[1:]) for row in rows[1:]]
    if wide := next((row for row in rows if len(row.cells) > 2), None):
        raise InputError(
            f"{path}, line {wide.line}: an ID map has two columns, the graph's ID and the matrix's, and this "
            f"line has {len(wide.cells)}."
        )
    pairs = [(row.cells[0], row.cells[1]) for row in rows if len(row.cells) == 2 and row.cells[0]]
    if not pairs:
        raise InputError(f"{path} has no line with two IDs, the graph's and the matrix's.")
    return pairs


def renamed(graph: Any, pairs: list[tuple[str, str]]) -> Any:
    """Give nodes their new IDs. One with several is repeated, several with one merge, and the rest stay."""
    hits = [len({pair[column] for pair in pairs} & set(graph)) for column in (0, 1)]
    if len(graph) and not any(hits):
        raise InputError(
            f"The ID map has none of the graph's IDs. The graph has {listed(graph)}; the map has "
            f"{listed(old for old, _ in pairs)}."
        )
    new: dict[str, list[str]] = {}
    for old, name in dict.fromkeys(pairs):
        new.setdefault(old, []).append(name)
    if not hits[0]:
        raise InputError("The ID map has the graph's IDs in its second column. They belong in the first.")
    names = {node: new.get(node, [node]) for node in graph}
    check_limit("The renamed graph", sum(len(names[a]) * len(names[b]) for a, b in graph.edges()), EDGES, "edges")
    result = nx.DiGraph() if graph.is_directed() else nx.Graph()
    result.add_nodes_from((name, marks) for node, marks in graph.nodes(data=True) for name in names[node])
    result.add_edges_from(edge for a, b in graph.edges() for edge in product(names[a], names[b]))
    return result


def _is_xml(path: Location) -> bool:
    if signature(path).startswith(XLSX):
        return False
    with open_text(path) as file:
        return bool(re.match(r"\s*<(\?xml|!|graphml|pathway)", file.read(4096)))


def _read_sif(path: Location) -> Any:
    """A line is a source, a kind of interaction and any number of targets. Tabs, if any, separate them."""
    text, graph = read_text(path), nx.DiGraph()
    separator, edges = "\t" if re.search(r"\S *\t *\S", text) else None, 0
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell for raw in line.split(separator) if (cell := raw.strip().strip('"'))]
        if not cells or cells[0].startswith("#"):
            continue
        if len(cells) == 2:
            raise InputError(f"{path}, line {number}: SIF has a source, an interaction and targets, or one name.")
        check_limit(str(path), edges := edges + max(1, len(cells) - 2), EDGES, "edges")
        graph.add_node(cells[0])
        graph.add_edges_from((cells[0], target) for target in cells[2:])
    if len(graph) > 1 and not graph.number_of_edges():
        raise InputError(f"{path} has no edges. SIF separates {listed(graph, 1)} by tabs or spaces, nothing else.")
    return graph


def _table(path: Location) -> list[Row]:
    """The rows from the header on, or from the first edge if there is none."""
    rows = [row for row in read_rows(path) if not row.cells[0].startswith("#") or _named_ends(row.cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    if any("" in row.cells for row in rows):
        used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
        rows = [Row(line, [cell for i, cell in enumerate(cells) if i in used]) for line, cells in rows]
    header = next((i for i, row in enumerate(rows[:50]) if _named_ends(row.cells)), None)
    if header is not None and all(len(row.cells) < 2 or " " in row.cells[0] for row in rows[:header]):
        return rows[header:]
    return rows[min(find_header(rows), next((i for i, row in enumerate(rows) if len(row.cells) > 1), 0)) :]


def _read_edge_list(path: Location) -> Any:
    rows = _table(path)
    check_limit(str(path), len(rows), EDGES, "edges")
    header, row_names = rows[0].cells, _has_row_names(rows)
    if len(rows) > 2 and header[1 - len(rows) :] == [row.cells[0] for row in rows[1:]]:
        raise InputError(f"{path} is an adjacency matrix. Save it as an edge list: a source and a target a line.")
    if ends := _named_ends(header):
        shift = row_names and bool(header[0]) and len(rows[1].cells) > len(header)
        (source, target), rows = (end + shift for end in ends), rows[1:]
    elif row_names:
        source, target, rows = 1, 2, rows[1:]
    else:
        source, target, rows = 0, 1, rows[_has_numbered_header(rows) :]
        _check_unlabelled(path, rows)
    graph = nx.DiGraph()
    for line, cells in rows:
        first, second = (cells[end] if end < len(cells) else "" for end in (source, target))
        if cells == header and ends:
            continue
        if not first or (not second and re.search(r"[\s,;]", first)):
            raise InputError(f"{path}, line {line}: expected a source and a target, and found {listed(cells)}.")
        graph.add_edge(first, second) if second else graph.add_node(first)
    if len(graph) > 1 and not graph.number_of_edges():
        raise InputError(f"{path} has one column. An edge list has two, the source and the target.")
    return graph


def _named_ends(header: list[str]) -> tuple[int, int] | None:
    """The columns that a header calls the source and the target."""
    if header[:2] == ["a", "b"] and header[2:3] in (["r"], ["size"], ["precision"], ["covariance"]):
        return 0, 1
    stems = [_SUFFIX.sub("", cell.lstrip("# ").lower()) for cell in header]
    source, target = ([i for i, stem in enumerate(stems) if stem in words] for words in (_SOURCES, _TARGETS))
    return (source[0], target[0]) if source and target else None


def _has_numbered_header(rows: list[Row]) -> bool:
    """Whether the first row is like `V1 V2` or `gene_a gene_b`, and the nodes are not named that way."""
    numbered = [[bool(_NUMBERED.fullmatch(cell)) for cell in row.cells[:2]] for row in rows[:1000]]
    return len(rows) > 1 and all(numbered[0]) and not any(map(any, numbered[1:]))


def _has_row_names(rows: list[Row]) -> bool:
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
