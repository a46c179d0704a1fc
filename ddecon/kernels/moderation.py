"""Empirical Bayes moderation of variances (Smyth 2004)."""

import numpy as np
from scipy.special import digamma, polygamma

from ddecon.arrays import Floats

_FEWEST = 10
_TREND_DEGREE = 4


def moderate(variance: Floats, df: Floats, trend: Floats | None = None) -> tuple[Floats, Floats]:
    """Shrink variances towards a scaled inverse chi-squared prior fitted by the moments of their logs.

    With `trend`, the prior's scale is a smooth function of it. Returns the variances and their degrees of freedom.
    """
    if len(variance) < _FEWEST:
        return variance, df
    logs, sampling_variance = _unbiased_logs(variance, df)
    centre, parameters = _smoothed(logs, trend, trend)
    excess = np.sum((logs - centre) ** 2) / (len(logs) - parameters) - sampling_variance
    # The features together cannot lend more degrees of freedom than they have.
    prior_df = min(2 * _inverse_trigamma(excess), df.sum()) if excess > 1e-9 else df.sum()
    prior = np.exp(centre + digamma(prior_df / 2) - np.log(prior_df / 2))
    return (prior_df * prior + df * variance) / (prior_df + df), df + prior_df


def variance_trend(variance: Floats, df: Floats, level: Floats, at: Floats) -> Floats:
    """The geometric mean of the true variances, as a smooth function of the level."""
    return np.exp(_smoothed(_unbiased_logs(variance, df)[0], level, at)[0]) * np.ones(len(at))


def _unbiased_logs(variance: Floats, df: Floats) -> tuple[Floats, float]:
    """Estimates of the logs of the true variances, and their mean sampling variance."""
    halves = np.unique(df) / 2
    which = np.searchsorted(halves, df / 2)
    bias = digamma(halves) - np.log(halves)
    logs = np.log(np.maximum(variance, 1e-5 * np.median(variance))) - bias[which]
    return logs, float(polygamma(1, halves)[which].mean())


def _smoothed(values: Floats, level: Floats | None, at: Floats | None) -> tuple[Floats | float, int]:
    """A polynomial in the level's quantile, or the mean without a level; and its number of parameters."""
    if level is None or at is None or len(values) < 10 * _FEWEST:
        return float(values.mean()), 1
    # Such a polynomial is flat where features are few, as a natural spline would be.
    grid = np.linspace(0, 1, 21)
    quantiles = np.quantile(level, grid)

    def columns(points: Floats) -> Floats:
        return np.polynomial.legendre.legvander(np.interp(points, quantiles, 2 * grid - 1), _TREND_DEGREE)

    known = columns(level)
    coefficients = np.linalg.lstsq(known.T @ known, known.T @ values)[0]
    return (known if at is level else columns(at)) @ coefficients, _TREND_DEGREE + 1


def _inverse_trigamma(value: float) -> float:
    """Newton's method on 1/trigamma, which is convex and nearly linear."""
    root = 0.5 + 1 / value
    for _ in range(30):
        trigamma, slope = polygamma([1, 2], root)
        step = trigamma * (1 - trigamma / value) / slope
        root += step
        if abs(step) < 1e-13 * root:
            break
    return float(root)
