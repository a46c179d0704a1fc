"""From a matrix and its options to a problem. Whatever can be refused without reading the matrix is refused first."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Bools
from ddecon.engine.blocks import Blocks
from ddecon.engine.context import stage
from ddecon.engine.plan import check_result, krylov_width, plan_solver
from ddecon.engine.resources import driver_memory
from ddecon.errors import InputError, listed
from ddecon.factors.cohort import Cohort
from ddecon.factors.noise import Noise, Pilot, estimate_noise, pilot_candidates
from ddecon.factors.permutation import is_large
from ddecon.factors.problem import Problem
from ddecon.factors.regression import Wanted
from ddecon.factors.repeats import check_duplicates, check_groupings, nested_groupings
from ddecon.io.text import read_list
from ddecon.kernels.samples import AbsorbedBlocks, RandomIntercept, SampleModel
from ddecon.options.fit import ModelOptions
from ddecon.options.methods import METHODS
from ddecon.prepare.design import Design, build_design
from ddecon.prepare.matrix import as_matrix, sample_table, take_samples
from ddecon.prepare.screen import Status
from ddecon.prepare.transform import transformed

log = logging.getLogger(__name__)

#: What the plan allows for before the factors are counted.
_LIKELY_FACTORS = 16
#: Unweighted variances that rest on this many equally noisy samples are good enough to scale the features by.
_PRECISE_DF = 40


def plan_cohort(y: xr.DataArray, options: ModelOptions, n_factors: int | None) -> Cohort:
    """Build the design, and plan the memory for `n_factors` (if known). Nothing is read or transformed."""
    y = as_matrix(y)
    design = build_design(
        sample_table(y),
        options.primary,
        options.adjust,
        reference=options.reference,
        contrasts=options.contrasts,
        missing=options.missing,
        absorb=True,
    )
    if not design.primary and METHODS[options.method].needs_primary:
        raise InputError(
            f"The {options.method} method needs a primary variable. For factors without one, as for eQTL covariates, "
            "use the method pca."
        )
    samples, columns = design.matrix.shape
    _check_count(n_factors or 0, samples - columns - 1, f"{samples} samples and {columns} design columns")
    y = take_samples(y, design.matrix.index)
    expected = _LIKELY_FACTORS if n_factors is None else n_factors
    blocks = Blocks(y.data)
    plan = plan_solver(blocks.shape, options.svd if expected else "auto", krylov_width(expected), blocks.resources)
    size = 8 * len(y) * (4 * (design.basis.shape[1] + expected) + 26 * len(design.terms) + 20)
    check_result(f"A result for {len(y):,} features", size, driver_memory())
    return Cohort(y, design, _first_model(design), blocks, plan, options.seed)


def open_problem(y: xr.DataArray, options: ModelOptions, n_factors: int | None = None) -> Problem:
    """Transform the matrix, regress it on the design, and model its samples as the method and the options ask."""
    method = METHODS[options.method]
    cohort = plan_cohort(y, options, n_factors)
    controls = None if options.controls is None else _control_mask(cohort.y.indexes["feature"], options.controls)
    cohort.blocks.keep()
    cohort = _transformed(cohort, options)
    weights = options.weights or ("both" if method.weighted else "none")
    weighted = weights in ("both", "samples")
    groupings = [] if options.independent else nested_groupings(cohort.design, sample_table(cohort.y))
    calibrated = n_factors is None and is_large(cohort.blocks.shape, cohort.model.df)
    piloted = method.standardised or calibrated or weighted or groupings or cohort.design.random
    ranked = pilot_candidates(cohort) if piloted else np.empty(0, int)
    picked = np.zeros(len(cohort.y), bool)
    picked[ranked] = True
    # A count needs the Gram matrix, which the first pass can bring unless a random intercept is yet to be estimated.
    gram = n_factors is None and cohort.plan.sums_gram
    cohort = replace(cohort, wanted=Wanted(picked, gram and not cohort.design.random, method.standardised))
    with stage("regression"):
        empty = _empty_samples(cohort)
    if len(empty):
        log.warning(f"Left out {len(empty)} sample{'s' * (len(empty) > 1)} with no values: {listed(empty)}.")
        return open_problem(take_samples(cohort.y, cohort.y.indexes["sample"].drop(empty)), options, n_factors)
    _check_features(cohort, n_factors)
    pilot, noise, unweighted = Pilot.of(cohort, ranked), None, None if cohort.design.random else cohort
    with stage("sample model"):
        rows = pilot.standardised(cohort.model)
        check_groupings(rows, cohort.model, groupings)
        if weighted and not options.independent:
            check_duplicates(rows, cohort.model, cohort.design)
        if weighted or cohort.design.random:
            noise = estimate_noise(pilot, rows, cohort.model, weighted=weighted)
            cohort = _with_noise(cohort, noise, gram=gram)
    moderated = options.moderate
    if moderated is None:
        moderated = method.moderated or (method.moderated_counts and cohort.is_counts)
    robust_errors = method.weighted and moderated if options.robust_errors is None else options.robust_errors
    count_weights = weights in ("both", "observations") and cohort.is_counts and "library_size" in cohort.y.coords
    return Problem(
        cohort, method.standardised, moderated, robust_errors, count_weights, controls, pilot, noise, unweighted
    )


def _first_model(design: Design) -> SampleModel:
    """The model before anything is known of the noise."""
    if design.absorbed:
        return AbsorbedBlocks(design.basis, groups=design.absorbed.codes)
    if design.random:
        return RandomIntercept(design.basis, groups=design.random.codes, variance_ratio=0.0)
    return SampleModel(design.basis)


def _transformed(cohort: Cohort, options: ModelOptions) -> Cohort:
    with stage("transform"):
        group = _smallest_group(cohort.design)
        ready = transformed(cohort.y, options.transform, min_count=options.min_count, smallest_group=group)
    return replace(cohort, y=ready, blocks=cohort.blocks if ready.data is cohort.y.data else Blocks(ready.data))


def _smallest_group(design: Design) -> float | None:
    """One over the largest leverage in the primary columns, which for a category is its smallest level's size."""
    if not design.primary:
        return None
    columns = design.matrix.to_numpy()[:, -design.primary :]
    basis = np.linalg.qr(columns - columns.mean(axis=0))[0]
    return float(np.round(1 / (np.vecdot(basis, basis).max() + 1 / len(basis)), 6))


