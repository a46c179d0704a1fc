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


def by_tiles(block: Any, transform: Callable[[Floats], Floats], dtype: DTypeLike) -> Floats:
    """Transform a copy of a block, a few rows at a time, so that temporaries stay small."""
    values = np.empty(block.shape, dtype)
    step = max(1, _TILE_VALUES // max(block.shape[1], 1))
    for start in range(0, len(block), step):
        values[start : start + step] = transform(np.array(block[start : start + step], dtype))
    return values


def log2(values: Floats) -> Floats:
    """log₂(x + 1), with negative values taken as zero."""
    np.maximum(values, 0, out=values, where=values != -np.inf)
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


def varying(counts: Any) -> Bools:
    """The rows that say something about library sizes: neither constant nor infinite."""
    low, high = np.fmin.reduce(counts, axis=1), np.fmax.reduce(counts, axis=1)
    usable = np.isfinite(low) & np.isfinite(high)
    if (negative := low[usable & (low < 0)]).size:
        raise InputError(f"The logcpm transform needs counts, and the matrix has {negative[0]:g}.")
    return np.asarray(usable & (low < high))


def logcpm(values: Floats, libraries: Floats) -> Floats:
    """log₂ counts per million, with a prior count in proportion to library size. A constant row stays one."""
    # The first few samples clear most rows.
    constant = ~(np.fmin.reduce(values[:, :4], axis=1) < np.fmax.reduce(values[:, :4], axis=1))
    constant[constant] = np.fmin.reduce(values[constant], axis=1) == np.fmax.reduce(values[constant], axis=1)
    typical = libraries.mean()
    sizes = np.where(constant[:, None], typical, libraries) if constant.any() else libraries
    values *= typical / sizes
    values += PRIOR_COUNT
    values *= 1e6 / (typical + 2 * PRIOR_COUNT)
    return _logged(values)


def _logged(values: Floats) -> Floats:
    """A mask would halve the speed, so there is one only where it is needed."""
    masked = np.fmin.reduce(values, axis=None, initial=0) == -np.inf
    return np.log2(values, out=values, where=values != -np.inf if masked else True)


def tmm_factors(counts: Floats, totals: Floats) -> Floats:
    """Scaling factors by the trimmed mean of M-values (Robinson and Oshlack 2010), with geometric mean 1."""
    counts = np.asfortranarray(counts)  # each sample is taken in turn
    # The reference is the most typical sample. Square roots keep a few large counts from deciding that.
    upper = np.array([np.quantile(np.nan_to_num(column), 0.75) for column in counts.T]) / totals
    typical = np.abs(upper - upper.mean()).argmin() if np.median(upper) else np.nansum(np.sqrt(counts), 0).argmax()
    reference, size = counts[:, typical] / totals[typical], totals[typical]
    logs = np.zeros(len(totals))
    for sample, total in enumerate(totals):
        own, other = counts[:, sample] / total, reference
        if not (both := (own > 0) & (other > 0)).all():
            own, other = own[both], other[both]
        kept = np.flatnonzero(_central(own / other, 0.3) & _central(own * other, 0.05))
        own, other = own[kept], other[kept]
        variance = (1 - own) / (own * total) + (1 - other) / (other * size)
        if len(kept) and variance.all():
            logs[sample] = np.average(np.log2(own / other), weights=1 / variance)
    return np.asarray(np.exp2(logs - logs.mean()))


def _central(values: Floats, trim: float) -> Bools:
    """The values left when a share is cut from each end."""
    cut = int(len(values) * trim)
    if not cut:
        return np.ones(len(values), bool)
    ordered = np.sort(values)
    return np.asarray((values >= ordered[cut]) & (values <= ordered[-cut - 1]))
