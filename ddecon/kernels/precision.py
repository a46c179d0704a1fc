"""Sparse precision matrices: maximum likelihood on a given pattern, and the graphical lasso."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.sweeps import constrained_sweep, lasso_sweep

#: The root mean square step of a column's entries, or the largest stray partial correlation, at the end.
_TOLERANCE = 1e-7
_MOST_SWEEPS = 500
_MOST_STEPS = 2000
_REMEMBERED_STEPS = 5


class Precision(NamedTuple):
    """A fitted matrix, and how the solver fared."""

    matrix: Floats
    iterations: int
    converged: bool


def sweeps_are_cheaper(pattern: Bools) -> bool:
    """Whether some 15 sweeps, which solve a system per node, beat some 140 inversions of the whole."""
    p, degree = float(len(pattern)), pattern.sum(axis=1).astype(float)
    sweep = np.sum(degree**3 / 45 + 4 * degree**2 + p * degree / 3 + 3 * p)
    return bool(15 * sweep < 140 * (p**3 / 50 + 15 * p**2 + 3e4))


def fit_by_sweeps(s: Floats, pattern: Bools, most: int = _MOST_SWEEPS) -> Precision:
    """The maximum-likelihood precision that is zero off `pattern`, for patterns with few entries a row.

    `s` may be singular; `LinAlgError` then says that the sweeps found no estimate.
    """
    rows, columns = (np.ascontiguousarray(index) for index in np.nonzero(pattern))
    starts = np.searchsorted(rows, np.arange(len(s) + 1))
    w, beta, relax = s.copy(), np.empty(len(rows)), 1.0
    steps: list[float] = []
    while len(steps) < most and (not steps or steps[-1] > _TOLERANCE * np.sqrt(len(s))):
        steps.append(constrained_sweep(w, s, starts, columns, beta, relax))
        if len(steps) % 4 == 0 and relax - 1 < (rate := np.sqrt(steps[-1] / steps[-3])) < 1:
            # Young's best relaxation, from the rate of convergence under the present one.
            plain = min((rate + relax - 1) ** 2 / (rate * relax**2), 0.998)
            relax = 2 / (1 + np.sqrt(1 - plain))
    return _assemble(w, rows, columns, beta, len(steps), len(steps) < most)


def fit_by_completion(s: Floats, pattern: Bools) -> Precision:
    """The same estimate for any pattern, from a positive definite `s`, at the cost of an inverse a step.

    It is the inverse of the matrix of largest determinant that equals `s` on the pattern. The other entries
    are found by L-BFGS, scaled by the Hessian's diagonal. SciPy's cannot step back into the definite cone.
    """
    free = np.triu(~pattern, 1)
    x = s[free]
    loss, inverse = _invert(s, free, x)
    gradient = -inverse[free]
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_REMEMBERED_STEPS)
    for iteration in range(_MOST_STEPS):
        if iteration % 10 == 0:
            spread = 1 / np.diag(inverse)
            scale = np.outer(spread, spread)[free].astype(np.float32)
        if np.max(gradient**2 * scale, initial=0) < _TOLERANCE**2:
            inverse[free] = 0
            return Precision(_mirrored(inverse), iteration, True)
        step = -_two_loops(gradient.astype(np.float32), history, scale)
        slope = float(gradient @ step)
        while (trial := _invert(s, free, x + step))[0] > loss + 1e-4 * slope + 1e-13 * (abs(loss) + len(s)):
            step, slope = step / 2, slope / 2
        (loss, inverse), previous = trial, gradient
        x, gradient = x + step, -inverse[free]
        if (change := (gradient - previous).astype(np.float32)) @ step > 0:
            history.append((step, change))
    return Precision(_mirrored(inverse), _MOST_STEPS, False)


def graphical_lasso(s: Floats, penalty: float, allowed: Bools) -> Precision:
    """Minimise tr(SK) − log det K + penalty‖K‖₁, the diagonal included, with K zero where not `allowed`."""
    w, beta = s + penalty * np.eye(len(s)), np.zeros_like(s)
    sweeps, step = 0, np.inf
    while sweeps < _MOST_SWEEPS and step > _TOLERANCE * len(s):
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


def _invert(s: Floats, free: Bools, x: Floats) -> tuple[float, Floats]:
    """−½ log det of `s` with `x` in its free entries (infinite unless definite), and the inverse's upper half."""
    w = s.copy()
    w[free] = x
    root, failed = lapack.dpotrf(w.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return np.inf, w
    loss = -float(np.log(np.diag(root)).sum())
    return loss, lapack.dpotri(root, lower=True, overwrite_c=True)[0].T


def _two_loops(q: Floats, history: deque[tuple[Floats, Floats]], scale: Floats) -> Floats:
    """Multiply by the L-BFGS inverse Hessian, in place."""
    curvatures, weights = [step @ change for step, change in history], []
    for (step, change), curvature in zip(reversed(history), reversed(curvatures), strict=True):
        weights.append(step @ q / curvature)
        q -= weights[-1] * change
    q *= scale
    if history:
        q *= curvatures[-1] / (history[-1][1] ** 2 @ scale)
    for (step, change), curvature in zip(history, curvatures, strict=True):
        q += (weights.pop() - change @ q / curvature) * step
    return q


def _mirrored(upper: Floats) -> Floats:
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)
