"""Transforms of features × samples, in place. Missing values stay missing, and infinite ones infinite."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ddecon.arrays import Bools, Floats
from ddecon.errors import InputError

_TILE_VALUES = 1 << 17
PRIOR_COUNT = 2.0
#: Proportions are moved this far inside [0, 1] before their logit is taken.
LOGIT_MARGIN = 1e-4


def by_tiles(block: Any, *by_feature: Any, transform: Callable[..., Floats], dtype: DTypeLike) -> Floats:
    """Transform a copy of a block, a few rows at a time, so that temporaries stay small."""
    values = np.empty(block.shape, dtype)
    step = max(1, _TILE_VALUES // max(block.shape[1], 1))
    for start in range(0, len(block), step):
        rows = slice(start, start + step)
        values[rows] = transform(np.array(block[rows], dtype), *(own[rows] for own in by_feature))
    return values


def without_zeros(values: Floats) -> Floats:
    """Zeros as missing values."""
    values[values == 0] = np.nan
    return values


def log2(values: Floats, zeros_missing: bool = False) -> Floats:
    """log₂(x + 1), with negative values taken as zero."""
    np.maximum(values, 0, out=values, where=values != -np.inf)
    if zeros_missing:
        without_zeros(values)
    values += 1
    return _logged(values)


def logit(values: Floats) -> Floats:
    """M-values, log₂(x / (1 − x))."""
    finite = np.isfinite(values)
    if (outside := finite & (np.abs(values - 0.5) > 0.5 + 1e-6)).any():
        raise InputError(
            f"The logit transform needs values from 0 to 1, and the matrix has {values[outside][0]:g}. "
            "Divide percentages by 100; M-values need no transform."
        )
    inside = values.clip(LOGIT_MARGIN, 1 - LOGIT_MARGIN)
    np.log2(inside / (1 - inside), out=values, where=finite)
    return values


def rank_normal(values: Floats) -> Floats:
    """Within each feature, the normal quantile of rank / (n + 1). Ties share their mean rank."""
    from scipy.special import ndtri

    order = np.argsort(values, axis=1)
    ranked = np.take_along_axis(values, order, axis=1)
    place = np.arange(values.shape[1], dtype=np.int32)
    new = np.ones(values.shape, bool)
    np.not_equal(ranked[:, 1:], ranked[:, :-1], out=new[:, 1:])
    first = np.maximum.accumulate(np.where(new, place, 0), axis=1)
    last = np.minimum.accumulate(np.where(np.roll(new, -1, axis=1), place, len(place))[:, ::-1], axis=1)[:, ::-1]
    observed = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    scores = ndtri((first + last + 2) / (2 * (observed + 1)))
    np.put_along_axis(values, order, np.where(np.isfinite(ranked), scores, ranked), axis=1)
    return values


def are_counts(counts: Any) -> Bools:
    """The rows that say something about library sizes.

    Not those that are all zero or hold an infinite value, nor placeholders: n Poisson counts near v are all equal
    with a probability of about (2πv)^(−(n − 1)/2), and a constant row for which that is below 10⁻⁸ is not counts.
    """
    low, high = np.fmin.reduce(counts, axis=1), np.fmax.reduce(counts, axis=1)
    finite = np.isfinite(low) & np.isfinite(high)
    if (negative := low[finite & (low < 0)]).size:
        raise InputError(f"The logcpm transform needs counts, and the matrix has {negative[0]:g}.")
    surprise = (counts.shape[1] - 1) / 2 * np.log10(2 * np.pi * np.where(finite, high, 1).clip(min=1))
    placeholder = (low == high) & (surprise > 8)
    return np.asarray(finite & (high > 0) & ~placeholder)


def logcpm(values: Floats, scaled: Bools, libraries: Floats, mean_library: float) -> Floats:
    """log₂ counts per million, with a prior count in proportion to library size, as in edgeR's `cpm`.

    Rows that are not `scaled` are divided by the mean library size, so that a constant row stays constant.
    """
    unscaled = values[~scaled]
    values *= mean_library / libraries
    values[~scaled] = unscaled
    values += PRIOR_COUNT
    values *= 1e6 / (mean_library + 2 * PRIOR_COUNT)
    return _logged(values)


def _logged(values: Floats) -> Floats:
    """A mask would halve the speed, so there is one only where it is needed."""
    masked = np.fmin.reduce(values, axis=None, initial=0) == -np.inf
    return np.log2(values, out=values, where=values != -np.inf if masked else True)


def tmm_reference(counts: Floats, totals: Floats) -> int:
    """The sample whose upper quartile, as a share of its total, is nearest to the mean of all."""
    # Sorting is several times as quick as np.quantile. Missing counts are taken as zeros.
    below, fraction = divmod(0.75 * (len(counts) - 1), 1)
    pairs = np.array([np.sort(np.fmax(column, 0))[[int(below), int(np.ceil(below + fraction))]] for column in counts.T])
    upper = pairs.astype(float) @ [1 - fraction, fraction] / totals
    if np.median(upper) > 0:
        return int(np.abs(upper - upper.mean()).argmin())
    # Sparse counts have no upper quartile. Square roots keep a few large counts from deciding.
    return int(np.nansum(np.sqrt(counts), axis=0).argmax())


def tmm_factors(counts: Floats, totals: Floats, reference: Floats, reference_total: float) -> Floats:
    """Each sample's scaling factor against a reference, by the trimmed mean of M-values (Robinson and Oshlack 2010).

    With p and q a feature's shares of the sample and of the reference, M = log₂(p / q) and A = log₂(pq) / 2. The
    outer 30% of M and 5% of A are left out, and the rest of M is averaged with weights 1 / var(M).
    """
    expressed = reference > 0
    reference_share = reference[expressed].astype(float) / reference_total
    reference_log = np.log2(reference_share)
    log_factors = np.zeros(len(totals))
    for sample, total in enumerate(totals):
        p, q, log_q = counts[:, sample][expressed].astype(float) / total, reference_share, reference_log
        both = p > 0
        if not both.all():
            p, q, log_q = p[both], q[both], log_q[both]
        m, a = np.log2(p / q), np.log2(p) + log_q
        kept = np.flatnonzero(_central(m, 0.3) & _central(a, 0.05))
        p, q = p[kept], q[kept]
        variance = (1 - p) / (p * total) + (1 - q) / (q * reference_total)
        if len(kept) and variance.all():
            log_factors[sample] = np.average(m[kept], weights=1 / variance)
    return np.exp2(log_factors)


def _central(values: Floats, trim: float) -> Bools:
    """The values left when a share is cut from each end. Ties stay or go together, by their average rank."""
    cut = int(len(values) * trim)
    if not cut:
        return np.ones(len(values), bool)
    ordered = np.sort(values)
    low, high = ordered[cut], ordered[-cut - 1]
    central = (values >= low) & (values <= high)
    for edge in (low, high):
        rank = (ordered.searchsorted(edge, "left") + 1 + ordered.searchsorted(edge, "right")) / 2
        if not cut + 1 <= rank <= len(values) - cut:
            central &= values != edge
    return np.asarray(central)
