"""Tail probabilities. Their logarithms are right even where the probability itself underflows."""

import numpy as np
from scipy import special

from ddecon.arrays import Floats

_SMALLEST = 1e-280
#: Many statistics with the same degrees of freedom share a table with this many knots, up to this size.
_KNOTS, _LARGEST_TABULATED = 1024, 20.0


def two_sided(t: Floats, df: Floats) -> Floats:
    """P-values of t statistics."""
    if not np.isfinite(df).any():
        return np.asarray(2 * special.ndtr(-np.abs(t)))
    size, df = np.broadcast_arrays(np.abs(t), df)
    common_df = float(np.nanmax(df))
    common = (df == common_df) & (size < _LARGEST_TABULATED)
    if np.count_nonzero(common) < 4 * _KNOTS or not np.isfinite(common_df):
        return np.asarray(2 * special.stdtr(df, -size))
    tail = _interpolated_tail(np.where(common, size, 0), common_df)
    tail[~common] = special.stdtr(df[~common], -size[~common])
    return 2 * tail


def _interpolated_tail(t: Floats, df: float) -> Floats:
    """P(T > t) to ten digits, at a fifth of the cost: its log is interpolated by cubic Hermite pieces in log(1 + t)."""
    knots, step = np.linspace(0, np.log1p(_LARGEST_TABULATED), _KNOTS, retstep=True)
    at = np.expm1(knots)
    value = np.log(special.stdtr(df, -at))
    log_density = -(df + 1) / 2 * np.log1p(at**2 / df) - np.log(df) / 2 - special.betaln(df / 2, 0.5)
    slope = -np.exp(log_density - value) * (1 + at) * step
    rise = np.diff(value)
    quadratic, cubic = 3 * rise - 2 * slope[:-1] - slope[1:], slope[:-1] + slope[1:] - 2 * rise
    position = np.log1p(t) / step
    piece = np.minimum(position.astype(int), _KNOTS - 2)
    x = position - piece
    return np.asarray(np.exp(value[piece] + x * (slope[piece] + x * (quadratic[piece] + x * cubic[piece]))))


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
    distinct = np.unique(df)
    half_width = se * special.stdtrit(np.minimum(distinct, 1e12), 0.975)[np.searchsorted(distinct, df)]
    return beta - half_width, beta + half_width
