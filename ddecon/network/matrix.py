"""A matrix as the pathway analyses take it: its transform, its covariates, and the hidden factors of its features."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blocks import take_rows
from ddecon.engine.context import stage
from ddecon.errors import InputError, listed
from ddecon.factors.fit import fit
from ddecon.factors.noise import Pilot
from ddecon.factors.repeats import check_groupings
from ddecon.factors.stored import checked_fit
from ddecon.io.store import open_result
from ddecon.kernels.samples import SampleModel
from ddecon.network.covariates import Covariates, as_term, formulas, known_covariates, repeats_remedy
from ddecon.network.nodes import FEWEST_SAMPLES, screen
from ddecon.options.fit import FitOptions
from ddecon.options.pathway import PathwayOptions
from ddecon.prepare.matrix import sample_table, take_samples
from ddecon.prepare.transform import transformed

log = logging.getLogger(__name__)

#: With fewer other features than this, a matrix gives neither hidden factors nor random features to compare with.
FEWEST_FEATURES = 100
#: The coordinates along `sample` in which adjusted data keeps its factors are this and a number.
FACTOR_PREFIX = "hidden_factor_"
_LARGEST_LOG = 30
_PILOT_ROWS = 500
_FEWEST_DF = 3


@dataclass(frozen=True)
class Rows:
    """The matrix, less the samples that lack a covariate, and some of its rows in memory."""

    y: xr.DataArray
    """Its attribute `transform` is the one that `values` have had."""
    whole: bool
    """Whether `y` has had it too, so that other rows can be compared with these."""
    values: Floats
    covariates: Covariates


def read_with_covariates(
    y: xr.DataArray, rows: Ints, others: Bools, options: PathwayOptions, hidden: Any, *, whole: bool = False
) -> Rows:
    """Read some rows, and find the covariates. `hidden` is the option's default.

    Hidden factors come from the features that `others` marks. No other row is read unless factors or library
    sizes need it, or the values leave doubt whether they are logged.
    """
    given = hidden if options.hidden is None else options.hidden
    saved = _saved_fit(given) if options.hidden_is_fit else None
    covariates = covariates_of(y, options, saved)
    if len(covariates.samples) < FEWEST_SAMPLES:
        raise InputError(
            f"A pathway needs at least {FEWEST_SAMPLES} samples, and the matrix has {len(covariates.samples)}."
        )
    enough = others.sum() >= FEWEST_FEATURES
    wanted = saved is None and given != 0
    if wanted and not enough and "auto" not in (given, hidden):
        raise InputError(
            f"Hidden factors (--hidden) come from the features outside the pathway, and need {FEWEST_FEATURES}. The "
            f"matrix has {others.sum()}. n_factors (--factors) takes factors from the pathway's own nodes."
        )
    whole = bool(enough and (whole or wanted or saved is not None))
    with stage("read"):
        y, values = _read(y, rows, options, whole)
    if len(covariates.samples) < y.sizes["sample"]:
        values = values[:, y.indexes["sample"].get_indexer(covariates.samples)]
        y = take_samples(y, covariates.samples)
    if covariates.nested and not options.independent and "adjusted_by" not in y.attrs:
        _check_repeats(values, covariates)
    if wanted and enough:
        saved = _fit_factors(y if others.all() else y.isel(feature=others), covariates, options, given)
    if saved is not None:
        covariates = _with_factors(covariates, saved)
    if len(covariates.samples) - covariates.basis.shape[1] < _FEWEST_DF:
        raise InputError(
            f"{len(covariates.samples)} samples are too few for a pathway with {covariates.basis.shape[1] - 1} columns "
            "of covariates and hidden factors. Adjust for fewer."
        )
    return Rows(y, whole, values, covariates)


def covariates_of(y: xr.DataArray, options: PathwayOptions, saved: xr.Dataset | None = None) -> Covariates:
    """The covariates that the options name, with those of a saved fit, and those that `sembap` left with its data."""
    table = sample_table(y)
    adjust = formulas(options.adjust, y.attrs.get("pathway_adjust"))
    if saved is not None:
        adjust = formulas(adjust, saved.attrs.get("adjust"))
    kept_group = y.attrs.get("group") if y.attrs.get("adjusted_by") == "joint" else None
    if kept_group not in (None, options.group):
        adjust.append(as_term(kept_group, table))
    covariates = known_covariates(table, options.group, adjust, getattr(options, "case", None), options.missing)
    names = [f"{FACTOR_PREFIX}{number + 1}" for number in range(y.attrs.get("pathway_hidden", 0))]
    if lacking := [name for name in names if name not in table]:
        raise InputError(f"The adjusted data has lost the coordinates {listed(lacking)}, which its tests need.")
    if not names:
        return covariates
    return covariates.with_factors(table.loc[covariates.samples, names].to_numpy(float), y.attrs.get("pathway_effect"))


def _check_repeats(values: Floats, covariates: Covariates) -> None:
    """Stop, as `fit` does, if samples that share a label and a group are alike in these rows."""
    faults, _, residuals, _ = screen(values[:_PILOT_ROWS], covariates)
    if (faults != "").all():
        return
    # The test takes its null from the samples' Gram matrix, which repeating a small pathway's rows does not change.
    rows = np.tile(residuals[faults == ""], (_PILOT_ROWS // np.sum(faults == ""), 1))
    model = SampleModel(covariates.basis)
    rows = Pilot(rows, np.full(len(rows), model.df)).standardised(model)
    for grouping in covariates.nested:
        try:
            check_groupings(rows, model, [grouping])
        except InputError:
            raise InputError(
                f"Samples with the same {grouping.name!r} are alike and share their group, so they are repeats, and "
                f"taking them as independent would give false discoveries. {repeats_remedy(grouping.name)} If they are "
                "independent after all, say so with --independent (independent=True)."
            ) from None


def _saved_fit(given: Any) -> xr.Dataset:
    if isinstance(given, str | os.PathLike):
        try:
            given = open_result(given)
        except InputError as error:
            raise InputError(f"hidden (--hidden) must be auto, a number or a fit. {error}") from None
    return checked_fit(given)


def _fit_factors(y: xr.DataArray, covariates: Covariates, options: PathwayOptions, count: int | str) -> xr.Dataset:
    """`fit`'s default, or without a group the principal components."""
    group = covariates.group
    asked = FitOptions(
        primary=group.term if group else None,
        adjust=covariates.adjust or None,
        method="robust" if group else "pca",
        n_factors="permutation" if count == "auto" else count,
        effect=options.effect if group else None,
        independent=options.independent,
        min_count=options.min_count,
        missing=options.missing,
        seed=options.seed,
    )
    found = fit.with_options(y, asked)
    # The nodes' parents need degrees of freedom too.
    df = len(covariates.samples) - covariates.basis.shape[1]
    most = max(min(df // 2, df - _FEWEST_DF - 1), 0)
    if count == "auto" and found["removed"].sum() > most:
        log.warning(f"The samples allow a pathway only {most} of the matrix's {found.sizes['factor']} hidden factors.")
        return fit.with_options(y, replace(asked, n_factors=most))
    return found


def _with_factors(covariates: Covariates, saved: xr.Dataset) -> Covariates:
    """Add the factors that a fit removes."""
    places = pd.Index(saved.indexes["sample"].astype(str)).get_indexer(covariates.samples.astype(str))
    if (places < 0).any():
        raise InputError(
            f"The fit given as hidden (--hidden) lacks the samples {listed(covariates.samples[places < 0])}. "
            "Leave them out of the sample table, or fit them too."
        )
    factors = saved["factors"].transpose("sample", "factor").to_numpy()[places][:, saved["removed"].to_numpy() != 0]
    if covariates.group is None:
        return covariates.with_factors(factors)
    design, columns = saved["design"].transpose("sample", "column").to_numpy()[places], covariates.group.columns.T
    if np.linalg.norm(columns - design @ np.linalg.lstsq(design, columns)[0]) > 1e-6 * np.linalg.norm(columns):
        raise InputError(
            f"The fit given as hidden (--hidden) was made without {covariates.group.name!r}, so its factors may hold "
            "that group's effect. Fit with it as the primary term, or use hidden='auto'."
        )
    if "total" in saved["effect"].to_numpy():
        return covariates.with_factors(factors, "total")
    return replace(covariates.with_factors(factors, "direct"), null_sd=saved.attrs.get("spread", 1.0))


def _read(y: xr.DataArray, rows: Ints, options: PathwayOptions, whole: bool) -> tuple[xr.DataArray, Floats]:
    """The matrix, marked with its transform, and the transformed rows."""
    transform, values = options.transform, np.asarray(take_rows(y.data, rows), float)
    if transform == "auto" and _plainly_logged(values[:, :100]):
        transform = "none"
    if whole or transform in ("auto", "none", "logcpm"):
        scaled = transformed(y, transform, min_count=options.min_count)
        return scaled, values if scaled.data is y.data else np.asarray(take_rows(scaled.data, rows), float)
    own = transformed(xr.DataArray(values, dims=y.dims, attrs=y.attrs), transform)
    return y.assign_attrs(own.attrs), np.asarray(take_rows(own.data, np.arange(len(rows))), float)


def _plainly_logged(values: Floats) -> bool:
    small = np.mean((values > _LARGEST_LOG).any(axis=1)) < 0.05 or np.mean(values < 0) > 0.25
    return bool(small and np.mean(values > np.floor(values)) > 0.25)
