"""From the graph that a user brings to a DAG over the matrix's features, with a record of every change."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ddecon.arrays import Bools, Floats, Ints
from ddecon.errors import InputError
from ddecon.io.graphs import read_graph, read_id_map, renamed
from ddecon.kernels.cycles import closes_cycle

#: A `networkx` graph, or the path of a graph file.
Graph = Any
#: From the graph's IDs to the matrix's: a mapping, or the path of a two-column table.
IdMap = Mapping[Any, Any] | str | os.PathLike[str] | None


@dataclass(frozen=True)
class Edits:
    """What was left out of the graph, and why."""

    nodes: list[tuple[str, str]] = field(default_factory=list)
    """Node and reason."""
    edges: list[tuple[str, str, str]] = field(default_factory=list)
    """Source, target and reason."""

    def table(self) -> pd.DataFrame:
        """Both in one table, in which a node is a `source` with no `target`."""
        rows = [("node", node, None, why) for node, why in self.nodes] + [("edge", *edge) for edge in self.edges]
        return pd.DataFrame(rows, columns=["kind", "source", "target", "reason"])


@dataclass(frozen=True)
class Dag:
    """Nodes in the graph's own order, so that the order of the matrix changes nothing."""

    names: list[str]
    sources: Ints
    targets: Ints
    latent: Bools
    """Nodes that `sembap` added."""
    edits: Edits

    def parents(self) -> Bools:
        """Row i marks the parents of node i."""
        marks = np.zeros((len(self.names),) * 2, bool)
        marks[self.targets, self.sources] = True
        return marks

    def to_networkx(self, latent: Iterable[str] = ()) -> Any:
        """A `networkx.DiGraph`, with further latent variables as parents of every node."""
        graph = nx.empty_graph(self.names, nx.DiGraph)
        names = np.array(self.names, object)
        graph.add_edges_from(zip(names[self.sources], names[self.targets], strict=True))
        graph.add_nodes_from([*names[self.latent], *latent], latent=True)
        graph.add_edges_from((added, node) for added in latent for node in self.names)
        return graph


def as_graph(graph: Graph, id_map: IdMap = None, *, directed: bool = True) -> Any:
    """A `networkx` graph whose nodes are the matrix's IDs, as text."""
    if isinstance(graph, str | os.PathLike):
        graph = read_graph(graph)
    if not isinstance(graph, nx.Graph):
        raise InputError(f"The graph must be a networkx graph or a path, not {type(graph).__name__}.")
    if directed and not graph.is_directed():
        raise InputError("The graph is undirected. A pathway needs to say which end of each edge is the cause.")
    if not all(type(node) is str for node in graph):
        graph = nx.relabel_nodes(graph, str)
    if id_map is None:
        return graph
    return renamed(graph, read_id_map(id_map) if isinstance(id_map, str | os.PathLike) else _pairs(id_map))


def make_dag(graph: Any, dropped: Mapping[str, str], correlation: Callable[[], Floats]) -> Dag:
    """Leave out the `dropped` nodes, self-loops, mutual pairs, and each cycle's least correlated edge."""
    place = {node: i for i, node in enumerate(node for node in graph if node not in dropped)}
    edits, kept = Edits(list(dropped.items())), []
    successors = dict(graph.adjacency())
    for source, targets in successors.items():
        for target in targets:
            if source in dropped or target in dropped:
                edits.edges.append((source, target, "node left out"))
            elif source in successors[target]:
                edits.edges.append((source, target, "self-loop" if source == target else "mutual pair"))
            else:
                kept.append((place[source], place[target]))
    names = list(place)
    sources, targets = np.array(kept, np.int64).reshape(-1, 2).T
    closing = _weakest_of_cycles(sources, targets, names, correlation)
    edits.edges.extend((names[kept[i][0]], names[kept[i][1]], "weakest edge of a cycle") for i in closing)
    latent = np.array([bool(mark) for node, mark in graph.nodes(data="latent") if node in place])
    return Dag(names, np.delete(sources, closing), np.delete(targets, closing), latent, edits)


def _weakest_of_cycles(sources: Ints, targets: Ints, names: list[str], correlation: Callable[[], Floats]) -> Ints:
    adjacency = coo_array((np.ones(len(sources)), (sources, targets)), shape=(len(names),) * 2)
    _, labels = connected_components(adjacency, connection="strong")
    cyclic = np.flatnonzero(labels[sources] == labels[targets])
    if not len(cyclic):
        return cyclic
    strength, rank = np.abs(correlation()[sources[cyclic], targets[cyclic]]), np.argsort(np.argsort(names))
    order = cyclic[np.lexsort((rank[targets[cyclic]], rank[sources[cyclic]], -strength.round(12)))]
    return np.sort(order[closes_cycle(sources[order], targets[order], len(names))])


def _pairs(id_map: Mapping[Any, Any]) -> list[tuple[str, str]]:
    return [
        (str(old), str(new))
        for old, given in id_map.items()
        for new in (given if isinstance(given, list | tuple | set) else [given])
    ]
