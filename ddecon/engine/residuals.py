"""A weighted residual matrix M that is never formed, and the passes that multiply by it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import Blocks
from ddecon.kernels import products


@dataclass(frozen=True)
class Residuals:
    """Each feature less its fit on `basis`, times the root of its `weight`."""

    blocks: Blocks
    basis: Floats
    """Orthonormal, samples × p, with a constant first column."""
    weight: Floats
    """By feature. Zero leaves a feature out."""
    broken: Bools
    """The features that have gaps or infinite values."""
    fill: Floats
    """The orthonormal basis whose fitted values stand in for gaps."""

    @property
    def df(self) -> int:
        """The dimension of the space that the rows lie in."""
        return len(self.basis) - len(self.basis.T)

    def gram(self, dtype: DTypeLike) -> Floats:
        """MᵀM, samples × samples."""
        shared = (self.basis, self.fill, dtype)
        return np.asarray(self.blocks.map_reduce("Gram matrix", products.gram, *shared, **self._by_feature)[0])

    def times(self, vectors: Floats) -> Floats:
        """MᵀM times vectors that are orthogonal to the basis, but for a part in the span of the basis."""
        rows = np.ascontiguousarray(vectors.T, self.blocks.dtype)
        tile = self.blocks.tile(len(rows))
        total, _ = self.blocks.map_reduce("Krylov pass", products.times, self.fill, rows, tile=tile, **self._by_feature)
        return np.asarray(total).T

    def triangle(self) -> Floats:
        """The R factor of M, by a tall-and-skinny QR. Dask's would also form Q, at several times the cost."""
        shared, tile = (self.basis, self.fill), self.blocks.tile(len(self.basis))
        return np.asarray(
            self.blocks.map_reduce("tsqr", products.triangle, *shared, tile=tile, **self._by_feature)[0].square
        )

    def null_grams(self, seed: int, permutations: Sequence[int]) -> list[Floats]:
        """MᵀM with each row shuffled and residualised again, for several permutations in one pass."""
        shared = (self.basis, self.fill, seed, permutations)
        grams, _ = self.blocks.map_reduce("permutations", products.null_grams, *shared, **self._numbered)
        basis = self.basis.astype(np.float32)
        return [_sandwiched(gram, basis) for gram in grams]

    def null_times(self, seed: int, permutations: Sequence[int], vectors: Sequence[Floats]) -> list[Floats]:
        """Like `times`, for several permutations with their own vectors, in one pass."""
        rows = np.array([block.T for block in vectors], np.float32, order="C")
        shared = (self.basis, self.fill, seed, permutations, rows)
        tile = self.blocks.tile(rows.shape[1])
        totals, _ = self.blocks.map_reduce("permutations", products.null_times, *shared, tile=tile, **self._numbered)
        return [total.T.astype(np.float64) for total in totals]

    @property
    def _by_feature(self) -> dict[str, Any]:
        return {"weight": self.weight, "broken": self.broken}

    @cached_property
    def _numbered(self) -> dict[str, Any]:
        # Only the features in use are numbered, so that one left out changes no other's shuffle.
        return {**self._by_feature, "number": np.cumsum(self.weight > 0, dtype=np.uint32)}


def _sandwiched(gram: Floats, basis: Floats) -> Floats:
    """(I − QQᵀ) G (I − QQᵀ), as one update of low rank."""
    half = gram @ basis
    half -= basis @ (basis.T @ half) / 2
    return np.asarray(gram - np.hstack([basis, half]) @ np.hstack([half, basis]).T)
