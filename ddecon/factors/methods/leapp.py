"""Latent effect adjustment after primary projection (Sun, Zhang and Owen 2012)."""

import numpy as np

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import BlockResult
from ddecon.engine.context import stage
from ddecon.factors.methods.linear import with_primary_lean
from ddecon.factors.problem import Problem, Solution
from ddecon.kernels.eigen import fix_signs
from ddecon.kernels.regression import completed, project_out
from ddecon.kernels.robust import outlier_regression, robust_scale

_ROUNDS = 10
#: A feature that a factor has taken for its own would otherwise gain weight without end.
_LEAST_NOISE = 1e-3


def leapp(problem: Problem, count: int) -> Solution:
    """Weigh features by their noise, then treat those that respond as outliers in a regression on the loadings."""
    cohort = problem.cohort
    regression = cohort.regress(_noise_weighted_vectors(problem, count)) if count else cohort.baseline
    used = problem.informative(regression)
    variance, split, columns = regression.variance, cohort.design.nuisance, cohort.design.basis.shape[1]
    scaled = regression.coef[used] / np.sqrt(variance[used])[:, None]
    effects, loadings = scaled[:, split:columns], scaled[:, columns:]
    leans, outliers = zip(*(outlier_regression(effect, loadings) for effect in effects.T), strict=True)
    lean = np.array(leans)
    whitener = np.linalg.inv(np.linalg.cholesky(np.eye(len(lean)) + lean @ lean.T))
    spread = robust_scale(((effects - loadings @ lean.T) @ whitener.T)[~np.array(outliers).T])
    noise = variance * spread**2, np.full(len(variance), np.inf)
    weight = np.divide(1, variance, out=np.zeros(len(used)), where=used)
    full = with_primary_lean(problem, scaled, lean)
    return Solution(regression, full, noise=noise, weight=weight, details={"spread": spread})


def _noise_weighted_vectors(problem: Problem, count: int) -> Floats:
    """Re-estimate the noise and the factors in turn. One pass does both, as a step of subspace iteration."""
    cohort, residuals = problem.cohort, problem.decomposition.residuals
    vectors = problem.leading(problem.decomposition, count)
    by_feature = {"rss": cohort.baseline.rss * cohort.usable, "broken": residuals.broken}
    with stage("decomposition"):
        for _ in range(_ROUNDS):
            rows, tile = vectors.T.astype(cohort.blocks.dtype), cohort.blocks.tile(count)
            product, _ = cohort.blocks.map_reduce("noise weights", _step, residuals.fill, rows, tile=tile, **by_feature)
            last, vectors = (vectors, np.linalg.svd(project_out(product.T, residuals.basis), full_matrices=False)[0])
            if np.linalg.norm(project_out(vectors, last)) < 1e-3:
                break
    return fix_signs(vectors)


def _step(block: Floats, fill: Floats, vectors: Floats, rss: Floats, broken: Bools) -> BlockResult:
    block = completed(block, broken, fill)
    scores = vectors @ block.T
    noise = np.maximum(rss - (scores**2).sum(axis=0), _LEAST_NOISE * rss)
    scores *= np.divide(1, noise, out=np.zeros_like(noise), where=rss > 0)
    return (scores @ block).astype(np.float64), {}
