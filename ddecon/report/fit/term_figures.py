"""The figures of one term's tests."""

import numpy as np
from matplotlib.axes import Axes

from ddecon.arrays import Floats
from ddecon.report.colours import AFTER, BEFORE, BLUE, RED
from ddecon.report.drawing import cloud, describe, guide, histograms, name_points, points, scatter, whole_ticks
from ddecon.report.fit.terms import TermTests, feature_names, minus_log10

_NAMED_HITS = 8


def histogram(term: TermTests, ax: Axes) -> None:
    """P-values, which are flat but for a peak at zero when the tests can be trusted."""
    edges = np.linspace(0, 1, 21)
    before, after = term.before.heights(edges) if term.adjusted else None, term.after.heights(edges)
    histograms(ax, edges, (before, after), ("Without factors", _name(term)))
    guide(ax, [0, 1], [after.mean()] * 2, "No effects")
    ax.set_xlim(0, 1)
    ax.yaxis.set_major_locator(whole_ticks())
    describe(ax, "P-values", "P-value", "Features")


def qq(term: TermTests, ax: Axes) -> None:
    """P-values against those of a null."""
    if term.adjusted:
        label = f"Without factors, λ = {term.before.inflation:.2f}"
        points(ax, *term.before.quantiles(), BEFORE, label, marker="^", rasterized=True)
    expected, observed = term.after.quantiles()
    label = f"{_name(term)}, λ = {term.after.inflation:.2f}"
    points(ax, expected, observed, AFTER, label, markersize=3, rasterized=True)
    guide(ax, [0, expected[0]], [0, expected[0]], "No effects")
    ax.set(xlim=(0, None), ylim=(0, None))
    describe(ax, "QQ plot", "Expected −log₁₀ p", "Observed −log₁₀ p")


def volcano(term: TermTests, ax: Axes) -> None:
    """Effects against their evidence."""
    x, y = term["beta"], minus_log10(term["pvalue"])
    _features(term, term.effect, x, y, ax)
    reach = 1.08 * np.abs(x).max() or 1
    ax.set(xlim=(-reach, reach), ylim=(0, 1.05 * y.max() or 1))
    if term.called.any():
        best = term.best(min(_NAMED_HITS, int(term.called.sum())))
        name_points(ax, x[best], y[best], feature_names(term.fit, term.rows[best]))
    describe(ax, "Volcano plot", f"Effect ({term.units})", "−log₁₀ p")


def correction(term: TermTests, ax: Axes) -> None:
    """Unadjusted effects against loadings. The line is what the factors account for, and is taken away.

    The colours are those of the direct effect.
    """
    loadings, y = term.fit["loadings"].to_numpy(), term["beta_unadjusted"]
    some = slice(None, None, 1 + len(y) // max(2000, 4 * loadings.shape[1]))
    slopes = np.linalg.lstsq(loadings[term.rows[some]], y[some] - term["beta_direct"][some])[0]
    slope = float(np.linalg.norm(slopes))
    if len(slopes) > 1 and slope > 1e-9:
        x, which = (loadings @ (slopes / slope))[term.rows], "the factors, combined"
    else:
        x, which, slope = loadings[term.rows, 0], term.fit.indexes["factor"][0], slopes[0]
    _features(term, "direct", x, y, ax)
    ends = np.array([x.min(), x.max()])
    guide(ax, ends, slope * ends, "Correction")
    describe(ax, "Effects against loadings", f"Loading on {which} (per SD)", "Effect without factors")


def effects(term: TermTests, ax: Axes) -> None:
    """Each feature's direct effect against its total effect, with the hits of the results in colour."""
    x, y = term["beta_total"], term["beta_direct"]
    _features(term, term.effect, x, y, ax)
    ends = [np.nanmin(x), np.nanmax(x)]
    guide(ax, ends, ends, "Equal")
    describe(ax, "Direct against total effects", f"Total effect ({term.units})", "Direct effect")


def _name(term: TermTests) -> str:
    return f"{term.effect.capitalize()} effect" if term.adjusted else "P-values"


def _features(term: TermTests, effect: str, x: Floats, y: Floats, ax: Axes) -> None:
    drawn, called, beta = np.isfinite(x) & np.isfinite(y), term.hits(effect), term[f"beta_{effect}"]
    cloud(ax, x[drawn & ~called], y[drawn & ~called], "Not significant")
    for side, colour, name in ((beta < 0, BLUE, "Down"), (beta > 0, RED, "Up")):
        hits = drawn & side & called
        if hits.any():
            scatter(ax, x[hits], y[hits], colour, f"{name} ({hits.sum():,})")
