"""Using a fit on a matrix: cleaning it, and scoring samples on the factors."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blas import blas_threads, single_threaded_task
from ddecon.engine.blocks import BlockResult, Blocks, map_rows, take_columns
from ddecon.errors import InputError, listed
from ddecon.factors.frozen import FIT_AGAIN, as_fit
from ddecon.factors.matching import Match
from ddecon.factors.new_covariates import covariates_of
from ddecon.factors.scores import estimated
from ddecon.io.labels import oriented
from ddecon.io.paths import Location
from ddecon.kernels import batches
from ddecon.options.adjust import AdjustOptions, ScoreOptions
from ddecon.prepare.matrix import Analysis, sample_table

log = logging.getLogger(__name__)

#: With less than this share of the fit's features, a matrix is most likely a selection by the results.
_FEWEST_FEATURES = 0.1


@Analysis(AdjustOptions)
def adjust(y: xr.DataArray, fit: xr.Dataset | Location, options: AdjustOptions) -> xr.DataArray:
    """The matrix without a fit's hidden factors and known covariates, for plots, clustering and prediction.

    The effects of the primary variable stay, and so do the factors that the fit takes as part of the response.
    The matrix may hold any of the fit's features and samples, and new samples, whose factors are estimated.
    Tests belong in `fit`, since tests on a cleaned matrix are too confident.

    Parameters
    ----------
    fit : Dataset or path
        The result of `ddecon.fit`, or the output folder of `ddecon fit`.

    Returns
    -------
    DataArray
        Lazy, on the scale of the fit's transform. A DataArray keeps the order of its dimensions, and any other
        matrix comes as features × samples. Features that the fit has no effects for are only transformed.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(40, 500)
    >>> fit = ddecon.fit(y, "x", method="dsva", n_factors=2)
    >>> clean = ddecon.adjust(y, fit)
    >>> bool(clean.var("sample").mean() < y.var("sample").mean())
    True
    >>> ddecon.adjust(y[:50, :3], fit).shape
    (50, 3)
    """
    fit = as_fit(fit)
    match = Match.of(y, fit, need_ids=not options.blind)
    model = match.model
    removed = model.removed(options.keep or ())
    with blas_threads(1):
        match = _cleanable(match, removed, options).on_scale(as_new=options.blind)
        if not options.blind:
            match.check_samples()
        if not model.complete and (removed & model.is_covariate).any():
            match = replace(match, model=model.completed(match.in_fit_order().data))
        if options.blind:
            match = replace(match, model=match.model.for_prediction())
        if options.equalise:
            values = _equalised(match, removed, options.equalise)
        else:
            values = _without(match, removed, _regressors(match, removed, blind=options.blind))
    clean = match.y.copy(deep=False, data=values)
    if fit.attrs["transform"] in ("log2", "logcpm"):
        clean = clean.assign_attrs(transform_ceiling=float(fit["mean"].max()))
    return oriented(clean, y.dims)


@Analysis(ScoreOptions)
def score(y: xr.DataArray, fit: xr.Dataset | Location, options: ScoreOptions) -> xr.DataArray:
    """The hidden factors of samples whose labels need not be known.

    Each sample is regressed on the fit's loadings and on its effects of the design, over the features that it has,
    so that its response to the primary variable is not taken for a factor. No other sample bears on the result.

    Parameters
    ----------
    fit : Dataset or path
        The result of `ddecon.fit`, or the output folder of `ddecon fit`.

    Returns
    -------
    DataArray
        Samples × factors, in the units of the fit's `factors`.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(50, 500)
    >>> fit = ddecon.fit(y[:, 5:], "x", n_factors=2)
    >>> ddecon.score(y[:, :5], fit).shape
    (5, 2)
    """
    fit = as_fit(fit)
    match = Match.of(y, fit, need_ids=False)
    used = np.count_nonzero(match.model.weight)
    if used < _FEWEST_FEATURES * np.count_nonzero(fit["weight"] > 0) and not options.partial:
        raise InputError(
            f"The matrix has only {used:,} of the fit's features. Score the whole matrix, or use --partial "
            "(partial=True) if the others were not measured."
        )
    if match.features_lacking:
        log.warning(
            f"The matrix lacks {match.features_lacking:,} of the fit's features. The scores rest on the others, and "
            "so differ from those that the whole matrix would give."
        )
    with blas_threads(1):
        match = match.on_scale(as_new=True)
        scores = estimated(match.y.data, match.model, np.ones(len(match.model.terms), bool))
    if (failed := np.isnan(scores).any(axis=1)).any():
        log.warning(f"Too few values to be scored, and so all missing: {listed(match.y.indexes['sample'][failed])}.")
    coords = {"sample": match.y.indexes["sample"], "factor": fit.indexes["factor"]}
    return xr.DataArray(scores[:, match.model.is_factor], coords, ("sample", "factor"), "factors")


def _cleanable(match: Match, removed: Bools, options: AdjustOptions) -> Match:
    """The samples whose result depends on nothing that the matrix or the fit lacks."""
    if not match.model.complete and (removed & match.model.is_covariate).any():
        reason = FIT_AGAIN
        if "sigma" in match.fit.data_vars:
            reason = (
                "the fit has too many levels to have kept their effects. Give all its samples and select from the "
                "result, or name its covariates in --keep"
            )
        match = match.without_new(reason)
        if not match.has_all_samples:
            raise InputError(f"The matrix has only some of the fit's samples, and {reason}.")
    if options.equalise:
        match = match.without_new("variances are equalised among the fit's own samples")
        if match.features_lacking or not match.has_all_samples:
            raise InputError(
                "Equalising variances pools all the fit's features and samples, and the matrix has only some. "
                "Give the whole matrix, and select from the result."
            )
    if match.features_lacking and not options.partial and (removed.any() or match.fit.attrs["transform"] == "logcpm"):
        reason = (
            f"the matrix lacks {match.features_lacking:,} of the fit's features, from which their factors would be "
            "estimated. Clean the whole matrix and select from the result, or use --partial (partial=True) if those "
            "features were not measured"
        )
        if options.blind:
            raise InputError(f"Blind cleaning takes every sample as new, and {reason}.")
        match = match.without_new(reason)
    return match


def _regressors(match: Match, removed: Bools, *, blind: bool) -> Floats:
    """Samples × regressors: the fit's own for its samples, and estimates for the others."""
    model, values = match.model, match.y.data
    regressors = model.regressors[match.columns]
    new = np.flatnonzero((match.columns < 0) | blind)
    if not len(new) or not removed.any():
        return regressors
    if len(new) < len(regressors):
        values = take_columns(values, new)
    if blind:
        regressors[new] = estimated(values, model, ~model.is_primary)
    else:
        samples = sample_table(match.y).iloc[new]
        log.warning(
            f"{len(new):,} samples are not in the fit, so their factors are estimated: {listed(samples.index)}."
        )
        known = covariates_of(samples, match.fit, model)
        regressors[new] = estimated(values, model, np.ones(len(removed), bool), known)
    if (failed := np.isnan(regressors).any(axis=1)).any():
        log.warning(f"Too few values to be cleaned, and so all missing: {listed(match.y.indexes['sample'][failed])}.")
    return regressors


