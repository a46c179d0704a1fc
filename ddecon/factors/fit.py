"""Hidden-factor analysis: count the factors, correct for them, and test each feature."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon import __version__
from ddecon.arrays import Bools
from ddecon.engine.blas import blas_threads
from ddecon.engine.context import stage
from ddecon.errors import InputError, check_choice, listed
from ddecon.factors.count import ESTIMATORS, Count, count_with, squares
from ddecon.factors.inference import feature_tests
from ddecon.factors.methods.registry import METHODS
from ddecon.factors.problem import Problem
from ddecon.factors.result import assemble
from ddecon.factors.setup import check_count, open_cohort
from ddecon.prepare.design import Terms
from ddecon.prepare.screen import Status

log = logging.getLogger(__name__)


def fit(
    y: xr.DataArray,
    primary: Terms = None,
    adjust: Terms = None,
    *,
    method: str = "robust",
    n_factors: int | str = "permutation",
    svd: str = "auto",
    seed: int = 0,
    transform: str = "auto",
    reference: Mapping[str, object] | None = None,
    contrasts: Mapping[str, str] | None = None,
    controls: Iterable[Any] | None = None,
    missing: object = None,
    moderate: bool | None = None,
) -> xr.Dataset:
    """Test every feature against the primary terms, adjusted for known covariates and hidden factors.

    Args:
        y: Features × samples, in either order, with covariates as coordinates along `sample`.
        primary: Formula terms to test, such as `"disease"`. Only `method="pca"` can do without.
        adjust: Formula terms to adjust for, such as `"age + C(plate)"`.
        method: `robust`, `dsva`, `ruv4`, `leapp`, `irw`, `twostep`, `pca`, `residual-pca` or `none`.
        n_factors: A number, or how to estimate it: `permutation`, `deterministic`, `onatski`, `leek` or `elbow`.
        svd: `auto`, `gram`, `tsqr` or `randomized`. The result's attribute `svd` says which was used.
        seed: Of the permutations and the randomized solver.
        transform: `auto`, `none`, `log2`, `logcpm`, `logit` or `rank-normal`.
        reference: The reference level of categorical columns, such as `{"disease": "healthy"}`.
        contrasts: Further terms to report, as differences of levels: `{"late": "stage3 - stage2"}`.
        controls: For `ruv4`, the IDs of features known not to respond, or a mask over the features.
        missing: The code for a missing covariate, such as `-9`.
        moderate: Whether variances are moderated by empirical Bayes. By default only `robust` does so.

    Returns:
        `beta`, `se`, `t`, `pvalue` and `padj` by feature and term, with `factors`, `loadings` and more; each
        variable has a `description`.
    """
    given = None if isinstance(n_factors, str) else whole_count(n_factors)
    if given is None:
        check_choice("factor count", n_factors, ESTIMATORS)
    given = 0 if method == "none" else given
    options = {"reference": reference, "contrasts": contrasts, "missing": missing, "transform": transform}
    with blas_threads(1):
        problem = open_problem(y, primary, adjust, method, given, controls, moderate, svd=svd, seed=seed, **options)
        if given is None:
            with stage("count"):
                count = count_with(problem, str(n_factors))
        number = count.factors if given is None else given
        with stage("correction"):
            solution = METHODS[method].solve(problem, number)
        if given is not None:
            known = problem.decomposition.known if given and method != "pca" else np.empty(0)
            count = Count(given, known / squares(problem).sum() if len(known) else known)
        with stage("tests"):
            tests = feature_tests(problem, solution)
        attrs = {
            "method": method,
            "primary": _text(primary),
            "adjust": _text(adjust),
            "n_factors": solution.lean.shape[1],
            "count": n_factors if given is None else "given",
            "most_factors": problem.cohort.most_factors,
            "svd": problem.solver,
            "seed": int(seed),
            "version": __version__,
            "transform": problem.cohort.y.attrs.get("transform", "none"),
            "moderated": int(problem.moderated),
            **({} if missing is None else {"missing": str(missing)}),
        }
        return assemble(problem, count, solution, tests, attrs | solution.details)


def open_problem(
    y: xr.DataArray,
    primary: Terms,
    adjust: Terms,
    method: str,
    factors: int | None,
    controls: Iterable[Any] | None = None,
    moderate: bool | None = None,
    **options: Any,
) -> Problem:
    """Check the options for a method, open the cohort, and regress it on the design."""
    check_choice("method", method, METHODS)
    if (controls is None) == (method == "ruv4"):
        raise InputError("Negative controls go with ruv4: it needs them (--controls), and no other method uses them.")
    cohort = open_cohort(y, primary, adjust, factors=factors, **options)
    if not cohort.design.primary and method != "pca":
        raise InputError(
            f"The {method} method needs a primary variable. For factors without one, as for eQTL covariates, "
            "use the method pca."
        )
    mask = None if controls is None else _control_mask(cohort.y.indexes["feature"], controls)
    with stage("regression"):
        tally = np.bincount(cohort.status, minlength=len(Status))
    causes = ", ".join(f"{tally[status]:,} {status.name.lower()}" for status in Status if status and tally[status])
    if not tally[Status.OK]:
        raise InputError(f"No feature can be tested: {causes}.")
    if causes:
        log.warning(f"{tally[1:].sum():,} of {tally.sum():,} features are not tested: {causes}.")
    check_count(factors or 0, cohort.most_factors, f"{tally[Status.OK]} usable features")
    chosen = METHODS[method]
    return Problem(cohort, chosen.standardised, chosen.moderated if moderate is None else moderate, mask)


def whole_count(count: object) -> int:
    """A number of factors that the user gave."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 0:
        raise InputError(f"The number of factors must be a whole number, 0 or more, not {count!r}.")
    return int(count)


def _text(terms: Terms) -> str:
    return terms if isinstance(terms, str) else " + ".join(terms or [])


def _control_mask(features: pd.Index, controls: Iterable[Any]) -> Bools:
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
