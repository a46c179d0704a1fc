"""A fit as a linear model that other matrices can be held against."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blocks import BlockResult, Blocks
from ddecon.errors import InputError, listed
from ddecon.factors.stored import checked_fit
from ddecon.io.paths import Location
from ddecon.io.store import open_result
from ddecon.prepare.matrix import sample_table

FIT_AGAIN = "this fit was made by ddecon 0.1, which did not keep what that needs. Fit again"


def as_fit(fit: xr.Dataset | Location) -> xr.Dataset:
    """A fit as it is, or the one in an output folder."""
    return checked_fit(open_result(fit) if isinstance(fit, str | os.PathLike) else fit)


@dataclass(frozen=True)
class FrozenFit:
    """y ≈ level + effects · regressorsᵀ, where the regressors are the design's columns and then the factors."""

    level: Floats
    """By feature: the fitted value at the mean of every regressor."""
    effects: Floats
    """Features × regressors. NaN for a feature that was not fitted."""
    regressors: Floats
    """The fit's samples × regressors, centred."""
    means: Floats
    """By regressor: what was taken off to centre it."""
    terms: NDArray[np.object_]
    """By regressor: its covariate's term, or its own name."""
    is_covariate: Bools
    is_primary: Bools
    is_kept_factor: Bools
    """The factors that the fit takes as part of the response."""
    weight: Floats
    """By feature, in the estimate of a sample's factors."""
    sample_weight: Floats
    sigma: Floats
    """By feature: the standard deviation of the noise, or NaN where the fit does not say."""
    complete: bool
    """False where `effects` has zeros for the covariates, because the fit did not keep theirs."""
    random: str | None
    """The column of the random intercept, which is no regressor."""

    @classmethod
    def of(cls, fit: xr.Dataset) -> "FrozenFit":
        """Read a fit that `checked_fit` has passed."""
        design, loadings = fit["design"].to_numpy(), fit["loadings"].to_numpy()
        primary = fit["is_primary"].to_numpy()[1:]
        values = np.hstack([design[:, 1:], fit["factors"].to_numpy()])
        means = values.mean(axis=0)
        if "coefficients" in fit.data_vars:
            coefficients = fit["coefficients"].to_numpy()
            effects = np.hstack([coefficients[:, 1:], loadings])
            level = coefficients[:, 0] + effects @ means
        else:
            unknown = np.zeros((len(loadings), np.count_nonzero(~primary)))
            effects = np.hstack([unknown, fit["beta_direct"].to_numpy()[:, : primary.sum()], loadings])
            level = fit["mean"].to_numpy()
        effects[~np.isfinite(effects).all(axis=1)] = np.nan
        no_factor = np.zeros(fit.sizes["factor"], bool)
        covariates = sample_table(fit).columns
        terms = [_term(name, covariates) for name in fit["column"].to_numpy()[1:]]
        return cls(
            level=level,
            effects=effects,
            regressors=values - means,
            means=means,
            terms=np.array([*terms, *fit["factor"].to_numpy()], object),
            is_covariate=np.r_[~primary, no_factor],
            is_primary=np.r_[primary, no_factor],
            is_kept_factor=np.r_[np.zeros(len(primary), bool), ~fit["removed"].to_numpy()],
            weight=np.where(np.isfinite(effects.sum(axis=1) + level), np.nan_to_num(fit["weight"].to_numpy()), 0),
            sample_weight=_sample_weights(fit),
            sigma=_sigma(fit, values - means, primary),
            complete="coefficients" in fit.data_vars or bool(primary.all()),
            random=fit.attrs.get("random"),
        )

    @property
    def is_factor(self) -> Bools:
        """Which regressors are hidden factors."""
        return ~(self.is_covariate | self.is_primary)

    def removed(self, keep: Iterable[str]) -> Bools:
        """The regressors that cleaning takes out: the covariates and the removed factors, but for those named.

        An item of `keep` may be a sum such as `age + sex`, and may name what always stays: the primary variable, or
        the groups of the random intercept.
        """
        removed = ~self.is_primary & ~self.is_kept_factor
        for item in keep:
            for name in [item] if self._using(item).any() else map(str.strip, item.split("+")):
                always_stays = name == self.random or (self._using(name) & self.is_primary).any()
                removed &= ~self._using(name) if always_stays else ~self.columns_of(name, "keep")
        return removed

    def for_rows(self, rows: Ints) -> "FrozenFit":
        """The model of a matrix whose features have these places in the fit, or -1 where they have none."""
        if np.array_equal(rows, np.arange(len(self.level))):
            return self
        level, effects, weight = self.level[rows], self.effects[rows], self.weight[rows]
        level[rows < 0] = effects[rows < 0] = np.nan
        weight[(rows < 0) | pd.Index(rows).duplicated()] = 0
        return replace(self, level=level, effects=effects, weight=weight, sigma=self.sigma[rows])

    def completed(self, values: Any) -> "FrozenFit":
        """With the covariates' effects, from the transformed matrix of all the fit's samples in the fit's order."""
        design = np.c_[np.ones(len(self.regressors)), self.regressors]
        root = np.sqrt(self.sample_weight)
        design *= root[:, None]
        _, found = Blocks(values).map_reduce("covariates", _least_squares, root, design, np.linalg.pinv(design))
        effects = np.where(np.isnan(self.effects), np.nan, found["coefficients"][:, 1:])
        return replace(self, level=found["coefficients"][:, 0], effects=effects, complete=True)

    def columns_of(self, name: str, option: str) -> Bools:
        """The regressors of a factor, or of every known covariate's term that mentions `name`."""
        found = self._using(name) & ~self.is_primary
        if not found.any():
            names = dict.fromkeys(self.terms[~self.is_primary])
            raise InputError(
                f"{option} names {name!r}, which is not among the fit's covariates and factors: {listed(names, 12)}."
            )
        return found

    def _using(self, name: str) -> Bools:
        name = re.sub(r"^C\((.*)\)$", r"\1", name.strip()).strip("`")
        return np.array([mentions(term, name) for term in self.terms], bool)

    def without_factors(self, dropped: Bools) -> "FrozenFit":
        """The regression without some factors. What they share with the other regressors passes to those."""
        if not dropped.any():
            return self
        effects = self.effects.copy()
        shares = self._shares(dropped)
        effects[:, ~dropped] += effects[:, dropped] @ shares.T
        means = np.average(self.regressors, axis=0, weights=self.sample_weight)
        level = self.level + effects[:, dropped] @ (means[dropped] - means[~dropped] @ shares)
        effects[:, dropped] *= 0
        return replace(self, level=level, effects=effects)

    def for_prediction(self) -> "FrozenFit":
        """With the other effects estimated again, from the values less the primary effects' posterior mean.

        Where a factor follows the label, the errors of its loadings and of the primary effects are opposed. Those
        loadings would leave in new samples a trace of the factor that a classifier takes for the label. With E the
        effects, G = EᵀWE, and N = Σwσ² (ZᵀZ)⁻¹ the part of G that is noise, the posterior mean of E under a normal
        prior is E − E G⁻¹ N (Efron and Morris 1972). What it leaves is uncorrelated with every estimated effect.
        """
        used = self.weight > 0
        noise = np.sum(self.weight[used] * self.sigma[used] ** 2)
        if not self.is_primary.any() or self.is_primary.all() or not np.isfinite(noise):
            return self
        inverse = np.linalg.pinv(self._weighted_regressors())
        noise_part = noise * inverse @ inverse.T
        gram = (self.effects[used].T * self.weight[used]) @ self.effects[used]
        norms = np.sqrt(gram.diagonal()).clip(min=1e-300)[:, None]
        shrinkage = np.linalg.lstsq(gram / norms / norms.T, noise_part[:, self.is_primary] / norms)[0] / norms
        effects = self.effects.copy()
        effects[:, ~self.is_primary] += self.effects @ shrinkage @ self._shares(self.is_primary).T
        return replace(self, effects=effects)

    def _weighted_regressors(self) -> Floats:
        centred = self.regressors - np.average(self.regressors, axis=0, weights=self.sample_weight)
        return np.asarray(centred * np.sqrt(self.sample_weight)[:, None])

    def _shares(self, columns: Bools) -> Floats:
        """The coefficients of some regressors on the others."""
        weighted = self._weighted_regressors()
        return np.asarray(np.linalg.lstsq(weighted[:, ~columns], weighted[:, columns])[0])

    def origin(self) -> Floats:
        """The centred regressors of the sample that a cleaned matrix resembles.

        Its numeric covariates are at their means, and it has the levels of a category in equal parts.
        """
        origin = np.zeros(len(self.means))
        for term in dict.fromkeys(self.terms[self.is_covariate]):
            own = self.is_covariate & (self.terms == term)
            if self.levels(own) is not None:
                origin[own] = 1 / (own.sum() + 1) - self.means[own]
        return origin

    def levels(self, columns: Bools) -> Ints | None:
        """Each sample's level, from 0, if these regressors are the indicators of one category."""
        values = self.regressors[:, columns] + self.means[columns]
        ones = np.abs(values - 1) < 1e-9
        if not (ones | (np.abs(values) < 1e-9)).all() or ones.sum(axis=1).max() > 1:
            return None
        return np.asarray(ones @ np.arange(1, ones.shape[1] + 1))

    def deviation(self, rows: Ints) -> Floats:
        """The standard deviation of some features over the fit's samples."""
        fitted = self.effects[rows] @ self.regressors.T
        return np.asarray(np.sqrt(fitted.var(axis=1) + self.sigma[rows] ** 2))


