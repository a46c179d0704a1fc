"""Evidence for choosing the number of factors."""

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.engine.blas import blas_threads
from ddecon.engine.context import stage
from ddecon.errors import InputError
from ddecon.factors.coefficients import Factors
from ddecon.factors.count import ESTIMATORS, count_with
from ddecon.factors.effects import choose_effects
from ddecon.factors.inference import feature_tests
from ddecon.factors.problem import Problem
from ddecon.factors.setup import open_problem
from ddecon.kernels.multitest import inflation
from ddecon.options.fit import ModelOptions, SweepOptions
from ddecon.options.methods import METHODS
from ddecon.prepare.matrix import Analysis

_DEFAULT_LARGEST = 20
_LARGEST_LEEK = 2000


@Analysis(ModelOptions)
def count_factors(y: xr.DataArray, options: ModelOptions) -> pd.Series:
    """Every estimator's number of factors, from one decomposition.

    Returns
    -------
    pandas.Series
        By estimator. `leek`, which needs ten whole spectra, is left out above 2,000 samples and with the randomized
        solver.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(samples=60, features=1000, factors=2)
    >>> int(ddecon.count_factors(y, "x")["permutation"])
    2
    """
    with blas_threads(1):
        return _estimates(open_problem(y, options))


@Analysis(SweepOptions)
def sweep(y: xr.DataArray, options: SweepOptions) -> xr.Dataset:
    """What each number of factors would find, from one decomposition.

    Each number gives the hits of `fit` with that number. With several primary columns the joint test is used.

    Returns
    -------
    xarray.Dataset
        By `n_factors`: `hits`, the `effect` that they are of, `inflation` (the median χ² over that of a null), and
        `overlap`, the Jaccard index of its hits with those of each `other` number.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(samples=60, features=1000, factors=2)
    >>> swept = ddecon.sweep(y, "x", counts=[0, 2])
    >>> bool(swept["inflation"][0] > swept["inflation"][1])
    True
    """
    with blas_threads(1):
        return _swept(_opened(y, options), options)


def compare_counts(y: xr.DataArray, options: SweepOptions) -> tuple[pd.Series, xr.Dataset]:
    """Both of the above, with the regression and the decomposition done once."""
    with blas_threads(1):
        problem = _opened(y, options)
        return _estimates(problem), _swept(problem, options)


def _estimates(problem: Problem) -> pd.Series:
    whole = problem.cohort.plan.solver != "randomized" and problem.cohort.y.shape[1] <= _LARGEST_LEEK
    with stage("count"):
        counts = {name: count_with(problem, name).n_factors for name in ESTIMATORS if whole or name != "leek"}
    return pd.Series(counts, name="factors").rename_axis("estimator")


def _opened(y: xr.DataArray, options: SweepOptions) -> Problem:
    if options.counts == [] or not options.primary or options.method == "none":
        raise InputError("A sweep needs a primary variable, a method that finds factors, and at least one count.")
    return open_problem(y, options, max(options.counts) if options.counts else None)


def _swept(problem: Problem, options: SweepOptions) -> xr.Dataset:
    numbers = list(options.counts or range(min(_DEFAULT_LARGEST, problem.cohort.most_factors) + 1))
    hits, lambdas = np.empty((len(numbers), len(problem.cohort.y)), bool), np.empty(len(numbers))
    chosen = np.empty(len(numbers), object)
    for row in reversed(range(len(numbers))):  # the largest first, since it holds the others
        with stage("correction"):
            solution = METHODS[options.method].solve(problem, numbers[row])
        with stage("tests"):
            effects = choose_effects(problem, solution, Factors.of(problem, solution), options.chosen_effect)
            joint = problem.cohort.design.primary > 1
            total = effects.joint_total if joint else effects.total[0]
            adjustment = effects.in_total if total else effects.in_direct
            [tests] = feature_tests(problem, solution, [adjustment], effects.in_direct)
            pvalue, padj = (tests.F_pvalue, tests.F_padj) if joint else (tests.pvalue[:, 0], tests.padj[:, 0])
        hits[row], lambdas[row], chosen[row] = padj < options.alpha, inflation(pvalue), "total" if total else "direct"
    found = hits[:, hits.any(axis=0)].astype(np.float32)
    both = (found @ found.T).astype(float)
    either = both.diagonal() + both.diagonal()[:, None] - both
    variables = {
        "hits": ("n_factors", hits.sum(axis=1)),
        "inflation": ("n_factors", lambdas),
        "effect": ("n_factors", chosen),
        "overlap": (("n_factors", "other"), np.divide(both, either, out=np.ones_like(both), where=either > 0)),
    }
    attrs = {"method": options.method, "alpha": options.alpha, "transform": problem.cohort.y.attrs["transform"]}
    return xr.Dataset(variables, {"n_factors": numbers, "other": numbers}, attrs)
