"""GraphML output. It is written by column, since networkx takes seconds over a large bow-free graph."""

from collections.abc import Iterator
from itertools import repeat
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pandas as pd

from ddecon.io.paths import Location, locate

_TYPES = {"b": "boolean", "i": "long", "f": "double"}


def write_graphml(nodes: pd.DataFrame, edges: pd.DataFrame, path: Location) -> None:
    """Write a directed graph, which Cytoscape, igraph and `read_graph` open.

    `nodes` is indexed by name, and `edges` has a `source` and a `target`. The other columns become attributes,
    less the values that are missing or infinite, which GraphML cannot spell.
    """
    ids = {name: quoteattr(name) for name in nodes.index}
    ends = (f"source={ids[a]} target={ids[b]}" for a, b in edges[["source", "target"]].to_numpy())
    node_keys, node_lines = _elements("node", (f"id={own}" for own in ids.values()), nodes)
    edge_keys, edge_lines = _elements("edge", ends, edges.drop(columns=["source", "target"]))
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
        *node_keys,
        *edge_keys,
        '<graph edgedefault="directed">',
        *node_lines,
        *edge_lines,
        "</graph>",
        "</graphml>\n",
    ]
    filesystem, inner = locate(path)
    filesystem.pipe_file(inner, "\n".join(lines).encode())


def _elements(tag: str, heads: Iterator[str], table: pd.DataFrame) -> tuple[list[str], Iterator[str]]:
    """The declarations of a table's columns, and an element for each row."""
    keys, columns = [], []
    for number, (name, values) in enumerate(table.items()):
        kind, key = _TYPES.get(values.dtype.kind, "string"), f"{tag[0]}{number}"
        keys.append(f'<key id="{key}" for="{tag}" attr.name={quoteattr(name)} attr.type="{kind}"/>')
        known = np.isfinite(values) if kind == "double" else values.notna()
        texts = map(escape if kind == "string" else str.lower, map(str, values.tolist()))
        cells = zip(texts, known.tolist(), strict=True)
        columns.append([f'<data key="{key}">{text}</data>' if there else "" for text, there in cells])
    return keys, map("".join, zip((f"<{tag} {head}>" for head in heads), *columns, repeat(f"</{tag}>")))
