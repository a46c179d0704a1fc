"""Fits a DAG to the features placed on its nodes, from their moments alone. Quick enough for thousands of placements.

S is the correlation of the features' residuals from all covariates. M holds their coordinates along the group's
orthonormal columns, in the same units, so that S + MMᵀ is their Gram matrix when the group is not adjusted for.
A node's residual variances given its parents, v from S and v₀ from S + MMᵀ, give Wilks's statistic log(v₀ / v).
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
def fit_placement(
    correlation: Floats, effects: Floats, chosen: Ints, parents: Lists, df: float
) -> tuple[Floats, Floats, Floats, float]:
    """Place the features `chosen` on nodes that are in topological order, those with no parents first.

    Returns each node's χ² for the group, given its parents, with Bartlett's correction (NaN where it has no test);
    the group's last column's effect on it; the correlation of the nodes' errors; and the DAG's SRMR.
    """
    nodes, columns = len(chosen), effects.shape[1]
    s, total = np.empty((nodes, nodes)), np.empty((nodes, nodes))
    last = np.zeros(nodes)
    for i in range(nodes):
        if columns:
            last[i] = effects[chosen[i], columns - 1]
        for k in range(nodes):
            s[i, k] = total[i, k] = correlation[chosen[i], chosen[k]]
            for column in range(columns):
                total[i, k] += effects[chosen[i], column] * effects[chosen[k], column]
    chi_square, shift, variance = np.full(nodes, np.nan), np.empty(nodes), np.empty(nodes)
    beta, with_errors = np.empty(len(parents.items)), s.copy()
    for i in range(nodes):
        first, given = parents.starts[i], parents.items[parents.starts[i] : parents.starts[i + 1]]
        own, variance[i], rank = _regress(s, given, i)
        if df - rank >= _FEWEST_DF and variance[i] > _DETERMINED:
            ratio = max(_regress(total, given, i)[1] / variance[i], 1.0)
            chi_square[i] = (df - rank + columns / 2 - 1) * np.log(ratio)
        shift[i] = last[i]
        for k, parent in enumerate(given):
            beta[first + k] = own[k]
            shift[i] -= own[k] * last[parent]
            for t in range(nodes):
                with_errors[i, t] -= own[k] * s[parent, t]
    return (
        chi_square,
        shift,
        _error_correlation(with_errors, beta, parents, variance),
        _srmr(s, beta, parents, variance),
    )


@jit
def _srmr(s: Floats, beta: Floats, parents: Lists, variance: Floats) -> float:
    """The implied matrix is built row by row. Nodes with no parents keep their observed correlations."""
    implied, misfit = s.copy(), 0.0
    for i in range(len(s)):
        edges = range(parents.starts[i], parents.starts[i + 1])
        if len(edges):
            implied[i, :] = 0
            implied[i, i] = variance[i]
            for edge in edges:
                for t in range(i):
                    implied[i, t] += beta[edge] * implied[parents.items[edge], t]
            for edge in edges:
                implied[i, i] += beta[edge] * implied[i, parents.items[edge]]
            for t in range(i + 1):
                implied[t, i] = implied[i, t]
                misfit += (s[i, t] - implied[i, t]) ** 2
    return float(np.sqrt(2 * misfit / (len(s) * (len(s) + 1))))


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
