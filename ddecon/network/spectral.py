"""The methods of `sembap` that rest on eigenvectors: latent variables, and changed singular values."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from ddecon.arrays import Bools, Floats
from ddecon.errors import InputError
from ddecon.kernels.communities import count_communities
from ddecon.kernels.roots import Stretch
from ddecon.network.pathway import Nodes
from ddecon.network.whiten import Adjustment, spent_on

#: A singular value below this share of the largest is rounding error.
_NEGLIGIBLE = 1e-6


def glpc(nodes: Nodes, bowfree: Bools, count: int | None) -> Adjustment:
    """Graph-Laplacian principal components: directions of large variance that follow the bow-free edges."""
    s = nodes.correlation
    communities = count_communities(bowfree)
    count = min(communities, (nodes.samples - 4) // 2) if count is None else count
    beta = 0.75 if count <= 3 else 1.0
    rows = np.flatnonzero(bowfree.any(axis=1) | (beta < 1))
    if not count or not bowfree.any():
        return Adjustment(details={"factors": 0})
    _check_count(count, min(len(rows) - 1, nodes.samples - 4))
    weights = (s * bowfree)[np.ix_(rows, rows)]
    laplacian = np.diag(np.abs(weights).sum(axis=1)) - weights
    mixed = beta * (laplacian / _largest_eigenvalue(laplacian) + 1 / len(rows))
    if beta < 1:
        mixed += (1 - beta) * (np.eye(len(s)) - s / _largest_eigenvalue(s))
    loadings = np.zeros((len(s), count))
    loadings[rows] = eigh(mixed, subset_by_index=(0, count - 1), overwrite_a=True)[1]
    return Adjustment(loadings=loadings, details={"factors": count, "communities": communities, "beta": beta})


def principal(nodes: Nodes, method: str, count: int) -> Adjustment:
    """`pc` adds the top components as latent variables; `pcss` takes them out of the data."""
    vectors, d = _spectrum(nodes)
    _check_count(count, min(int(np.sum(d > _NEGLIGIBLE * d[0])) - 1, nodes.samples - 4))
    if method == "pc":
        return Adjustment(loadings=vectors[:, :count], details={"factors": count})
    stretch = Stretch(np.arange(len(vectors)), vectors[:, :count], np.zeros(count))
    return Adjustment([stretch], spent_on(stretch), details={"factors": count})


def damped(nodes: Nodes, method: str) -> Adjustment:
    """`trim` caps the singular values at their median; `lava` bends them down smoothly."""
    vectors, d = _spectrum(nodes)
    real = d > _NEGLIGIBLE * d[0]
    median = np.median(d if 2 * real.sum() > len(d) else d[real])
    vectors, d, bend = vectors[:, real], d[real], nodes.values.shape[1] * median
    factors = np.minimum(1, median / d) if method == "trim" else np.sqrt(bend / (bend + d**2))
    stretch = Stretch(np.arange(len(vectors)), vectors, factors)
    return Adjustment([stretch], spent_on(stretch))


def _spectrum(nodes: Nodes) -> tuple[Floats, Floats]:
    """The node-side singular vectors and the singular values, largest first."""
    values = nodes.within[0]
    if len(values) > values.shape[1]:
        return np.linalg.svd(values, full_matrices=False)[:2]
    variances, vectors = eigh(nodes.correlation, driver="evd")
    return vectors[:, ::-1], np.sqrt(variances[::-1].clip(0) * (values.shape[1] - 1))


def _largest_eigenvalue(matrix: Floats) -> float:
    return float(eigsh(matrix, 1, which="LA", v0=np.cos(np.arange(len(matrix))), return_eigenvectors=False)[0])


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise InputError(f"{count} factors are more than this pathway and its samples allow. The most is {most}.")
