"""The default: dSVA with a correction that responding features cannot sway, and errors that allow for it."""

import numpy as np

from ddecon.factors.methods.linear import with_primary_confounding
from ddecon.factors.problem import Problem, Solution
from ddecon.kernels.robust import FEWEST_SCORES, exact_constant, robust_regression


def robust(problem: Problem, n_factors: int) -> Solution:
    """Estimate A by a bisquare regression of effects on loadings, each feature in units of its own error.

    The uncertainty of A adds ψᵀ cov(A) ψ to the variance of a feature with loadings ψ.
    """
    cohort, design = problem.cohort, problem.cohort.design
    columns = design.basis.shape[1]
    regression = problem.projection(n_factors)
    if not n_factors:
        return Solution(regression, np.zeros((columns, 0)), robust=True)
    used = problem.informative(regression)
    variance, _ = problem.variances(regression.variance, regression.df, cohort.testable(regression))
    scaled, errors = regression.coef[used], np.sqrt(variance[used] / regression.information[used])
    scaled /= errors[:, None]
    loadings = scaled[:, columns:]
    if problem.depth_bias and len(scaled) >= FEWEST_SCORES:
        # An error in the library sizes shifts all effects alike, and must not be put down to the factors.
        loadings = np.hstack([loadings, exact_constant(errors)])
    found = robust_regression(scaled[:, design.nuisance : columns], loadings)
    inflation = np.ones(len(used))
    inflation[used] += found.leverage
    confounding = with_primary_confounding(problem, scaled, found.slopes[:, :n_factors])
    return Solution(regression, confounding, inflation=inflation, robust=True)
