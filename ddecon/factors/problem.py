"""What a method is given, and what it hands to the shared test."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ddecon.arrays import Bools, Floats
from ddecon.engine.context import stage
from ddecon.engine.svd import Decomposition
from ddecon.errors import InputError
from ddecon.factors.cohort import Cohort, Regression
from ddecon.kernels.moderation import moderate
from ddecon.kernels.regression import project_out

#: Filling gaps from the design alone shrinks a sample's factor scores by its share of gaps. Where some sample
#: lacks more than this share of the features, gaps are filled again from the factors.
_MANY_GAPS = 0.1
_REFILLS = 3


@dataclass(frozen=True)
class Solution:
    """The factors are Γ̂ = (U + Q · lean) · mixing, where `regression.basis` is [Q, U]."""

    regression: Regression
    lean: Floats
    """Design columns × factors, in the coordinates of the design's orthonormal basis Q."""
    mixing: Floats | None = None
    noise: tuple[Floats, Floats] | None = None
    """Each feature's variance and degrees of freedom, where they are not those of `Problem.noise`."""
    weight: Floats | None = None
    """Each feature's weight in the factors, where it is not that of `Problem.decomposition`."""
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class Problem:
    """A cohort with one method's options. It keeps its decomposition, so that several counts can share it."""

    cohort: Cohort
    standardised: bool
    moderated: bool
    controls: Bools | None = None
    _largest: Regression | None = None

    @cached_property
    def decomposition(self) -> Decomposition:
        """Of the residuals from the design."""
        return self.cohort.decompose(self.cohort.weights(self.standardised))

    @cached_property
    def components(self) -> Decomposition:
        """Of the centred matrix."""
        return self.cohort.decompose(self.cohort.weights(self.standardised), centred_only=True)

    @property
    def solver(self) -> str:
        """The solver that the factors came from, or `none`."""
        used = vars(self).get("components") or vars(self).get("decomposition")
        return used.solver if used else "none"

    def leading(self, decomposition: Decomposition, count: int) -> Floats:
        """The leading vectors of a decomposition, which must have so many."""
        with stage("decomposition"):
            values, vectors = decomposition.leading(count)
        floor = np.finfo(float).eps * (1e-6 if decomposition.solver == "tsqr" else 8)
        if (rank := int(np.sum(values > floor * values[:1]))) < count:
            raise InputError(
                f"The residuals have rank {rank}, so {count} factors cannot be found. "
                f"The largest possible count is {max(0, rank - 1)}."
            )
        return vectors

    def projection(self, count: int) -> Regression:
        """Every feature regressed on the design and the `count` leading residual vectors."""
        cohort = self.cohort
        columns, gaps = cohort.design.basis.shape[1] + count, cohort.baseline.gaps
        if not count:
            return cohort.baseline
        if self._largest and self._largest.basis.shape[1] >= columns and not gaps.any():
            return self._largest.first(columns)
        decomposition = self.decomposition
        for _ in range(1 + _REFILLS * int(gaps.max() > _MANY_GAPS * cohort.usable.sum())):
            vectors = self.leading(decomposition, count)
            fill = np.hstack([cohort.design.basis, vectors])
            decomposition = cohort.decompose(decomposition.residuals.weight, fill=fill)
        with stage("projection"):
            self._largest = cohort.regress(vectors)
        return self._largest

    def given(self, factors: Floats, weight: Floats | None = None) -> Solution:
        """The solution for a method that supplies Γ̂ itself, as unit columns. Redundant ones are left out."""
        basis = self.cohort.design.basis
        outside = project_out(project_out(factors, basis), basis)
        kept = np.abs(np.diag(np.linalg.qr(outside, "r"))) > 1e-7
        vectors, mixing = np.linalg.qr(outside[:, kept])
        with stage("projection"):
            regression = self.cohort.regress(vectors)
        return Solution(regression, basis.T @ factors[:, kept] @ np.linalg.inv(mixing), mixing, weight=weight)

    def informative(self, regression: Regression) -> Bools:
        """The features that can say how the factors lean on the design."""
        return self.cohort.testable(regression) & regression.whole

    def noise(self, regression: Regression) -> tuple[Floats, Floats]:
        """Each feature's variance and degrees of freedom, moderated if the options say so."""
        variance, df = regression.variance, regression.df.astype(float)
        if self.moderated:
            ok = self.cohort.testable(regression)
            trend = self.cohort.mean[ok] if self.cohort.y.attrs.get("transform") == "logcpm" else None
            variance[ok], df[ok] = moderate(variance[ok], df[ok], trend)
        return variance, df
