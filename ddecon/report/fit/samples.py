"""Figures of the samples: their top components, overlap and weights, and the factors against what is known of them."""

from itertools import cycle, pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ddecon.arrays import Bools
from ddecon.prepare.libraries import Libraries
from ddecon.report.colours import BLUE, CATEGORIES, FAINT, INK, ORDERED, STRENGTHS, WHITE
from ddecon.report.drawing import (
    NAME_STYLE,
    Size,
    describe,
    heat_map,
    name_points,
    points,
    swatches,
    thinned,
    whole_ticks,
)
from ddecon.report.fit.covariates import Associations, known_covariates
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.terms import TermTests
from ddecon.report.words import level_name, number, shortened

_MARKERS = ("o", "^", "s", "D")
#: More samples than this are thinned, and do not give their names.
_MOST_NAMED = 300
_STEPS = (0, 0.05, 0.1, 0.2, 0.35, 0.6, 1)
#: Past these, the heat map keeps the leading factors and the covariates that explain most.
MOST_FACTORS, MOST_COVARIATES = 60, 200


def components(evidence: Evidence, by: str | None, adjusted: bool, ax: Axes) -> None:
    """The samples on their top two components, coloured `by` a covariate."""
    title = ("After" if adjusted else "Before") if evidence.fit["removed"].any() else "Samples"
    found = evidence.components[adjusted]
    keys = _coloured(evidence, by, found.scores, ax)
    labels = [f"Component {i + 1} ({share:.0%} of variance), in SDs" for i, share in enumerate(found.shares)]
    title = f"{title}, by {shortened(by)}" if by else title
    describe(ax, title, labels[0], labels[1].replace(" of variance", ""), keys)


def separation(evidence: Evidence, term: TermTests, ax: Axes) -> None:
    """The samples along the mix of factors that best predicts a term, coloured by any column that accounts for it."""
    variable = next((name for name in evidence.primary if name in term.name), None) or evidence.primary[0]
    values = known_covariates(evidence.fit)[variable]
    codes, levels = pd.factorize(values, sort=True)
    categorical = values.dtype.kind not in "fiu" or len(levels) <= 4
    heights = codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(codes)) if categorical else values
    by = next((column.name for own, column in evidence.confounders if own.name == term.name), variable)
    places = pd.DataFrame({"x": evidence.fit["separation"].sel(term=term.name), "y": heights}, values.index)
    keys = _coloured(evidence, by, places, ax)
    title = "Do the samples overlap?" if by == variable else f"Do the samples overlap? By {shortened(by)}"
    describe(ax, title, f"The factors' prediction of {shortened(variable)}", shortened(variable), keys)
    if categorical:
        shown = np.arange(0, len(levels), 1 + len(levels) // 13)
        names = [shortened(level_name(level), 12 if len(shown) < 3 else 6) for level in levels[shown]]
        ax.set_yticks(shown, names, rotation=90 if len(shown) < 5 else 0, va="center", **NAME_STYLE)


def weights(evidence: Evidence, ax: Axes) -> None:
    """Each sample's weight against its library size or, where the matrix does not hold counts, in order."""
    fit = evidence.fit
    heights = pd.Series(fit["sample_weight"].to_numpy(), fit.indexes["sample"])
    if Libraries.kept_by(fit):
        across, label = fit["library_size"].to_numpy() / 1e6, "Library size (millions of reads)"
    else:
        across, label = np.arange(1.0, len(heights) + 1), "Sample, in the matrix's order"
        ax.xaxis.set_major_locator(whole_ticks())
    places = pd.DataFrame({"x": across, "y": heights})
    keys = _coloured(evidence, next(iter(evidence.primary), None), places, ax)
    ax.set_ylim(0, 1.08 * heights.max())
    low = places[heights < heights.median() / 2].nsmallest(4, "y")
    name_points(ax, low["x"].to_numpy(), low["y"].to_numpy(), low.index)
    describe(ax, "Sample weights", label, "Weight", keys)


def associations(found: Associations, ax: Axes) -> Size:
    """Covariates against factors, with a number wherever the association is beyond chance."""
    kept = found.r2.index.isin(found.r2.max(axis=1).nlargest(MOST_COVARIATES).index)
    r2, padj = (table.iloc[kept, :MOST_FACTORS] for table in (found.r2, found.padj))
    values = r2.to_numpy()
    levels = np.digitize(values, _STEPS[1:-1])
    width = r2.shape[1] * float(np.clip(300 / r2.shape[1], 25, 48))
    heat_map(ax, levels, STRENGTHS, (list(map(shortened, r2.index)), list(r2.columns)), width)
    for row, column in np.argwhere((padj.to_numpy() < 0.05) & (values >= 0.005)):
        colour = WHITE if levels[row, column] >= 4 else INK
        ax.text(column, row, f"{values[row, column]:.2f}", color=colour, ha="center", va="center", **NAME_STYLE)
    keys = swatches(STRENGTHS, (f"{low:g}–{high:g}" for low, high in pairwise(_STEPS)))
    describe(ax, "Share of each factor that a covariate explains (R²)", keys=keys)
    return width, len(r2) * (27 if len(r2) < 10 else 18)


def _coloured(evidence: Evidence, by: str | None, places: pd.DataFrame, ax: Axes) -> list[Artist]:
    """A point for each sample, in the colour and marker of its level or quartile. Returns the legend's keys."""
    table = known_covariates(evidence.fit).loc[places.index]
    x, y = places.to_numpy().T
    covariate = pd.Series(np.nan, table.index) if by is None else table[by]
    categorical = by in evidence.associations.labels or covariate.nunique() <= 4
    size, keys = float(np.interp(len(x), (60, 1000), (6, 2.6))), []
    for (label, colour, members), marker in zip(_groups(covariate, categorical), cycle(_MARKERS), strict=False):
        rows = np.flatnonzero(members)
        style: dict[str, Any] = {"marker": marker, "zorder": 1 if colour == FAINT else 2}
        if len(x) <= _MOST_NAMED:
            drawn = ax.scatter(x[rows], y[rows], size**2, colour, linewidths=0, alpha=0.85, clip_on=False, **style)
            drawn.set_urls([f"#{sample}" for sample in table.index[rows]])  # a page shows these as tooltips
        else:
            rows = rows[thinned(x[rows], y[rows])[0]]
            ax.scatter(x[rows], y[rows], size**2, colour, linewidths=0, rasterized=True, **style)
        if label:
            keys.append(points(ax, [], [], colour, label, marker=marker, markersize=6))
    return keys


def _groups(covariate: pd.Series, categorical: bool) -> list[tuple[str, str, Bools]]:
    covariate = covariate.mask(covariate.isin([np.inf, -np.inf]))
    if covariate.isna().all():
        return [("", BLUE, np.ones(len(covariate), bool))]
    if categorical or covariate.dtype.kind not in "fiu":
        commonest = covariate.value_counts().loc[lambda counts: counts > 0].index[: len(CATEGORIES)]
        levels = commonest.sort_values(key=None if covariate.dtype.kind in "fiu" else lambda level: level.astype(str))
        groups = [
            (shortened(level_name(level)), colour, covariate == level)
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
