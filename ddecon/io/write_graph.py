"""GraphML output."""

import re
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from ddecon.io.paths import Location
from ddecon.io.write import created

#: XML 1.0 (section 2.2) cannot hold these characters, even as references.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_graphml(nodes: pd.DataFrame, edges: pd.DataFrame, path: Location) -> None:
    r"""Write a directed graph, which Cytoscape, igraph and `read_graph` open.

    `nodes` is indexed by name, and `edges` has a `source` and a `target`. The other columns become attributes,
    less the values that are missing or infinite. A control character is written as its escape, such as `\x01`.
    """
    graph = nx.MultiDiGraph() if edges.duplicated(["source", "target"]).any() else nx.DiGraph()
    graph.add_nodes_from(zip(map(_xml_text, nodes.index), _attributes(nodes), strict=True))
    for number, attributes in enumerate(_attributes(edges)):
        ends = attributes.pop("source"), attributes.pop("target")
        key = [f"e{number}"] if graph.is_multigraph() else []
        graph.add_edges_from([(*ends, *key, attributes)])
    with created(path) as file:
        nx.write_graphml_xml(graph, file, prettyprint=False)


def _attributes(table: pd.DataFrame) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in table.index]
    for name, column in table.items():
        known = column.notna() & ~column.isin([np.inf, -np.inf])
        for row, value in zip(np.flatnonzero(known), column[known].tolist(), strict=True):
            rows[row][_xml_text(name)] = _xml_text(value) if isinstance(value, str) else value
    return rows


def _xml_text(text: str) -> str:
    return _NOT_XML.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
