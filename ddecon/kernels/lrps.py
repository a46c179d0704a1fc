"""A precision matrix as a sparse part less a low-rank part (Chandrasekaran, Parrilo and Willsky 2012)."""

from typing import NamedTuple

import numpy as np

from ddecon.arrays import Floats
from ddecon.kernels.anderson import Anderson

_MOST_STEPS = 2000
#: The three parts, in this order, with these signs, sum to zero: K − L, K and L.
_SIGNS = np.array([1.0, -1.0, 1.0])[:, None, None]


class Split(NamedTuple):
    """The precision matrix is `sparse - lowrank`."""

    sparse: Floats
    lowrank: Floats
    iterations: int
    converged: bool


def split_precision(s: Floats, sparsity: float, rank: float, tolerance: float = 1e-7) -> Split:
    """Minimise tr(S(K − L)) − log det(K − L) + sparsity‖K‖₁ + rank·tr L over L ⪰ 0.

    Douglas–Rachford splitting alternates between each part's own proximal map and making them add up.
    """
    values, vectors = np.linalg.eigh(s)
    start = (vectors / (values + 2 * sparsity)) @ vectors.T
    stride = 2 * float(np.exp(-2 * np.mean(np.log(values + 2 * sparsity))))
    point = fallback = np.stack([start, start, np.zeros_like(s)])
    mixer, best = Anderson(point.size, 8), np.inf
    for iteration in range(1, _MOST_STEPS + 1):  # noqa: B007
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
    parts[1] = point[1] - np.clip(point[1], -stride * sparsity, stride * sparsity)
    values, vectors = np.linalg.eigh(point[2])
    kept = values > stride * rank
    root = vectors[:, kept] * np.sqrt(values[kept] - stride * rank)
    parts[2] = root @ root.T
    return parts
