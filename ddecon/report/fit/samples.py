"""The samples on their top components."""

from itertools import cycle

import numpy as np
import pandas as pd

from ddecon.arrays import Bools
from ddecon.report.chart import Axis, Chart, Points, Symbol, shortened
from ddecon.report.colours import BLUE, CATEGORIES, FAINT, ORDERED
from ddecon.report.fit.subsample import Components
from ddecon.report.marks import thinned
from ddecon.report.words import number

_SYMBOLS: tuple[Symbol, ...] = ("circle", "triangle", "square", "diamond")
#: More samples than this are thinned, and do not give their names.
_MOST_NAMED = 600


def samples(title: str, found: Components, covariate: pd.Series, *, labels: bool) -> Chart:
    """One point for each sample, in the colour and symbol of its level or quartile of a covariate."""
    x, y = found.scores.T
    names = (f"Component {i + 1} ({share:.0%} of variance), in SDs" for i, share in enumerate(found.shares))
    axes = Axis.around(next(names), x), Axis.around(next(names).replace(" of variance", ""), y)
    marks, few = [], len(x) <= _MOST_NAMED
    for (label, colour, members), symbol in zip(_groups(covariate, labels), cycle(_SYMBOLS), strict=False):
        rows = np.flatnonzero(members)
        rows = rows if few else rows[thinned(x[rows], y[rows], axes)[0]]
        ids = list(map(str, covariate.index[rows])) if few else []
        size = float(np.interp(len(x), (60, 1000), (8, 3.5)))
        marks.append(Points(x[rows], y[rows], colour, label, size, symbol, ids))
    return Chart(title, *axes, sorted(marks, key=lambda mark: mark.colour != FAINT))


def _groups(covariate: pd.Series, labels: bool) -> list[tuple[str, str, Bools]]:
    covariate = covariate.mask(covariate.isin([np.inf, -np.inf]))
    if covariate.isna().all():
        return [("", BLUE, np.ones(len(covariate), bool))]
    if labels or covariate.dtype.kind not in "fiu":
        commonest = covariate.value_counts().loc[lambda counts: counts > 0].index[: len(CATEGORIES)]
        levels = commonest.sort_values(key=None if covariate.dtype.kind in "fiu" else lambda level: level.astype(str))
        groups = [
            (shortened(f"{level:.15g}" if isinstance(level, float) else level), colour, covariate == level)
            for level, colour in zip(levels, CATEGORIES, strict=False)
        ]
    else:
        quartiles = pd.qcut(covariate, len(ORDERED), labels=False, duplicates="drop")
        groups = [
            (f"{number(part.min())} to {number(part.max())}", ORDERED[int(quartile)], quartiles == quartile)
            for quartile, part in covariate.groupby(quartiles)
        ]
    masks = [(label, colour, members.to_numpy(bool, na_value=False)) for label, colour, members in groups]
    rest = ~np.any([np.zeros(len(covariate), bool), *(members for *_, members in masks)], axis=0)
    name = "missing" if covariate[rest].isna().all() else "others"
    return masks + [(name, FAINT, rest)] * bool(rest.any())
