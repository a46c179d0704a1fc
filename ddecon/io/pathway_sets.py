"""Reads many pathways: a folder of graph files, or one edge table with a `pathway` column."""

import os
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from ddecon.errors import InputError, listed
from ddecon.io.edge_list import cell_in, edge_rows, graph_of_rows, has_row_numbers
from ddecon.io.graphs import read_graph
from ddecon.io.paths import Location, locate
from ddecon.io.text import Row

_COMPRESSION = r"(\.(gz|bz2|xz|zst|zip))?$"
_GRAPH_FILE = re.compile(r"\.(tsv|csv|txt|tab|edges|xlsx|sif|graphml|xml|kgml)" + _COMPRESSION, re.IGNORECASE)
_NO_TABLE = re.compile(r"\.(sif|graphml|xml|kgml)" + _COMPRESSION, re.IGNORECASE)


def read_pathways(given: Any) -> dict[str, Any]:
    """Graphs by name, from a folder, a table or a mapping. A mapping's values are left as they are."""
    if isinstance(given, Mapping):
        found = {str(name): graph for name, graph in given.items()}
    elif isinstance(given, str | os.PathLike):
        filesystem, inner = locate(given)
        found = _read_folder(given) if filesystem.isdir(inner) else _read_file(given)
    else:
        raise InputError(f"pathways must be a mapping of names to graphs, or a path, not {type(given).__name__}.")
    if not found:
        raise InputError("There are no pathways to scan. A folder needs edge lists, or SIF, GraphML or KGML files.")
    return found


def _read_folder(folder: Location) -> dict[str, Any]:
    filesystem, inner = locate(folder)
    names = sorted(posixpath.basename(path) for path in filesystem.find(inner, maxdepth=1))
    found: dict[str, Any] = {}
    for name in names:
        if _GRAPH_FILE.search(name) and not name.lower().startswith((".", "~$", "readme", "license")):
            graphs = _read_file(posixpath.join(os.fspath(folder), name))
            if repeated := found.keys() & graphs.keys():
                raise InputError(f"{folder} has two pathways called {listed(sorted(repeated))}. Rename one.")
            found |= graphs
    return found


def _read_file(path: Location) -> dict[str, Any]:
    """A table's pathways or, if it names none, its one graph under the name of the file."""
    name = posixpath.basename(os.fspath(path))
    stem = _GRAPH_FILE.sub("", name)
    if _NO_TABLE.search(name):
        return {stem: read_graph(path)}
    rows = edge_rows(path)
    header = [cell.lstrip("# ").lower() for cell in rows[0].cells]
    if "pathway" not in header:
        return {stem: graph_of_rows(rows, path)}
    pathway_of = cell_in(header.index("pathway") + (has_row_numbers(rows) and bool(header[0])))
    by_pathway: dict[str, list[Row]] = {}
    for row in rows[1:]:
        if not pathway_of(row):
            raise InputError(f"{path}, line {row.line}: the edge has no pathway.")
        if row.cells != rows[0].cells:
            by_pathway.setdefault(pathway_of(row), [rows[0]]).append(row)
    return {pathway: graph_of_rows(own, path) for pathway, own in by_pathway.items()}
