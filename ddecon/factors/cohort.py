"""A matrix with its design, screened and regressed: what every method starts from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blocks import Blocks
from ddecon.engine.plan import Plan
from ddecon.engine.residuals import Residuals
from ddecon.engine.svd import Decomposition
from ddecon.kernels.regression import regress
from ddecon.prepare.design import Design
from ddecon.prepare.screen import Status, screen


@dataclass(frozen=True)
class Regression:
    """Every feature's least squares on an orthonormal basis: the design's, then any factors."""

    basis: Floats
    coef: Floats
    """Features × basis columns."""
    rss: Floats
    n: Ints
    df: Ints
    gaps: Ints
    """By sample: how many features lack it."""

    @classmethod
    def of(cls, blocks: Blocks, basis: Floats) -> "Regression":
        """One pass over the matrix."""
        gaps, found = blocks.map_reduce("regression", regress, basis, tile=blocks.tile(basis.shape[1]))
        return cls(basis, gaps=gaps, **found)

    @property
    def variance(self) -> Floats:
        """The noise variance of each feature."""
        return self.rss / np.maximum(self.df, 1)

    @property
    def whole(self) -> Bools:
        """The features whose observed samples determine every coefficient."""
        return np.asarray((self.df > 0) & (self.df == self.n - self.basis.shape[1]))

    def first(self, columns: int) -> "Regression":
        """The regression on the first columns alone. Exact where nothing is missing."""
        dropped = self.coef[:, columns:]
        rss, df = (self.rss + np.vecdot(dropped, dropped), np.where(self.df < 0, -1, self.df + dropped.shape[1]))
        return Regression(self.basis[:, :columns], self.coef[:, :columns], rss, self.n, df, self.gaps)


@dataclass(frozen=True)
class Cohort:
    """Nothing is read until `baseline` is asked for."""

    y: xr.DataArray
    """Transformed, with the design's samples only."""
    design: Design
    blocks: Blocks
    plan: Plan
    seed: int

    @cached_property
    def baseline(self) -> Regression:
        """The regression on the design alone."""
        return Regression.of(self.blocks, self.design.basis)

    @cached_property
    def status(self) -> Ints:
        """Each feature's `Status` under the design alone."""
        return self.screened(self.baseline)

    @cached_property
    def usable(self) -> Bools:
        """The features that have a say in the factors."""
        return np.asarray(self.status == Status.OK)

    @cached_property
    def mean(self) -> Floats:
        """Each feature's mean, with any gaps filled from the design."""
        return np.asarray(self.baseline.coef[:, 0] * self.design.basis[0, 0])

    @property
    def most_factors(self) -> int:
        """The largest count that leaves a degree of freedom, and features to regress over."""
        samples, columns = self.design.basis.shape
        return max(0, min(samples - columns - 1, int(self.usable.sum()) - 2))

    def screened(self, regression: Regression) -> Ints:
        """Each feature's `Status` under some regression."""
        low = self.y["low_count"].to_numpy().astype(bool) if "low_count" in self.y.coords else None
        return screen(regression.coef, regression.rss, regression.n, regression.df, self.blocks.dtype, low)

    def testable(self, regression: Regression) -> Bools:
        """The usable features that still have noise and degrees of freedom under some regression."""
        return np.asarray(self.usable & (self.screened(regression) == Status.OK))

    def regress(self, factors: Floats) -> Regression:
        """The regression on the design and on orthonormal factors that are orthogonal to it."""
        if not factors.shape[1]:
            return self.baseline
        return Regression.of(self.blocks, np.hstack([self.design.basis, factors]))

    def weights(self, standardised: bool) -> Floats:
        """One for each usable feature, or what brings its residuals to unit variance."""
        if not standardised:
            return self.usable.astype(float)
        return np.divide(1, self.baseline.variance, out=np.zeros(len(self.usable)), where=self.usable)

    def decompose(self, weight: Floats, *, centred_only: bool = False, fill: Any = None) -> Decomposition:
        """The weighted residuals from the design, or from the mean alone, ready to be decomposed."""
        basis, baseline = self.design.basis, self.baseline
        broken = (baseline.n < len(basis)) | (baseline.df < 0)
        removed = basis[:, :1] if centred_only else basis
        residuals = Residuals(self.blocks, removed, weight * self.usable, broken, basis if fill is None else fill)
        return Decomposition(residuals, self.plan, self.seed)
