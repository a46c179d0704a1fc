"""A matrix with its design and the model of its samples, screened and regressed: what every method starts from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blocks import Blocks
from ddecon.engine.plan import Plan
from ddecon.engine.residuals import Residuals
from ddecon.engine.svd import Decomposition
from ddecon.factors.regression import Regression, Survey, Wanted, feature_weights, survey_block
from ddecon.kernels.samples import SampleModel
from ddecon.prepare.design import Design
from ddecon.prepare.screen import Status, screen

#: Imputing from the design alone shrinks a sample's factor scores by its share of missing values. That matters
#: where some sample lacks more than this share of the features.
_MANY_MISSING = 0.1


@dataclass(frozen=True)
class Cohort:
    """Nothing is read until `survey` is asked for."""

    y: xr.DataArray
    """Transformed, with the design's samples only."""
    design: Design
    model: SampleModel
    """Its basis is the design's."""
    blocks: Blocks
    plan: Plan
    seed: int
    wanted: Wanted = field(default_factory=Wanted)
    imputer: SampleModel | None = None
    """What predicts missing values for the decompositions, if it is not `model`."""
    earlier: Survey | None = None
    """A survey under equal sample weights that stands in for a new one."""

    @cached_property
    def survey(self) -> Survey:
        """The first pass."""
        if self.earlier:
            return self.earlier
        samples, columns = self.model.basis.shape
        nothing = np.zeros(len(self.y), bool)
        arguments: dict[str, Any] = {
            "pick": nothing if self.wanted.features is None else self.wanted.features,
            "low_count": nothing if self.low_count is None else self.low_count,
            "tile": None if self.wanted.gram else self.blocks.tile(columns),
            "row_bytes": None if self.wanted.gram else 8 * (5 * samples + 3 * columns),
            "sum_bytes": 12 * samples**2 * self.wanted.gram,
        }
        shared = (self.model, columns - self.design.nuisance, replace(self.wanted, features=None))
        total, found = self.blocks.map_reduce("regression", survey_block, *shared, **arguments)
        regression = {name: values for name, values in found.items() if name != "picked"}
        gram = total[1:] if self.wanted.gram else None
        return Survey(Regression(self.model, missing=total[0].astype(int), **regression), found["picked"], gram)

    @property
    def baseline(self) -> Regression:
        """The regression on the design alone, which screens and scales the features."""
        return self.survey.regression

    @property
    def low_count(self) -> Bools | None:
        """For counts, the features with too few reads to be tested."""
        return self.y["low_count"].to_numpy().astype(bool) if "low_count" in self.y.coords else None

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
        sums = (regression.mean, regression.variation, regression.rss)
        return screen(*sums, regression.n, regression.df, self.blocks.dtype, self.low_count)

    def testable(self, regression: Regression) -> Bools:
        """The usable features that still have noise and degrees of freedom under some regression."""
        return np.asarray(self.usable & (self.screened(regression) == Status.OK))

    def regress(self, factors: Floats) -> Regression:
        """The regression on the design and on orthonormal factors from the space of its residuals."""
        if not factors.shape[1] and self.baseline.model is self.model:
            return self.baseline
        return Regression.of(self.blocks, self.model.extended(factors), self.design.nuisance)

    def feature_weights(self, standardised: bool) -> Floats:
        """One for each usable feature, or what brings its residuals to unit variance."""
        return feature_weights(self.baseline.variance, self.usable, standardised)

    def residual_decomposition(self, standardised: bool) -> Decomposition:
        """Of the usable features' residuals, from the survey's Gram matrix if it has one."""
        decomposition, gram = self.decompose(self.feature_weights(standardised)), self.survey.gram
        if gram is not None and self.earlier:
            # Whitening and regressing the earlier residuals gives the present ones.
            gram = self.model.project(self.model.whiten(self.model.project(self.model.whiten(gram).T)).T)
        decomposition.gram = gram
        return decomposition

    def decompose(
        self, weight: Floats, *, centred_only: bool = False, imputer: SampleModel | None = None
    ) -> Decomposition:
        """The weighted residuals from the design, or from the mean alone, ready to be decomposed."""
        model = self.model.mean_only() if centred_only else self.model
        imputer = imputer or self.imputer or self.model
        residuals = Residuals(self.blocks, model, weight * self.usable, self.incomplete, imputer)
        return Decomposition(residuals, self.plan, self.seed)
