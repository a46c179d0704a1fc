"""What scale a matrix is on, judged from a few of its rows."""

import logging

import numpy as np
import xarray as xr

from ddecon.arrays import Floats, Ints
from ddecon.engine.blocks import BlockResult, Blocks, take_rows
from ddecon.errors import InputError
from ddecon.options.matrix import TRANSFORMS

log = logging.getLogger(__name__)

#: The probe has this many runs of rows, evenly spaced, and no more than this many samples.
_RUNS, _RUN_ROWS, _MOST_SAMPLES = 6, 32, 400
#: No instrument measures 2 to the power of this.
_LARGEST_LOG = 45
#: Tests take fourth powers, which must stay within the range of a float64.
_SMALLEST_RANGE = 1e-60
#: Five doublings above zero on the scale of log₂(x + 1).
_SMALL_INTENSITY = 31
#: The median gene has fewer reads than this in any library.
_LARGE_INTENSITY = 10_000
_CHOICES = (
    "Choose with --transform (transform=): log2 for intensities and TPM, logcpm for counts, whole or fractional, "
    "logit for proportions, rank-normal for any, or none to use them as they are."
)


def probe_rows(features: int) -> Ints:
    """A few evenly spaced runs of rows, the same however the matrix is chunked."""
    starts = np.linspace(0, max(features - _RUN_ROWS, 0), _RUNS).astype(int)
    return np.unique((starts[:, None] + np.arange(_RUN_ROWS)).clip(max=features - 1))


def probe(y: xr.DataArray) -> Floats:
    """The values of those rows, without the rows that are constant or infinite."""
    values = take_rows(y.data, probe_rows(len(y)))[:, :: -(-y.shape[1] // _MOST_SAMPLES)].astype(float)
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    return np.asarray(values[np.isfinite(low) & np.isfinite(high) & (low < high)])


def detect(values: Floats) -> str:
    """Choose by what most rows are like, so that a few odd ones decide nothing."""
    if not len(values):
        return "none"
    low, high = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    if not _SMALLEST_RANGE < (typical := np.median(high - low)) < 1 / _SMALLEST_RANGE:
        raise InputError(
            f"The values vary by about {typical:.0e}, and their powers cannot be computed. Multiply the matrix by "
            "a constant that brings them nearer to 1."
        )
    if np.mean((low >= 0) & (high <= 1)) > 0.95:
        if np.mean((low > 0) | (high < 1)) > 0.5:
            log.warning(
                "The values lie in [0, 1] and are used as they are; for methylation beta values, "
                "consider --transform logit."
            )
        return "none"
    # Mass spectrometry gives whole numbers too, but large ones only. Dosages never pass 2.
    if _are_intensities(values):
        raise InputError(
            f"The values are large (they reach {high.max():,.0f}) and none is small, as for intensities and unlike "
            f"counts. {_CHOICES}"
        )
    if are_whole(values) and np.count_nonzero(high - low > 2) > max(1, 0.05 * len(values)):
        log.warning(
            "The values are whole numbers, so they are taken as counts and turned into log2 counts per "
            "million after library normalisation (TMM); --transform none keeps them as they are."
        )
        return "logcpm"
    if _unlogged(values):
        raise InputError(
            f"The values do not look log-transformed (they reach {high.max():,.0f}), and are not "
            f"whole-number counts. {_CHOICES}"
        )
    return "none"


def are_whole(values: Floats) -> bool:
    """Whether nearly all rows hold only whole numbers that are not negative."""
    low = np.fmin.reduce(values, axis=1)
    # Past 2²³ every float32 is whole.
    whole = ~(np.abs(values - np.round(values)) > 0).any(axis=1) & (low >= 0) & (low < 2**23)
    return bool(len(values) and whole.mean() > 0.95)


def _are_intensities(values: Floats) -> bool:
    """Whether the values are whole numbers, and too large to be counts."""
    positive = values[values > 0]
    if not are_whole(values) or not positive.size:
        return False
    return bool(np.median(positive) > _LARGE_INTENSITY and np.mean(positive < _SMALL_INTENSITY) < 0.001)


def look_logged(values: Floats) -> bool:
    """Whether the values are fractions on the scale of logarithms, and not proportions."""
    return bool(len(values) and 1 < np.nanmax(values) < _LARGEST_LOG and not are_whole(values))


def marked_transform(y: xr.DataArray, values: Floats) -> str | None:
    """The transform in a matrix's attributes, if it could have given these rows of it.

    xarray keeps attributes through arithmetic that undoes a transform. `transform_ceiling`, which a cleaned matrix
    has, is the highest mean of any feature on the transform's scale.
    """
    transform = y.attrs.get("transform")
    if transform not in TRANSFORMS[2:]:
        return None
    if not len(values):
        return str(transform)
    low, high = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    are_proportions = transform == "logit" and len(values) > 1 and np.mean((low >= 0) & (high <= 1)) > 0.95
    above_ceiling = np.nanmean(values, axis=1) > y.attrs.get("transform_ceiling", np.inf) + 1
    if are_proportions or np.mean(high > _LARGEST_LOG) >= 0.02 or above_ceiling.mean() > 0.1:
        return None
    return str(transform)


def zeros_are_missing(y: xr.DataArray, values: Floats) -> bool:
    """Whether zeros lie far below all other intensities, as where software writes 0 for "not detected".

    `values` is the probe. Only if it has no small values is the whole matrix looked at.
    """
    positive = values[values > 0]
    if not positive.size or np.mean(positive < _SMALL_INTENSITY) > 0.01:
        return False
    blocks = Blocks(y.data)
    (zeros, small, positives), _ = blocks.map_reduce("zeros", _count_small, tile=blocks.tile(1))
    if small > 0.001 * positives:
        return False
    if zeros:
        log.warning(
            f"{zeros:,} zeros ({zeros / y.size:.1%} of the values) lie far below all other intensities, so they "
            "are taken as missing values; --zeros values keeps them."
        )
    return True


def _count_small(block: Floats) -> BlockResult:
    positive = block > 0
    masks = (block <= 0, positive & (block < _SMALL_INTENSITY), positive)
    return np.array([np.count_nonzero(mask) for mask in masks]), {}


def _unlogged(values: Floats) -> bool:
    """Whether the higher rows are large and positive, vary with their level, and are skewed to the right."""
    mean = np.nanmean(values, axis=1)
    upper = values[mean >= np.median(mean)]
    level, sd = np.nanmean(upper, axis=1), np.nanstd(upper, axis=1)
    large = np.count_nonzero(np.nanmax(upper, axis=1) > 50) > max(1, 0.05 * len(upper))
    if not large or np.mean((upper < 0).mean(axis=1) < 0.25) < 0.7:
        return False
    variation = np.median(sd / np.maximum(level, 1e-300))
    skew = np.median(np.nanmean(((upper - level[:, None]) / sd[:, None]) ** 3, axis=1))
    # Few samples say little about skew; there, levels that span orders of magnitude show it.
    span = np.quantile(level, 0.9) > 3 * np.quantile(level, 0.1)
    return bool(variation > 0.12 and (skew > 0.5 or (span and (skew > 0.15 or values.shape[1] < 20))))
