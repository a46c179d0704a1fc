"""Maximum likelihood for a DAG with correlated errors (Drton, Eichler and Richardson 2009)."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from ddecon.arrays import Bools, Floats
from ddecon.kernels.anderson import Anderson
from ddecon.kernels.jit import jit
from ddecon.kernels.sweeps import solve_positive


class Paths(NamedTuple):
    """Y = BY + errors. Row i of `b` holds the effects on node i."""

    b: Floats
    errors: Floats
    """Their covariance."""
    iterations: int
    converged: bool


def fit_paths(s: Floats, parents: Bools, spouses: Bools, tolerance: float = 1e-8, most: int = 1000) -> Paths:
    """Residual iterative conditional fitting of a positive definite `s`, with extrapolation between sweeps.

    Row i of `parents` marks the parents of node i; `spouses` marks the errors that may covary.
    """
    root = np.ascontiguousarray(np.linalg.cholesky(s))
    free = np.stack([parents, spouses | np.eye(len(s), dtype=bool)])
    model = np.stack([np.zeros_like(s), np.diag(np.diag(s))])
    _sweep(model[0], model[1], root, *_state(model, root)[1:], parents, np.zeros_like(spouses))
    mixer, state = Anderson(int(free.sum()), 10), _state(model, root)
    for sweep in range(1, most + 1):
        point = model[free]
        loss = state[0] + _sweep(model[0], model[1], root, *state[1:], parents, spouses)
        image = model[free]
        if np.abs(image - point).max() < tolerance:
            return Paths(model[0], model[1], sweep, True)
        model[free] = mixer.propose(point, image)
        if (state := _state(model, root))[0] > loss + 1e-10:
            model[free] = image
            state = _state(model, root)
    return Paths(model[0], model[1], most, False)


def _state(model: Floats, root: Floats) -> tuple[float, Floats, Floats]:
    """−2/n times the log-likelihood, the errors' precision, and that times the errors."""
    factor, failed = scipy.linalg.lapack.dpotrf(model[1], lower=True)
    if failed:
        return np.inf, root, root
    inverse = np.ascontiguousarray(scipy.linalg.cho_solve((factor, True), np.eye(len(root))))
    errors = root - model[0] @ root
    pseudo = inverse @ errors
    return float(2 * np.log(np.diag(factor)).sum() + np.vdot(errors, pseudo)), inverse, pseudo


@jit
def _sweep(
    b: Floats, errors: Floats, root: Floats, inverse: Floats, pseudo: Floats, parents: Bools, spouses: Bools
) -> float:
    """Refit each node given the others, on variables whose Gram matrix is S. Returns the loss's change."""
    p, change = len(b), 0.0
    for i in range(p):
        above, beside = np.flatnonzero(parents[i]), np.flatnonzero(spouses[i])
        own, column = pseudo[i].copy(), inverse[i].copy()
        design = np.empty((len(above) + len(beside), p))
        for k in range(len(above)):
            for t in range(p):
                design[k, t] = root[above[k], t]
        for k in range(len(beside)):
            for t in range(p):
                design[len(above) + k, t] = pseudo[beside[k], t] - column[beside[k]] / column[i] * own[t]
        fitted = design @ root[i]
        solve_positive(design @ design.T, fitted)
        residual = root[i].copy()
        for k in range(len(fitted)):
            for t in range(p):
                residual[t] -= fitted[k] * design[k, t]
        variance = residual @ residual
        change += np.log(variance * column[i]) + 1 - own @ own / column[i]
        for k in range(len(above)):
            b[i, above[k]] = fitted[k]
        slope = np.zeros(p)
        for k, a in enumerate(beside):
            covariance = errors[i, a] = errors[a, i] = fitted[len(above) + k]
            for t in range(p):
                slope[t] += covariance * (inverse[a, t] - column[a] / column[i] * column[t])
        errors[i, i] = variance + errors[i] @ slope
        slope[i] = -1.0
        _replace(inverse, pseudo, i, own, column, slope, residual)
    return change


@jit
def _replace(
    inverse: Floats, pseudo: Floats, i: int, own: Floats, column: Floats, slope: Floats, residual: Floats
) -> None:
    """Take node i's old error out of the precision and the pseudo-variables, and put its new one in."""
    variance = residual @ residual
    for a in range(len(inverse)):
        old, new = column[a] / column[i], slope[a] / variance
        if old != 0 or new != 0:
            for t in range(len(inverse)):
                inverse[a, t] += new * slope[t] - old * column[t]
            for t in range(len(inverse)):
                pseudo[a, t] -= new * residual[t] + old * own[t]
