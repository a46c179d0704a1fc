"""The passes that regress every feature: the first, which also surveys the matrix, and those with factors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blocks import BlockResult, Blocks
from ddecon.kernels.samples import SampleModel, tiles
from ddecon.prepare.screen import Status, screen


@dataclass(frozen=True)
class Regression:
    """Every feature's least squares on a model's basis: the design's columns, then any factors."""

    model: SampleModel
    coef: Floats
    """Features × basis columns."""
    rss: Floats
    n: Ints
    df: Ints
    mean: Floats
    """With any missing values imputed."""
    variation: Floats
    """The sum of squares about the mean."""
    information: Floats
    """On the primary columns and the factors: 1 for a complete feature, 0 if one of them is not estimable."""
    missing: Ints
    """By sample: how many features lack it."""

    @classmethod
    def of(cls, blocks: Blocks, model: SampleModel, nuisance: int) -> "Regression":
        """One pass over the matrix. The first `nuisance` columns are not tested."""
        columns = model.basis.shape[1]
        needs: dict[str, Any] = {"tile": blocks.tile(columns), "row_bytes": 8 * (5 * model.samples + 3 * columns)}
        missing, found = blocks.map_reduce("regression", _regress, model, columns - nuisance, **needs)
        return cls(model, missing=missing, **found)

    @property
    def basis(self) -> Floats:
        """Samples × columns."""
        return self.model.basis

    @property
    def variance(self) -> Floats:
        """The noise variance of each feature."""
        return self.rss / np.maximum(self.df, 1)

    def restricted(self, columns: int, rotation: Floats) -> "Regression":
        """The regression on the first columns and some orthonormal mixes of the rest. Exact for complete features."""
        coef = np.empty((len(self.coef), columns + rotation.shape[1]))
        coef[:, :columns], rest = self.coef[:, :columns], self.coef[:, columns:]
        kept = np.matmul(rest, rotation, out=coef[:, columns:])
        rss = self.rss + (np.vecdot(rest, rest) - np.vecdot(kept, kept)).clip(min=0)
        df = np.where(self.df < 0, -1, self.df + rest.shape[1] - kept.shape[1])
        model = replace(self.model, basis=np.hstack([self.basis[:, :columns], self.basis[:, columns:] @ rotation]))
        return replace(self, model=model, coef=coef, rss=rss, df=df)


def _regress(block: Floats, model: SampleModel, tested: int) -> BlockResult:
    return model.regress(block, tested)


@dataclass(frozen=True)
class Survey:
    """What the first pass over the matrix finds."""

    regression: Regression
    """On the design alone."""
    picked: Floats
    """The values of the features that were asked for."""
    gram: Floats | None
    """Of the usable features' residuals, if it was asked for."""


@dataclass(frozen=True)
class Wanted:
    """What the first pass brings back beside the regression."""

    features: Bools | None = None
    gram: bool = False
    standardised: bool = False
    """Whether the features are brought to unit variance for the Gram matrix."""


def survey_block(
    block: Floats, model: SampleModel, tested: int, wanted: Wanted, *, pick: Bools, low_count: Bools
) -> BlockResult:
    """The sum has the missing values by sample in its first row, and any Gram matrix below."""
    if not wanted.gram:
        missing, found = model.regress(block, tested)
        return missing[None], {**found, "picked": block[pick]}
    total, parts = np.zeros((1 + model.samples, model.samples)), []
    residuals = np.empty_like(block)
    for rows in tiles(*block.shape):
        missing, found = model.regress(block[rows], tested, residuals[rows])
        total[0] += missing
        parts.append(found)
        sums = (found["mean"], found["variation"], found["rss"])
        usable = screen(*sums, found["n"], found["df"], block.dtype, low_count[rows]) == Status.OK
        weight = feature_weights(found["rss"] / found["df"].clip(min=1), usable, wanted.standardised)
        residuals[rows] *= np.sqrt(weight).astype(block.dtype)[:, None]
    if low_count.any():
        residuals = residuals[~low_count]
    np.matmul(residuals.T, residuals, out=total[1:])
    by_feature = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return total, {**by_feature, "picked": block[pick]}


def feature_weights(variance: Floats, usable: Bools, standardised: bool) -> Floats:
    if not standardised:
        return usable.astype(float)
    return np.divide(1, variance, out=np.zeros(len(usable)), where=usable)
