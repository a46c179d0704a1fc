"""Figures of how well a pathway fits: its indices, and the correlations that it leaves unexplained."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ddecon.arrays import Floats
from ddecon.network.sem import Model
from ddecon.report.colours import AFTER, BEFORE, SIGNED
from ddecon.report.drawing import Size, describe, guide, heat_map, histograms, swatches
from ddecon.report.pathway.indices import INDICES, index_values
from ddecon.report.words import shortened

#: In a heat map.
_MOST_NODES = 28
_STEPS = (-0.5, -0.3, -0.15, -0.05, 0.05, 0.15, 0.3, 0.5)


def indices(model: Model, before: Model | None, ax: Axes) -> None:
    """Each index as a multiple of its cut-off."""
    fits = [(before, BEFORE, "Before"), (model, AFTER, "After")] if before else [(model, AFTER, "")]
    cutoffs = np.array([index.cutoff for index in INDICES.values()])
    x, width = np.arange(len(INDICES)), 0.6 / len(fits)
    for place, (fit, colour, label) in enumerate(fits):
        heights = np.nan_to_num(list(index_values(fit).values())) / cutoffs
        ax.bar(x - 0.3 + (place + 0.5) * width, heights, width - 0.02, color=colour, label=label)
    guide(ax, [-0.5, len(x) - 0.5], [1, 1], "Usual cut-off")
    values = index_values(model)
    ax.set_xticks(x, [index.name + ("" if np.isfinite(values[key]) else ": n/a") for key, index in INDICES.items()])
    ax.set(xlim=(-0.5, len(x) - 0.5), ylim=(0, max(1.2, ax.get_ylim()[1])))
    describe(ax, "Fit indices (lower is better)", ylabel="Multiple of the cut-off")


def residuals(model: Model, before: Model | None, ax: Axes) -> None:
    """The residual correlations of all pairs."""
    pairs = [_pairs(fit) for fit in (model, before) if fit]
    reach = max(np.abs(values).max(initial=0.1) for values in pairs)
    edges = np.linspace(-reach, reach, 26)
    shares = [100 * np.histogram(values, edges)[0] / max(1, len(values)) for values in pairs]
    histograms(ax, edges, (shares[1] if before else None, shares[0]), ("Before", "After" if before else ""))
    describe(ax, "Residual correlations", "Observed less implied correlation", "Pairs of nodes (%)")


def worst_nodes(model: Model, other: Model) -> pd.Index:
    """The nodes of both that the first explains least, in an order that keeps the related together."""
    shared = model.residuals.index.intersection(other.residuals.index, sort=False)
    values = model.residuals.loc[shared, shared].to_numpy()
    if len(values) < 2:
        return shared
    kept = np.sort(np.argsort(-np.einsum("ij,ij->i", values, values))[:_MOST_NODES])
    vectors = np.linalg.eigh(values[np.ix_(kept, kept)])[1]
    return shared[kept[np.argsort(np.arctan2(vectors[:, -2], vectors[:, -1]))]]


def residual_map(title: str, model: Model, nodes: pd.Index, symbols: Mapping[str, str], ax: Axes) -> Size:
    """Observed less implied correlations, on a scale that is the same for every model."""
    levels = np.digitize(model.residuals.loc[nodes, nodes].to_numpy(), _STEPS)
    labels = ["< −0.5", "", "< −0.15", "", "within ±0.05", "", "> 0.15", "", "> 0.5"]
    side = len(nodes) * float(np.clip(270 / len(nodes), 10, 27))
    names = [shortened(symbols.get(node, node), 12) for node in nodes]
    heat_map(ax, levels, SIGNED, (names, names), side)
    describe(ax, title, keys=swatches(SIGNED, labels))
    return side, side


def _pairs(model: Model) -> Floats:
    values = model.residuals.to_numpy()
    return np.asarray(values[np.triu(np.ones(values.shape, bool), 1)])