def _empty_samples(cohort: Cohort) -> pd.Index:
    baseline = cohort.baseline
    regressed = np.count_nonzero(baseline.df > 0)
    return cohort.y.indexes["sample"][(baseline.missing == regressed) & (regressed > 0)]


def _check_features(cohort: Cohort, n_factors: int | None) -> None:
    tally = np.bincount(cohort.status, minlength=len(Status))
    causes = ", ".join(f"{tally[status]:,} {status.name.lower()}" for status in Status if status and tally[status])
    if not tally[Status.OK]:
        raise InputError(f"No feature can be tested: {causes}.")
    if causes:
        log.warning(f"{tally[1:].sum():,} of {tally.sum():,} features are not tested: {causes}.")
    _check_count(n_factors or 0, cohort.most_factors, f"{tally[Status.OK]} usable features")


def _with_noise(cohort: Cohort, noise: Noise, *, gram: bool) -> Cohort:
    """The cohort under the estimated model. The matrix is surveyed again only where the first survey will not do."""
    model = noise.model
    imputes = cohort.many_missing and noise.factors.size > 0
    if model is cohort.model and not imputes and not cohort.design.random:
        return cohort
    design = cohort.design.rotated(model.basis, model.basis.T @ model.whiten(cohort.design.basis.T).T)
    cohort_after = replace(cohort, design=design, model=model)
    if imputes:
        return replace(cohort_after, wanted=Wanted(), imputer=noise.imputer)
    variances = model.root_weights**-2 * cohort.model.room
    if cohort.design.random or variances.sum() ** 2 / (variances @ variances) < _PRECISE_DF:
        return replace(cohort_after, wanted=replace(cohort.wanted, features=None, gram=gram))
    return replace(cohort_after, earlier=cohort.survey, imputer=cohort.model)


def _check_count(n_factors: int, most: int, why: str) -> None:
    if n_factors > most:
        raise InputError(f"{n_factors} factors are too many for {why}. The largest possible count is {most}.")


def _control_mask(features: pd.Index, controls: Iterable[Any]) -> Bools:
    if isinstance(controls, str | os.PathLike):
        controls = read_list(controls)
    values = np.asarray(controls if hasattr(controls, "__array__") else list(controls))
    if values.dtype == bool and values.shape == features.shape:
        return values
    names, wanted = features.astype(str), pd.Index(values.astype(str)).unique()
    mask = np.asarray(names.isin(wanted))
    if not mask.any():
        raise InputError(
            f"None of the {len(wanted):,} controls ({listed(wanted, 3)}) is among the {len(names):,} features "
            f"({listed(names, 3)})."
        )
    if (found := names[mask]).has_duplicates:
        raise InputError(f"The controls {listed(found[found.duplicated()].unique())} each match several features.")
    if len(found) < len(wanted):
        log.warning(f"{len(wanted) - len(found):,} of {len(wanted):,} controls are not in the matrix.")
    return mask
