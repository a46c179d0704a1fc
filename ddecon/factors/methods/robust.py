"""The default: dSVA with a correction that responding features cannot sway, and errors that allow for it."""

import numpy as np

from ddecon.factors.methods.linear import with_primary_lean
from ddecon.factors.problem import Problem, Solution
from ddecon.kernels.robust import robust_lean


def robust(problem: Problem, count: int) -> Solution:
    """See docs/methods.md."""
    design = problem.cohort.design
    samples, columns = design.basis.shape
    regression = problem.projection(count)
    variance, df = problem.noise(regression)
    used = problem.informative(regression)
    scaled = regression.coef[used] / np.sqrt(variance * samples / regression.n.clip(1))[used, None]
    lean = robust_lean(scaled[:, design.nuisance : columns], scaled[:, columns:])
    variance[used] *= 1 + lean.leverage
    return Solution(regression, with_primary_lean(problem, scaled, lean.slopes), noise=(variance, df))
