"""What a method is given, and what it hands to the shared test."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.context import stage
from ddecon.engine.svd import Decomposition
from ddecon.errors import InputError
from ddecon.factors.cohort import Cohort
from ddecon.factors.counts import depth_bias
from ddecon.factors.noise import Noise, Pilot
from ddecon.factors.regression import Regression
from ddecon.kernels.depth_bias import DepthBias
from ddecon.kernels.moderation import moderate

#: Where many values are missing, they are imputed again from the factors this many times.
_IMPUTATIONS = 3
#: The confounding is estimated from at least this many features for each factor, or else from most of them.
_FEATURES_PER_FACTOR = 10


@dataclass(frozen=True)
class Solution:
    """The whitened factors are Γ̂ = (U + Q · confounding) · mixing, where `regression.basis` is [Q, U]."""

    regression: Regression
    confounding: Floats
    """A, design columns × factors: how the factors follow the design, in the coordinates of its basis Q."""
    mixing: Floats | None = None
    factors: Floats | None = None
    """Samples × factors on the scale of the values, where the method found them as such."""
    inflation: Floats | float = 1.0
    """What multiplies each feature's variance."""
    normal: bool = False
    """Whether statistics are referred to the normal distribution, and not to Student's."""
    robust: bool = False
    """Whether features that respond cannot sway A. The errors are then widened to the SD of the null scores, and
    the total effect may adjust for the factors that A shows to be unrelated to the primary terms."""
    weight: Floats | None = None
    """Each feature's weight in the factors, where it is not that of `Problem.decomposition`."""
    details: dict[str, Any] = field(default_factory=dict)
    """Attributes for the result."""

    @property
    def n_factors(self) -> int:
        """How many factors there are."""
        return int(self.confounding.shape[1])

    @property
    def directions(self) -> Floats:
        """Each factor's part in the residual space, as a column of weights on U."""
        return np.eye(self.n_factors) if self.mixing is None else self.mixing

    def adjusting_for(self, chosen: Bools) -> "Solution":
        """The solution with some of the factors only. The variance of the others stays in the residuals."""
        if chosen.all():
            return self
        rotation, mixing = np.linalg.qr(self.directions[:, chosen])
        regression = self.regression.restricted(len(self.confounding), rotation)
        return replace(self, regression=regression, confounding=self.confounding @ rotation, mixing=mixing)


