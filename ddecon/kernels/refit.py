"""The part of the tests that needs the values again: rows with a fit of their own, and sandwich variances."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddecon.arrays import Bools, Floats
from ddecon.kernels.count_weights import CountWeights
from ddecon.kernels.samples import RandomIntercept, SampleModel
from ddecon.kernels.sandwich import Sandwich

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Refit:
    """One regression to be tested."""

    model: SampleModel
    """Its basis is the design's, followed by any factors."""
    contrasts: Floats
    """Terms × columns of the basis. The first `primary` are also tested jointly."""
    primary: int
    count_weights: CountWeights | None
    reml: bool
    """Whether each feature estimates its own random intercept."""
    sandwich: Sandwich | None

    @property
    def every_row(self) -> bool:
        """Whether complete rows need a fit of their own too."""
        return self.reml or self.count_weights is not None


def refit(
    block: Floats, design: SampleModel, refits: list[Refit], *, usable: Bools, incomplete: Bools
) -> tuple[None, Arrays]:
    """For each regression, under keys that start with its number, the arrays that it asks for.

    `ratio` has a row for each usable feature. The rest have one for each usable feature with a fit of its own.
    """
    if not usable.all():
        block, incomplete = block[usable], incomplete[usable]
    found: Arrays = {}
    shared: Floats = np.empty((0, block.shape[1]))
    if refits[0].count_weights:
        shared = design.residuals(design.complete(block, incomplete), block.dtype)
    elif refits[0].sandwich:
        shared = design.residuals(block[~incomplete] if incomplete.any() else block, block.dtype)
    for number, spec in enumerate(refits):
        factors = spec.model.basis[:, design.basis.shape[1] :].astype(shared.dtype)
        residuals = shared - np.dot(shared @ factors, factors.T) if factors.size else shared
        own = np.ones(len(block), bool) if spec.every_row else incomplete
        arrays, own_residuals = _own_fits(block[own], _weights(block, incomplete, residuals, spec), spec)
        if spec.sandwich:
            arrays["ratio"] = np.empty((len(block), len(spec.sandwich.df)))
            arrays["ratio"][own] = spec.sandwich.ratios(own_residuals, complete=not incomplete.any())
            if not spec.every_row:
                arrays["ratio"][~own] = spec.sandwich.ratios(residuals, complete=True)
        found |= {f"{number} {name}": values for name, values in arrays.items()}
    return None, found


def _weights(block: Floats, incomplete: Bools, residuals: Floats, spec: Refit) -> Floats | None:
    """The weights of counts, from their fitted values."""
    if spec.count_weights is None:
        return None
    return spec.count_weights(spec.model.complete(block, incomplete) - spec.model.unwhiten(residuals))


def _own_fits(rows: Floats, weights: Floats | None, spec: Refit) -> tuple[Arrays, Floats]:
    """Each row's estimates, and its whitened residuals."""
    residuals, terms = rows.astype(np.float64), len(spec.contrasts)
    if not len(rows) and not spec.reml:
        by_term, by_row = np.empty((0, terms)), np.empty(0)
        return {"beta": by_term, "unit_variance": by_term, "wald": by_row, "rss": by_row, "df": by_row}, residuals
    from ddecon.kernels.row_fits import fit_rows

    # A row is fitted with weights of mean 1, which the variance ratio of a random intercept refers to.
    scale = np.ones(len(rows))
    if weights is not None:
        scale = weights.mean(axis=1)
        weights /= scale[:, None]
    fits = fit_rows(residuals, weights, spec.model.row_model, spec.contrasts, spec.primary)
    found: Arrays = {name: getattr(fits, name) for name in ("beta", "unit_variance", "wald", "rss", "df")}
    if spec.reml:
        from ddecon.kernels.mixed import fit_mixed

        assert isinstance(spec.model, RandomIntercept)
        values, df = rows.astype(np.float64), fits.df.clip(min=1)
        found |= fit_mixed(values, weights, df, spec.model, spec.contrasts, spec.primary)
        found["unit_variance"][np.isnan(fits.unit_variance)] = np.nan
        found["wald"][np.isnan(fits.wald)] = np.nan
    found["unit_variance"] = found["unit_variance"] / scale[:, None]
    found["wald"], found["rss"] = found["wald"] * scale, found["rss"] * scale
    return found, residuals
