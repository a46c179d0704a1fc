"""Least squares of every row of a block on one orthonormal basis, whose first column is constant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddecon.arrays import Bools, Floats

#: Below this share of a row's sum of squares, a difference of sums has lost too many digits.
_CANCELLED = 1e-5


def regress(block: Floats, basis: Floats, contrasts: Floats | None = None) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Regress each row on its observed samples, in float64.

    Returns the number of gaps in each sample, and by row: `coef`, `rss`, `n` (observed samples) and `df`
    (residual; -1 where the row holds an infinite value). With `contrasts` (c × d) there is also `covariance`,
    theirs for unit noise, for the incomplete rows only.
    """
    samples, d = basis.shape
    # A shift by the first value costs one sweep, keeps large means out of the sums, and zeroes constant rows.
    shift = np.nan_to_num(block[:, :1].astype(np.float64), posinf=0, neginf=0)
    n, df = np.full(len(block), samples, np.int32), np.full(len(block), samples - d, np.int32)
    gaps = np.zeros(samples, np.int64)
    wanted = np.empty((0, d)) if contrasts is None else contrasts
    covariance: Floats = np.empty((0, len(wanted), len(wanted)))
    with np.errstate(over="ignore", invalid="ignore"):
        values = block - shift
        squares = np.vecdot(values, values)
    if len(rows := np.flatnonzero(~np.isfinite(squares))):
        from ddecon.kernels.gaps import fill_gaps  # Numba loads only for data that needs it

        absent = np.isnan(block[rows])
        n[rows], rank, covariance = fill_gaps(values, rows, basis, wanted)
        df[rows] = np.where(rank < 0, -1, n[rows] - rank)
        gaps, covariance = absent[df[rows] > 0].sum(axis=0), covariance[n[rows] < samples]
        squares = np.vecdot(values, values)
    coef = values @ basis
    rss = squares - np.vecdot(coef, coef)
    if len(rows := np.flatnonzero(rss < _CANCELLED * squares)):
        residuals = values[rows] - coef[rows] @ basis.T
        rss[rows] = np.vecdot(residuals, residuals)
    coef[:, 0] += shift[:, 0] * basis[:, 0].sum()
    found = {"coef": coef, "rss": rss, "n": n, "df": df}
    return gaps, found if contrasts is None else {**found, "covariance": covariance}


def completed(block: Floats, broken: Bools, basis: Floats) -> Floats:
    """The block with the gaps of its `broken` rows filled from the basis, and its infinite rows zeroed."""
    if not broken.any():
        return block
    from ddecon.kernels.gaps import fill_gaps

    block = block.copy()
    fill_gaps(block, np.flatnonzero(broken), basis, np.empty((0, basis.shape[1])))
    return block


def project_out(vectors: Floats, basis: Floats) -> Floats:
    """Columns less their parts in the span of an orthonormal basis."""
    return vectors - basis @ (basis.T @ vectors)
