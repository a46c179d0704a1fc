"""A weighted residual matrix M and the passes that multiply by it. It is formed only where its rows are few."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ddecon.arrays import Bools, Floats
from ddecon.engine import tsqr
from ddecon.engine.blocks import Blocks
from ddecon.kernels import products
from ddecon.kernels.samples import SampleModel


@dataclass(frozen=True)
class Residuals:
    """Each feature's whitened residuals under `model`, times the root of its `weight`."""

    blocks: Blocks
    model: SampleModel
    weight: Floats
    """By feature. Zero leaves a feature out."""
    incomplete: Bools
    """The features that have missing or infinite values."""
    imputer: SampleModel
    """The model whose predictions stand in for missing values."""

    @property
    def by_feature(self) -> dict[str, Any]:
        """What the kernels of `products` take for each row."""
        return {"weight": self.weight, "incomplete": self.incomplete}

    def squares(self) -> Floats:
        """Each row's sum of squares."""
        tile = self.blocks.tile(self.model.basis.shape[1])
        shared = (self.model, self.imputer)
        return self.blocks.map_reduce("squares", products.squares, *shared, tile=tile, **self.by_feature)[1]["squares"]

    def rows(self, dtype: DTypeLike) -> Floats:
        """M itself, without the features that are left out."""
        tile, shared = self.blocks.tile(self.model.basis.shape[1]), (self.model, self.imputer, dtype)
        return self.blocks.map_reduce("residuals", products.gathered, *shared, tile=tile, **self.by_feature)[1]["rows"]

    def gram(self, dtype: DTypeLike) -> Floats:
        """MᵀM, samples × samples."""
        shared, size = (self.model, self.imputer, dtype), 8 * self.model.samples**2
        total, _ = self.blocks.map_reduce("Gram matrix", products.gram, *shared, sum_bytes=size, **self.by_feature)
        return np.asarray(total)

    def times(self, vectors: Floats) -> Floats:
        """MᵀM times vectors from the residual space, but for a part that `model.project` removes."""
        rows = np.ascontiguousarray(self.model.whiten_transposed(vectors.T), self.blocks.dtype)
        total, _ = self.blocks.map_reduce(
            "Krylov pass",
            products.times,
            self.imputer,
            rows,
            tile=self.blocks.tile(len(rows)),
            sum_bytes=8 * rows.size,
            **self.by_feature,
        )
        return self.model.whiten(total).T

    def r_factor(self) -> Floats:
        """The R factor of M, by Dask's tall-and-skinny QR."""
        return tsqr.r_factor(self.blocks, products.residuals, self.model, self.imputer, np.float64, **self.by_feature)
