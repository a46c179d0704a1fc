"""Each feature's own random intercept, by REML, with Satterthwaite's degrees of freedom.

With weights v and variance ratio λ, the normal matrix is A = Σ v z zᵀ − Σ_g c_g s_g s_gᵀ, where s_g = Σ v z within
group g, V_g = Σ v, and c_g = λ / (1 + λV_g). The restricted deviance, with σ² profiled out, is

    Σ_g log(1 + λV_g) + log det A + df · log rss        (Patterson and Thompson 1971; Bates et al. 2015).

Newton's method minimises it over log(1 + λV̄) for all rows at once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddecon.arrays import Floats, Ints
from ddecon.kernels.samples import RandomIntercept, indicators

_MOST_STEPS, _LONGEST_STEP, _TOLERANCE = 40, 1.5, 1e-8
#: The bound on log(1 + λV̄), for features that do not vary within the groups.
_LARGEST = 16.0
#: Keeps A invertible where a column has no observed sample.
_RIDGE = 1e-11
_TILE_VALUES = 1 << 19


@dataclass(frozen=True)
class _Moments:
    """Weighted sums of the design's columns and the values, which come last. The first axis is the row."""

    products: Floats
    group_sums: Floats
    group_weights: Floats
    df: Ints

    def __getitem__(self, rows: Ints) -> "_Moments":
        return _Moments(self.products[rows], self.group_sums[rows], self.group_weights[rows], self.df[rows])


@dataclass(frozen=True)
class _Fit:
    """The fit at one λ for each row. Slopes and curvatures are derivatives by λ."""

    coef: Floats
    covariance: Floats
    covariance_slope: Floats
    rss: Floats
    log_rss_slope: Floats
    deviance_slope: Floats
    deviance_curvature: Floats


def fit_mixed(
    values: Floats, weights: Floats | None, df: Ints, model: RandomIntercept, contrasts: Floats, primary: int
) -> dict[str, NDArray[Any]]:
    """Fit rows that may have missing values, and whose residual degrees of freedom are `df`.

    Returns by row `rss`, `beta`, `unit_variance` and `wald`, as `row_fits.RowFits` has them, with `term_df` for each
    contrast and `joint_df` for the first `primary` together.
    """
    weights = np.where(np.isnan(values), 0, model.root_weights**2 if weights is None else weights)
    step = max(1, _TILE_VALUES // model.basis.size)
    parts = []
    for start in range(0, max(len(values), 1), step):
        rows = slice(start, start + step)
        moments = _moments(values[rows], weights[rows], df[rows], model)
        ratio = _best_ratio(moments, model)
        parts.append(_tests(_fit(moments, ratio), ratio > 0, moments.df, contrasts, primary))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _moments(values: Floats, weights: Floats, df: Ints, model: RandomIntercept) -> _Moments:
    design, samples = model.row_model.design, model.samples
    members = indicators(model.groups)
    both = np.empty((samples, len(values), design.shape[1] + 1))
    both[:, :, :-1] = design[:, None, :]
    both[:, :, -1] = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True)).T
    weighted = both * weights.T[:, :, None]
    products = weighted.transpose(1, 2, 0) @ both.transpose(1, 0, 2)
    sums = (members @ weighted.reshape(samples, -1)).reshape(members.shape[0], *both.shape[1:])
    return _Moments(products, np.ascontiguousarray(sums.transpose(1, 0, 2)), (members @ weights.T).T, df)


