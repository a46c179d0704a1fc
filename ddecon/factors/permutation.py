"""The factor count by permutation (Buja and Eyuboglu 1992), with no more permutations than can change it."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import stdtr

from ddecon.arrays import Floats, Ints
from ddecon.engine.checkpoint import remembered
from ddecon.engine.plan import Plan
from ddecon.engine.residuals import Residuals
from ddecon.engine.svd import COUNT_PASSES, Decomposition, features_gram
from ddecon.engine.tasks import run_tasks
from ddecon.kernels import products
from ddecon.kernels.eigen import Krylov, leading_values, smaller_gram
from ddecon.kernels.noise_law import equal_noise_shares
from ddecon.kernels.samples import SampleModel

PERMUTATIONS = 20
#: A component counts while at most this many nulls reach it, which is p ≤ 0.1.
_ALLOWED = PERMUTATIONS // 10
FEWEST_NULLS = _ALLOWED + 1
#: A component is safe once a further null would reach it with less than this probability.
_SAFE = 1e-4
#: The features that calibrate a large matrix's nulls, and their permutations.
_CALIBRATING, _CALIBRATIONS = 300, 4
FEWEST_CALIBRATING = 20
#: Past this many values, with at least so many features and degrees of freedom, a matrix is large.
_LARGE_VALUES, _LARGE_FEATURES, _LARGE_DF = 1_500_000, 2000, 20


def count_by_permutation(decomposition: Decomposition, observed: Floats, total: float) -> tuple[int, Floats]:
    """How many leading shares stand above their nulls, and the nulls that it took (permutations × components).

    The nulls are weighed in their own order, so the count does not depend on how many a pass carries.
    """
    samples = decomposition.residuals.model.samples
    null_bytes = 4 * samples * (len(observed) if decomposition.solver == "randomized" else samples)
    passes = null_passes(nulls_at_once(decomposition.plan, null_bytes))
    nulls = np.empty((0, len(observed)))
    for null in chain.from_iterable(null_shares(decomposition, len(observed), own, total) for own in passes):
        nulls = np.vstack([nulls, null])
        reached = (nulls >= observed).sum(axis=0)
        n_factors = int(np.argmax(np.append(reached > _ALLOWED, True)))
        if len(nulls) >= FEWEST_NULLS and _settled(observed[:n_factors], nulls[:, :n_factors]):
            break
    return n_factors, nulls


def is_large(shape: tuple[int, int], df: int) -> bool:
    """Whether a matrix is large enough for its nulls to be calibrated on a subset."""
    return shape[0] * shape[1] > _LARGE_VALUES and shape[0] >= _LARGE_FEATURES and df >= _LARGE_DF


def efficiencies(standardised: Residuals, values: Floats, rows: Ints, seed: int) -> list[float]:
    """For a few nulls of some of a matrix's `rows`, which have these values, what a feature counts for."""
    model, values, rows = standardised.model, values[:_CALIBRATING], rows[:_CALIBRATING]
    by_row = {name: by_feature[rows] for name, by_feature in standardised.by_feature.items()}
    subset = products.residuals(values, model, standardised.imputer, np.float32, **by_row)
    jobs = [(permutation,) for permutation in range(_CALIBRATIONS)]
    return run_tasks("permutations", _efficiency, jobs, subset, model, seed)


