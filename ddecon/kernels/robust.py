"""Regressions across features that are not swayed by the features that respond."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, expit

from ddecon.arrays import Bools, Floats
from ddecon.kernels.samples import tiles

_HUBER, _BISQUARE = 1.345, 4.0
_MOST_STEPS = 100
_POINTS = 5000
#: The standard error of a median-based SD, times the root of the number of scores.
_MEDIAN_ERROR = 1.17
#: Fewer scores than this say nothing about the null.
FEWEST_SCORES = 100
#: A known loading is given this size, beside which the noise that is allowed for in loadings is negligible.
_EXACT = 1e4
_Loss = Callable[[Floats, int], tuple[Floats, float]]


@dataclass(frozen=True)
class RobustFit:
    """A robust fit of effects on noisy loadings."""

    slopes: Floats
    """Primary columns × factors."""
    leverage: Floats
    """What the error of the slopes adds to each feature's variance, as a share of it."""


def robust_regression(effects: Floats, loadings: Floats) -> RobustFit:
    """Fit effects = loadings · slopesᵀ + noise, where effects and loadings both carry independent unit noise.

    As in CATE (Wang, Zhao, Hastie and Owen 2017), a bisquare loss from a Huber start, on the length of each feature's
    residual, so that the fit does not depend on how the primary columns are coded.
    """
    columns, count = effects.shape[1], loadings.shape[1]
    # Each piece has a feature in each column, and stays in the processor's cache for a whole step.
    pieces = [(effects[rows].T.copy(), loadings[rows].T) for rows in tiles(len(effects), 2 * (columns + count))]
    slopes: Floats = np.zeros((columns, count))
    for loss, constant, tolerance in ((_huber, _HUBER, 1e-2), (_bisquare, _BISQUARE, 1e-4)):
        cut = chdtri(columns, chdtrc(1, constant**2))
        last = np.zeros(effects.shape[::-1])
        for step in range(_MOST_STEPS):
            whitening = _whitened(slopes)
            z, weights, sums, products = zip(*(_weighed(*own, whitening, loss, cut) for own in pieces), strict=True)
            slope = sum(sums)
            scores = np.hstack(z)
            change, last = np.linalg.norm(scores - last) / np.sqrt(scores.size), scores
            # The moments cost as much as `count` steps, and hardly move once the steps are short.
            if change > 0.05 or step % (1 + count // 8) == 0:
                rooted = (own * np.sqrt(weight) for (_, own), weight in zip(pieces, weights, strict=True))
                values, axes = np.linalg.eigh(sum(own @ own.T for own in rooted))
                values = values.clip(min=1e-12)
            # By Stein's lemma, noise in the loadings adds the summed slope of the loss to each eigenvalue.
            # For null features that is Σwz²; features that respond add nothing to it, as they should not.
            noise = np.clip(slope, 0, values / 2)
            signal = values - noise
            gradient = np.linalg.solve(whitening[:, :columns], sum(products)) @ axes + slopes @ axes * noise
            slopes = slopes + gradient / signal @ axes.T
            if change < tolerance:
                break
    weight, squares = np.concatenate(weights), np.sum(scores**2, axis=0)
    efficiency = weight**2 @ squares / columns * weight.sum() / max(slope, weight.sum() / 4, 1e-300) ** 2
    errors = ((axes * np.sqrt(values) / signal).T @ own for _, own in pieces)
    return RobustFit(slopes, efficiency * np.concatenate([np.einsum("ij,ij->j", own, own) for own in errors]))


def _weighed(
    effects: Floats, loadings: Floats, whitening: Floats, loss: _Loss, cut: float
) -> tuple[Floats, Floats, float, Floats]:
    """For some features: standardised residuals z, their weights w, the summed slope of the loss, and Σwzψᵀ."""
    columns = len(effects)
    z = whitening[:, columns:] @ loadings + np.dot(whitening[:, :columns], effects)
    weights, slope = loss(np.einsum("ij,ij->j", z, z) / cut, columns)
    return z, weights, slope, (z * weights) @ loadings.T


def _huber(squares: Floats, columns: int) -> tuple[Floats, float]:
    """Weights for squared residuals in units of the cut, and the sum of the influence function's slopes."""
    weights = 1 / np.sqrt(np.maximum(squares, 1))
    return weights, float(weights.sum() - weights @ (squares > 1) / columns)


def _bisquare(squares: Floats, columns: int) -> tuple[Floats, float]:
    inside = (1 - squares).clip(min=0)
    return inside**2, float(inside @ (inside - 4 * squares / columns))


def _whitened(slopes: Floats) -> Floats:
    """Orthonormal rows that map a feature's effects and loadings to its standardised residuals."""
    rows = np.hstack([np.eye(len(slopes)), -slopes])
    return np.linalg.solve(np.linalg.cholesky(rows @ rows.T), rows)


def exact_constant(errors: Floats) -> Floats:
    """A column of loadings, in units of each feature's error, for an effect that all features share."""
    return np.asarray(_EXACT / errors[:, None])


def robust_location(effects: Floats, errors: Floats) -> Floats:
    """The effect that most features share, for features × columns of effects and each feature's standard error."""
    return _EXACT * robust_regression(effects / errors[:, None], exact_constant(errors)).slopes[:, 0]


def least_overall_sd(squares: Floats, df: int) -> float:
    """The median-based SD of all scores, less two standard errors, from each feature's sum of `df` squared scores."""
    return float(np.sqrt(np.median(squares) / chdtri(df, 0.5)) - 2 * _MEDIAN_ERROR / np.sqrt(len(squares)))


def null_sd(squares: Floats, df: int) -> float:
    """The standard deviation of the z scores that have no effect, from each feature's sum of `df` squared scores.

    It is the narrow part of a mixture of two centred normals, the other at least three times as wide, fitted by EM.
    """
    # Neighbours in sorted order are as good as one point with their weight, and far quicker.
    starts = np.linspace(0, len(squares), min(len(squares), _POINTS), endpoint=False).astype(int)
    sizes = np.diff(starts, append=len(squares))
    points = np.add.reduceat(np.sort(squares), starts) / sizes
    narrow = max(float(np.median(points)) / chdtri(df, 0.5), 1e-12)
    wide, share = 16 * narrow, 0.1
    for _ in range(40):
        odds = np.log(share / (1 - share)) + df / 2 * np.log(narrow / wide)
        null = sizes * expit(points * ((1 / wide - 1 / narrow) / 2) - odds)
        count, total = null.sum(), null @ points
        share, narrow = np.clip(1 - count / len(squares), 1e-6, 0.7), max(total / count / df, 1e-12)
        wide = max((sizes @ points - total) / max(len(squares) - count, 1e-9) / df, 9 * narrow)
    return float(np.sqrt(narrow))


def robust_scale(residuals: Floats) -> float:
    """The median absolute residual, on the scale of a normal standard deviation."""
    return float(np.median(np.abs(residuals)) / 0.6744897501960817)


def outlier_regression(y: Floats, x: Floats) -> tuple[Floats, Bools]:
    """Least squares with hard-thresholded outliers, the threshold chosen by BIC (Θ-IPOD; She and Owen 2011).

    Returns the slopes and the outliers.
    """
    size, moments, columns = len(y), x.T @ x, np.ascontiguousarray(x.T)
    start = robust_regression(y[:, None], x).slopes[0]
    scale, products = robust_scale(y - start @ columns), columns @ y
    best = np.inf, start, np.zeros(size, bool)
    slopes, residuals = start, y - start @ columns
    for threshold in scale * np.geomspace(1.5, 8, 24):
        for _ in range(_MOST_STEPS):
            outliers = np.abs(residuals) > threshold
            own = x[outliers]
            last, slopes = slopes, np.linalg.lstsq(moments - own.T @ own, products - y[outliers] @ own)[0]
            residuals = y - slopes @ columns
            if np.allclose(slopes, last, rtol=1e-3, atol=0):
                break
        free, flagged = size - len(slopes), int(outliers.sum())
        rss = max(residuals @ np.where(outliers, 0, residuals), 1e-300)
        bic = free * np.log(rss / (size - flagged)) + flagged * (np.log(free) + 1)
        best = min(best, (bic, slopes, outliers), key=lambda entry: entry[0])
    return best[1], best[2]