def _without(match: Match, removed: Bools, regressors: Floats) -> Any:
    dtype = _float_type(match.y)
    model = match.model.without_factors(match.model.is_factor & ~removed)
    effects = np.nan_to_num(model.effects[:, removed]).astype(dtype)
    offsets = (regressors - match.model.origin())[:, removed].T.astype(dtype)
    return map_rows(match.y.data, partial(_subtract, regressors=offsets), effects, dtype=dtype)


def _subtract(block: Floats, effects: Floats, regressors: Floats) -> Floats:
    with single_threaded_task():
        fitted = effects @ regressors
    return np.subtract(block, fitted, out=fitted)


def _equalised(match: Match, removed: Bools, name: str) -> Any:
    """One pass for the priors. Each block then finds its own features' shifts and scales."""
    model = match.model.without_factors(match.model.is_factor & ~removed)
    is_batch = model.columns_of(name, "equalise") & model.is_covariate
    levels = model.levels(is_batch) if is_batch.any() else None
    if levels is None or not removed[is_batch].all():
        raise InputError(
            f"equalise needs a categorical covariate of the fit that is not kept, and {name!r} is not one. "
            f"Batches that are numbered are declared as C({name})."
        )
    if np.bincount(levels).min() < 2:
        raise InputError(f"A level of {name!r} has a single sample, and so no variance. Merge it, or leave it out.")
    effects = np.column_stack([model.level, model.effects[:, ~is_batch]])
    regressors = np.column_stack([np.ones(len(levels)), model.regressors[:, ~is_batch]])[match.columns]
    removal = np.nan_to_num(model.effects * removed)[:, ~is_batch]
    removal = np.column_stack([-removal @ model.origin()[~is_batch], removal])
    shared = {"regressors": regressors, "batch": levels[match.columns]}
    priors = np.where(model.weight[:, None] > 0, effects, np.nan)
    sums, _ = Blocks(match.y.data).map_reduce("batches", _batch_sums, *shared.values(), effects=priors)
    if sums[0, 0] < 3:
        raise InputError(f"Fewer than three features vary within every level of {name!r}.")
    kernel = partial(_equalise, **shared, sums=sums)
    return map_rows(match.y.data, kernel, effects, removal, dtype=_float_type(match.y))


def _equalise(block: Floats, effects: Floats, removed: Floats, regressors: Floats, batch: Ints, sums: Floats) -> Floats:
    # Whoever computes the lazy matrix runs blocks side by side, and has set no limit on BLAS threads.
    with single_threaded_task():
        return batches.equalised(block, effects, removed, regressors, batch, sums)


def _batch_sums(block: Floats, regressors: Floats, batch: Ints, effects: Floats) -> BlockResult:
    return batches.Moments.of(block, effects, regressors, batch).sums(), {}


def _float_type(y: xr.DataArray) -> type[np.floating[Any]]:
    return np.float32 if y.dtype == np.float32 else np.float64