def _efficiency(permutation: int, residuals: Floats, model: SampleModel, seed: int) -> float:
    """The effective number of features of one null, over their real number."""
    [shuffled] = model.shuffles(residuals, np.arange(len(residuals)), seed, [permutation])
    gram = smaller_gram(model.project(shuffled.T))
    # The root of a leading share is about 1/√df + 1/√features. The first few are too variable to go by.
    leading = slice(2, max(4, min(model.df, len(residuals)) // 10))
    found = np.sqrt(_shares(gram, leading.stop)[leading]).mean()
    predicted = np.sqrt(equal_noise_shares(leading.stop + 1, model.df, len(residuals))[1:][leading]).mean()
    return float(((predicted - model.df**-0.5) / max(found - model.df**-0.5, 1e-9)) ** 2)


def nulls_at_once(plan: Plan, null_bytes: int) -> int:
    """How many nulls one pass can carry."""
    return 1 if plan.of_features else plan.at_once(null_bytes)


def null_passes(most: int) -> Iterator[range]:
    """The permutations of each pass, if one can carry `most`. Passes grow, and most counts need only the first."""
    done = 0
    while done < PERMUTATIONS:
        stop = min(PERMUTATIONS, done + min(most, max(FEWEST_NULLS, done)))
        yield range(done, stop)
        done = stop


def null_shares(decomposition: Decomposition, components: int, permutations: Sequence[int], total: float) -> Floats:
    """The leading eigenvalues of some nulls, as shares of their sums. `total` is that sum for the data.

    A null is the residual matrix with each row shuffled and residualised again.
    """
    residuals, seed = decomposition.residuals, decomposition.seed
    if decomposition.solver == "randomized":
        compute = partial(_ritz_shares, residuals, seed, components, permutations, total)
    elif decomposition.plan.of_features:
        compute = partial(_gathered_shares, residuals, seed, components, permutations)
    else:
        compute = partial(_exact_shares, residuals, seed, components, permutations)
    return remembered("nulls", compute, decomposition.solver, components, list(permutations), total)


def _exact_shares(residuals: Residuals, seed: int, components: int, permutations: Sequence[int]) -> Floats:
    model = residuals.model
    shared = (model, residuals.imputer, seed, permutations)
    size = 4 * len(permutations) * model.samples**2
    grams, _ = residuals.blocks.map_reduce(
        "permutations", products.null_grams, *shared, sum_bytes=size, **_numbered(residuals)
    )
    return np.array([_shares(model.project(model.project(gram).T), components) for gram in grams])


def _gathered_shares(residuals: Residuals, seed: int, components: int, permutations: Sequence[int]) -> Floats:
    """The same shares from the features' Gram matrices, with a pass for each."""
    blocks, shares = residuals.blocks, []
    for permutation in permutations:
        shared = (residuals.model, residuals.imputer, seed, permutation)
        arguments = {"tile": blocks.tile(residuals.model.basis.shape[1]), **_numbered(residuals)}
        gram = features_gram(blocks.map_reduce("permutations", products.null_rows, *shared, **arguments)[1]["rows"])
        shares.append(_shares(gram, components))
    return np.array(shares)


def _shares(gram: Floats, components: int) -> Floats:
    return np.asarray(leading_values(gram, components) / np.trace(gram, dtype=float))


def _ritz_shares(residuals: Residuals, seed: int, components: int, permutations: Sequence[int], total: float) -> Floats:
    """Ritz values after as many passes as the data's had, so that both fall equally short."""
    model, blocks = residuals.model, residuals.blocks
    spaces = [Krylov(model, components, seed) for _ in permutations]
    for _ in range(COUNT_PASSES):
        if spaces[0].exhausted:
            break
        rows = np.array([space.block.T for space in spaces], np.float32, order="C")
        shared = (model, residuals.imputer, seed, permutations, rows)
        needs = {"tile": blocks.tile(rows.shape[1]), "sum_bytes": rows.nbytes}
        sums, _ = blocks.map_reduce("permutations", products.null_times, *shared, **needs, **_numbered(residuals))
        for space, product in zip(spaces, sums, strict=True):
            space.absorb(product.T.astype(np.float64))
    # A shuffled row is still centred, and is as likely to lie in one direction as in another.
    kept = total * model.df / (model.samples - 1)
    return np.array([space.values[:components] / kept for space in spaces])


def _numbered(residuals: Residuals) -> dict[str, Any]:
    """Only the features in use are numbered, so that one left out changes no other's shuffle."""
    return {**residuals.by_feature, "number": np.cumsum(residuals.weight > 0, dtype=np.uint32)}


def _settled(observed: Floats, nulls: Floats) -> bool:
    """Whether each component is beyond the reach of the remaining nulls, by their number or by its distance."""
    done = len(nulls)
    too_few_left = (nulls >= observed).sum(axis=0) + PERMUTATIONS - done <= _ALLOWED
    prediction_sd = nulls.std(axis=0, ddof=1) * np.sqrt(1 + 1 / done) + 1e-300
    too_far = stdtr(done - 1, (nulls.mean(axis=0) - observed) / prediction_sd) < _SAFE
    return bool((too_few_left | too_far).all())
