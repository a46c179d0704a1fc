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
    halves, which = np.unique(df / 2, return_inverse=True)
    logs = np.log(np.maximum(variance, 1e-5 * np.median(variance))) - (digamma(halves) - np.log(halves))[which]
    centre, parameters = logs.mean(), 1
    if trend is not None and len(variance) >= 10 * _FEWEST:
        # A polynomial in the quantile is flat where features are few, as a natural spline would be.
        grid = np.linspace(0, 1, 21)
        position = np.interp(trend, np.quantile(trend, grid), 2 * grid - 1)
        columns = np.polynomial.legendre.legvander(position, _TREND_DEGREE)
        centre, parameters = columns @ np.linalg.lstsq(columns, logs)[0], _TREND_DEGREE + 1
    excess = np.sum((logs - centre) ** 2) / (len(logs) - parameters) - polygamma(1, halves)[which].mean()
    # The features together cannot lend more degrees of freedom than they have.
    prior_df = min(2 * _inverse_trigamma(excess), df.sum()) if excess > 1e-9 else df.sum()
    prior = np.exp(centre + digamma(prior_df / 2) - np.log(prior_df / 2))
    return (prior_df * prior + df * variance) / (prior_df + df), df + prior_df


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
