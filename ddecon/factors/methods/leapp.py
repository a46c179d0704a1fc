"""Latent effect adjustment after primary projection (Sun, Zhang and Owen 2012)."""

from typing import Any

import numpy as np

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import BlockResult
from ddecon.engine.context import stage
from ddecon.factors.methods.linear import with_primary_confounding
from ddecon.factors.problem import Problem, Solution
from ddecon.kernels.eigen import fix_signs
from ddecon.kernels.regression import project_out
from ddecon.kernels.robust import outlier_regression, robust_scale
from ddecon.kernels.samples import SampleModel

_ROUNDS = 10
#: A feature that a factor has taken for its own would otherwise gain weight without end.
_LEAST_NOISE = 1e-3


def leapp(problem: Problem, n_factors: int) -> Solution:
    """Weigh features by their noise, then treat those that respond as outliers in a regression on the loadings."""
    cohort = problem.cohort
    regression = cohort.regress(_noise_weighted_vectors(problem, n_factors)) if n_factors else problem.projection(0)
    used = problem.informative(regression)
    variance, split, columns = regression.variance, cohort.design.nuisance, cohort.design.basis.shape[1]
    scaled = regression.coef[used] / np.sqrt(variance[used])[:, None]
    effects, loadings = scaled[:, split:columns], scaled[:, columns:]
    slopes, outliers = zip(*(outlier_regression(effect, loadings) for effect in effects.T), strict=True)
    confounding = np.array(slopes)
    whitener = np.linalg.inv(np.linalg.cholesky(np.eye(len(confounding)) + confounding @ confounding.T))
    null_sd = robust_scale(((effects - loadings @ confounding.T) @ whitener.T)[~np.array(outliers).T])
    weight = np.divide(1, variance, out=np.zeros(len(used)), where=used)
    full = with_primary_confounding(problem, scaled, confounding)
    return Solution(regression, full, inflation=null_sd**2, normal=True, weight=weight, details={"spread": null_sd})


def _noise_weighted_vectors(problem: Problem, n_factors: int) -> Floats:
    """Re-estimate the noise and the factors in turn. One pass does both, as a step of subspace iteration."""
    cohort, residuals = problem.cohort, problem.decomposition.residuals
    vectors = problem.leading(problem.decomposition, n_factors)
    model, blocks = cohort.model, cohort.blocks
    by_feature: dict[str, Any] = {"rss": cohort.baseline.rss * cohort.usable, "incomplete": cohort.incomplete}
    with stage("decomposition"):
        for _ in range(_ROUNDS):
            shared = (residuals.imputer, np.ascontiguousarray(model.whiten_transposed(vectors.T), blocks.dtype))
            product, _ = blocks.map_reduce("noise weights", _step, *shared, tile=blocks.tile(n_factors), **by_feature)
            last = vectors
            vectors = np.linalg.svd(model.project(model.whiten(product).T), full_matrices=False)[0]
            if np.linalg.norm(project_out(vectors, last)) < 1e-3:
                break
    return fix_signs(vectors)


def _step(block: Floats, imputer: SampleModel, vectors: Floats, rss: Floats, incomplete: Bools) -> BlockResult:
    block = imputer.complete(block, incomplete)
    scores = vectors @ block.T
    noise = np.maximum(rss - (scores**2).sum(axis=0), _LEAST_NOISE * rss)
    scores *= np.divide(1, noise, out=np.zeros_like(noise), where=rss > 0)
    return (scores @ block).astype(np.float64), {}
