"""A solution on the scale of the values: factor scores, loadings and the design's coefficients."""

from typing import Any

import numpy as np

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import BlockResult
from ddecon.factors.cohort import Cohort, Regression
from ddecon.factors.problem import Solution
from ddecon.kernels.samples import AbsorbedBlocks
from ddecon.prepare.screen import Status

#: A fit keeps each feature's coefficient for every absorbed level only up to this many numbers.
_MOST_LEVEL_EFFECTS = 10_000_000


def factor_scores(cohort: Cohort, solution: Solution) -> tuple[Floats, Floats]:
    """The factors, centred and with unit variance, and each feature's coefficients on them."""
    regression, columns = solution.regression, len(solution.confounding)
    scores = solution.factors
    if scores is None:
        confounding = solution.confounding.copy()
        if not cohort.design.absorbed:
            confounding[0] = 0  # the intercept's part is centred away
        whitened = (regression.basis[:, columns:] + cohort.design.basis @ confounding) @ solution.directions
        scores = cohort.model.unwhiten(whitened.T).T
    sd = scores.std(axis=0, ddof=1)
    loadings = regression.coef[:, columns:] @ (np.linalg.inv(solution.directions).T * sd)
    loadings[~_fitted(cohort)] = np.nan
    return (scores - scores.mean(axis=0)) / sd, loadings


def design_coefficients(cohort: Cohort, regression: Regression, scores: Floats, loadings: Floats) -> Floats | None:
    """Features × design columns, so that the values are about coefficients · designᵀ + loadings · scoresᵀ.

    None where absorbed levels would make it too large to keep.
    """
    design, model = cohort.design, regression.model
    if design.absorbed and len(loadings) * design.matrix.shape[1] > _MOST_LEVEL_EFFECTS:
        return None
    columns = design.matrix.to_numpy()[:, design.in_basis]
    beyond_factors = regression.coef[:, : columns.shape[1]] - loadings @ (model.whiten(scores.T) @ design.basis)
    coefficients = np.zeros((len(loadings), design.matrix.shape[1]))
    coefficients[:, design.in_basis] = slopes = beyond_factors @ np.linalg.inv(design.triangle).T
    if not isinstance(model, AbsorbedBlocks):
        coefficients[:, 0] -= slopes[:, 1:] @ columns[:, 1:].mean(axis=0)
        return coefficients
    arguments: dict[str, Any] = {"tile": cohort.blocks.tile(columns.shape[1]), "incomplete": cohort.incomplete}
    levels = cohort.blocks.map_reduce("level means", _level_means, model, **arguments)[1]["means"]
    levels -= np.hstack([slopes, loadings]) @ model.level_means(np.hstack([columns, scores]).T)
    levels[:, 1:] -= levels[:, :1]  # the first level is the intercept
    coefficients[:, ~design.in_basis] = levels
    return coefficients


def _fitted(cohort: Cohort) -> Bools:
    return np.isin(cohort.status, (Status.OK, Status.LOW_COUNT))


def _level_means(block: Floats, model: AbsorbedBlocks, *, incomplete: Bools) -> BlockResult:
    return None, {"means": model.level_means(model.complete(block, incomplete))}
