"""Least squares for rows with missing values.

Filling a row's gaps with its own fitted values leaves its coefficients and its residual sum of squares as they
are on the observed samples. After that it can go through BLAS with the complete rows.
"""

import numpy as np

from ddecon.arrays import Floats, Ints
from ddecon.kernels.jit import jit

#: The basis is orthonormal, so a pivot is a fraction. One this small is a direction with no observed sample.
_PIVOT = 1e-9


def fill_gaps(block: Floats, rows: Ints, basis: Floats, contrasts: Floats) -> tuple[Ints, Ints, Floats]:
    """Fill the NaNs of some rows in place, by regression on an orthonormal samples × d basis.

    Returns, for those rows, the number of observed samples, the rank of the basis on them, and the covariance
    of the contrasts for unit noise (NaN where one is not estimable). A row that holds an infinite value is
    zeroed and has rank -1.
    """
    observed, rank = np.zeros((2, len(rows)), np.int64)
    covariance = np.zeros((len(rows), len(contrasts), len(contrasts)))
    layouts = [np.array(matrix, np.float64, order="C") for matrix in (basis, basis.T, contrasts)]
    _fill(block, rows, layouts[0], layouts[1], layouts[2], observed, rank, covariance)
    return observed, rank, covariance


@jit
def _fill(
    block: Floats,
    rows: Ints,
    basis: Floats,
    columns: Floats,
    contrasts: Floats,
    observed: Ints,
    rank: Ints,
    covariance: Floats,
) -> None:
    samples, d = basis.shape
    gaps = np.empty(samples + 1, np.int64)
    lower, coef, roots = np.empty((d, d)), np.empty(d), np.empty((len(contrasts), d))
    for i in range(len(rows)):
        y = block[rows[i]]
        missing, infinite = 0, False
        for s in range(samples):
            gaps[missing] = s
            missing += y[s] != y[s]
            infinite |= abs(y[s]) > 1e150
        observed[i] = samples - missing
        if infinite:
            y[:] = 0
            rank[i] = -1
            continue
        for s in gaps[:missing]:
            y[s] = 0
        rank[i] = _factor(basis, gaps[:missing], lower)
        for a in range(d):
            coef[a] = _dot(columns[a], y)
        _forward(lower, coef)
        _backward(lower, coef)
        for s in gaps[:missing]:
            y[s] = _dot(basis[s], coef)
        _contrast_covariance(lower, contrasts, roots, covariance[i])


@jit
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit
def _factor(basis: Floats, gaps: Ints, lower: Floats) -> int:
    """Cholesky factor of the basis's Gram matrix on the observed samples. Lost directions get a zero column."""
    d, rank = len(lower), 0
    lower[:] = 0
    for s in gaps:
        for a in range(d):
            for b in range(a + 1):
                lower[a, b] -= basis[s, a] * basis[s, b]
    for a in range(d):
        for b in range(a):
            rest = lower[a, b] - _dot(lower[a, :b], lower[b, :b])
            lower[a, b] = rest / lower[b, b] if lower[b, b] else 0.0
        pivot = 1 + lower[a, a] - _dot(lower[a, :a], lower[a, :a])
        lower[a, a] = np.sqrt(pivot) if pivot > _PIVOT else 0.0
        rank += pivot > _PIVOT
    return rank


@jit
def _forward(lower: Floats, x: Floats) -> float:
    """Solve in place, and return the squared size of what lay in lost directions."""
    lost = 0.0
    for a in range(len(x)):
        rest = x[a] - _dot(lower[a, :a], x[:a])
        x[a] = rest / lower[a, a] if lower[a, a] else 0.0
        lost += 0.0 if lower[a, a] else rest * rest
    return lost


@jit
def _backward(lower: Floats, x: Floats) -> None:
    for a in range(len(x) - 1, -1, -1):
        x[a] = x[a] / lower[a, a] if lower[a, a] else 0.0
        for b in range(a):
            x[b] -= lower[a, b] * x[a]


@jit
def _contrast_covariance(lower: Floats, contrasts: Floats, roots: Floats, out: Floats) -> None:
    for c in range(len(contrasts)):
        for a in range(len(lower)):
            roots[c, a] = contrasts[c, a]
        if _forward(lower, roots[c]) > _PIVOT * _dot(contrasts[c], contrasts[c]):
            roots[c, 0] = np.nan
        for e in range(c + 1):
            out[c, e] = out[e, c] = _dot(roots[c], roots[e])
