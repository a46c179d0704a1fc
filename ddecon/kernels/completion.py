"""The maximum-likelihood precision for a dense pattern, as the inverse of a completed correlation matrix.

The completion keeps S on the pattern and chooses the other, free, entries so that its determinant is largest,
which makes its inverse zero there. Only the upper halves of matrices are used, and LAPACK gets their transposes.
"""

from collections import deque

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import blas, lapack

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.precision import TOLERANCE, Precision

#: The largest partial correlation of a free pair at which single precision hands over, and a large fit ends.
_SINGLE_TOLERANCE, _ROUGH_TOLERANCE = 1e-4, 1e-3
_LARGEST_EXACT = 2000
#: Below this one, steps do not approach a singular matrix.
_NEAR = 0.01
_MOST_STEPS, _MOST_HALVINGS, _REMEMBERED_STEPS = 1000, 20, 8
#: The scaling takes this many strong factors one by one, and a ridge keeps them out of the rest.
_FACTORS, _RIDGE = 32, 0.3


def fit_by_completion(s: Floats, pattern: Bools) -> Precision:
    """The precision that is zero off `pattern`, from a positive definite `s`, at the cost of some inverses a step.

    A large matrix stops once no other pair has a partial correlation of 0.001, far below the sampling error,
    and keeps those entries, since without them it might not be definite.
    """
    search = _Search(s, np.triu(~pattern, 1))
    goal = _ROUGH_TOLERANCE if len(s) > _LARGEST_EXACT else TOLERANCE
    converged = search.descend(np.float32, max(goal, _SINGLE_TOLERANCE))
    if not converged or goal < _SINGLE_TOLERANCE:
        converged = search.descend(np.float64, goal)
    matrix = np.triu(search.inverse).astype(float, copy=False)
    if converged and goal == TOLERANCE:
        matrix.put(search.free, 0)
    return Precision(matrix + np.triu(matrix, 1).T, search.steps, converged)


class _Search:
    """L-BFGS on the free entries. SciPy's takes no scaling, and cannot back out of an indefinite matrix."""

    def __init__(self, s: Floats, marks: Bools) -> None:
        self.s, self.free, self.steps = s, np.flatnonzero(marks), 0
        self.entries, self.inverse = s.take(self.free), s
        self._scaling, self._stride = _Scaling(marks, self.free), 0.5
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_REMEMBERED_STEPS)

    def descend(self, dtype: DTypeLike, tolerance: float) -> bool:
        """Step in the given precision, and say whether the free pairs' partial correlations fell below `tolerance`."""
        s, free = self.s.astype(dtype, copy=False), self.free
        rounding = np.finfo(s.dtype).eps
        for x in (self.entries.astype(dtype), s.take(free)):  # what was definite in one precision may not be now
            loss, self.inverse = _inverted(_filled(s, free, x))
            if np.isfinite(loss):
                break
        else:
            return False
        pull = self.inverse.take(free).astype(np.float32, copy=False)
        while self.steps < _MOST_STEPS and len(free):
            if self.steps in (1, 2, 4, 8) or self.steps % 16 == 0:
                self._scaling.refresh(_filled(s, free, x), self.inverse)
            if (worst := np.abs(pull * self._scaling.units).max()) < tolerance:
                break
            if s.dtype == np.float32 and worst < rounding * np.sqrt(len(s)) * np.diag(self.inverse).max():
                return False  # The rest is lost in rounding.
            step, length = self._direction(pull), 1.0
            noise = rounding * (100 * len(s) + 4 * np.trace(self.inverse))
            # A sum of thousands of logs hardly notices one eigenvalue collapse, so let none more than halve.
            while worst > _NEAR and length > 2**-_MOST_HALVINGS and _root(_filled(s, free, x + 2 * step)) is None:
                step, length = step / 2, length / 2
            for _ in range(_MOST_HALVINGS):
                after, inverse = _inverted(_filled(s, free, x + step))
                left, gain = inverse.take(free).astype(np.float32, copy=False), blas.sdot(pull, step)
                # Near the end the loss changes by less than its rounding, and only the slopes can tell.
                if after < loss - noise or (after < loss + noise and blas.sdot(left, step) > -0.9 * gain):
                    break
                step, length = step / 2, length / 2
            else:
                return False
            change = pull - left
            if gain > 0 and (curvature := blas.sdot(change, step)) > 0:
                self._history.append((step, change, curvature))
                self._stride *= np.sqrt(length * gain / curvature)  # halfway to what would have been best
            x, loss, pull = x + step, after, left
            self.entries, self.inverse, self.steps = x, inverse, self.steps + 1
        return self.steps < _MOST_STEPS

    def _direction(self, pull: Floats) -> Floats:
        """Multiply by the inverse Hessian that the scaling and the history imply."""
        q, weights = pull.copy(), []
        for step, change, curvature in reversed(self._history):
            weights.append(blas.sdot(step, q) / curvature)
            q = blas.saxpy(change, q, a=-weights[-1])
        q = blas.sscal(self._stride, self._scaling.apply(q))
        for step, change, curvature in self._history:
            q = blas.saxpy(step, q, a=weights.pop() - blas.sdot(change, q) / curvature)
        return np.asarray(q)


