"""Breaks the cycles of a directed graph."""

import numpy as np

from ddecon.arrays import Bools, Ints
from ddecon.kernels.jit import jit


@jit
def closes_cycle(sources: Ints, targets: Ints, nodes: int) -> Bools:
    """Add the edges in order, and mark those left out because they would close a cycle.

    With the strongest edges first, each marked edge is the weakest of a cycle whose other edges all stay.
    """
    reaches = np.zeros((nodes, (nodes + 63) // 64), np.int64)
    for u in range(nodes):
        reaches[u, u >> 6] = 1 << (u & 63)
    closing = np.zeros(len(sources), np.bool_)
    for edge in range(len(sources)):
        u, v = sources[edge], targets[edge]
        if reaches[v, u >> 6] >> (u & 63) & 1:
            closing[edge] = True
        elif not reaches[u, v >> 6] >> (v & 63) & 1:
            for w in range(nodes):
                if reaches[w, u >> 6] >> (u & 63) & 1 and not reaches[w, v >> 6] >> (v & 63) & 1:
                    for word in range(reaches.shape[1]):
                        reaches[w, word] |= reaches[v, word]
    return closing
