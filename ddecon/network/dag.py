"""From the graph that a user brings to a DAG over the matrix's features, with a record of every change."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ddecon.arrays import Bools, Floats, Ints
from ddecon.errors import InputError
from ddecon.io.graphs import read_graph
from ddecon.kernels.cycles import closes_cycle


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
    signs: Floats
    """By edge: 1 for activation, −1 for inhibition, 0 for neither. Where the graph does not say, 1."""
    symbols: dict[str, str]
    """The gene symbols of the nodes whose IDs are something else."""

    def parents(self) -> Bools:
        """Row i marks the parents of node i."""
        marks = np.zeros((len(self.names),) * 2, bool)
        marks[self.targets, self.sources] = True
        return marks

    def with_latent(self, names: list[str]) -> "Dag":
        """The DAG with further latent variables as parents of every node."""
        nodes = len(self.names)
        sources, targets = np.divmod(np.arange(len(names) * nodes), nodes)
        return replace(
            self,
            names=[*self.names, *names],
            sources=np.concatenate([self.sources, nodes + sources]),
            targets=np.concatenate([self.targets, targets]),
            latent=np.concatenate([self.latent, np.ones(len(names), bool)]),
            signs=np.concatenate([self.signs, np.zeros(len(sources))]),
        )

    def to_networkx(self) -> Any:
        """A `networkx.DiGraph`. Nodes have the attributes `latent` and `symbol` where those apply."""
        graph = nx.empty_graph(self.names, nx.DiGraph)
        names = np.array(self.names, object)
        graph.add_edges_from(zip(names[self.sources], names[self.targets], strict=True))
        graph.add_nodes_from(names[self.latent], latent=True)
        nx.set_node_attributes(graph, self.symbols, "symbol")
        return graph


def as_graph(graph: Any, *, directed: bool = True) -> Any:
    """A `networkx` graph, or the path of one, as a graph whose IDs are text."""
    if isinstance(graph, str | os.PathLike):
        graph = read_graph(graph)
    if not isinstance(graph, nx.Graph):
        raise InputError(f"The graph must be a networkx graph or a path, not {type(graph).__name__}.")
    if directed and is_undirected(graph):
        raise InputError(
            "The graph is undirected, or has every edge in both directions. A pathway needs to say which end of each "
            "edge is the cause."
        )
    if graph.is_multigraph():
        graph = nx.DiGraph(graph) if graph.is_directed() else nx.Graph(graph)
    if not all(type(node) is str for node in graph):
        graph = nx.relabel_nodes(graph, str)
    return graph


def is_undirected(graph: Any) -> bool:
    """Whether a graph is undirected, or lists every edge in both directions."""
    edges = [(source, target) for source, target in graph.edges() if source != target]
    return not graph.is_directed() or (bool(edges) and all(graph.has_edge(target, source) for source, target in edges))


def make_dag(
    graph: Any, dropped: Mapping[str, str], correlation: Callable[[], Floats], symbols: Mapping[str, str]
) -> Dag:
    """Leave out the `dropped` nodes, self-loops, mutual pairs, and each cycle's least correlated edge."""
    place = {node: i for i, node in enumerate(node for node in graph if node not in dropped)}
    edits, kept, signs = Edits(list(dropped.items()), list(graph.graph.get("left_out", []))), [], []
    successors = dict(graph.adjacency())
    for source, targets in successors.items():
        for target, marks in targets.items():
            if source in dropped or target in dropped:
                edits.edges.append((source, target, "node left out"))
            elif source in successors[target]:
                edits.edges.append((source, target, "self-loop" if source == target else "mutual pair"))
            else:
                kept.append((place[source], place[target]))
                signs.append(_sign(marks))
    names = list(place)
    sources, targets = np.array(kept, np.int64).reshape(-1, 2).T
    closing = _weakest_of_cycles(sources, targets, names, correlation)
    edits.edges.extend((names[kept[i][0]], names[kept[i][1]], "weakest edge of a cycle") for i in closing)
    latent = np.array([bool(mark) for node, mark in graph.nodes(data="latent") if node in place], bool)
    own = {node: symbols.get(node, symbol) for node, symbol in graph.nodes(data="symbol") if node in place}
    shown = {node: str(symbol) for node, symbol in own.items() if symbol and symbol != node}
    sources, targets = np.delete(sources, closing), np.delete(targets, closing)
    return Dag(names, sources, targets, latent, edits, np.delete(np.array(signs, float), closing), shown)


def _sign(marks: Mapping[str, Any]) -> float:
    """The sign of an edge's `sign`, or else of its `weight`."""
    value = marks.get("sign", marks.get("weight", 1))
    if not isinstance(value, int | float | np.number):
        return 1.0
    return float(value > 0) - float(value < 0)


def _weakest_of_cycles(sources: Ints, targets: Ints, names: list[str], correlation: Callable[[], Floats]) -> Ints:
    adjacency = coo_array((np.ones(len(sources)), (sources, targets)), shape=(len(names),) * 2)
    _, labels = connected_components(adjacency, connection="strong")
    cyclic = np.flatnonzero(labels[sources] == labels[targets])
    if not len(cyclic):
        return cyclic
    strength, rank = np.abs(correlation()[sources[cyclic], targets[cyclic]]), np.argsort(np.argsort(names))
    order = cyclic[np.lexsort((rank[targets[cyclic]], rank[sources[cyclic]], -strength.round(12)))]
    return np.sort(order[closes_cycle(sources[order], targets[order], len(names))])