def mentions(term: str, name: str) -> bool:
    """Whether a term, such as `log(age):sex`, uses a column."""
    return bool(re.search(rf"(^|[:(`,*/+] ?| - ){re.escape(name)}($| ?[:,)`*/+]| - )", term))


def _term(column: str, covariates: pd.Index) -> str:
    """The term of a design column, such as `plate` for `plate[T.2]`."""
    return column if column in covariates else re.sub(r"\[.*?](?=:|$)", "", column)


def _sample_weights(fit: xr.Dataset) -> Floats:
    """The weights under which the fit found its coefficients. With no factors they are equal."""
    if not fit.sizes["factor"] and not fit.attrs.get("random"):
        return np.ones(fit.sizes["sample"])
    return fit["sample_weight"].to_numpy()


def _sigma(fit: xr.Dataset, regressors: Floats, primary: Bools) -> Floats:
    """As the fit has it, or else from se² = σ² (ZᵀZ)⁻¹ for the first primary column."""
    if "sigma" in fit.data_vars:
        return fit["sigma"].to_numpy()
    if not primary.any():
        return np.full(fit.sizes["feature"], np.nan)
    return np.asarray(fit["se"].to_numpy()[:, 0] / np.linalg.norm(np.linalg.pinv(regressors)[primary.argmax()]))


def _least_squares(block: Floats, root: Floats, design: Floats, inverse: Floats) -> BlockResult:
    block = block * root
    observed = np.isfinite(block)
    coefficients = np.where(observed, block, 0) @ inverse.T
    for row in np.flatnonzero(~observed.all(axis=1)):
        coefficients[row] = np.linalg.lstsq(design[observed[row]], block[row, observed[row]])[0]
    return None, {"coefficients": coefficients}
