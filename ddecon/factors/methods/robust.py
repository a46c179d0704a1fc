"""The default: dSVA with a correction that responding features cannot sway, and errors that allow for it."""

import numpy as np
from scipy.special import chdtri

from ddecon.arrays import Floats
from ddecon.factors.methods.linear import with_primary_lean
from ddecon.factors.problem import Problem, Solution
from ddecon.kernels.robust import null_spread, robust_lean

#: Factors too weak to be counted leave the median-based spread of all scores below the first of these. Past the
#: second, so many features respond that their spread says nothing about the null, and nothing is widened.
_WIDESPREAD = (1.2, 1.35)
#: Fewer features than this say nothing about the spread.
_FEWEST = 100


def robust(problem: Problem, count: int) -> Solution:
    """A bisquare regression of effects on loadings, moderated variances, and errors widened to the null's spread."""
    design = problem.cohort.design
    samples, columns = design.basis.shape
    regression = problem.projection(count)
    variance, df = problem.noise(regression)
    used = problem.informative(regression)
    scaled = regression.coef[used]
    scaled /= np.sqrt(variance[used] * samples / regression.n[used])[:, None]
    lean = robust_lean(scaled[:, design.nuisance : columns], scaled[:, columns:])
    spread = _widening(np.vecdot(lean.z, lean.z) / (1 + lean.leverage), df[used], design.primary)
    variance[used] *= 1 + lean.leverage
    full = with_primary_lean(problem, scaled, lean.slopes)
    return Solution(regression, full, noise=(variance * spread**2, df), details={"spread": spread})


def _widening(squares: Floats, df: Floats, columns: int) -> float:
    if len(squares) < _FEWEST:
        return 1.0
    normal = (df + columns / 2 - 1) * np.log1p(squares / df)  # Bartlett's χ² for an F statistic
    overall = np.sqrt(np.median(normal) / chdtri(columns, 0.5))
    # A smaller excess than the estimate's own error cannot be ruled out.
    excess = max(null_spread(normal, columns) - 1, len(squares) ** -0.5)
    return float(1 + excess * np.interp(overall, _WIDESPREAD, (1, 0)))
