"""Matches a graph's IDs to a matrix's, directly or through an ID map, and finds their gene symbols."""

import logging
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import networkx as nx
import pandas as pd

from ddecon.errors import InputError, listed
from ddecon.io.graphs_xml import EDGES
from ddecon.io.limits import check_limit
from ddecon.io.text import read_rows

log = logging.getLogger(__name__)

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*[GTP]\d+)\.\d+$")
_ACCESSION = re.compile(r"\d+|ENS[A-Z]*[GTP]\d+(\.\d+)?")
_SYMBOL_HEADER = re.compile(r"(approved|hgnc|mgi|gene|official)?symbols?|(external)?genenames?")
_SEPARATORS = re.compile(r"\s*(?:\||///)\s*")


@dataclass(frozen=True)
class Matching:
    """How the nodes of some graphs are called in a matrix."""

    new_ids: dict[str, list[str]]
    """Only for the nodes whose IDs change."""
    symbols: dict[str, str]
    """By new ID, where the symbol is not the ID itself."""

    def renamed(self, graph: Any) -> Any:
        """The graph under the new IDs. A node with several is repeated, and nodes with the same one merge."""
        if self.new_ids.keys().isdisjoint(graph):
            return graph
        names = {node: self.new_ids.get(node, [node]) for node in graph}
        check_limit("The renamed graph", sum(len(names[a]) * len(names[b]) for a, b in graph.edges()), EDGES, "edges")
        result = nx.DiGraph() if graph.is_directed() else nx.Graph()
        result.graph.update(graph.graph)
        result.add_nodes_from((name, marks) for node, marks in graph.nodes(data=True) for name in names[node])
        result.add_edges_from(
            (*edge, marks) for a, b, marks in graph.edges(data=True) for edge in product(names[a], names[b])
        )
        return result


def match_ids(nodes: Collection[str], annotations: pd.DataFrame, id_map: Any = None) -> Matching:
    """Match nodes to the features by which `annotations` is indexed. Ensembl's version suffixes are ignored.

    `id_map` is a path, a DataFrame or a mapping. Its columns with the most of the graph's IDs and of the matrix's are
    used. Without one, a graph that has none of the matrix's IDs is tried against the matrix's gene symbols.
    """
    features = list(map(str, annotations.index.tolist()))
    in_matrix = set(features)
    by_key: dict[str, list[str]] = {}
    for feature in features:
        by_key.setdefault(_key(feature), []).append(feature)
    column = symbol_column(annotations)
    known = {} if column is None else dict(zip(features, annotations[column].tolist(), strict=True))
    known = {feature: symbol for feature, symbol in known.items() if isinstance(symbol, str) and symbol}

    has_symbols = not set(known.values()).isdisjoint(nodes)
    if id_map is None and has_symbols and not any(_key(node) in by_key for node in nodes):
        log.warning(f"The graph's nodes were matched to the matrix's annotation {column!r}.")
        id_map = pd.DataFrame({"symbol": list(known.values()), "feature": list(known)})
    mapped, from_map = ({}, {}) if id_map is None else _through(_as_table(id_map), nodes, by_key)

    new_ids, symbols = {}, {}
    for node in nodes:
        names = []
        for name in mapped.get(_key(node), [node]):
            names += [name] if name in in_matrix else by_key.get(_key(name), [name])
        if names != [node]:
            new_ids[node] = list(dict.fromkeys(names))
        for name in names:
            symbol = known.get(name) or from_map.get(_key(name))
            if symbol and symbol != name:
                symbols[name] = symbol
    return Matching(new_ids, symbols)


def symbol_column(table: pd.DataFrame) -> Any:
    """The first column that is headed as gene symbols are, or `None`."""
    return next((name for name in table if _SYMBOL_HEADER.fullmatch(re.sub(r"[\W_]", "", str(name).lower()))), None)


def _key(name: str) -> str:
    return _ENSEMBL_VERSION.sub(r"\1", name) if name.startswith("ENS") else name


def _as_table(id_map: Any) -> pd.DataFrame:
    """The map as text, with "" for an empty cell. A file's first line is both its header and a row."""
    if isinstance(id_map, pd.Series):
        id_map = id_map.reset_index()
    if isinstance(id_map, pd.DataFrame):
        return id_map.convert_dtypes().astype("string").fillna("").astype(object)
    if isinstance(id_map, Mapping):
        several = {old: new if isinstance(new, list | tuple | set) else [new] for old, new in id_map.items()}
        return pd.DataFrame([(str(old), str(name)) for old, new in several.items() for name in new], columns=[0, 1])
    if not isinstance(id_map, str | os.PathLike):
        raise InputError(f"id_map must be a path, a DataFrame or a mapping, not {type(id_map).__name__}.")
    rows = [row.cells for row in read_rows(id_map)]
    rows = [cells for cells in rows if len(cells) > 1]
    if not rows:
        raise InputError(f"{id_map} has no line with two IDs, the graph's and the matrix's.")
    table = pd.DataFrame(rows, dtype=object).fillna("")
    header = list(table.iloc[0])
    numbers = table[0].iloc[1:].tolist()
    counts_rows = any(numbers == list(map(str, range(first, first + len(numbers)))) for first in (0, 1))
    # Row numbers from pandas stand under an empty corner, and those from R have a header that is one cell short.
    if table.shape[1] > 2 and counts_rows and "" in (header[0], header[-1]):
        table, header = table.iloc[1:, 1:], header[:-1] if header[0] else header[1:]
    return table.set_axis(header, axis=1)


def _through(
    table: pd.DataFrame, nodes: Collection[str], features: Mapping[str, list[str]]
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The new IDs of the nodes that the map has, and the symbols of those new IDs. Keys have no version."""
    wanted = set(map(_key, nodes))
    keys = [list(map(_key, table.iloc[:, column])) for column in range(table.shape[1])]
    hits = [len(wanted.intersection(column)) for column in keys]
    if wanted and not any(hits):
        raise InputError(
            f"The ID map has none of the graph's IDs. The graph has {listed(nodes)}; the map has "
            f"{listed(table.head(3).to_numpy().ravel())}."
        )
    source = hits.index(max(hits))
    rows = [row for row, key in enumerate(keys[source]) if key in wanted]
    cells = [[_ids(cell) for cell in table.iloc[rows, column]] for column in range(table.shape[1])]
    # The graph's own column comes last: it is the best only where the map is there for its symbols.
    candidates = [*(column for column in range(len(keys)) if column != source), source]
    target = max(candidates, key=lambda column: sum(_key(name) in features for ids in cells[column] for name in ids))

    header = symbol_column(table)
    shown = None if header is None else list(table.columns).index(header)
    if shown is None and len(keys) == 2:  # beside accession numbers, the other column is the symbol
        accessions = [all(_ACCESSION.fullmatch(name) for ids in column for name in ids) for column in cells]
        shown = 1 - target if accessions[target] and not accessions[1 - target] else None
    new_ids: dict[str, list[str]] = {}
    symbols: dict[str, str] = {}
    for place, row in enumerate(rows):
        for name in cells[target][place]:
            new_ids.setdefault(keys[source][row], []).append(name)
            if shown is not None and cells[shown][place]:
                symbols.setdefault(_key(name), cells[shown][place][0])
    return new_ids, symbols


def _ids(cell: str) -> list[str]:
    """A cell's IDs. HGNC parts several by |, and Affymetrix by ///."""
    return [name for name in _SEPARATORS.split(cell) if name]
