"""Empirical Bayes estimates of each batch's shift and scale (Johnson, Li and Rabinovic 2007, known as ComBat).

A feature's residuals from everything but the batch are divided by their pooled standard deviation σ. In a batch of
n samples they then have mean γ̂ and variance δ̂². Over the features, γ is normal with mean γ̄ and variance τ², and
δ² is inverse gamma with shape λ and scale θ, all four by the method of moments. The posterior means solve

    γ* = (n τ² γ̂ + δ*² γ̄) / (n τ² + δ*²)
    δ*² = (θ + ½ [(n − 1) δ̂² + n (γ̂ − γ*)²]) / (n / 2 + λ − 1)

and a residual r becomes (r − σ γ*) / δ*.
"""

from dataclasses import dataclass

import numpy as np

from ddecon.arrays import Bools, Floats, Ints

_TILE_VALUES = 1 << 15
_MOST_ROUNDS, _TOLERANCE = 200, 1e-11


@dataclass(frozen=True)
class Moments:
    """Features × batches, in units of each feature's σ."""

    n: Floats
    mean: Floats
    variance: Floats
    sigma: Floats
    """By feature."""
    usable: Bools
    """The features that were fitted and vary within every batch."""

    @classmethod
    def of(cls, block: Floats, effects: Floats, regressors: Floats, batch: Ints) -> "Moments":
        """`effects` · `regressors`ᵀ is the fitted part of the block, without that of the batch."""
        members = np.eye(batch.max() + 1)[batch]
        n, sums, squares = np.empty((3, len(block), members.shape[1]))
        n[:] = members.sum(axis=0)
        for rows in _tiles(block):
            residuals = effects[rows] @ regressors.T
            np.subtract(block[rows], residuals, out=residuals)
            with np.errstate(invalid="ignore"):
                sums[rows] = residuals @ members
            if not np.isfinite(sums[rows]).all():
                missing = ~np.isfinite(residuals)
                residuals[missing] = 0
                n[rows] -= missing @ members
                sums[rows] = residuals @ members
            squares[rows] = np.square(residuals, out=residuals) @ members
        with np.errstate(divide="ignore", invalid="ignore"):
            within = squares - sums**2 / n
            usable = np.asarray(((n > 1) & (within > 1e-12 * squares)).all(axis=1))
            sigma = np.sqrt(within.sum(axis=1) / n.sum(axis=1))[:, None]
            return cls(n, sums / n / sigma, within / (n - 1) / sigma**2, sigma, usable)

    def sums(self) -> Floats:
        """By batch, over the usable features: their number, and the sums of γ̂, γ̂², δ̂² and δ̂⁴."""
        mean, variance = self.mean[self.usable], self.variance[self.usable]
        return np.array([term.sum(axis=0) for term in (np.ones_like(mean), mean, mean**2, variance, variance**2)])

    def posterior(self, sums: Floats) -> tuple[Floats, Floats]:
        """σγ* and δ* for the usable features, given the `sums` of all features."""
        count = sums[0]
        prior_mean, mean_variance = sums[1] / count, sums[3] / count
        tau2 = (sums[2] - count * prior_mean**2) / (count - 1)
        variance_of_variance = (sums[4] - count * mean_variance**2) / (count - 1)
        shape = mean_variance**2 / variance_of_variance + 2
        scale = mean_variance * (shape - 1)
        n, mean, variance = self.n[self.usable], self.mean[self.usable], self.variance[self.usable]
        delta2 = variance
        for _ in range(_MOST_ROUNDS):
            gamma = (n * tau2 * mean + delta2 * prior_mean) / (n * tau2 + delta2)
            previous = delta2
            delta2 = (scale + ((n - 1) * variance + n * (mean - gamma) ** 2) / 2) / (n / 2 + shape - 1)
            if (np.abs(delta2 - previous) <= _TOLERANCE * delta2).all():
                break
        return gamma * self.sigma[self.usable], np.sqrt(delta2)


def equalised(block: Floats, effects: Floats, removed: Floats, regressors: Floats, batch: Ints, sums: Floats) -> Floats:
    """A block without its `removed` effects, and with each batch brought to the common mean and variance.

    A feature that does not vary within some batch only loses its batch means. One that was not fitted has NaN
    `effects`, and stays as it is.
    """
    moments = Moments.of(block, effects, regressors, batch)
    shift, delta = np.zeros_like(moments.n), np.ones_like(moments.n)
    plain = ~moments.usable & np.isfinite(effects).all(axis=1)
    if plain.any():
        observed = np.ma.masked_invalid(block[plain] - effects[plain] @ regressors.T)
        means = [observed[:, batch == level].mean(axis=1).filled(0) for level in range(shift.shape[1])]
        shift[plain] = np.column_stack(means)
    shift[moments.usable], delta[moments.usable] = moments.posterior(sums)
    # With f the fitted part, the result is (y − f − shift) / δ + f − removed.
    effects, members = np.nan_to_num(effects), np.eye(shift.shape[1])[batch]
    before = np.hstack([effects, shift]), np.hstack([regressors, members]).T
    after = effects - removed
    values = np.empty(block.shape, np.float32 if block.dtype == np.float32 else np.float64)
    for rows in _tiles(block):
        residuals = before[0][rows] @ before[1]
        np.subtract(block[rows], residuals, out=residuals)
        residuals *= (1 / delta[rows]) @ members.T
        np.add(residuals, after[rows] @ regressors.T, out=values[rows])
    return values


def _tiles(block: Floats) -> list[slice]:
    """Runs of rows whose temporaries stay in the processor's cache."""
    step = max(1, _TILE_VALUES // block.shape[1])
    return [slice(start, start + step) for start in range(0, len(block), step)]