@dataclass
class Problem:
    """A cohort with one method's options. It keeps its decomposition, so that several counts can share it."""

    cohort: Cohort
    standardised: bool
    moderated: bool = False
    robust_errors: bool = False
    count_weights: bool = False
    """Whether each count gets a weight of its own in the tests."""
    controls: Bools | None = None
    pilot: Pilot | None = None
    noise: Noise | None = None
    unweighted: Cohort | None = None
    """The cohort under equal sample weights, where the samples are independent."""
    _largest: Regression | None = None

    @cached_property
    def decomposition(self) -> Decomposition:
        """Of the residuals from the design."""
        return self.cohort.residual_decomposition(self.standardised)

    @cached_property
    def components(self) -> Decomposition:
        """Of the centred matrix."""
        return self.cohort.decompose(self.cohort.feature_weights(self.standardised), centred_only=True)

    @cached_property
    def squares(self) -> Floats:
        """Each feature's sum of squares in `decomposition`. After a change of weights, only their sum is exact."""
        residuals, gram = self.decomposition.residuals, self.decomposition.gram
        squares = residuals.weight * self.cohort.baseline.rss
        if self.cohort.imputer is None:
            return squares
        total = residuals.squares().sum() if gram is None else np.trace(gram)
        return np.asarray(squares * total / squares.sum())

    @cached_property
    def depth_bias(self) -> DepthBias | None:
        """What the tests take out of the values of counts."""
        return depth_bias(self.cohort) if self.count_weights else None

    @property
    def solver(self) -> str:
        """The solver that the factors came from, or `none`."""
        used = vars(self).get("components") or vars(self).get("decomposition")
        return used.solver if used else "none"

    def leading(self, decomposition: Decomposition, n_factors: int) -> Floats:
        """The leading vectors of a decomposition, which must have so many."""
        with stage("decomposition"):
            values, vectors = decomposition.leading(n_factors)
        floor = np.finfo(float).eps * (1e-6 if decomposition.solver == "tsqr" else 8)
        rank = int(np.sum(values > floor * values[:1]))
        if rank < n_factors:
            raise InputError(
                f"The residuals have rank {rank}, so {n_factors} factors cannot be found. "
                f"The largest possible count is {max(0, rank - 1)}."
            )
        return vectors

    def projection(self, n_factors: int) -> Regression:
        """Every feature regressed on the design and the leading residual vectors."""
        cohort = self.cohort
        if not n_factors:
            return cohort.regress(np.empty((cohort.model.samples, 0)))
        columns = cohort.model.basis.shape[1]
        known = self._largest.basis.shape[1] - columns if self._largest else 0
        if self._largest and known >= n_factors and not cohort.baseline.missing.any():
            return self._largest.restricted(columns, np.eye(known, n_factors))
        vectors = self.leading(self.decomposition, n_factors)
        if cohort.many_missing:
            values = self.decomposition.known[:n_factors]
            noise = max(self.squares.sum() - values.sum(), 1e-9 * values[0]) / (cohort.model.df - n_factors)
            for _ in range(_IMPUTATIONS):
                imputer = cohort.model.imputing(vectors, values / noise)
                imputed = cohort.decompose(self.decomposition.residuals.weight, imputer=imputer)
                vectors, values = self.leading(imputed, n_factors), imputed.known
        with stage("projection"):
            self._largest = cohort.regress(vectors)
        return self._largest

    def given(self, factors: Floats, weight: Floats | None = None) -> Solution:
        """The solution for a method that supplies Γ̂ itself, on the scale of the values. Redundant ones are left out."""
        model = self.cohort.model
        whitened = model.whiten(factors.T).T
        outside = model.project(model.project(whitened))
        kept = np.abs(np.diag(np.linalg.qr(outside, "r"))) > 1e-7 * np.linalg.norm(factors, axis=0)
        vectors, mixing = np.linalg.qr(outside[:, kept])
        with stage("projection"):
            regression = self.cohort.regress(vectors)
        confounding = model.basis.T @ whitened[:, kept] @ np.linalg.inv(mixing)
        return Solution(regression, confounding, mixing, factors[:, kept], weight=weight)

    def unwhitened(self, decomposition: Decomposition, vectors: Floats) -> Floats:
        """A decomposition's vectors on the scale of the values."""
        return decomposition.residuals.model.unwhiten(vectors.T).T

    def informative(self, regression: Regression) -> Bools:
        """The features that can say how the factors follow the design: those whose primary terms are estimable."""
        used = self.cohort.testable(regression) & (regression.information > 0)
        n_factors = regression.basis.shape[1] - self.cohort.model.basis.shape[1]
        needed = min(_FEATURES_PER_FACTOR * n_factors, self.cohort.usable.sum() // 2)
        if n_factors and used.sum() < max(needed, n_factors + 1):
            raise InputError(
                f"Only {used.sum():,} of {self.cohort.usable.sum():,} features have enough observed values to "
                f"estimate the primary terms beside {n_factors} factors, which is too few to correct for them. "
                "Leave out the samples or levels with the most missing values, or ask for fewer factors."
            )
        return np.asarray(used)

    def variances(self, variance: Floats, df: Floats | Ints, tested: Bools) -> tuple[Floats, Floats]:
        """The variances and degrees of freedom of the `tested` features, moderated if the options say so."""
        variance, test_df = np.where(tested, variance, np.nan), np.where(tested, df, np.nan)
        if self.moderated:
            trend = self.cohort.baseline.mean[tested] if self.cohort.is_counts else None
            variance[tested], test_df[tested] = moderate(variance[tested], test_df[tested], trend)
        return variance, test_df
