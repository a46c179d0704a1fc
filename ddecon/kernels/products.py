"""One block's terms of MᵀM and MᵀM·V, where M is the weighted residual matrix or a shuffled copy of it.

`weight` multiplies a row's term, so it is the square of the row's scale. `incomplete` marks the rows with missing
or infinite values, and `imputer` is the model that completes them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.samples import SampleModel, tiles

BlockSum = tuple[Floats, dict[str, Any]]


def residuals(
    block: Floats, model: SampleModel, imputer: SampleModel, dtype: DTypeLike, *, weight: Floats, incomplete: Bools
) -> Floats:
    """The rows of M whose weight is not zero."""
    kept = np.flatnonzero(weight)
    out = np.empty((len(kept), block.shape[1]), dtype)
    working = np.result_type(block, out)
    scale = np.sqrt(weight).astype(working)
    for tile in tiles(*out.shape):
        rows = kept[tile] if len(kept) < len(block) else tile
        values = model.residuals(imputer.complete(block[rows], incomplete[rows]), working)
        np.multiply(values, scale[rows, None], out=out[tile], casting="same_kind")
    return out


def squares(block: Floats, model: SampleModel, imputer: SampleModel, *, weight: Floats, incomplete: Bools) -> Any:
    """Each row's sum of squares in M."""
    rows, sums = (
        residuals(block, model, imputer, np.float64, weight=weight, incomplete=incomplete),
        np.zeros(len(block)),
    )
    sums[weight > 0] = np.vecdot(rows, rows)
    return None, {"squares": sums}


def gathered(
    block: Floats, model: SampleModel, imputer: SampleModel, dtype: DTypeLike, *, weight: Floats, incomplete: Bools
) -> Any:
    """The rows themselves, for a caller that holds all of M."""
    return None, {"rows": residuals(block, model, imputer, dtype, weight=weight, incomplete=incomplete)}


def gram(
    block: Floats, model: SampleModel, imputer: SampleModel, dtype: DTypeLike, *, weight: Floats, incomplete: Bools
) -> BlockSum:
    """MᵀM, multiplied in `dtype` and summed in float64."""
    rows = residuals(block, model, imputer, dtype, weight=weight, incomplete=incomplete)
    return (rows.T @ rows).astype(np.float64, copy=False), {}


def times(block: Floats, imputer: SampleModel, vectors: Floats, *, weight: Floats, incomplete: Bools) -> BlockSum:
    """Vᵀ·YᵀWY, for the values Y. Whitening and projecting V, and then the sum, turn that into Vᵀ·MᵀM."""
    block = imputer.complete(block, incomplete)
    scores = vectors @ block.T
    scores *= weight
    return (scores @ block).astype(np.float64, copy=False), {}


def null_grams(
    block: Floats,
    model: SampleModel,
    imputer: SampleModel,
    seed: int,
    permutations: Sequence[int],
    *,
    weight: Floats,
    incomplete: Bools,
    number: Ints,
) -> BlockSum:
    """MᵀM for each shuffle. A null is random in its third digit, so float32 is enough."""
    rows = residuals(block, model, imputer, np.float32, weight=weight, incomplete=incomplete)
    out = np.empty((len(permutations), block.shape[1], block.shape[1]), np.float32)
    for term, shuffled in zip(out, model.shuffles(rows, number[weight > 0], seed, permutations), strict=True):
        np.matmul(shuffled.T, shuffled, out=term)
    return out, {}


def null_rows(
    block: Floats,
    model: SampleModel,
    imputer: SampleModel,
    seed: int,
    permutation: int,
    *,
    weight: Floats,
    incomplete: Bools,
    number: Ints,
) -> Any:
    """The rows of one shuffle, residualised again."""
    rows = residuals(block, model, imputer, np.float32, weight=weight, incomplete=incomplete)
    [shuffled] = model.shuffles(rows, number[weight > 0], seed, [permutation])
    return None, {"rows": model.project(shuffled.T).T}


def null_times(
    block: Floats,
    model: SampleModel,
    imputer: SampleModel,
    seed: int,
    permutations: Sequence[int],
    vectors: Floats,
    *,
    weight: Floats,
    incomplete: Bools,
    number: Ints,
) -> BlockSum:
    """Vᵀ·MᵀM for each shuffle and its own V."""
    rows = residuals(block, model, imputer, np.float32, weight=weight, incomplete=incomplete)
    shuffles = model.shuffles(rows, number[weight > 0], seed, permutations)
    out = np.empty_like(vectors)
    for term, own, shuffled in zip(out, vectors, shuffles, strict=True):
        np.matmul(own @ shuffled.T, shuffled, out=term)
    return out, {}
