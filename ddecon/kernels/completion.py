"""Fills in a correlation matrix so that its determinant is largest, which makes its inverse zero there."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ddecon.arrays import Bools, Floats

_MOST_STEPS, _MOST_HALVINGS, _REMEMBERED_STEPS = 1000, 20, 8
#: With smaller free partial correlations, or fewer nodes, steps do not approach a singular matrix.
_NEAR, _LARGEST_UNGUARDED = 0.01, 1000
#: How many of the strongest factors the scaling allows for.
_FACTORS = 24


class Completion(NamedTuple):
    """The free entries, the inverse of the whole, and how the search fared."""

    entries: Floats
    inverse: Floats
    iterations: int
    converged: bool


def complete(s: Floats, free: Bools, start: Floats, tolerance: float) -> Completion:
    """L-BFGS on the entries that `free` marks above the diagonal, in the precision of `s`.

    It ends when no free pair has a partial correlation of `tolerance`. SciPy's L-BFGS takes no scaling, and
    cannot back out of a step that leaves the matrix indefinite.
    """
    x, noise = start.astype(s.dtype), 100 * np.finfo(s.dtype).eps * len(s)
    loss, inverse = _invert(s, free, x)
    if np.isinf(loss):
        return Completion(x, inverse, 0, False)
    gradient, scaling = -inverse[free], _Scaling(free)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_REMEMBERED_STEPS)
    for iteration in range(_MOST_STEPS):
        if iteration in (0, 3, 6) or iteration % 12 == 0:
            scaling.refresh(_filled(s, free, x), np.diag(inverse))
        worst = np.abs(gradient * scaling.units).max(initial=0)
        if converged := bool(worst < tolerance):
            break
        step = -_two_loops(gradient.astype(np.float32), history, scaling.apply, scaling.energy)
        # A sum of thousands of logs hardly notices one eigenvalue collapse, so let none more than halve.
        for _ in range(_MOST_HALVINGS if worst > _NEAR and len(s) > _LARGEST_UNGUARDED else 0):
            if _root(s, free, x + 2 * step) is not None:
                break
            step /= 2
        for _ in range(_MOST_HALVINGS):
            after, trial = _invert(s, free, x + step)
            reached = -trial[free]
            # Near the end the loss changes by less than its rounding, and only the slopes can tell.
            if after < loss - noise or (after < loss + noise and reached @ step < -0.9 * (gradient @ step)):
                break
            step /= 2
        else:
            break
        change = (reached - gradient).astype(np.float32, copy=False)
        if (curvature := float(change @ step)) > 0:
            history.append((step, change, curvature))
        x, loss, inverse, gradient = x + step, after, trial, reached
    return Completion(x, np.where(np.tri(len(s), dtype=bool), inverse.T, inverse), iteration, converged)


class _Scaling:
    """An approximate inverse Hessian: each row's own, were the precision the identity less a few factors.

    Strong factors are what make the problem slow, and with them this saves three quarters of the steps.
    """

    def __init__(self, free: Bools) -> None:
        self.free, self._work = free, np.zeros(free.shape, np.float32)
        rank = min(_FACTORS, len(free) // 12 + 1)
        self._vectors: Floats = np.random.default_rng(0).standard_normal((len(free), rank), np.float32)

    def refresh(self, upper: Floats, precisions: Floats) -> None:
        """Follow the matrix's strongest factors, given its upper half and its inverse's diagonal."""
        scale = np.sqrt(precisions).astype(np.float32)[:, None]
        self.units = (1 / scale / scale.T)[self.free]
        upper = np.triu(upper).astype(np.float32, copy=False)
        np.fill_diagonal(upper, np.diag(upper) / 2)
        for _ in range(3):
            basis = np.linalg.qr(self._vectors)[0]
            self._vectors = scale * _symmetric_times(upper, scale * basis)
        values, turn = np.linalg.eigh(basis.T @ self._vectors)
        u = self._factors = basis @ turn * np.sqrt(1 - 1 / values.clip(1, 1e4))
        products = (u[:, :, None] * u[:, None, :]).reshape(len(u), -1)
        overlaps = _symmetric_times(self.free.astype(np.float32), products).reshape(len(u), -1, u.shape[1])
        self._cores = np.linalg.inv(np.eye(u.shape[1]) - overlaps).astype(np.float32)

    def apply(self, entries: Floats) -> Floats:
        """Multiply by it."""
        scaled, _, pulls = self._project(entries)
        lifted = np.hstack([pulls, self._factors]) @ np.hstack([self._factors, pulls]).T
        return np.asarray((scaled + lifted[self.free]) * self.units)

    def energy(self, entries: Floats) -> float:
        """`entries @ apply(entries)`, for less work."""
        scaled, along, pulls = self._project(entries)
        return float(scaled @ scaled + np.vdot(along, pulls))

    def _project(self, entries: Floats) -> tuple[Floats, Floats, Floats]:
        self._work[self.free] = scaled = entries * self.units
        along = _symmetric_times(self._work, self._factors)
        return scaled, along, (self._cores @ along[:, :, None])[:, :, 0]


def _symmetric_times(upper: Floats, vectors: Floats) -> Floats:
    return upper @ vectors + upper.T @ vectors


def _filled(s: Floats, free: Bools, x: Floats) -> Floats:
    w = s.copy()
    w[free] = x
    return w


def _root(s: Floats, free: Bools, x: Floats) -> Floats | None:
    """The Cholesky factor, if the matrix is definite."""
    factor = lapack.get_lapack_funcs("potrf", (s,))
    root, failed = factor(_filled(s, free, x).T, lower=True, overwrite_a=True, clean=False)
    return None if failed else np.asarray(root)


def _invert(s: Floats, free: Bools, x: Floats) -> tuple[float, Floats]:
    """−½ log det, which is infinite unless the matrix is definite, and the upper half of the inverse."""
    if (root := _root(s, free, x)) is None:
        return np.inf, s
    loss = -float(np.log(np.diag(root), dtype=float).sum())
    return loss, lapack.get_lapack_funcs("potri", (s,))(root, lower=True, overwrite_c=True)[0].T


def _two_loops(
    q: Floats,
    history: deque[tuple[Floats, Floats, float]],
    scale: Callable[[Floats], Floats],
    energy: Callable[[Floats], float],
) -> Floats:
    """Multiply by the inverse Hessian that the history implies."""
    weights = []
    for step, change, curvature in reversed(history):
        weights.append(step @ q / curvature)
        q -= weights[-1] * change
    q = scale(q)
    if history:
        q *= history[-1][2] / energy(history[-1][1])
    for step, change, curvature in history:
        q += (weights.pop() - change @ q / curvature) * step
    return q
