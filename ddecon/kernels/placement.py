"""Fits a DAG to the features placed on its nodes, from their moments alone. Quick enough for thousands of placements.

S is the correlation of the features' residuals from all covariates. M holds their coordinates along the group's
orthonormal columns, in the same units, so that S + MMᵀ is their Gram matrix when the group is not adjusted for.
A node's residual variances given its parents, v from S and v₀ from S + MMᵀ, give Wilks's statistic log(v₀ / v).
The features `chosen` are placed on nodes that are in topological order, those with no parents first.
"""

import numpy as np

from ddecon.arrays import Floats, Ints
from ddecon.kernels.dsep import Lists
from ddecon.kernels.jit import jit

#: A variable with a smaller share of its variance left is taken as fully determined.
_DETERMINED = 1e-10
#: A node is tested if its parents leave it this many degrees of freedom.
_FEWEST_DF = 3


@jit
def node_tests(
    correlation: Floats, effects: Floats, chosen: Ints, parents: Lists, df: float
) -> tuple[Floats, Floats, Floats]:
    """Each node's χ², the effect on it of the group's last column, and the correlation of the nodes' errors.

    The χ² has Bartlett's correction, and is NaN where the node has no test.
    """
    nodes, columns = len(chosen), effects.shape[1]
    s, last = _among(correlation, chosen), np.zeros(nodes)
    total = s.copy()
    for i in range(nodes):
        for column in range(columns):
            last[i] = effects[chosen[i], column]
            for k in range(nodes):
                total[i, k] += last[i] * effects[chosen[k], column]
    chi_square, shift, variance = np.full(nodes, np.nan), last.copy(), np.empty(nodes)
    beta, with_errors = np.empty(len(parents.items)), s.copy()
    for i in range(nodes):
        first, given = parents.starts[i], parents.items[parents.starts[i] : parents.starts[i + 1]]
        own, variance[i], rank = _regress(s, given, i)
        if df - rank >= _FEWEST_DF and variance[i] > _DETERMINED:
            ratio = max(_regress(total, given, i)[1] / variance[i], 1.0)
            chi_square[i] = (df - rank + columns / 2 - 1) * np.log(ratio)
        for k, parent in enumerate(given):
            beta[first + k] = own[k]
            shift[i] -= own[k] * last[parent]
            for t in range(nodes):
                with_errors[i, t] -= own[k] * s[parent, t]
    return chi_square, shift, _error_correlation(with_errors, beta, parents, variance)


@jit
def dag_fit(correlation: Floats, chosen: Ints, parents: Lists) -> tuple[float, float]:
    """The DAG's SRMR, and the mean R² of the nodes that have parents.

    The implied matrix is built row by row, and nodes with no parents keep their correlations.
    """
    s = _among(correlation, chosen)
    implied, misfit, explained, children = s.copy(), 0.0, 0.0, 0
    for i in range(len(s)):
        given = parents.items[parents.starts[i] : parents.starts[i + 1]]
        if len(given):
            beta, variance, _ = _regress(s, given, i)
            explained, children = explained + 1 - variance, children + 1
            implied[i, :] = 0
            for k, parent in enumerate(given):
                for t in range(i):
                    implied[i, t] += beta[k] * implied[parent, t]
            for k, parent in enumerate(given):
                variance += beta[k] * implied[i, parent]
            implied[i, i] = variance
            for t in range(i + 1):
                implied[t, i] = implied[i, t]
                misfit += (s[i, t] - implied[i, t]) ** 2
    return float(np.sqrt(2 * misfit / (len(s) * (len(s) + 1)))), explained / max(children, 1)


@jit
def _among(correlation: Floats, chosen: Ints) -> Floats:
    s = np.empty((len(chosen), len(chosen)))
    for i in range(len(chosen)):
        for k in range(i + 1):
            s[i, k] = s[k, i] = correlation[chosen[i], chosen[k]]
    return s


@jit
def _error_correlation(with_errors: Floats, beta: Floats, parents: Lists, variance: Floats) -> Floats:
    """From (I − B)S to the correlations in (I − B)S(I − B)ᵀ."""
    turned = with_errors.T.copy()
    errors, scale = turned.copy(), 1 / np.sqrt(np.maximum(variance, _DETERMINED))
    for i in range(len(errors)):
        for edge in range(parents.starts[i], parents.starts[i + 1]):
            for t in range(len(errors)):
                errors[i, t] -= beta[edge] * turned[parents.items[edge], t]
        for t in range(len(errors)):
            errors[i, t] *= scale[i] * scale[t]
    return errors


@jit
def _regress(gram: Floats, given: Ints, node: int) -> tuple[Floats, float, int]:
    """Coefficients, residual variance and rank, by Cholesky's method. A redundant parent gets zero."""
    size = len(given)
    factor, reciprocal, left, rank = np.empty((size + 1, size)), np.zeros(size), 0.0, 0
    for i in range(size + 1):
        u = given[i] if i < size else node
        left = gram[u, u]
        for k in range(i):
            value = gram[u, given[k]]
            for t in range(k):
                value -= factor[i, t] * factor[k, t]
            factor[i, k] = value * reciprocal[k]
            left -= factor[i, k] ** 2
        if i < size and left > _DETERMINED:
            reciprocal[i] = 1 / np.sqrt(left)
            rank += 1
    beta = factor[size].copy()
    for k in range(size - 1, -1, -1):
        beta[k] *= reciprocal[k]
        for t in range(k):
            beta[t] -= factor[k, t] * beta[k]
    return beta, left, rank
