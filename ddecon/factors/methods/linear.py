"""The methods whose factors or confounding A come from one regression: dSVA, RUV4, the two PCAs, and none."""

import numpy as np

from ddecon.arrays import Floats
from ddecon.errors import InputError
from ddecon.factors.problem import Problem, Solution


def dsva(problem: Problem, n_factors: int) -> Solution:
    """Lee, Sun, Wright and Zou (2017): A is the least squares of B* on Ψ over all features, centred."""
    regression = problem.projection(n_factors)
    used = problem.informative(regression)
    coef, information = regression.coef[used], regression.information[used, None]
    centred = (coef - coef.mean(axis=0)) * information  # features with missing values count for less
    return Solution(regression, least_squares_confounding(centred, n_factors))


def ruv4(problem: Problem, n_factors: int) -> Solution:
    """Gagnon-Bartsch, Jacob and Speed (2013): the same over the negative controls, not centred."""
    assert problem.controls is not None
    regression = problem.projection(n_factors)
    coef = regression.coef[problem.controls & problem.informative(regression)]
    if len(coef) < n_factors:
        raise InputError(
            f"ruv4 needs at least as many controls as factors, and has {len(coef)} usable controls for {n_factors} "
            "factors. Give more controls, or ask for fewer factors."
        )
    return Solution(regression, least_squares_confounding(coef, n_factors), details={"controls": len(coef)})


def residual_pca(problem: Problem, n_factors: int) -> Solution:
    """The leading components of the residuals, as they are. With no factors, no adjustment."""
    return Solution(problem.projection(n_factors), np.zeros((problem.cohort.design.basis.shape[1], n_factors)))


def pca(problem: Problem, n_factors: int) -> Solution:
    """The leading components of the centred matrix."""
    vectors = problem.leading(problem.components, n_factors)
    return problem.given(problem.unwhitened(problem.components, vectors))


def least_squares_confounding(coef: Floats, n_factors: int, *, centre: bool = False) -> Floats:
    """Regress the design's coefficients on those of the factors, which are the last `n_factors` columns."""
    columns = coef.shape[1] - n_factors
    products = coef[:, columns:].T @ coef
    if centre:
        means = np.full(len(coef), 1 / len(coef)) @ coef
        products -= len(coef) * np.outer(means[columns:], means)
    scale = np.sqrt(np.diag(products[:, columns:]))[:, None].clip(min=1e-300)
    return np.asarray(
        np.linalg.lstsq(products[:, columns:] / scale / scale.T, products[:, :columns] / scale)[0] / scale
    ).T


def with_primary_confounding(problem: Problem, scaled: Floats, primary: Floats) -> Floats:
    """Complete A, given its rows for the primary columns, by least squares for the others.

    The other columns' coordinates carry some of the primary effects, which least squares would mistake for
    confounding just as it does in the primary coordinates. That known error is taken out.
    """
    design = problem.cohort.design
    split, triangle = design.nuisance, design.triangle
    plain = least_squares_confounding(scaled, primary.shape[1], centre=True)
    mistaken = np.linalg.solve(triangle[split:, split:], plain[split:] - primary)
    return np.vstack([plain[:split] - triangle[:split, split:] @ mistaken, primary])
