"""The methods whose factors or lean come from one regression: dSVA, RUV4, the two PCAs, and none."""

import numpy as np

from ddecon.arrays import Floats
from ddecon.errors import InputError
from ddecon.factors.problem import Problem, Solution


def dsva(problem: Problem, count: int) -> Solution:
    """Lee, Sun, Wright and Zou (2017): regress the naive effects on the loadings, over all features."""
    regression = problem.projection(count)
    coef = regression.coef[problem.informative(regression)]
    return Solution(regression, least_squares_lean(coef - coef.mean(axis=0), count))


def ruv4(problem: Problem, count: int) -> Solution:
    """Gagnon-Bartsch, Jacob and Speed (2013): the same over the negative controls, not centred."""
    assert problem.controls is not None
    regression = problem.projection(count)
    coef = regression.coef[problem.controls & problem.informative(regression)]
    if len(coef) < count:
        raise InputError(
            f"ruv4 needs at least as many controls as factors, and has {len(coef)} usable controls for {count} "
            "factors. Give more controls, or ask for fewer factors."
        )
    return Solution(regression, least_squares_lean(coef, count), details={"controls": len(coef)})


def residual_pca(problem: Problem, count: int) -> Solution:
    """The leading components of the residuals, as they are. With a count of zero, no adjustment."""
    return Solution(problem.projection(count), np.zeros((problem.cohort.design.basis.shape[1], count)))


def pca(problem: Problem, count: int) -> Solution:
    """The leading components of the centred matrix."""
    return problem.given(problem.leading(problem.components, count))


def least_squares_lean(coef: Floats, count: int) -> Floats:
    """Regress the design's coefficients on those of the factors, which are the last `count` columns."""
    columns = coef.shape[1] - count
    products = coef[:, columns:].T @ coef
    scale = np.sqrt(np.diag(products[:, columns:]))[:, None].clip(min=1e-300)
    return np.asarray(
        np.linalg.lstsq(products[:, columns:] / scale / scale.T, products[:, :columns] / scale)[0] / scale
    ).T


def with_primary_lean(problem: Problem, scaled: Floats, primary: Floats) -> Floats:
    """Complete a lean on the primary columns with a least-squares lean on the others.

    The other columns' coordinates carry some of the primary effects, which least squares would mistake for
    confounding just as it does in the primary coordinates. That known error is taken out.
    """
    design = problem.cohort.design
    split, triangle = design.nuisance, design.triangle
    plain = least_squares_lean(scaled - scaled.mean(axis=0), primary.shape[1])
    mistaken = np.linalg.solve(triangle[split:, split:], plain[split:] - primary)
    return np.vstack([plain[:split] - triangle[:split, split:] @ mistaken, primary])
