"""The default: dSVA with a correction that responding features cannot sway, and errors that allow for it."""

import numpy as np

from ddecon.factors.methods.linear import with_primary_confounding
from ddecon.factors.problem import Problem, Solution
from ddecon.kernels.robust import robust_regression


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
    scaled = regression.coef[used]
    scaled /= np.sqrt(variance[used] / regression.information[used])[:, None]
    found = robust_regression(scaled[:, design.nuisance : columns], scaled[:, columns:])
    inflation = np.ones(len(used))
    inflation[used] += found.leverage
    confounding = with_primary_confounding(problem, scaled, found.slopes)
    return Solution(regression, confounding, inflation=inflation, robust=True)
