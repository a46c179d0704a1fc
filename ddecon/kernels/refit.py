"""The part of the tests that needs the values again: fits under other weights, and sandwich variances."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddecon.arrays import Bools, Floats
from ddecon.kernels.count_weights import CountWeights
from ddecon.kernels.depth_bias import DepthBias
from ddecon.kernels.samples import RandomIntercept, SampleModel
from ddecon.kernels.sandwich import Sandwich

#: By row: `beta` and `unit_variance` for each term, `wald`, `rss` and `df`, as in `row_fits.RowFits`. A sandwich adds
#: its `ratio`, and REML its `term_df` and `joint_df`.
Estimates = dict[str, NDArray[Any]]
#: One basis lies in the span of another if no more than this is left of it.
_NESTED = 1e-10


@dataclass(frozen=True)
class Refit:
    """One regression to be tested."""

    model: SampleModel
    """Its basis spans the design and any factors."""
    contrasts: Floats
    """Terms × columns of the basis. The first `primary` are also tested jointly."""
    primary: int
    count_weights: CountWeights | None
    bias: DepthBias | None
    """What the libraries add to the values of counts."""
    reml: bool
    """Whether each feature estimates its own random intercept."""
    sandwich: Sandwich | None
    reweighted: bool
    """Whether the model's sample weights are not those under which the features were regressed before."""
    added: Floats | None = None
    """The columns that the model adds to that of the refit before it, where it can go on from that one's residuals."""

    @property
    def fits_complete_rows(self) -> bool:
        """Whether complete rows need a new fit, and not just their sandwich ratio."""
        return bool(self.reweighted or self.reml or self.count_weights)

    def after(self, earlier: "Refit") -> "Refit":
        """The refit that goes on from the residuals of an earlier one, if that one's model is nested in its own."""
        basis, smaller = self.model.basis, earlier.model.basis
        if self.fits_complete_rows or earlier.fits_complete_rows:
            return self
        coordinates = np.linalg.solve(basis.T @ basis, basis.T @ smaller)
        if np.linalg.norm(smaller - basis @ coordinates) > _NESTED:
            return self
        return replace(self, added=basis @ np.linalg.qr(coordinates, "complete")[0][:, smaller.shape[1] :])

    @cached_property
    def _joint_basis(self) -> Floats:
        return np.asarray(np.linalg.qr(self.contrasts[: self.primary].T)[0])

    def of_complete(self, coef: Floats, rss: Floats) -> Estimates:
        """The estimates for complete rows, from their coefficients on the basis."""
        joint = coef @ self._joint_basis
        return {
            "beta": coef @ self.contrasts.T,
            "unit_variance": np.tile(np.vecdot(self.contrasts, self.contrasts), (len(coef), 1)),
            "wald": np.vecdot(joint, joint),
            "rss": rss.astype(float),
            "df": np.full(len(coef), float(self.model.df)),
        }


def refit(block: Floats, refits: list[Refit], *, wanted: Bools, incomplete: Bools) -> tuple[None, Estimates]:
    """The estimates of each regression, under keys that start with its number.

    `ratio` has all the wanted rows. The rest have the incomplete ones, or all where the regression fits them all.
    """
    if not wanted.all():
        block, incomplete = block[wanted], incomplete[wanted]
    complete = block[~incomplete] if incomplete.any() else block
    centred, order = complete - complete[:, :1], np.argsort(np.argsort(incomplete, stable=True))
    found: Estimates = {}
    residuals: Floats = centred
    for number, spec in enumerate(refits):
        if spec.count_weights or spec.reml:
            values = spec.bias.removed(block) if spec.bias else block
            estimates = _own_fits(values, _count_weights(block, incomplete, spec), spec)
        else:
            estimates, residuals = _shared_fits(centred, residuals, spec)
            if incomplete.any():
                own = _own_fits(block[incomplete], None, spec)
                estimates = own | {name: np.concatenate([part, own[name]])[order] for name, part in estimates.items()}
        found |= {f"{number} {name}": values for name, values in estimates.items()}
    return None, found


def _shared_fits(rows: Floats, earlier_residuals: Floats, spec: Refit) -> tuple[Estimates, Floats]:
    """The estimates and residuals of complete rows, in the precision of their values."""
    if spec.added is None:
        whitened, basis = spec.model.whiten(rows), spec.model.basis
    else:
        whitened, basis = earlier_residuals, spec.added
    basis = basis.astype(rows.dtype, copy=False)
    coef = whitened @ basis
    residuals = np.dot(coef, basis.T)
    np.subtract(whitened, residuals, out=residuals)
    rss = np.vecdot(residuals, residuals)
    estimates = spec.of_complete(coef, rss) if spec.reweighted else {}
    if spec.sandwich:
        estimates["ratio"] = spec.sandwich.ratios(residuals, rss, complete=True)
    return estimates, residuals


def _count_weights(block: Floats, incomplete: Bools, spec: Refit) -> Floats | None:
    if spec.count_weights is None:
        return None
    values = spec.model.complete(block, incomplete)
    return spec.count_weights(values - spec.model.unwhiten(spec.model.residuals(values)))


def _own_fits(rows: Floats, weights: Floats | None, spec: Refit) -> Estimates:
    from ddecon.kernels.row_fits import fit_rows

    # A row is fitted with weights of mean 1, which the variance ratio of a random intercept refers to.
    scale = np.ones(len(rows))
    if weights is not None:
        scale = weights.mean(axis=1)
        weights /= scale[:, None]
    residuals = rows.astype(np.float64)
    fits = fit_rows(residuals, weights, spec.model.row_model, spec.contrasts, spec.primary)
    found: Estimates = {name: getattr(fits, name) for name in ("beta", "unit_variance", "wald", "rss", "df")}
    if spec.sandwich:
        complete = bool(np.all(fits.observed == spec.model.samples))
        found["ratio"] = spec.sandwich.ratios(residuals, fits.rss, complete=complete)
    if spec.reml:
        from ddecon.kernels.mixed import fit_mixed

        assert isinstance(spec.model, RandomIntercept)
        values, df = rows.astype(np.float64), fits.df.clip(min=1)
        found |= fit_mixed(values, weights, df, spec.model, spec.contrasts, spec.primary)
        found["unit_variance"][np.isnan(fits.unit_variance)] = np.nan
        found["wald"][np.isnan(fits.wald)] = np.nan
    found["unit_variance"] = found["unit_variance"] / scale[:, None]
    found["wald"], found["rss"] = found["wald"] * scale, found["rss"] * scale
    return found
