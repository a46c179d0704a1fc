"""What the factors are: how well each known covariate explains them."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import fdtrc

from ddecon.arrays import Bools, Floats
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.prepare.matrix import sample_table

#: Whole numbers may be labels, such as batches 1 to 5, while a level has this many samples on average.
PER_LABEL = 3


@dataclass(frozen=True)
class Associations:
    """Covariates × factors."""

    r2: pd.DataFrame
    """The share of a factor's variance that a covariate explains, less what chance would explain."""
    padj: pd.DataFrame
    labels: set[str]
    """The covariates that were taken as categories."""
    unused: list[str]
    """Those that are constant, different in every sample, or a copy of the primary variable."""


def known_covariates(fit: xr.Dataset) -> pd.DataFrame:
    """The fit's covariates, with its code for a missing value taken as such."""
    table, code = sample_table(fit), fit.attrs.get("missing")
    return table if code is None else table.mask(table.isin([code, pd.to_numeric(code, errors="coerce")]))


def observed(column: pd.Series) -> Bools:
    """The samples that have a finite value."""
    return np.asarray(np.isfinite(column.to_numpy()) if column.dtype.kind == "f" else column.notna())


def named_in(fit: xr.Dataset, option: str) -> list[str]:
    """The covariates in the formula `primary` or `adjust`."""
    formula = fit.attrs[option]
    likely = (name for name in sample_table(fit) if name in formula)
    return [name for name in likely if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", formula)]


def references(fit: xr.Dataset) -> dict[str, object]:
    """The reference level of each categorical column of the design, the primary first.

    A column of two numbers counts as one, with the smaller as its reference.
    """
    table, design = known_covariates(fit), fit["design"].to_numpy()
    columns = fit.indexes["column"]
    found: dict[str, object] = {}
    for column in columns[np.argsort(~fit["is_primary"].to_numpy(), kind="stable")]:
        name, coded, _ = column.partition("[T.")
        if name in found or name not in table:
            continue
        if coded:
            own = columns.str.startswith(f"{name}[T.") & ~columns.str.contains("]:", regex=False)
            found[name] = table[name][~design[:, own].any(axis=1)].iloc[0]
        elif table[name].nunique() == 2:
            found[name] = table[name].min()
    return found


def associations(fit: xr.Dataset) -> Associations:
    """Regress each factor on each covariate, over the samples that have it.

    Factors correlate with the primary variable, and through it with every covariate that goes with it. So the
    other covariates are credited only with what they add to it.
    """
    factors, table, primary = fit["factors"].to_numpy(), known_covariates(fit), named_in(fit, "primary")
    tested = fit["design"].to_numpy()[:, fit["is_primary"].to_numpy()]
    rows, labels = {}, set()
    for name in sorted(table, key=lambda name: name not in primary):
        column = table[name]
        known = observed(column)
        given = tested[known, : 0 if name in primary else None]
        fits = partial_fits(column[known], factors[known], given)
        if fits:
            kind = max(fits, key=lambda kind: fits[kind][0].max(initial=0))
            rows[name] = fits[kind]
            if kind == "labels":
                labels.add(name)
    found = np.array(list(rows.values())).reshape(len(rows), 2, factors.shape[1])
    padj = adjust_pvalues(found[:, 1].ravel()).reshape(found[:, 1].shape)
    r2, padj = (pd.DataFrame(values, list(rows), fit.indexes["factor"]) for values in (found[:, 0], padj))
    return Associations(r2, padj, labels, [name for name in table if name not in rows])


def residuals_from(column: pd.Series, centred: Floats) -> dict[str, tuple[Floats, int]]:
    """What a covariate leaves of some centred columns, and the parameters that it takes with the mean.

    It is fitted as `labels`, as a `number`, or as both if it can be either. A constant gets no fit.
    """
    codes, levels = pd.factorize(column)
    fits: dict[str, tuple[Floats, int]] = {}
    if len(levels) < 2:
        return fits
    numeric = column.dtype.kind in "fiu"
    if not numeric or (not np.any(column.to_numpy() % 1) and len(column) >= PER_LABEL * len(levels)):
        means = pd.DataFrame(centred).groupby(codes).mean().to_numpy()
        fits["labels"] = centred - means[codes], len(levels)
    if numeric or column.dtype.kind == "M":
        x = pd.to_numeric(column).to_numpy(float)
        x = (x - x.mean()) / x.std()
        fits["number"] = centred - np.outer(x, x @ centred / len(x)), 2
    return fits


def partial_fits(column: pd.Series, responses: Floats, given: Floats) -> dict[str, Floats]:
    """For each fit of a covariate, a row of adjusted partial R² and a row of F-test p-values, by response."""
    if column.nunique() < 2:
        return {}
    both, count = np.hstack([responses, given]), responses.shape[1]
    both = both - both.mean(axis=0)
    both /= np.linalg.norm(both, axis=0).clip(min=1e-300)
    without, df = _left(both, count, 1)
    found = {}
    for kind, (residuals, used) in residuals_from(column, both).items():
        rss, left = _left(residuals, count, used)
        if 0 < left < df:
            ratio = (rss / without.clip(min=1e-300)).clip(1e-15, 1)
            pvalues = fdtrc(df - left, left, (1 / ratio - 1) * left / (df - left))
            found[kind] = np.array([(1 - ratio * df / left).clip(min=0), pvalues])
    return found


def _left(both: Floats, count: int, used: int) -> tuple[Floats, int]:
    """The residual squares of the first `count` columns on the rest, and their degrees of freedom."""
    vectors, values, _ = np.linalg.svd(both[:, count:], full_matrices=False)
    basis = vectors[:, values > 1e-7]
    responses, explained = both[:, :count], basis.T @ both[:, :count]
    squares = np.einsum("ij,ij->j", responses, responses) - np.sum(explained**2, axis=0)
    return squares.clip(min=0), len(both) - used - basis.shape[1]
