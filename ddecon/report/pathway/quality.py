"""How well a pathway fits: its indices, and the correlations that it leaves unexplained."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ddecon.arrays import Floats
from ddecon.network.sem import Model
from ddecon.report.chart import Axis, Chart, Mark, Shapes
from ddecon.report.colours import AFTER, BEFORE, INK, SIGNED
from ddecon.report.marks import boxes, cells, guide, histograms

#: In a heat map.
_MOST_NODES = 28
_STEPS = (-0.5, -0.3, -0.15, -0.05, 0.05, 0.15, 0.3, 0.5)


@dataclass(frozen=True)
class Index:
    """A measure of misfit, and the value below which a fit is usually called good."""

    name: str
    cutoff: float


INDICES = {"srmr": Index("SRMR", 0.08), "rmsea": Index("RMSEA", 0.06), "ratio": Index("Deviance / df", 2)}


def index_values(model: Model) -> dict[str, float]:
    """A model's value for each of `INDICES`, or NaN where it has none."""
    known = model.indices
    return {
        "srmr": known["srmr"],
        "rmsea": known["rmsea"],
        "ratio": known["deviance"] / known["df"] if known["df"] else np.nan,
    }


def indices(model: Model, before: Model | None) -> Chart:
    """Each index as a multiple of its cut-off."""
    fits = [(before, BEFORE, "Before"), (model, AFTER, "After")] if before else [(model, AFTER, "")]
    cutoffs = np.array([index.cutoff for index in INDICES.values()])
    x, width = np.arange(len(INDICES)), 0.6 / len(fits)
    marks: list[Mark] = []
    heights = [np.nan_to_num(list(index_values(fit).values())) / cutoffs for fit, *_ in fits]
    for place, (_, colour, label) in enumerate(fits):
        left = x - 0.3 + place * width
        marks.append(Shapes(boxes(left + 0.01, left + width - 0.01, 0, heights[place]), colour, label))
    marks.append(guide([-0.5, len(x) - 0.5], [1, 1], "Usual cut-off", INK))
    names = [
        index.name if heights[-1][i] or not i else f"{index.name}: n/a" for i, index in enumerate(INDICES.values())
    ]
    return Chart(
        "Fit indices (lower is better)", Axis.of(names), Axis.around("Multiple of the cut-off", 0, 1.2, heights), marks
    )


def spread(model: Model, before: Model | None) -> Chart:
    """The residual correlations of all pairs."""
    after, earlier = _pairs(model), _pairs(before) if before else None
    reach = max(0.1, *(np.abs(values).max(initial=0) for values in (after, after if earlier is None else earlier)))
    edges = np.linspace(-reach, reach, 26)
    shares = [None if v is None else 100 * np.histogram(v, edges)[0] / len(v) for v in (earlier, after)]
    y = Axis.around("Pairs of nodes (%)", 0, *(share for share in shares if share is not None))
    marks = histograms(edges, shares[0], np.asarray(shares[1]), "After" if before else "")
    return Chart("Residual correlations", Axis.around("Observed less implied correlation", edges), y, marks)


def worst_nodes(model: Model, other: Model) -> pd.Index:
    """The nodes of both that the first explains least, in an order that keeps the related together."""
    shared = model.residuals.index.intersection(other.residuals.index, sort=False)
    residuals = model.residuals.loc[shared, shared]
    values = residuals.to_numpy()
    if len(values) < 2:
        return shared
    kept = np.sort(np.argsort(-np.einsum("ij,ij->i", values, values))[:_MOST_NODES])
    vectors = np.linalg.eigh(values[np.ix_(kept, kept)])[1]
    return residuals.index[kept[np.argsort(np.arctan2(vectors[:, -2], vectors[:, -1]))]]


def residual_map(title: str, model: Model, nodes: pd.Index) -> Chart:
    """Observed less implied correlations, on a scale that is the same for every model."""
    levels = np.digitize(model.residuals.loc[nodes, nodes].to_numpy(), _STEPS)
    labels = ["< −0.5", "", "< −0.15", "", "within ±0.05", "", "> 0.15", "", "> 0.5"]
    side = len(nodes) * float(np.clip(360 / max(1, len(nodes)), 13, 36))
    axes = Axis.of(list(nodes), most=12), Axis.of(list(nodes), downward=True, most=12)
    return Chart(title, *axes, cells(levels, SIGNED, labels, gap=0.06), (side, side))


def _pairs(model: Model) -> Floats:
    values = model.residuals.to_numpy()
    return np.asarray(values[np.triu(np.ones(values.shape, bool), 1)])
