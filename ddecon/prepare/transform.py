"""Bring a matrix to a scale on which linear models hold: lazily, and only once."""

import logging
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import BlockResult, Blocks, map_rows, take_rows
from ddecon.errors import InputError, check_choice, listed
from ddecon.io.labels import relabelled
from ddecon.kernels import transforms
from ddecon.prepare.matrix import as_matrix

log = logging.getLogger(__name__)

TRANSFORMS = ("auto", "none", "log2", "logcpm", "logit", "rank-normal")
_KERNELS = {"log2": transforms.log2, "logit": transforms.logit, "rank-normal": transforms.rank_normal}

#: `auto` looks at this many runs of rows, evenly spaced, and at no more than this many samples.
_RUNS, _RUN_ROWS, _MOST_SAMPLES = 6, 32, 400
#: Library normalisation uses every k-th feature where the matrix has more values than this.
_TMM_VALUES = 20_000_000
#: A feature is expressed in a sample that would have this many reads of it at the median library size.
_ENOUGH_READS = 10


def transformed(y: xr.DataArray, transform: str = "auto") -> xr.DataArray:
    """The matrix as features × samples after a transform, which `attrs["transform"]` records.

    `auto` takes whole-number counts to `logcpm`, refuses other unlogged values, and leaves the rest alone. A
    matrix that has had a transform is not given a second, except that any may be rank-normalised.
    """
    check_choice("transform", transform, TRANSFORMS)
    y = as_matrix(y)
    done = y.attrs.get("transform")
    if done in TRANSFORMS[1:] and transform in ("auto", "none", done):
        return y
    if done in TRANSFORMS[2:] and transform != "rank-normal":
        raise InputError(f"The matrix has already had the {done} transform. Leave out --transform {transform}.")
    if transform == "auto":
        transform = _detect(_sample(y))
    if transform == "none":
        return y.assign_attrs(transform="none")
    if transform == "log2" and (_sample(y) < 0).any():
        log.warning("Negative values are taken as 0 by the log2 transform, which is log2(x + 1).")
    kernel: Any = _KERNELS.get(transform)
    if transform == "logcpm":
        blocks = Blocks(y.data)
        libraries = _libraries(y, blocks)
        y = relabelled(y, y.data, low_count=("feature", _low_counts(blocks, libraries)))
        kernel = partial(transforms.logcpm, libraries=libraries)
    dtype = np.float32 if y.dtype == np.float32 else np.float64
    values = map_rows(y.data, partial(transforms.by_tiles, transform=kernel, dtype=dtype), dtype=dtype)
    return y.copy(deep=False, data=values).assign_attrs(transform=transform)


def _sample(y: xr.DataArray) -> Floats:
    """The same few rows however the matrix is chunked, without those that are constant or infinite."""
    starts = np.linspace(0, max(len(y) - _RUN_ROWS, 0), _RUNS).astype(int)
    rows = np.unique((starts[:, None] + np.arange(_RUN_ROWS)).clip(max=len(y) - 1))
    values = take_rows(y.data, rows)[:, :: -(-y.shape[1] // _MOST_SAMPLES)].astype(float)
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    return np.asarray(values[np.isfinite(low) & np.isfinite(high) & (low < high)])


def _detect(values: Floats) -> str:
    """Choose by what most rows are like, so that a few odd ones decide nothing."""
    if not len(values):
        return "none"
    low, high = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    if np.mean((low >= 0) & (high <= 1)) > 0.95:
        if np.mean((low > 0) | (high < 1)) > 0.5:
            log.warning(
                "The values lie in [0, 1] and are used as they are; for methylation beta values, "
                "consider --transform logit."
            )
        return "none"
    # Past 2²³ every float32 is whole, and dosages never pass 2.
    whole = ~(np.abs(values - np.round(values)) > 0).any(axis=1) & (low >= 0) & (low < 2**23)
    if whole.mean() > 0.95 and np.count_nonzero(high - low > 2) > max(1, 0.05 * len(values)):
        log.warning(
            "The values are whole numbers, so they are taken as counts and turned into log2 counts per "
            "million after library normalisation (TMM); --transform none keeps them as they are."
        )
        return "logcpm"
    if _unlogged(values):
        raise InputError(
            f"The values do not look log-transformed (they reach {high.max():,.0f}), and are not "
            "whole-number counts. Choose with --transform (transform=): log2 for intensities and TPM, "
            "logcpm for fractional counts, logit for proportions, rank-normal for any, or none to use "
            "them as they are."
        )
    return "none"


def _unlogged(values: Floats) -> bool:
    """Whether the higher rows are large and positive, vary with their level, and lean to the right."""
    mean = np.nanmean(values, axis=1)
    upper = values[mean >= np.median(mean)]
    level, spread = np.nanmean(upper, axis=1), np.nanstd(upper, axis=1)
    large = np.count_nonzero(np.nanmax(upper, axis=1) > 50) > max(1, 0.05 * len(upper))
    if not large or np.mean((upper < 0).mean(axis=1) < 0.25) < 0.7:
        return False
    variation = np.median(spread / np.maximum(level, 1e-300))
    skew = np.median(np.nanmean(((upper - level[:, None]) / spread[:, None]) ** 3, axis=1))
    # Few samples say little about skew; there, levels that span orders of magnitude show it.
    span = np.quantile(level, 0.9) > 3 * np.quantile(level, 0.1)
    return bool(variation > 0.12 and (skew > 0.5 or (span and (skew > 0.15 or values.shape[1] < 20))))


def _libraries(y: xr.DataArray, blocks: Blocks) -> Floats:
    """Each sample's total count, times its TMM factor."""
    chosen = np.arange(len(y)) % -(-y.size // _TMM_VALUES) == 0
    totals, kept = blocks.map_reduce("library sizes", _count, chosen=chosen)
    if not totals.all():
        raise InputError(
            f"These samples have no counts: {listed(y.indexes['sample'][totals == 0])}. "
            "Remove them from the sample table."
        )
    factors = transforms.tmm_factors(kept["counts"], totals) if len(kept["counts"]) else 1.0
    return np.asarray(totals * factors)


def _count(block: Floats, chosen: Bools) -> BlockResult:
    usable = transforms.varying(block)
    totals = np.sum(block, axis=0, dtype=float, where=usable[:, None] & (block == block))
    return totals, {"counts": block[usable & chosen].astype(np.float32)}


def _low_counts(blocks: Blocks, libraries: Floats) -> Bools:
    """The features that are expressed in fewer than two samples, or in fewer than one in twenty."""
    enough = _ENOUGH_READS * libraries / np.median(libraries)
    expressed = blocks.map_reduce("low counts", _expressed, enough)[1]["samples"]
    return np.asarray(expressed < max(2, len(libraries) / 20))


def _expressed(block: Floats, enough: Floats) -> BlockResult:
    return None, {"samples": np.count_nonzero(block >= enough, axis=1)}
