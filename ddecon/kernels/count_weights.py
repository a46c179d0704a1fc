"""A precision weight for each log-CPM value, from its expected count, in the manner of voom (Law et al. 2014).

By the delta method, the natural log of a negative binomial count with mean μ and dispersion φ has the variance
1/μ + φ. Here μ is the fitted count with its prior count, and φ follows a trend in the feature's mean.
"""

from dataclasses import dataclass

import numpy as np

from ddecon.arrays import Floats
from ddecon.kernels.moderation import variance_trend

#: The dispersion is at least this share of the variance, and at least that much.
_LEAST_SHARE, _LEAST_DISPERSION = 0.05, 1e-6
_LEVELS = 50


@dataclass(frozen=True)
class CountWeights:
    """The trend, and what it needs of the samples."""

    levels: Floats
    """Mean log-CPM values, rising."""
    dispersions: Floats
    """φ at each level."""
    millions: Floats
    """Each sample's library size, in millions."""
    quality: Floats
    """The part of each sample's weight that its depth does not explain."""

    @classmethod
    def of(
        cls, mean: Floats, variance: Floats, df: Floats, libraries: Floats, sample_weights: Floats | None
    ) -> "CountWeights":
        """From each feature's mean and residual variance in log₂ units, under the sample weights if there are any."""
        levels = np.quantile(mean, np.linspace(0, 1, _LEVELS))
        total = variance_trend(variance, df, mean, levels) * np.log(2) ** 2
        millions = libraries / 1e6
        poisson = 1 / np.outer(np.exp2(levels), millions)
        weights = np.ones(len(libraries)) if sample_weights is None else sample_weights
        excess = (total - poisson @ weights / len(weights)) / weights.mean()
        dispersions = np.maximum(excess, np.maximum(_LEAST_SHARE * total, _LEAST_DISPERSION))
        if sample_weights is None:
            return cls(levels, dispersions, millions, weights)
        expected = poisson + dispersions[:, None]
        by_depth = np.mean(expected / (expected @ weights)[:, None], axis=0)
        quality = weights * by_depth
        return cls(levels, dispersions, millions, quality / quality.mean())

    def __call__(self, fitted: Floats) -> Floats:
        """The weights for rows of fitted log-CPM values."""
        variance = np.exp2(-fitted.clip(self.levels[0] - 10, None), dtype=float)
        variance /= self.millions
        variance += np.interp(fitted.mean(axis=1), self.levels, self.dispersions)[:, None]
        return np.asarray(np.divide(self.quality, variance, out=variance))
