"""The values of a graph's nodes, screened and standardised."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ddecon.arrays import Bools, Floats
from ddecon.engine.context import stage
from ddecon.network.covariates import Covariates
from ddecon.network.moments import covariance, impute, observed_coefficients, sums_of_squares

FEWEST_SAMPLES = 5


@dataclass(frozen=True)
class Nodes:
    """Nodes × samples."""

    values: Floats
    """With mean 0 and variance 1, and with predictions in place of missing values."""
    absent: Bools | None
    covariates: Covariates
    scale: Floats
    """What each row is multiplied by to be in the units of the results: the SDs of the input's observed values."""

    @property
    def samples(self) -> int:
        """The sample size of a correlation: each covariate but the intercept costs one."""
        return int(self.values.shape[1] - self.covariates.basis.shape[1] + 1)

    @cached_property
    def within(self) -> tuple[Floats, Floats]:
        """The residuals from the group and the other covariates, standardised, and their SDs as a column."""
        basis = self.covariates.basis
        if basis.shape[1] == 1:
            return self.values, np.ones((len(self.values), 1))
        return scaled(self.values - self.values @ basis @ basis.T)

    @cached_property
    def correlation(self) -> Floats:
        """That of those residuals."""
        with stage("correlate"):
            return covariance(self.within[0])

    def without_nuisance(self) -> Floats:
        """The values less the effects of the covariates and hidden factors. The group's effect stays."""
        if self.covariates.nuisance.shape[1] == 1:
            return self.values
        residuals, sd = self.within
        return residuals * sd + group_effects(self.values, self.covariates)[1]


def group_effects(values: Floats, covariates: Covariates) -> tuple[Floats, Floats]:
    """Each row's coefficients on the group's columns, given the other covariates, and what those add to it."""
    columns = covariates.group.columns if covariates.group else values[:0]
    own = covariates.basis[:, covariates.nuisance.shape[1] :]
    coefficients = np.linalg.solve((columns @ own).T, (values @ own).T).T
    return coefficients, coefficients @ columns


def screen(values: Floats, covariates: Covariates) -> tuple[Any, Floats, Floats, Bools | None]:
    """Each row's fault or "", its centred values, their residuals from the covariates, and what is missing.

    Missing values are zeros in both matrices.
    """
    faults = np.full(len(values), "", object)
    absent: Bools | None = ~np.isfinite(values)
    assert absent is not None
    if absent.any():
        faults[(~absent).sum(axis=1) < FEWEST_SAMPLES] = "too few values"
        for code in range(len(covariates.group.levels) if covariates.group else 0):
            assert covariates.group
            faults[absent[:, covariates.group.codes == code].all(axis=1)] = "no values in one group"
        faults[np.isinf(values).any(axis=1)] = "infinite value"
        values = np.where(absent, 0.0, values)
        means = values.sum(axis=1, keepdims=True) / np.maximum((~absent).sum(axis=1, keepdims=True), 1)
        centred = np.subtract(values, means, order="C") * ~absent
    else:
        absent, centred = None, np.subtract(values, values.mean(axis=1, keepdims=True), order="C")
    total = sums_of_squares(centred)
    faults[(faults == "") & (total <= 1e-26 * sums_of_squares(values))] = "constant"
    basis, residuals = covariates.basis, centred
    if basis.shape[1] > 1:
        residuals = centred - observed_coefficients(centred, absent, basis) @ basis.T
        if absent is not None:
            residuals[absent] = 0
        only_group = covariates.nuisance.shape[1] == 1
        fault = "constant within groups" if only_group else "determined by the covariates"
        faults[(faults == "") & (sums_of_squares(residuals) <= 1e-20 * total)] = fault
    return faults, centred, residuals, absent


def standardise(values: Floats, covariates: Covariates, *, keep_units: bool = False) -> tuple[Nodes, Any]:
    """Standardise the rows that can be, and give the reason against each of the others.

    With `keep_units`, results are to be in the units that the values have.
    """
    faults, centred, residuals, absent = screen(values, covariates)
    good = faults == ""
    if not good.all():
        centred, residuals = centred[good], residuals[good]
    if absent is None or not absent[good].any():
        standard, sd = scaled(centred)
        return Nodes(standard, None, covariates, sd[:, 0] if keep_units else np.ones(len(sd))), faults
    absent = absent[good]
    observed_sd = np.sqrt(sums_of_squares(centred) / ((~absent).sum(axis=1) - 1))
    fitted = observed_coefficients(centred, absent, covariates.basis) @ covariates.basis.T
    residuals, residual_sd = scaled(residuals.copy())
    filled = fitted + residual_sd * impute(residuals, absent)
    standard, sd = scaled(filled - filled.mean(axis=1, keepdims=True))
    return Nodes(standard, absent, covariates, sd[:, 0] / (1 if keep_units else observed_sd)), faults


def scaled(centred: Floats) -> tuple[Floats, Floats]:
    """Divide rows by their SDs, in place, and return both."""
    sd = np.sqrt(sums_of_squares(centred) / (centred.shape[1] - 1))[:, None]
    centred *= 1 / sd
    return centred, sd
