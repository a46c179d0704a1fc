"""Scoring results against a simulation's truth."""

import numpy as np
import pandas as pd

from ddecon.arrays import Bools, Floats


def discoveries(padj: Floats, responds: Bools, alpha: float = 0.05) -> dict[str, float]:
    """True and false discoveries, the false share of them, and the share of responding features found."""
    hits = padj < alpha
    true, false = int((hits & responds).sum()), int((hits & ~responds).sum())
    return {"true": true, "false": false, "fdr": false / max(1, true + false), "power": true / max(1, responds.sum())}


def auc(pvalue: Floats, responds: Bools) -> float:
    """The area under the ROC curve: the chance that a responding feature has a smaller p-value than another."""
    ranks, count = pd.Series(-pvalue).rank().to_numpy(), int(responds.sum())
    return float((np.nansum(ranks[responds]) - count * (count + 1) / 2) / (count * (len(ranks) - count)))
