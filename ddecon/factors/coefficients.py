"""A solution on the scale of the values: factor scores, loadings and the design's coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import BlockResult
from ddecon.factors.cohort import Cohort
from ddecon.factors.problem import Problem, Solution
from ddecon.factors.regression import Regression
from ddecon.kernels.samples import AbsorbedBlocks
from ddecon.prepare.screen import Status

#: A fit keeps each feature's coefficient for every absorbed level only up to this many numbers.
_MOST_LEVEL_EFFECTS = 10_000_000


@dataclass(frozen=True)
class Factors:
    """The hidden factors."""

    scores: Floats
    """Samples × factors, centred and with unit variance."""
    loadings: Floats
    """Features × factors: the coefficients on the scores."""

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "Factors":
        """Take a solution to the scale of the values."""
        cohort, regression, columns = problem.cohort, solution.regression, len(solution.confounding)
        scores = solution.factors
        if scores is None:
            confounding = solution.confounding.copy()
            if not cohort.design.absorbed:
                confounding[0] = 0  # the intercept's part is centred away
            scores = cohort.model.unwhiten((regression.basis[:, columns:] + cohort.design.basis @ confounding).T).T
            if isinstance(cohort.model, AbsorbedBlocks) and confounding.any():
                scores = scores + _level_scores(problem, solution)[cohort.model.groups]
            scores = scores @ solution.directions
        sd = scores.std(axis=0, ddof=1)
        loadings = regression.coef[:, columns:]
        if solution.mixing is not None:
            loadings = loadings @ np.linalg.inv(solution.mixing).T
        loadings = loadings * sd
        loadings[~np.isin(cohort.status, (Status.OK, Status.LOW_COUNT)) | (regression.df < 1)] = np.nan
        return cls((scores - scores.mean(axis=0)) / sd, loadings)


def _level_scores(problem: Problem, solution: Solution) -> Floats:
    """Absorbed levels × factors: the least squares, across the features, of the levels' means on the loadings."""
    cohort, regression, columns = problem.cohort, solution.regression, len(solution.confounding)
    model, design = regression.model, cohort.design
    assert isinstance(model, AbsorbedBlocks)
    weight = cohort.feature_weights(problem.standardised) * problem.informative(regression)
    coef = np.where(weight[:, None] > 0, regression.coef, 0)
    loadings = coef[:, columns:]
    weighted = (loadings - np.average(loadings, axis=0, weights=weight)) * weight[:, None]
    arguments: dict[str, Any] = {
        "tile": cohort.blocks.tile(solution.n_factors),
        "incomplete": cohort.incomplete,
        "weighted": weighted,
    }
    products, _ = cohort.blocks.map_reduce("level scores", _level_products, model, **arguments)
    slopes = (coef[:, :columns] - loadings @ solution.confounding.T) @ np.linalg.inv(design.triangle).T
    products -= weighted.T @ slopes @ model.level_means(design.matrix.to_numpy()[:, design.in_basis].T)
    return np.asarray(np.linalg.lstsq(weighted.T @ loadings, products)[0].T)


def design_coefficients(cohort: Cohort, regression: Regression, factors: Factors) -> Floats | None:
    """Features × design columns, so that the values are about coefficients · designᵀ + loadings · scoresᵀ.

    None where absorbed levels would make it too large to keep.
    """
    design, model, scores, loadings = cohort.design, regression.model, factors.scores, factors.loadings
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


def _level_products(block: Floats, model: AbsorbedBlocks, *, incomplete: Bools, weighted: Floats) -> BlockResult:
    return weighted.T @ model.level_means(model.complete(block, incomplete)), {}


def _level_means(block: Floats, model: AbsorbedBlocks, *, incomplete: Bools) -> BlockResult:
    return None, {"means": model.level_means(model.complete(block, incomplete))}
