"""Reads pathway graphs: edge lists, SIF, GraphML and KGML."""

import re
from typing import Any

from ddecon.errors import InputError, listed
from ddecon.io.edge_list import cell_in, edge_rows, graph_of_rows
from ddecon.io.edges import Edge, fault_of, graph_of_edges, sign_of
from ddecon.io.graphs_xml import EDGES, read_xml_graph
from ddecon.io.limits import check_limit
from ddecon.io.paths import Location, signature
from ddecon.io.text import open_text, read_text
from ddecon.io.workbook import XLSX


def read_graph(path: Location) -> Any:
    """Read an edge list (text or .xlsx), SIF, GraphML or KGML file as a `networkx.DiGraph`.

    Parameters
    ----------
    path : path or URL
        The file, which may be compressed.

    Returns
    -------
    networkx.DiGraph
        Its IDs are text. An edge has a `sign` (1, -1, or 0 for neither) where the file gives one. Interactions with
        no direction are listed in `graph.graph["left_out"]`; a file that has no others gives a `networkx.Graph`.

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
    rows = edge_rows(path)
    header = [cell.lower() for cell in rows[0].cells]
    if "pathway" in header and len(names := set(map(cell_in(header.index("pathway")), rows[1:]))) > 1:
        raise InputError(
            f"{path} holds {len(names):,} pathways, such as {listed(sorted(names), 3)}. Test them all with "
            "`ddecon scan`, or keep the rows of one."
        )
    return graph_of_rows(rows, path)


def _is_xml(path: Location) -> bool:
    if signature(path).startswith(XLSX):
        return False
    with open_text(path) as file:
        return bool(re.match(r"\s*<(\?xml|!|graphml|pathway)", file.read(4096)))


def _read_sif(path: Location) -> Any:
    """A line is a source, a kind of interaction and any number of targets. Tabs, if any, separate them."""
    text = read_text(path)
    separator = "\t" if re.search(r"\S *\t *\S", text) else None
    nodes: list[str] = []
    edges: list[Edge] = []
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell for raw in line.split(separator) if (cell := raw.strip().strip('"'))]
        if not cells or cells[0].startswith("#"):
            continue
        if len(cells) == 2:
            raise InputError(f"{path}, line {number}: SIF has a source, an interaction and targets, or one name.")
        check_limit(str(path), len(nodes) + len(cells) - 2, 2 * EDGES, "names")
        nodes += [cells[0], *cells[2:]]
        edges += [Edge(cells[0], target, sign_of(cells[1]), fault_of(cells[1:2])) for target in cells[2:]]
    check_limit(str(path), len(edges), EDGES, "edges")
    if len(set(nodes)) > 1 and not edges:
        raise InputError(f"{path} has no edges. SIF separates {listed(nodes, 1)} by tabs or spaces, nothing else.")
    return graph_of_edges(edges, path, nodes)
