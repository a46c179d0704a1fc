"""Sparse precision matrices: maximum likelihood on a given pattern, and the graphical lasso."""

from typing import NamedTuple

import numpy as np

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.sweeps import constrained_sweep, lasso_sweep

#: The root mean square step of a column's entries, or the largest stray partial correlation, at the end.
TOLERANCE = 1e-7
_MOST_SWEEPS = 500


class Precision(NamedTuple):
    """A fitted matrix, and how the solver fared."""

    matrix: Floats
    iterations: int
    converged: bool


def sweeps_are_cheaper(pattern: Bools) -> bool:
    """Whether some 25 sweeps, which solve a system per node, beat some 120 inversions of the whole."""
    p, degree = float(len(pattern)), pattern.sum(axis=1).astype(float)
    sweep = np.sum(degree**3 / 45 + 4 * degree**2 + p * degree / 3 + 3 * p)
    return bool(25 * sweep < 120 * (p**3 / 60 + 25 * p**2 + 2e5))


def fit_by_sweeps(s: Floats, pattern: Bools, most: int = _MOST_SWEEPS) -> Precision:
    """The maximum-likelihood precision that is zero off `pattern`, for patterns with few entries a row.

    `s` may be singular; `LinAlgError` then says that the sweeps found no estimate.
    """
    rows, columns = (np.ascontiguousarray(index) for index in np.nonzero(pattern))
    starts = np.searchsorted(rows, np.arange(len(s) + 1))
    w, beta, relax = s.copy(), np.empty(len(rows)), 1.0
    steps: list[float] = []
    while len(steps) < most and (not steps or steps[-1] > TOLERANCE * np.sqrt(len(s))):
        steps.append(constrained_sweep(w, s, starts, columns, beta, relax))
        if len(steps) % 4 == 0 and relax - 1 < (rate := np.sqrt(steps[-1] / steps[-3])) < 1:
            # Young's best relaxation, from the rate of convergence under the present one.
            plain = min((rate + relax - 1) ** 2 / (rate * relax**2), 0.998)
            relax = 2 / (1 + np.sqrt(1 - plain))
    return _assemble(w, rows, columns, beta, len(steps), len(steps) < most)


def graphical_lasso(s: Floats, penalty: float, allowed: Bools) -> Precision:
    """Minimise tr(SK) − log det K + penalty‖K‖₁, the diagonal included, with K zero where not `allowed`."""
    w, beta = s + penalty * np.eye(len(s)), np.zeros_like(s)
    sweeps, step = 0, np.inf
    while sweeps < _MOST_SWEEPS and step > TOLERANCE * len(s):
        step = lasso_sweep(w, s, allowed, beta, penalty, min(penalty / 100, 0.03 * step / len(s)))
        sweeps += 1
    rows, columns = np.nonzero((beta != 0) & (beta.T != 0))
    return _assemble(w, rows, columns, beta[rows, columns], sweeps, sweeps < _MOST_SWEEPS)


def _assemble(w: Floats, rows: Ints, columns: Ints, beta: Floats, sweeps: int, converged: bool) -> Precision:
    """Turn the nodes' regressions into a precision matrix."""
    if not converged:  # The regressions disagree, and might not make a definite matrix. W always is one.
        return Precision(np.linalg.inv(w), sweeps, False)
    diagonal = 1 / (np.diag(w) - np.bincount(rows, beta * w[rows, columns], len(w)))
    matrix, half = np.diag(diagonal), -0.5 * beta * diagonal[rows]
    matrix[rows, columns] = half
    matrix[columns, rows] += half
    return Precision(matrix, sweeps, True)
