"""Known columns of the sample table that confound the variable, and are not in the design."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Floats
from ddecon.prepare.libraries import Libraries
from ddecon.report.fit.covariates import PER_LABEL, known_covariates, named_in, observed, partial_fits, residuals_from

#: Columns with such a word in their name describe the handling of samples, and not their biology.
_TECHNICAL = re.compile(
    r"batch|plate(?!let)|flow.?cell|sentrix|(?<![a-z])(plex|chip|slide|lane|run|cent(er|re)|lab|date)s?(?![a-z])", re.I
)
#: A column accounts for the separation if adjusting for it takes away this share of the term's slope.
_ACCOUNTS = 0.5
#: A technical column is aligned with a term if it explains this share of it.
_ALIGNED = 2 / 3
#: Over all the columns of the table.
_LEVEL = 0.01


@dataclass(frozen=True)
class Confounder:
    """A column that goes with a term."""

    name: str
    formula: str
    """The term that would adjust for it."""
    kind: Literal["accounts", "aligned", "nested"]
    """It accounts for the term's link with the factors, explains most of the term, or determines the term."""
    share: float
    """Of that link, or of the term."""


def is_technical(name: str) -> bool:
    """Whether a column's name says that it is a batch or the like."""
    return bool(_TECHNICAL.search(name))


def confounder(fit: xr.Dataset, term: str) -> Confounder | None:
    """The column that confounds a term most, a technical one first. A contrast gets none."""
    primary = fit["is_primary"].to_numpy()
    columns = fit.indexes["column"][primary]
    if term not in columns:
        return None
    derived = ["library_size"] if Libraries.kept_by(fit) else []
    table = known_covariates(fit).drop(columns=[*named_in(fit, "primary"), *named_in(fit, "adjust"), *derived])
    linked = fit["factor_pvalue"].sel(term=term) < 0.05
    separation = fit["separation"].sel(term=term).to_numpy() if linked else np.zeros(len(table))
    design = fit["design"].to_numpy()[:, primary]
    values = np.column_stack([separation, design[:, columns == term], design[:, columns != term]])
    found: list[Confounder] = []
    for name, column in table.items():
        known = observed(column)
        if (linked or is_technical(name)) and known.mean() >= 0.5:
            found += _judged(column[known], values[known] - values[known].mean(axis=0), _LEVEL / table.shape[1])
    return max(found, key=lambda one: (is_technical(one.name), one.kind == "accounts", one.share), default=None)


def _judged(column: pd.Series, centred: Floats, level: float) -> Iterator[Confounder]:
    """Judge a column against the separation, the term and the other primary terms, which `centred` has in turn.

    The criterion is the change in estimate: a column that merely correlates with the term leaves the slope of the
    separation on the term as it is. One that determines the term leaves no slope to estimate. It may well be a
    subtype, so it counts only if its name is technical or the separation varies with it too.
    """
    name, term = str(column.name), centred[:, 1]
    of_separation = partial_fits(column, centred[:, :1], centred[:, 1:])
    of_term = partial_fits(column, centred[:, 1:2], centred[:, :0]) if is_technical(name) else {}
    for kind, (left, parameters) in residuals_from(column, centred).items():
        formula = f"C({name})" if kind == "labels" and column.dtype.kind in "fiu" else name
        moves_separation = centred[:, 0].any() and kind in of_separation and of_separation[kind][1, 0] < level
        if np.linalg.norm(left[:, 1]) < 1e-6 * np.linalg.norm(term):
            if len(term) >= PER_LABEL * parameters and (is_technical(name) or moves_separation):
                yield Confounder(name, formula, "nested", 1)
            continue
        if moves_separation:
            before, after = (np.linalg.lstsq(values[:, 1:], values[:, 0])[0][0] for values in (centred, left))
            if before > 0 and after / before < 1 - _ACCOUNTS:
                yield Confounder(name, formula, "accounts", min(1, 1 - after / before))
        if kind in of_term:
            r2, pvalue = of_term[kind][:, 0]
            if r2 > _ALIGNED and pvalue < level:
                yield Confounder(name, formula, "aligned", r2)
