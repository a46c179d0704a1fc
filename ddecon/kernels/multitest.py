"""Many p-values together: their corrections, and their inflation."""

import numpy as np
from scipy.special import chdtri

from ddecon.arrays import Floats
from ddecon.errors import check_choice
from ddecon.options.pathway import CORRECTIONS

#: The false discovery rate at which summaries and reports count hits.
ALPHA = 0.05


def adjust_pvalues(pvalues: Floats, method: str = "BH") -> Floats:
    """Adjust a vector of p-values. NaNs stay, and do not count as tests."""
    check_choice("correction", method, CORRECTIONS)
    count = int(np.count_nonzero(~np.isnan(pvalues)))
    if method in ("none", "bonferroni"):
        return np.minimum(pvalues * (1 if method == "none" else count), 1.0)
    order = np.argsort(pvalues)[:count]
    rank = np.arange(1.0, count + 1)
    scaled = pvalues[order] * (count / rank if method in ("BH", "BY") else rank[::-1])
    if method == "BY":
        scaled *= np.sum(1 / rank)
    monotone = np.maximum.accumulate(scaled) if method == "holm" else np.minimum.accumulate(scaled[::-1])[::-1]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum(monotone, 1.0)
    return adjusted


def inflation(pvalues: Floats) -> float:
    """λ: the median χ² over that of a null."""
    return float(chdtri(1, max(np.nanmedian(pvalues), 1e-300)) / chdtri(1, 0.5))
