"""Evidence for choosing the number of factors."""

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.engine.blas import blas_threads
from ddecon.engine.context import stage
from ddecon.engine.resources import driver_memory
from ddecon.errors import InputError
from ddecon.factors.coefficients import Factors
from ddecon.factors.count import ESTIMATORS, count_with
from ddecon.factors.effects import choose_effects
from ddecon.factors.inference import PendingTests, finished_tests
from ddecon.factors.problem import Problem
from ddecon.factors.setup import open_problem
from ddecon.kernels.multitest import inflation
from ddecon.options.fit import ModelOptions, SweepOptions
from ddecon.options.methods import METHODS
from ddecon.prepare.matrix import Analysis

_DEFAULT_LARGEST = 20
_LARGEST_LEEK = 2000
#: The most counts whose tests share a pass, and the share of the memory that they may take.
_MOST_AT_ONCE, _WAITING_SHARE = 24, 1 / 8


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
    whole = problem.cohort.plan.whole_spectra and problem.cohort.y.shape[1] <= _LARGEST_LEEK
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
    joint = problem.cohort.design.primary > 1
    for rows in _batches(problem, numbers):
        pending = []
        for row in rows:
            chosen[row], tests = _pending(problem, options, numbers[row])
            pending.append(tests)
        with stage("tests"):
            for row, own in zip(rows, finished_tests(problem, pending), strict=True):
                pvalue, padj = (own.F_pvalue, own.F_padj) if joint else (own.pvalue[:, 0], own.padj[:, 0])
                hits[row], lambdas[row] = padj < options.alpha, inflation(pvalue)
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


def _batches(problem: Problem, numbers: list[int]) -> list[range]:
    """The places of the counts whose tests share a pass. The largest comes first, since it holds the others."""
    cohort = problem.cohort
    estimate_bytes = 8 * len(cohort.y) * (10 * len(cohort.design.terms) + 10)
    model_bytes = 24 * cohort.model.samples * (cohort.design.basis.shape[1] + max(numbers))
    fitting = min(driver_memory() // estimate_bytes, cohort.blocks.resources.task_bytes // model_bytes)
    size = int(np.clip(_WAITING_SHARE * fitting, 1, _MOST_AT_ONCE))
    falling = range(len(numbers))[::-1]
    return [falling[start : start + size] for start in range(0, len(numbers), size)]


def _pending(problem: Problem, options: SweepOptions, n_factors: int) -> tuple[str, PendingTests]:
    """The effect that `fit` would give with so many factors, and its tests."""
    with stage("correction"):
        solution = METHODS[options.method].solve(problem, n_factors)
    with stage("tests"):
        effects = choose_effects(problem, solution, Factors.of(problem, solution), options.chosen_effect)
        total = effects.joint_total if problem.cohort.design.primary > 1 else effects.total[0]
        adjustment = effects.in_total if total else effects.in_direct
        return "total" if total else "direct", PendingTests.of(problem, solution, adjustment, effects.in_direct)
