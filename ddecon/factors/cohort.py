"""A matrix with its design and the model of its samples, screened and regressed: what every method starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blocks import BlockResult, Blocks
from ddecon.engine.plan import Plan
from ddecon.engine.residuals import Residuals
from ddecon.engine.svd import Decomposition
from ddecon.kernels.samples import SampleModel
from ddecon.prepare.design import Design
from ddecon.prepare.screen import Status, screen

#: Imputing from the design alone shrinks a sample's factor scores by its share of missing values. That matters
#: where some sample lacks more than this share of the features.
_MANY_MISSING = 0.1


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
    picked: Floats
    """The values of the rows that were asked for."""

    @classmethod
    def of(cls, blocks: Blocks, model: SampleModel, nuisance: int, pick: Bools | None = None) -> "Regression":
        """One pass over the matrix. The first `nuisance` columns are not tested."""
        columns = model.basis.shape[1]
        by_feature: dict[str, Any] = {"pick": np.zeros(blocks.shape[0], bool) if pick is None else pick}
        needs = {"tile": blocks.tile(columns), "row_bytes": 8 * (5 * model.samples + 3 * columns)}
        missing, found = blocks.map_reduce("regression", _regress, model, columns - nuisance, **needs, **by_feature)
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
        rest, kept = self.coef[:, columns:], self.coef[:, columns:] @ rotation
        rss = self.rss + (np.vecdot(rest, rest) - np.vecdot(kept, kept)).clip(min=0)
        df = np.where(self.df < 0, -1, self.df + rest.shape[1] - kept.shape[1])
        model = replace(self.model, basis=np.hstack([self.basis[:, :columns], self.basis[:, columns:] @ rotation]))
        return replace(self, model=model, coef=np.hstack([self.coef[:, :columns], kept]), rss=rss, df=df)


def _regress(block: Floats, model: SampleModel, tested: int, *, pick: Bools) -> BlockResult:
    missing, found = model.regress(block, tested)
    return missing, {**found, "picked": block[pick]}


@dataclass(frozen=True)
class Cohort:
    """Nothing is read until `baseline` is asked for."""

    y: xr.DataArray
    """Transformed, with the design's samples only."""
    design: Design
    model: SampleModel
    """Its basis is the design's."""
    blocks: Blocks
    plan: Plan
    seed: int
    pick: Bools | None = None
    """The features whose values the baseline keeps."""
    imputer: SampleModel | None = None
    """What predicts missing values for the decompositions, if it is more than the design."""
    noise_share: float = 1.0
    """The share of a typical feature's residual variance that is not in factors, where the pilot has told it."""

    @cached_property
    def baseline(self) -> Regression:
        """The regression on the design alone."""
        return Regression.of(self.blocks, self.model, self.design.nuisance, self.pick)

    @cached_property
    def status(self) -> Ints:
        """Each feature's `Status` under the design alone."""
        return self.screened(self.baseline)

    @cached_property
    def usable(self) -> Bools:
        """The features that have a say in the factors."""
        return np.asarray(self.status == Status.OK)

    @cached_property
    def incomplete(self) -> Bools:
        """The features with missing or infinite values."""
        return np.asarray((self.baseline.n < self.model.samples) | (self.baseline.df < 0))

    @property
    def many_missing(self) -> bool:
        """Whether missing values are common enough to be imputed from the factors as well as the design."""
        return bool(self.baseline.missing.max() > _MANY_MISSING * self.usable.sum())

    @property
    def is_counts(self) -> bool:
        """Whether the values are log counts per million."""
        return self.y.attrs.get("transform") == "logcpm"

    @property
    def most_factors(self) -> int:
        """The largest count that leaves a degree of freedom, and features to regress over."""
        return max(0, min(self.model.df - 1, int(self.usable.sum()) - 2))

    def screened(self, regression: Regression) -> Ints:
        """Each feature's `Status` under some regression."""
        low = self.y["low_count"].to_numpy().astype(bool) if "low_count" in self.y.coords else None
        sums = (regression.mean, regression.variation, regression.rss)
        return screen(*sums, regression.n, regression.df, self.blocks.dtype, low)

    def testable(self, regression: Regression) -> Bools:
        """The usable features that still have noise and degrees of freedom under some regression."""
        return np.asarray(self.usable & (self.screened(regression) == Status.OK))

    def regress(self, factors: Floats) -> Regression:
        """The regression on the design and on orthonormal factors from the space of its residuals."""
        if not factors.shape[1]:
            return self.baseline
        return Regression.of(self.blocks, self.model.extended(factors), self.design.nuisance)

    def feature_weights(self, standardised: bool) -> Floats:
        """One for each usable feature, or what brings its residuals to unit variance."""
        if not standardised:
            return self.usable.astype(float)
        return np.divide(1, self.baseline.variance, out=np.zeros(len(self.usable)), where=self.usable)

    def decompose(
        self, weight: Floats, *, centred_only: bool = False, imputer: SampleModel | None = None
    ) -> Decomposition:
        """The weighted residuals from the design, or from the mean alone, ready to be decomposed."""
        model = self.model.mean_only() if centred_only else self.model
        imputer = imputer or self.imputer or self.model
        residuals = Residuals(self.blocks, model, weight * self.usable, self.incomplete, imputer)
        return Decomposition(residuals, self.plan, self.seed)