def _fit(moments: _Moments, ratio: Floats) -> _Fit:
    sums, weights = moments.group_sums, moments.group_weights
    kept = 1 / (1 + ratio[:, None] * weights)

    def summed(multipliers: Floats) -> Floats:
        return np.asarray((sums * multipliers[:, :, None]).mT @ sums)

    normal = moments.products - summed(ratio[:, None] * kept)
    slope, curvature = -summed(kept**2), summed(2 * weights * kept**3)
    covariance = np.linalg.inv(normal[:, :-1, :-1] + _RIDGE * np.eye(normal.shape[1] - 1))
    coef = covariance @ normal[:, :-1, -1:]
    # A quadratic form in this vector is one in the residuals.
    residual = np.concatenate([-coef, np.ones((len(coef), 1, 1))], axis=1)
    rss, rss_slope, rss_curvature = (
        (residual.mT @ matrix @ residual)[:, 0, 0] for matrix in (normal, slope, curvature)
    )
    rss = np.maximum(rss, _RIDGE * moments.products[:, -1, -1] + 1e-100)
    pull = (slope @ residual)[:, :-1]
    rss_curvature = rss_curvature - 2 * (pull.mT @ covariance @ pull)[:, 0, 0]
    change = covariance @ slope[:, :-1, :-1]
    log_rss_slope = rss_slope / rss
    deviance_slope = np.sum(weights * kept, axis=1) + np.einsum("rii->r", change) + moments.df * log_rss_slope
    deviance_curvature = (
        -np.sum((weights * kept) ** 2, axis=1)
        + np.einsum("rij,rij->r", covariance, curvature[:, :-1, :-1])
        - np.einsum("rij,rji->r", change, change)
        + moments.df * (rss_curvature / rss - log_rss_slope**2)
    )
    return _Fit(coef[:, :, 0], covariance, -change @ covariance, rss, log_rss_slope, deviance_slope, deviance_curvature)


def _best_ratio(moments: _Moments, model: RandomIntercept) -> Floats:
    """Newton's method from the shared λ. A step that leaves the bracket around the minimum is a bisection instead."""
    typical = model.group_weights.mean()
    position = np.full(len(moments.df), np.log1p(model.variance_ratio * typical))
    low, high = np.full(len(position), -np.inf), np.full(len(position), np.inf)
    active = np.arange(len(position))
    for _ in range(_MOST_STEPS):
        here = position[active]
        fit, speed = _fit(moments[active], np.expm1(here) / typical), np.exp(here) / typical
        slope = fit.deviance_slope * speed
        curvature = np.maximum(fit.deviance_curvature * speed**2 + slope, 1e-8)
        low[active], high[active] = np.where(slope < 0, here, low[active]), np.where(slope > 0, here, high[active])
        target = (here - np.clip(slope / curvature, -_LONGEST_STEP, _LONGEST_STEP)).clip(0, _LARGEST)
        outside = (target < low[active]) | (target > high[active])
        target[outside] = (low[active][outside] + high[active][outside]) / 2
        position[active] = target
        active = active[np.abs(target - here) > _TOLERANCE**0.5]  # the error left is about the last step's square
        if not len(active):
            break
    return np.asarray(np.expm1(position) / typical)


def _tests(fit: _Fit, interior: NDArray[Any], df: Ints, contrasts: Floats, primary: int) -> dict[str, NDArray[Any]]:
    covariance, slope = (contrasts @ matrix @ contrasts.T for matrix in (fit.covariance, fit.covariance_slope))
    beta = fit.coef @ contrasts.T
    # At λ = 0 the estimate of λ is taken as exact, as lmerTest does.
    curved = interior & (fit.deviance_curvature > 0)
    uncertainty = np.divide(1, fit.deviance_curvature, out=np.zeros(len(df)), where=curved)

    def satterthwaite(variance: Floats, variance_slope: Floats) -> Floats:
        log_slope = variance_slope / variance + fit.log_rss_slope[:, None]
        return np.asarray(1 / (1 / df[:, None] + log_slope**2 * uncertainty[:, None]))

    unit_variance = np.einsum("rii->ri", covariance)
    # The joint test averages over the principal axes of its estimates (Fai and Cornelius 1996).
    variances, axes = np.linalg.eigh(covariance[:, :primary, :primary])
    axis_df = satterthwaite(variances, np.einsum("rij,rij->rj", axes, slope[:, :primary, :primary] @ axes))
    mean_f = np.mean(axis_df / (axis_df - 2).clip(min=1e-9), axis=1)
    return {
        "rss": fit.rss,
        "beta": beta,
        "unit_variance": unit_variance,
        "wald": np.sum((beta[:, None, :primary] @ axes)[:, 0] ** 2 / variances, axis=1),
        "term_df": satterthwaite(unit_variance, np.einsum("rii->ri", slope)),
        "joint_df": 2 * mean_f / (mean_f - 1),
    }
