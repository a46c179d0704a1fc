"""A precision matrix as a sparse part less a low-rank part (Chandrasekaran, Parrilo and Willsky 2012)."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from ddecon.arrays import Floats
from ddecon.kernels.anderson import Anderson

_MOST_DESCENTS, _MOST_HALVINGS, _MOST_STEPS = 120, 50, 2000
#: The units follow the estimate for this many steps. A step must beat the worst of as many before it.
_RECENT = 10
#: Along a factor, L takes up most of a change in K, and leaves about this share of the curvature.
_FACTOR_CURVATURE = 0.3
#: The three parts, in this order, with these signs, sum to zero: K − L, K and L.
_SIGNS = np.array([1.0, -1.0, 1.0])[:, None, None]


class Split(NamedTuple):
    """The precision matrix is `sparse - lowrank`."""

    sparse: Floats
    lowrank: Floats
    iterations: int
    converged: bool


class _Point(NamedTuple):
    """A sparse part K, and what follows from the best L for it."""

    sparse: Floats
    loss: float
    values: Floats
    vectors: Floats
    """The eigenpairs of (S − rank·I)K, scaled so that VᵀKV = I. Those above one are the factors."""


def split_precision(s: Floats, sparsity: float, rank: float, tolerance: float = 1e-7) -> Split:
    """Minimise tr(S(K − L)) − log det(K − L) + sparsity‖K‖₁ + rank·tr L over L ⪰ 0.

    Gradient steps are quickest by far where K is sparse. Where it is dense or nearly singular, splitting takes over.
    """
    split, gradient = _descend(s, sparsity, rank, tolerance)
    return split if split.converged else _alternate(split, gradient, s, sparsity, rank, tolerance)


def _descend(s: Floats, sparsity: float, rank: float, tolerance: float) -> tuple[Split, Floats]:
    """Proximal gradient steps on K, with the adaptive lengths of Barzilai and Borwein. Also returns the gradient.

    As in factor analysis, the best L for a given K comes from one eigendecomposition.
    """
    point = _profiled(np.diag(1 / (np.diag(s) + sparsity)), s, sparsity, rank)
    gradient, stride = _gradient(point, s), 1.0
    losses, short = deque([point.loss], _RECENT), deque[float](maxlen=3)
    for iteration in range(_MOST_DESCENTS):
        slack = np.where(point.sparse, gradient + sparsity * np.sign(point.sparse), _shrunk(gradient, sparsity))
        if converged := bool(np.linalg.norm(slack) < tolerance * np.sqrt(len(s))):
            break
        if iteration < _RECENT:
            variances = point.vectors**2 @ np.where(point.values > 1, _FACTOR_CURVATURE, 1)
            units = 1 / np.outer(variances, variances)
        for _ in range(_MOST_HALVINGS):
            sparse = _shrunk(point.sparse - stride * units * gradient, stride * sparsity * units)
            if (trial := _profiled(sparse, s, sparsity, rank)).loss < max(losses) + 1e-12 * len(s):
                break
            stride /= 2
        else:
            break
        step, change = trial.sparse - point.sparse, (reached := _gradient(trial, s)) - gradient
        point, gradient = trial, reached
        losses.append(point.loss)
        if (curvature := np.vdot(step, change)) > 0:
            long = float(np.vdot(step, step / units) / curvature)
            short.append(curvature / np.vdot(change, change * units * (step != 0)))
            stride = min(short) if short[-1] < 0.5 * long else long
    factors = point.values > 1
    root = point.sparse @ point.vectors[:, factors] * np.sqrt(1 - 1 / point.values[factors])
    return Split(point.sparse, root @ root.T, iteration, converged), gradient


def _profiled(sparse: Floats, s: Floats, sparsity: float, rank: float) -> _Point:
    """The loss is infinite unless K is definite."""
    root, failed = lapack.dpotrf(sparse, clean=False)
    if failed:
        return _Point(sparse, np.inf, s, s)
    values, vectors = eigh(s - rank * np.eye(len(s)), sparse, type=2, overwrite_a=True, check_finite=False)
    strengths = values[values > 1]
    fit = np.vdot(s, sparse) - 2 * np.log(np.diag(root)).sum() + np.sum(1 + np.log(strengths) - strengths)
    return _Point(sparse, float(fit + sparsity * np.abs(sparse).sum()), values, vectors)


def _gradient(point: _Point, s: Floats) -> Floats:
    """S − (K − L)⁻¹."""
    root = point.vectors * np.sqrt(point.values.clip(1))
    return np.asarray(s - root @ root.T)


def _alternate(start: Split, gradient: Floats, s: Floats, sparsity: float, rank: float, tolerance: float) -> Split:
    """Douglas–Rachford splitting, between each part's own proximal map and making the parts add up."""
    stride = 2 * float(np.exp(-2 * np.mean(np.log(np.linalg.eigvalsh(s) + 2 * sparsity))))
    parts = np.stack([start.sparse - start.lowrank, start.sparse, start.lowrank])
    point = fallback = parts + stride * _SIGNS * gradient
    mixer, best = Anderson(point.size, 8), np.inf
    for iteration in range(start.iterations + 1, _MOST_STEPS + 1):  # noqa: B007
        parts = _proximal(point, s, stride, sparsity, rank)
        excess = (_SIGNS * (2 * parts - point)).mean(axis=0)
        image = parts - _SIGNS * excess
        gap, mismatch = float(np.linalg.norm(image - point)), (_SIGNS * parts).sum(axis=0)
        # How far the parts are from adding up, on the data's scale, and how far from stationary.
        primal = np.linalg.norm(s @ mismatch + 2 * sparsity * mismatch)
        dual = np.linalg.norm(image - point + _SIGNS * mismatch / 3) / stride
        if converged := bool(max(primal, dual) < tolerance * np.sqrt(len(s))):
            break
        if gap > 1.5 * best:
            mixer.forget()
            point, best = fallback, np.inf
        else:
            point, fallback, best = mixer.propose(point, image), image, gap
    return Split(parts[1], parts[2], iteration, converged)


def _proximal(point: Floats, s: Floats, stride: float, sparsity: float, rank: float) -> Floats:
    parts = np.empty_like(point)
    values, vectors = np.linalg.eigh(point[0] - stride * s)
    root = vectors * np.sqrt((values + np.sqrt(values**2 + 4 * stride)) / 2)
    parts[0] = root @ root.T
    parts[1] = _shrunk(point[1], stride * sparsity)
    values, vectors = np.linalg.eigh(point[2])
    kept = values > stride * rank
    root = vectors[:, kept] * np.sqrt(values[kept] - stride * rank)
    parts[2] = root @ root.T
    return parts


def _shrunk(values: Floats, by: Floats | float) -> Floats:
    return np.asarray(values - np.clip(values, -by, by))
