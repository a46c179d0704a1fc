"""A sample's regressors, estimated from its values.

With P the fit's effects of the unknown regressors and W the features' weights, the estimate is
(PᵀWP)⁻¹ PᵀW (y − level − the part of the known regressors), over the features that the sample has.
"""

from typing import Any

import numpy as np
import scipy.linalg

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import BlockResult, Blocks, take_columns
from ddecon.errors import InputError
from ddecon.factors.frozen import FrozenFit

#: Added to a unit diagonal, for regressors whose effects cannot be told apart.
_RIDGE = 1e-13
#: The share of a task's memory that one sum of normal equations may take, and the most that is of use.
_SUM_SHARE, _LARGEST_SUM = 1 / 16, 64 << 20


def estimated(values: Any, model: FrozenFit, unknown: Bools, known: Floats | None = None) -> Floats:
    """Samples × regressors, for a matrix on the fit's scale. NaN for a sample with too few values.

    Where a row of `known` is finite it gives that sample's covariates, centred. Any other regressor that is not
    `unknown` is taken to be at its mean.
    """
    samples, count = values.shape[1], len(unknown)
    used = np.count_nonzero(model.weight)
    if used <= unknown.sum():
        raise InputError(f"The matrix has {used} of the fit's features: too few to estimate its samples' factors.")
    scores = np.zeros((samples, count))
    if not unknown.any():
        return scores
    # Unit columns keep the normal equations well conditioned, whatever the units of the regressors.
    root = np.sqrt(model.weight / model.weight.max())
    patterns = np.nan_to_num(model.effects) * root[:, None]
    norms = np.linalg.norm(patterns, axis=0).clip(min=1e-300)
    patterns /= norms
    blocks = Blocks(values)
    by_feature: dict[str, Any] = {"patterns": patterns, "root": root, "level": np.nan_to_num(model.level)}
    needs: dict[str, Any] = {"row_bytes": 24 * samples, "sum_bytes": 8 * samples * (count + 1)}
    sums, _ = blocks.map_reduce("scores", _products, tile=blocks.tile(count), **needs, **by_feature)
    products, n_missing = sums[:, :-1], sums[:, -1]

    has_covariates = np.zeros(samples, bool)
    if known is not None:
        has_covariates = np.asarray(np.isfinite(known).all(axis=1))
        scores[np.ix_(has_covariates, model.is_covariate)] = known[has_covariates] * norms[model.is_covariate]

    def solve(gram: Floats, chosen: Any, free: Bools) -> None:
        right = (products[chosen] - scores[chosen] @ gram)[:, free]
        left = gram[np.ix_(free, free)] + _RIDGE * np.eye(free.sum())
        scores[np.ix_(chosen, free)] = scipy.linalg.lu_solve(scipy.linalg.lu_factor(left), right.T).T

    free = {False: unknown, True: unknown & ~model.is_covariate}
    gram = patterns.T @ patterns
    for given, columns in free.items():
        solve(gram, np.flatnonzero((n_missing == 0) & (has_covariates == given)), columns)
    # A sample with missing values has equations of its own, so such samples are taken a few at a time.
    too_few = used - n_missing <= unknown.sum()
    incomplete = np.flatnonzero((n_missing > 0) & ~too_few)
    batch = max(1, int(min(_LARGEST_SUM, _SUM_SHARE * blocks.resources.task_bytes)) // gram.nbytes)
    for start in range(0, len(incomplete), batch):
        chosen = incomplete[start : start + batch]
        part = Blocks(take_columns(values, chosen))
        needs = {"row_bytes": 16 * (len(chosen) + count), "sum_bytes": len(chosen) * gram.nbytes}
        lost, _ = part.map_reduce("missing values", _lost_products, **needs, patterns=patterns)
        for sample, own in zip(chosen, lost, strict=True):
            solve(gram - own, [sample], free[bool(has_covariates[sample])])
    scores[too_few] = np.nan
    return np.asarray(scores / norms)


def _products(block: Floats, patterns: Floats, root: Floats, level: Floats) -> BlockResult:
    """For each sample, PᵀWy over the features that it has, and then the number that it lacks."""
    centred = block - level[:, None]
    missing = ~np.isfinite(centred)
    n_missing = np.zeros(block.shape[1])
    if missing.any():
        centred[missing] = 0
        n_missing = np.count_nonzero(missing[root > 0], axis=0)
    return np.column_stack([centred.T @ (patterns * root[:, None]), n_missing]), {}


def _lost_products(block: Floats, patterns: Floats) -> BlockResult:
    """For each sample, PᵀWP over the features that it lacks."""
    lost = np.empty((block.shape[1], patterns.shape[1], patterns.shape[1]))
    for sample, missing in enumerate(~np.isfinite(block.T)):
        lacking = patterns[missing]
        lost[sample] = lacking.T @ lacking
    return lost, {}
