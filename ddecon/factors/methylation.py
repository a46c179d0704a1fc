"""Effects on M-values as differences in beta value, the share of methylated copies."""

import numpy as np

from ddecon.arrays import Floats


def beta_differences(mean: Floats, effects: Floats, primary: Floats) -> Floats:
    """Features × terms, from each feature's mean M-value, its effects and the design's primary columns.

    A beta value is 2ᴹ / (1 + 2ᴹ) (Du et al. 2010). A level's term is its beta value less the reference level's, at
    the means of the covariates, and a contrast is that contrast of the levels' beta values. A numeric variable's
    term is the change over one unit around its mean. The terms are the primary columns, then the contrasts.
    """
    columns = primary.shape[1]
    own, contrasts = effects[:, :columns], effects[:, columns:]
    is_level = np.isin(primary, (0, 1)).all(axis=0)
    reference = mean - own[:, is_level] @ primary[:, is_level].mean(axis=0)
    start = np.where(is_level, reference[:, None], mean[:, None] - own / 2)
    differences = _beta_value(start + own) - _beta_value(start)
    # A contrast is the same combination of the columns in every feature.
    complete = np.isfinite(effects).all(axis=1)
    weights = np.linalg.lstsq(own[complete], contrasts[complete])[0]
    return np.hstack([differences, differences @ weights])


def _beta_value(m_values: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(m_values * np.log(2) / 2))
