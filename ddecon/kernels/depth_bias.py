"""How far a sample's depth alone moves its log-CPM values.

The log of a small count is on average below the log of its mean, so a weakly expressed feature looks lower in shallow
libraries. Where depth goes with the primary variable, a large study would take that for an effect.

For a negative binomial count Y with mean μ and dispersion φ, and a prior count c, Frullani's integral gives

    E log(Y + c) = ∫ (exp(−t) − exp(−ct) (1 + φμ (1 − exp(−t)))^(−1/φ)) dt / t.
"""

from dataclasses import dataclass, replace

import numpy as np

from ddecon.arrays import Floats
from ddecon.kernels.count_weights import CountWeights
from ddecon.kernels.transforms import PRIOR_COUNT

#: The bias is tabulated at these mean counts, for the mean library size. Past the last there is next to none.
_COUNTS = np.geomspace(0.1, 3e4, 40)
_DEPTHS = 24
#: The integrand is smooth in log t, and negligible outside this range.
_LOG_T, _STEP = np.linspace(-32, 16, 97, retstep=True)


@dataclass(frozen=True)
class DepthBias:
    """A table of the bias."""

    levels: Floats
    """Mean log-CPM values, rising."""
    offsets: Floats
    """Levels × samples: the expected log-CPM of a feature that does not respond, less its level."""

    @classmethod
    def of(cls, trend: CountWeights, mean_library: float) -> "DepthBias":
        """For the library sizes and the dispersions of a trend. Prior counts are in proportion to the library."""
        to_cpm = np.log2(1e6 / (mean_library + 2 * PRIOR_COUNT))
        dispersions = np.interp(np.log2(_COUNTS + PRIOR_COUNT) + to_cpm, trend.levels, trend.dispersions)
        log_depths = np.log(trend.millions * 1e6 / mean_library)
        knots = np.linspace(log_depths.min(), log_depths.max(), _DEPTHS)
        depths = np.exp(knots)
        logs = expected_log(np.outer(_COUNTS, depths), dispersions[:, None], PRIOR_COUNT * depths) - knots
        expected = np.array([np.interp(log_depths, knots, row) for row in logs]) / np.log(2) + to_cpm
        levels = expected.mean(axis=1)
        return cls(np.maximum.accumulate(levels), expected - levels[:, None])

    def plus(self, by_sample: Floats) -> "DepthBias":
        """With a further bias that is the same at all levels."""
        return replace(self, offsets=self.offsets + by_sample)

    def along(self, directions: Floats, means: Floats) -> Floats:
        """Features × directions: the products of the bias with some rows of weights, for features of these means."""
        return np.column_stack([np.interp(means, self.levels, own) for own in directions @ self.offsets.T])

    def removed(self, block: Floats) -> Floats:
        """Rows of log-CPM values without their bias."""
        steps = np.arange(len(self.levels))
        places = np.interp(np.nanmean(block, axis=1), self.levels, steps)
        nearness = (1 - np.abs(np.subtract.outer(places, steps))).clip(min=0)
        return np.asarray(block - nearness @ self.offsets)


def expected_log(mean: Floats, dispersion: Floats, prior: Floats) -> Floats:
    """E log(Y + prior), by the trapezoid rule in log t."""
    t = np.exp(_LOG_T)
    mean, dispersion, prior = (values[..., None] for values in (mean, dispersion, prior))
    log_transform = -np.log1p(-dispersion * mean * np.expm1(-t)) / dispersion
    return np.asarray(_STEP * np.sum(np.exp(-t) - np.exp(log_transform - prior * t), axis=-1))
