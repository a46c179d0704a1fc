"""One block's terms of MᵀM and MᵀM·V, where M is the weighted residual matrix or a shuffled copy of it.

`weight` multiplies a row's term, so it is the square of the row's scale. `broken` marks the rows with gaps or
infinities, and `fill` is the basis that completes them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.regression import completed

Term = tuple[Floats, dict[str, Any]]
_CACHED_VALUES = 1 << 16
#: The columns that LAPACK's QR takes at a time.
_PANEL = 64


def residuals(block: Floats, basis: Floats, fill: Floats, dtype: DTypeLike, weight: Floats, broken: Bools) -> Floats:
    """The rows of M whose weight is not zero."""
    kept = np.flatnonzero(weight)
    out = np.empty((len(kept), block.shape[1]), dtype)
    working = np.result_type(block, out)
    basis, scale = basis.astype(working), np.sqrt(weight).astype(working)
    step = max(16, _CACHED_VALUES // block.shape[1])
    for start in range(0, len(kept), step):
        rows = kept[start : start + step] if len(kept) < len(block) else slice(start, start + step)
        tile = completed(block[rows], broken[rows], fill)
        tile = np.subtract(tile, tile[:, :1], dtype=working)
        tile -= np.dot(tile @ basis, basis.T)
        np.multiply(tile, scale[rows, None], out=out[start : start + step], casting="same_kind")
    return out


def gram(block: Floats, basis: Floats, fill: Floats, dtype: DTypeLike, *, weight: Floats, broken: Bools) -> Term:
    """MᵀM, multiplied in `dtype` and summed in float64."""
    rows = residuals(block, basis, fill, dtype, weight, broken)
    return (rows.T @ rows).astype(np.float64, copy=False), {}


@dataclass(frozen=True)
class Triangle:
    """The R factor of some rows. The sum of two is that of all their rows."""

    upper: Floats
    """No taller than it is wide."""

    @property
    def square(self) -> Floats:
        """A copy, filled up with rows of zeros."""
        square = np.zeros((self.upper.shape[1],) * 2, order="F")
        square[: len(self.upper)] = self.upper
        return square

    def __add__(self, other: "Triangle") -> "Triangle":
        rows, size = other.upper.shape
        return Triangle(lapack.dtpqrt(rows, min(size, _PANEL), self.square, other.upper, overwrite_a=True)[0])


def triangle(block: Floats, basis: Floats, fill: Floats, **by_row: Any) -> tuple[Triangle, dict[str, Any]]:
    """The R factor of M."""
    rows = residuals(block, basis, fill, np.float64, **by_row)
    rows = rows if len(rows) else np.zeros((1, len(basis)))
    return Triangle(np.triu(lapack.dgeqrt(min(*rows.shape, _PANEL), rows)[0][: len(basis)])), {}


def times(block: Floats, fill: Floats, vectors: Floats, *, weight: Floats, broken: Bools) -> Term:
    """Vᵀ·YᵀWY. For V orthogonal to the basis, that is Vᵀ·MᵀM but for a projection that can wait for the sum."""
    block = completed(block, broken, fill)
    scores = vectors @ block.T
    scores *= weight
    return (scores @ block).astype(np.float64, copy=False), {}


def null_grams(
    block: Floats, basis: Floats, fill: Floats, seed: int, permutations: Sequence[int], **by_row: Any
) -> Term:
    """MᵀM for each shuffle. A null is random in its third digit, so float32 is enough."""
    out = np.empty((len(permutations), block.shape[1], block.shape[1]), np.float32)
    for term, rows in zip(out, _shuffles(block, basis, fill, seed, permutations, **by_row), strict=True):
        np.matmul(rows.T, rows, out=term)
    return out, {}


def null_times(
    block: Floats, basis: Floats, fill: Floats, seed: int, permutations: Sequence[int], vectors: Floats, **by_row: Any
) -> Term:
    """Vᵀ·MᵀM for each shuffle and its own V."""
    out = np.empty_like(vectors)
    shuffles = _shuffles(block, basis, fill, seed, permutations, **by_row)
    for term, own, rows in zip(out, vectors, shuffles, strict=True):
        np.matmul(own @ rows.T, rows, out=term)
    return out, {}


def _shuffles(
    block: Floats,
    basis: Floats,
    fill: Floats,
    seed: int,
    permutations: Sequence[int],
    weight: Floats,
    broken: Bools,
    number: Ints,
) -> Iterator[Floats]:
    from ddecon.kernels.shuffle import shuffle_rows  # Numba loads only for a count

    rows = residuals(block, basis, fill, np.float32, weight, broken)
    out = np.empty_like(rows)
    return (shuffle_rows(rows, number[weight > 0], seed, permutation, out) for permutation in permutations)
