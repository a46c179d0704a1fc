"""Correlations of a graph's nodes: computing them, shrinking them, and filling in missing values."""

from itertools import pairwise

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ddecon.arrays import Bools, Floats
from ddecon.engine.resources import resources
from ddecon.engine.tasks import sum_tasks

_BLOCK_VALUES = 8_000_000
#: A variable that keeps less of its variance, given the others, makes the matrix singular.
_LEAST_VARIANCE = 1e-7
_LEAST_SHRINKAGE = 1e-3


def sample_blocks(values: Floats) -> list[tuple[Floats]]:
    """Jobs of whole samples. None is smaller than a nodes × nodes matrix, which would cost more to send."""
    nodes, samples = values.shape
    count = min(samples // max(nodes, _BLOCK_VALUES // nodes), 8 * resources().slots) if samples > nodes else 1
    return [(values[:, a:b],) for a, b in pairwise(np.linspace(0, samples, max(count, 1) + 1).astype(int))]


def covariance(centred: Floats) -> Floats:
    """The covariance matrix of rows with mean zero."""
    jobs = sample_blocks(centred) if centred.size > _BLOCK_VALUES else [(centred,)]
    return np.asarray(sum_tasks("correlate", _gram, jobs)[0] / (centred.shape[1] - 1))


def _gram(block: Floats) -> tuple[Floats, None]:
    return block @ block.T, None


def is_singular(s: Floats, samples: int) -> bool:
    """Whether some variable of a correlation matrix is all but determined by the others."""
    if len(s) >= samples:
        return True
    root, failed = lapack.dpotrf(s.T, lower=True, clean=False)
    return bool(failed or np.diag(root).min() ** 2 < _LEAST_VARIANCE)


def shrunk(s: Floats, values: Floats, used: Bools) -> tuple[Floats, float]:
    """Pull correlations towards zero by Schäfer and Strimmer's (2005) amount, which is also returned.

    The amount is the best for the entries that the fit will use. Counting the others, most of which are
    noise, would shrink nearly everything away. `values` are the standardised rows behind `s`.
    """
    n, squares = values.shape[1], values**2
    weights = csr_array(used, dtype=float) if used.mean() < 0.02 else used.astype(float)
    signal = float(np.square(s[used]).sum())
    noise = n / (n - 1) ** 3 * (np.vdot(squares, weights @ squares) - (n - 1) ** 2 / n * signal)
    amount = float(np.clip(noise / signal if signal else 0, _LEAST_SHRINKAGE, 1))
    pulled = (1 - amount) * s
    np.fill_diagonal(pulled, 1)
    return pulled, amount


def impute(centred: Floats, absent: Bools) -> Floats:
    """Replace each absent value, given as zero, by its ridge prediction from the sample's other nodes."""
    filled, (nodes, samples) = centred.copy(), centred.shape
    ridge = min(nodes / samples, 1.0)
    for _ in range(3):
        inverse = np.linalg.inv(covariance(filled) + ridge * np.eye(nodes))
        pulls = inverse @ centred
        for sample in np.flatnonzero(absent.any(axis=0)):
            rows = np.flatnonzero(absent[:, sample])
            filled[rows, sample] = -np.linalg.solve(inverse[np.ix_(rows, rows)], pulls[rows, sample])
    return filled


def observed_coefficients(values: Floats, absent: Bools | None, basis: Floats) -> Floats:
    """Each row's least squares on an orthonormal basis, over its observed samples. Absent values must be zeros."""
    coefficients = values @ basis
    for row in [] if absent is None else np.flatnonzero(absent.any(axis=1)):
        assert absent is not None
        lost = basis[absent[row]]
        spectrum, vectors = np.linalg.eigh(np.eye(basis.shape[1]) - lost.T @ lost)
        kept = spectrum > _LEAST_VARIANCE
        coefficients[row] = vectors[:, kept] @ (coefficients[row] @ vectors[:, kept] / spectrum[kept])
    return coefficients


def sums_of_squares(values: Floats) -> Floats:
    """By row."""
    return np.asarray(np.einsum("ij,ij->i", values, values))
