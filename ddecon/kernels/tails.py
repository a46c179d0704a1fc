"""Tail probabilities. Their logarithms are right even where the probability itself underflows."""

import numpy as np
from scipy import special

from ddecon.arrays import Floats

_SMALLEST = 1e-280


def two_sided(t: Floats, df: Floats) -> Floats:
    """P-values of t statistics."""
    return np.asarray(2 * (special.stdtr(df, -np.abs(t)) if np.isfinite(df).any() else special.ndtr(-np.abs(t))))


def log_t_tail(t: Floats, df: Floats) -> Floats:
    """log P(T > t) for Student's distribution."""
    tail = special.stdtr(df, -t)
    logs: Floats = np.log(np.maximum(tail, _SMALLEST))
    if (far := tail < _SMALLEST).any():
        a, x = df[far] / 2, df[far] / (df[far] + t[far] ** 2)
        # The incomplete beta function's continued fraction, which has all but converged after one term.
        front = a * np.log(x) + np.log1p(-x) / 2 - np.log(2 * a) - special.betaln(a, 0.5)
        logs[far] = front - np.log1p(-x * (a + 0.5) / (a + 1))
    return logs


def log_chi2_tail(statistic: float, df: float) -> float:
    """log P(χ² > statistic)."""
    a, x = df / 2, statistic / 2
    if not (tail := special.gammaincc(a, x)) < _SMALLEST:
        return float(np.log(tail))
    return float(a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a + (a - 1) / (x + 3 - a)))


def confidence_limits(beta: Floats, se: Floats, df: Floats) -> tuple[Floats, Floats]:
    """The ends of 95% intervals, from Student's distribution."""
    distinct, which = np.unique(df, return_inverse=True)
    half_width = se * special.stdtrit(np.minimum(distinct, 1e12), 0.975)[which].reshape(df.shape)
    return beta - half_width, beta + half_width
