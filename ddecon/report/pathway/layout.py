"""Places a DAG's nodes in layers, with few crossings and no edge through a node (Sugiyama's scheme)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import networkx as nx
import numpy as np

#: The height, in points, that a layer gives to a node, and to an edge that only passes.
_NODE, _PASSING = 24.0, 7.0
_SWEEPS = 12

Heights = dict[Hashable, float]


@dataclass(frozen=True)
class Placement:
    """Layers count from 0, and heights are points from the top."""

    layer: dict[Hashable, int]
    height: Heights
    routes: list[list[Hashable]]
    """For each edge, its source, the places that it passes, and its target."""


def layered(nodes: Sequence[str], edges: Sequence[tuple[str, str]]) -> Placement:
    """Lay out a DAG. Nodes with no edge fill the emptiest layers."""
    dag = nx.DiGraph(list(edges))
    generations = list(nx.topological_generations(dag))
    layer = {node: depth for depth, generation in enumerate(generations) for node in generation}
    for node in reversed(list(layer)):  # next to its children, if that shortens more edges than it stretches
        if dag.out_degree(node) > dag.in_degree(node):
            layer[node] = min(layer[child] for child in dag[node]) - 1
    routes: list[list[Hashable]] = []
    links = nx.Graph()
    for source, target in edges:
        # The edges of one source run together until they part.
        passes = {(source, depth): depth for depth in range(layer[source] + 1, layer[target])}
        layer |= passes
        routes.append([source, *passes, target])
        nx.add_path(links, routes[-1])
    columns = [[place for place in layer if layer[place] == depth] for depth in range(max(len(generations), 4))]
    height = _untangled(columns, links, layer)
    for node in (node for node in nodes if node not in layer):
        ends = [
            max((height[place] for place in column), default=min(height.values(), default=0) - _NODE)
            for column in columns
        ]
        layer[node] = int(np.argmin(ends))
        height[node] = ends[layer[node]] + _NODE
        columns[layer[node]].append(node)
    top = min(height.values()) - _NODE / 2
    return Placement(layer, {place: value - top for place, value in height.items()}, routes)


def _untangled(columns: list[list[Hashable]], links: nx.Graph, layer: dict[Hashable, int]) -> Heights:
    """Sweep to and fro, moving each place towards its neighbours. Keep the sweep that crosses least."""
    height: Heights = {}
    for column in columns:
        height |= _separated(dict.fromkeys(column, 0.0))
    tried = []
    for sweep in range(_SWEEPS):
        step = -1 if sweep % 2 else 1
        for column in columns[::step]:
            wanted = {}
            for place in column:
                behind = [other for other in links[place] if layer[other] == layer[place] - step]
                near = behind if behind and sweep < _SWEEPS - 4 else list(links[place])
                wanted[place] = sum(height[other] for other in near) / len(near)
            height |= _separated(wanted)
        tried.append((_crossings(links, layer, height), -sweep, dict(height)))
    return min(tried)[2]


def _separated(wanted: Heights) -> Heights:
    """The heights nearest to those wanted that keep their order and leave each place its room."""
    places = sorted(wanted, key=wanted.__getitem__)
    room = [_NODE if isinstance(place, str) else _PASSING for place in places]
    least = np.cumsum([0, *((a + b) / 2 for a, b in pairwise(room))])[: len(places)]
    slack = np.array([wanted[place] for place in places]) - least
    rising = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return dict(zip(places, (least + rising).tolist(), strict=True))


def _crossings(links: nx.Graph, layer: dict[Hashable, int], height: Heights) -> int:
    ends = [sorted(link, key=layer.__getitem__) for link in links.edges]
    depth, left, right = np.array([(layer[a], height[a], height[b]) for a, b in ends]).reshape(-1, 3).T
    return int(np.sum((depth == depth[:, None]) & (left < left[:, None]) & (right > right[:, None])))
