"""The two surrogate variable analyses of Leek and Storey."""

import numpy as np
from scipy.special import fdtrc

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.context import stage
from ddecon.factors.problem import Problem, Solution
from ddecon.factors.regression import Regression
from ddecon.kernels.local_fdr import local_fdr

_ROUNDS = 5
_ASSOCIATED = 0.1


def irw(problem: Problem, n_factors: int) -> Solution:
    """2008: weigh each feature by the probability that it follows the factors and not the primary variable."""
    cohort = problem.cohort
    split, columns = cohort.design.nuisance, cohort.design.basis.shape[1]
    solution = Solution(problem.projection(n_factors), np.zeros((columns, n_factors)))
    for _ in range(_ROUNDS if n_factors else 0):
        regression, confounding = solution.regression, solution.confounding[split:]
        used = problem.informative(regression)
        coef, rss, df = regression.coef[used, split:], regression.rss[used], regression.df[used]
        # Beyond the covariates, the factors span [confounding; I], and the primary columns add the rest.
        explained = coef @ np.linalg.qr(np.vstack([confounding, np.eye(confounding.shape[1])]))[0]
        by_factors = np.vecdot(explained, explained)
        by_primary = (np.vecdot(coef, coef) - by_factors).clip(min=0)
        follows = 1 - _null_probability(by_factors, confounding.shape[1], rss + by_primary, df + len(confounding))
        weight = np.zeros(len(used))
        weight[used] = np.multiply(follows, _null_probability(by_primary, len(confounding), rss, df)) ** 2
        if np.count_nonzero(weight) <= n_factors:
            break
        weighted = cohort.decompose(weight, centred_only=True)
        solution = problem.given(problem.unwhitened(weighted, problem.leading(weighted, n_factors)), weight)
    return solution


def twostep(problem: Problem, n_factors: int) -> Solution:
    """2007: for each residual component, take the most similar component of the features that follow it."""
    cohort = problem.cohort
    regression = problem.projection(n_factors)
    samples, columns = cohort.design.basis.shape
    design_columns = cohort.design.matrix.shape[1]
    used = problem.informative(regression)
    factors, weight = np.empty((samples, 0)), np.zeros(len(used))
    subsets = (_followers(regression, used, column) for column in range(columns, columns + n_factors))
    # As in sva: subsets of fewer features than samples are dropped, and the rest are paired with the leading
    # components in order, even where a dropped one came between.
    for column, chosen in enumerate((subset for subset in subsets if subset.sum() >= samples), columns):
        with stage("decomposition"):
            subset = cohort.decompose(chosen.astype(float), centred_only=True)
            factor = subset.closest(regression.basis[:, column], min(n_factors + design_columns - 1, samples - 1))
            factor = problem.unwhitened(subset, factor[:, None])
        factors, weight = np.column_stack([factors, factor]), np.maximum(weight, chosen)
    return problem.given(factors, weight)


def _followers(regression: Regression, used: Bools, column: int) -> Bools:
    if regression.model.absorbed:
        total = regression.variation[used]
    else:
        total = (regression.rss + np.vecdot(regression.coef[:, 1:], regression.coef[:, 1:]))[used]
    explained, chosen = regression.coef[used, column] ** 2, used.copy()
    chosen[used] = (
        _null_probability(explained, 1, (total - explained).clip(min=1e-300), regression.n[used] - 2) < _ASSOCIATED
    )
    return chosen


def _null_probability(explained: Floats, terms: int, rss: Floats, df: Ints) -> Floats:
    """The local FDR of each feature's F test."""
    return local_fdr(fdtrc(terms, df, explained / terms / (rss / df)))
