"""What the tests of counts need beyond those of other values: weights, and two corrections for the libraries."""

import numpy as np

from ddecon.arrays import Floats
from ddecon.factors.cohort import Cohort
from ddecon.factors.regression import Regression
from ddecon.kernels.count_weights import CountWeights
from ddecon.kernels.depth_bias import DepthBias
from ddecon.kernels.robust import FEWEST_SCORES, least_overall_sd, robust_location
from ddecon.prepare.libraries import Libraries

#: Between these SDs of all scores, so many features respond that their centre is no surer than TMM, and its use fades.
_WIDESPREAD = (1.5, 2.0)


def count_weights(cohort: Cohort, regression: Regression, sample_weights: Floats | None) -> CountWeights:
    """The weights for the residuals of a regression."""
    used, libraries = cohort.testable(regression), cohort.y["library_size"].to_numpy()
    noise = regression.variance[used], regression.df[used].astype(float)
    return CountWeights.of(regression.mean[used], *noise, libraries, sample_weights)


def depth_bias(cohort: Cohort) -> DepthBias | None:
    """`None` unless the values are ddecon's own log-CPM, whose prior counts are known."""
    libraries = Libraries.kept_by(cohort.y)
    if libraries is None:
        return None
    return DepthBias.of(count_weights(cohort, cohort.baseline, cohort.baseline.model.weights), libraries.mean_size)


def library_errors(regression: Regression, variance: Floats, primary: Floats, bias: DepthBias) -> Floats:
    """By sample: the part of the error in its log library size that follows the `primary` contrasts.

    TMM is slightly off where effects run one way or depths differ. That gives every feature the same small effect,
    which a large study finds significant. It is estimated from the features that do not respond, if most do not.
    `variance` is NaN for those that are not tested.
    """
    model, used = regression.model, np.isfinite(variance) & (regression.information > 0)
    if used.sum() < FEWEST_SCORES:
        return np.zeros(model.samples)
    axes = np.linalg.qr(primary.T)[0]
    directions = model.basis @ axes
    effects = (regression.coef @ axes)[used] - bias.along(model.whiten_transposed(directions.T), regression.mean[used])
    variance = variance[used] / regression.information[used]
    squares = np.sum((effects - np.median(effects, axis=0)) ** 2, axis=1) / variance
    share = np.interp(least_overall_sd(squares, len(primary)), _WIDESPREAD, (1, 0))
    if not share:
        return np.zeros(model.samples)
    shared = robust_location(effects, np.sqrt(variance))
    return np.asarray(share * model.unwhiten((directions @ shared)[None])[0])
