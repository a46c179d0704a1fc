"""Evidence for choosing the number of factors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.engine.blas import blas_threads
from ddecon.engine.context import stage
from ddecon.errors import InputError
from ddecon.factors.count import ESTIMATORS, count_with
from ddecon.factors.fit import open_problem, whole_count
from ddecon.factors.inference import feature_tests
from ddecon.factors.methods.registry import METHODS
from ddecon.factors.problem import Problem
from ddecon.kernels.multitest import ALPHA, inflation
from ddecon.prepare.design import Terms

_DEFAULT_LARGEST = 20
_LARGEST_LEEK = 2000


def count_factors(
    y: xr.DataArray, primary: Terms = None, adjust: Terms = None, *, method: str = "robust", **options: Any
) -> pd.Series:
    """Every estimator's number of factors, from one decomposition. The options are those of `fit`.

    `leek`, which needs ten whole spectra, is left out above 2,000 samples and with the randomized solver.
    """
    with blas_threads(1):
        return _estimates(open_problem(y, primary, adjust, method, None, **options))


def sweep(
    y: xr.DataArray,
    primary: Terms,
    adjust: Terms = None,
    *,
    counts: Iterable[int] | None = None,
    method: str = "robust",
    alpha: float = ALPHA,
    **options: Any,
) -> xr.Dataset:
    """What each number of factors would find, from one decomposition. The options are those of `fit`.

    With several primary columns the joint test is used. `counts` is 0 to 20 by default, or as far as possible.

    Returns:
        By `n_factors`: `hits` (adjusted p-values below `alpha`), `inflation` (the median χ² over that of a null),
        and `overlap`, the Jaccard index of its hits with those of each `other` count.
    """
    with blas_threads(1):
        return _swept(*_opened(y, primary, adjust, counts, method, options), method, alpha)


def count_and_sweep(
    y: xr.DataArray, primary: Terms, adjust: Terms, *, counts: Iterable[int] | None, method: str, **options: Any
) -> tuple[pd.Series, xr.Dataset]:
    """Both of the above, with the regression and the decomposition done once."""
    with blas_threads(1):
        problem, numbers = _opened(y, primary, adjust, counts, method, options)
        return _estimates(problem), _swept(problem, numbers, method, ALPHA)


def _estimates(problem: Problem) -> pd.Series:
    whole = problem.cohort.plan.solver != "randomized" and problem.cohort.y.shape[1] <= _LARGEST_LEEK
    with stage("count"):
        counts = {name: count_with(problem, name).factors for name in ESTIMATORS if whole or name != "leek"}
    return pd.Series(counts, name="factors").rename_axis("estimator")


def _opened(
    y: xr.DataArray, primary: Terms, adjust: Terms, counts: Iterable[int] | None, method: str, options: dict[str, Any]
) -> tuple[Problem, list[int]]:
    numbers = None if counts is None else sorted({whole_count(count) for count in counts})
    if numbers == [] or not primary or method == "none":
        raise InputError("A sweep needs a primary variable, a method that finds factors, and at least one count.")
    problem = open_problem(y, primary, adjust, method, numbers[-1] if numbers else None, **options)
    return problem, numbers or list(range(min(_DEFAULT_LARGEST, problem.cohort.most_factors) + 1))


def _swept(problem: Problem, numbers: list[int], method: str, alpha: float) -> xr.Dataset:
    hits, lambdas = np.empty((len(numbers), len(problem.cohort.y)), bool), np.empty(len(numbers))
    for row, count in reversed(list(enumerate(numbers))):  # the largest first, since it holds the others
        with stage("correction"):
            solution = METHODS[method].solve(problem, count)
        with stage("tests"):
            tests = feature_tests(problem, solution)
        pvalue, padj = (tests[f"F_{name}"] if "F" in tests else tests[name][:, 0] for name in ("pvalue", "padj"))
        hits[row], lambdas[row] = padj < alpha, inflation(pvalue)
    found = hits[:, hits.any(axis=0)].astype(np.float32)
    both = (found @ found.T).astype(float)
    either = both.diagonal() + both.diagonal()[:, None] - both
    variables = {
        "hits": ("n_factors", hits.sum(axis=1)),
        "inflation": ("n_factors", lambdas),
        "overlap": (("n_factors", "other"), np.divide(both, either, out=np.ones_like(both), where=either > 0)),
    }
    return xr.Dataset(variables, {"n_factors": numbers, "other": numbers}, {"method": method, "alpha": alpha})