class _Scaling:
    """An approximate inverse Hessian, in units that give the precision K a diagonal of ones.

    Were all entries free, it would be X → K⁻¹XK⁻¹. That still serves for the bulk of the spectrum, but not for
    strong factors, which act on each row's free entries differently. They get a small system for each row.
    """

    def __init__(self, marks: Bools, free: Ints) -> None:
        self._marks, self._free = marks, free
        rank = min(_FACTORS, len(marks) // 12 + 1)
        self._vectors: Floats = np.random.default_rng(0).standard_normal((len(marks), rank), np.float32)

    def refresh(self, matrix: Floats, precision: Floats) -> None:
        """Follow the completion and its inverse."""
        scale = np.sqrt(np.diag(precision)).astype(np.float32)[:, None]
        ridged = 1 / scale / scale.T
        self.units = ridged.take(self._free)
        ridged *= precision
        np.fill_diagonal(ridged, 1 + _RIDGE)
        self._root = lapack.spotrf(ridged.T, lower=True, overwrite_a=True)[0]
        self._inverse_root = lapack.strtri(self._root, lower=True)[0]
        matrix = matrix.astype(np.float32, copy=False)
        for _ in range(3):
            basis = np.linalg.qr(self._vectors)[0]
            self._vectors = scale * _times(matrix, scale * basis)
        values, turn = np.linalg.eigh(basis.T @ self._vectors)
        u = self._factors = basis @ turn * np.sqrt(1 - 1 / values.clip(1, 1e4))
        products = (u[:, :, None] * u[:, None, :]).reshape(len(u), -1)
        overlaps = _times(self._marks.astype(np.float32), products).reshape(len(u), -1, u.shape[1])
        self._cores = np.linalg.inv(np.eye(u.shape[1]) - overlaps).astype(np.float32)

    def apply(self, entries: Floats) -> Floats:
        """Multiply by it."""
        x = np.zeros(self._marks.shape, np.float32)
        x.reshape(-1)[self._free] = entries * self.units
        pulls = (self._cores @ _times(x, self._factors)[:, :, None])[:, :, 0]
        # With K + ridge = LLᵀ, these give L⁻ᵀ(L⁻¹XL⁻ᵀ)L⁻¹ for half the work of two products.
        x = lapack.ssygst(x.T, self._root, itype=1, lower=True, overwrite_a=True)[0]
        x = lapack.ssygst(x, self._inverse_root, itype=2, lower=True, overwrite_a=True)[0]
        x = blas.ssyr2k(1, pulls, self._factors, beta=1, c=x, lower=True, overwrite_c=True)
        return np.asarray(x.T.take(self._free) * self.units)


def _times(upper: Floats, vectors: Floats) -> Floats:
    return np.asarray(blas.ssymm(1, upper.T, vectors, lower=True))


def _filled(s: Floats, free: Ints, entries: Floats) -> Floats:
    matrix = s.copy()
    matrix.reshape(-1)[free] = entries
    return matrix


def _root(matrix: Floats) -> Floats | None:
    """The Cholesky factor in the matrix's place, if it is definite."""
    root, failed = lapack.get_lapack_funcs("potrf", (matrix,))(matrix.T, lower=True, overwrite_a=True, clean=False)
    return None if failed else np.asarray(root)


def _inverted(matrix: Floats) -> tuple[float, Floats]:
    """−½ log det, which is infinite unless the matrix is definite, and the inverse in the matrix's place."""
    if (root := _root(matrix)) is None:
        return np.inf, matrix
    loss = -float(np.log(np.diag(root), dtype=float).sum())
    return loss, lapack.get_lapack_funcs("potri", (root,))(root, lower=True, overwrite_c=True)[0].T
