"""Newman's (2006) leading-eigenvector communities."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from ddecon.arrays import Bools, Floats, Ints

_LARGEST_DENSE = 300


def components(pattern: Bools) -> list[Ints]:
    """The nodes of each connected component of an undirected graph."""
    _, labels = connected_components(csr_array(pattern), directed=False)
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def count_communities(pattern: Bools) -> int:
    """Halve each component for as long as that raises the modularity. Nodes with no edge are not counted."""
    adjacency, degree = csr_array(pattern, dtype=float), pattern.sum(axis=1).astype(float)
    waiting, count = [nodes for nodes in components(pattern) if len(nodes) > 1], 0
    while waiting:
        nodes = waiting.pop()
        side = _halve(adjacency[nodes][:, nodes], degree[nodes], degree.sum())
        if side is None:
            count += 1
        else:
            waiting += [nodes[side], nodes[~side]]
    return count


def _halve(adjacency: csr_array, degree: Floats, total: float) -> Bools | None:
    """The signs of the modularity matrix's leading eigenvector, if that split is a gain."""
    size = len(degree)
    diagonal = adjacency.sum(axis=1) - degree * degree.sum() / total

    def modularity(x: Floats) -> Floats:
        return np.asarray(adjacency @ x - np.multiply.outer(degree, degree @ x) / total - (diagonal * x.T).T)

    if size <= _LARGEST_DENSE:
        vectors = np.linalg.eigh(modularity(np.eye(size)))[1]
    else:
        operator = LinearOperator((size, size), modularity, dtype=float)
        vectors = eigsh(operator, 1, which="LA", v0=np.cos(np.arange(size)))[1]
    side: Bools = vectors[:, -1] > 0
    signs = 2.0 * side - 1
    return side if signs @ modularity(signs) > 1e-8 else None
