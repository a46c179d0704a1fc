"""The methods of `sembap` that rest on eigenvectors: latent variables, and changed singular values."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from ddecon.arrays import Bools, Floats
from ddecon.factors.count import permutation_count
from ddecon.kernels.communities import count_communities
from ddecon.kernels.roots import Stretch
from ddecon.network.adjustment import Adjustment, check_factor_count
from ddecon.network.nodes import Nodes
from ddecon.network.pathway import Pathway
from ddecon.network.whiten import spent_on
from ddecon.options.pathway import SembapOptions

#: A singular value below this share of the largest is rounding error.
_NEGLIGIBLE = 1e-6


def glpc(pathway: Pathway, options: SembapOptions, bowfree: Bools) -> Adjustment:
    """Graph-Laplacian principal components: directions of large variance that follow the bow-free edges.

    They are the lowest eigenvectors of (1 − β)(I − S/λmax(S)) + β(L/λmax(L) + 11ᵀ/p), with L the Laplacian of S on the
    bow-free edges (Jiang et al. 2013). By default there is one for each of that graph's communities.
    """
    nodes, s = pathway.nodes, pathway.nodes.correlation
    communities = count_communities(bowfree)
    n_factors = options.n_factors
    if n_factors is None:
        n_factors = min(communities, (nodes.samples - 4) // 2)
    beta = 0.75 if n_factors <= 3 else 1.0
    rows = np.flatnonzero(bowfree.any(axis=1) | (beta < 1))
    if not n_factors or not bowfree.any():
        return Adjustment(details={"factors": 0})
    check_factor_count(n_factors, min(len(rows) - 1, nodes.samples - 4))
    weights = (s * bowfree)[np.ix_(rows, rows)]
    laplacian = np.diag(np.abs(weights).sum(axis=1)) - weights
    mixed = beta * (laplacian / _largest_eigenvalue(laplacian) + 1 / len(rows))
    if beta < 1:
        mixed += (1 - beta) * (np.eye(len(s)) - s / _largest_eigenvalue(s))
    loadings = np.zeros((len(s), n_factors))
    loadings[rows] = eigh(mixed, subset_by_index=(0, n_factors - 1), overwrite_a=True)[1]
    return Adjustment(loadings=loadings, details={"factors": n_factors, "communities": communities, "beta": beta})


def pc(pathway: Pathway, options: SembapOptions, bowfree: Bools) -> Adjustment:
    """The top principal components become latent variables."""
    vectors = _top_components(pathway, options)
    return Adjustment(loadings=vectors, details={"factors": vectors.shape[1]})


def pcss(pathway: Pathway, options: SembapOptions, bowfree: Bools) -> Adjustment:
    """The top principal components' singular values become zero."""
    vectors = _top_components(pathway, options)
    return _stretching(vectors, np.zeros(vectors.shape[1]), {"factors": vectors.shape[1]})


def trim(pathway: Pathway, options: SembapOptions, bowfree: Bools) -> Adjustment:
    """Each singular value d becomes min(d, M), with M their median (Ćevid et al. 2020)."""
    vectors, d, median = _real_spectrum(pathway.nodes)
    return _stretching(vectors, np.minimum(1, median / d), {})


def lava(pathway: Pathway, options: SembapOptions, bowfree: Bools) -> Adjustment:
    """Each singular value d becomes √(nMd² / (nM + d²)), with M their median (Chernozhukov et al. 2017)."""
    vectors, d, median = _real_spectrum(pathway.nodes)
    bend = pathway.nodes.values.shape[1] * median
    return _stretching(vectors, np.sqrt(bend / (bend + d**2)), {})


def _stretching(vectors: Floats, ratios: Floats, details: dict[str, int]) -> Adjustment:
    stretch = Stretch(np.arange(len(vectors)), vectors, ratios)
    return Adjustment(maps=[stretch], spent=spent_on(stretch), details=details)


def _top_components(pathway: Pathway, options: SembapOptions) -> Floats:
    """Their number is by default found by permutation, with the samples sorted so that order changes nothing."""
    nodes, n_factors = pathway.nodes, options.n_factors
    if n_factors is None:
        order = np.argsort(pathway.source.indexes["sample"].astype(str))
        n_factors = permutation_count(nodes.within[0][:, order], seed=options.seed)
    vectors, d = _spectrum(nodes)
    check_factor_count(n_factors, min(int(np.sum(d > _NEGLIGIBLE * d[0])) - 1, nodes.samples - 4))
    return vectors[:, :n_factors]


def _real_spectrum(nodes: Nodes) -> tuple[Floats, Floats, float]:
    """The spectrum less what is rounding error, and the median singular value."""
    vectors, d = _spectrum(nodes)
    real = d > _NEGLIGIBLE * d[0]
    median = np.median(d if 2 * real.sum() > len(d) else d[real])
    return vectors[:, real], d[real], float(median)


def _spectrum(nodes: Nodes) -> tuple[Floats, Floats]:
    """The node-side singular vectors and the singular values, largest first."""
    values = nodes.within[0]
    if len(values) > values.shape[1]:
        return np.linalg.svd(values, full_matrices=False)[:2]
    variances, vectors = eigh(nodes.correlation, driver="evd")
    return vectors[:, ::-1], np.sqrt(variances[::-1].clip(0) * (values.shape[1] - 1))


def _largest_eigenvalue(matrix: Floats) -> float:
    return float(eigsh(matrix, 1, which="LA", v0=np.cos(np.arange(len(matrix))), return_eigenvectors=False)[0])
