"""What graph files say about an edge: its direction and its sign."""

import logging
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import networkx as nx

from ddecon.errors import listed
from ddecon.io.text import NUMBER

log = logging.getLogger(__name__)

#: Kinds of interaction that have no direction, in the words of KEGG and Pathway Commons.
_UNDIRECTED = {"binding/association", "dissociation", "interacts-with", "in-complex-with", "reacts-with"}
#: KEGG's mark on an interaction that a mutation abolishes.
_ABSENT = "missing interaction"
_INHIBITS = re.compile(r"inhibit|repress|suppress|inactivat|deactivat|down.?regul|decreas|negative|^-$|-\||\|-", re.I)
_ACTIVATES = re.compile(r"(?<!in)(?<!de)activat|stimulat|^express|induc|up.?regul|increas|positive|^\+$|^-+>$", re.I)


class Edge(NamedTuple):
    """One interaction, as a file states it."""

    source: str
    target: str
    sign: int | None = None
    """1 for activation, -1 for inhibition, 0 where the file's word is neither, and `None` where it has no word."""
    fault: str | None = None
    """Why it cannot be an edge of a directed graph."""


@lru_cache(maxsize=4096)
def sign_of(word: str) -> int:
    """The sign of a number, or of a word such as `activation`, `represses` or `-|`."""
    if NUMBER.fullmatch(word):
        number = float(word.replace(",", "."))
        return (number > 0) - (number < 0)
    return bool(_ACTIVATES.search(word)) - bool(_INHIBITS.search(word))


def common_sign(signs: Iterable[int | None]) -> int:
    """The sign on which those that state one agree, or else 0."""
    stated = {sign for sign in signs if sign}
    return stated.pop() if len(stated) == 1 else 0


def fault_of(kinds: Iterable[str]) -> str | None:
    """Why an interaction of these kinds is no directed edge, if it is not."""
    words = {kind.lower() for kind in kinds}
    if _ABSENT in words:
        return _ABSENT
    return "undirected" if words and words <= _UNDIRECTED else None


def graph_of_edges(edges: Iterable[Edge], name: object, nodes: Iterable[str] = ()) -> Any:
    """A `DiGraph` of the directed edges, with the others listed in `graph.graph["left_out"]`.

    If all the edges are undirected, the result is a `Graph` of them.
    """
    graph = nx.empty_graph(nodes, nx.DiGraph)
    signs: dict[tuple[str, str], set[int]] = {}
    faults: dict[tuple[str, str], str] = {}
    for source, target, sign, fault in edges:
        if fault:
            graph.add_nodes_from([source, target])
            faults[source, target] = fault
            continue
        graph.add_edge(source, target)
        if sign is not None:
            signs.setdefault((source, target), set()).add(sign)
    nx.set_edge_attributes(graph, {ends: common_sign(stated) for ends, stated in signs.items()}, "sign")

    if set(faults.values()) == {"undirected"} and not graph.number_of_edges():
        graph = graph.to_undirected()
        graph.add_edges_from(faults)
        return graph
    left_out = [(*ends, fault) for ends, fault in faults.items() if not graph.has_edge(*ends)]
    if left_out:
        graph.graph["left_out"] = left_out
    for reason in sorted({fault for _, _, fault in left_out}):
        pairs = [f"{source} – {target}" for source, target, fault in left_out if fault == reason]
        log.warning(f"Edges of {name} left out as {reason} ({len(pairs):,}): {listed(pairs, 3)}.")
    return graph
