"""Draws a chart on matplotlib's axes. Mathtext and TeX are off for every label, so dollar signs stay."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from ddecon.report.chart import Chart, Lines, Mark, Points, Shapes

#: Points to a pixel of the chart.
_POINTS = 0.72
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_SMALL = {"fontsize": 11 * _POINTS, **_LITERAL}
_MARKERS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "d"}
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


def draw(chart: Chart, ax: Axes | None) -> Axes:
    """Draw on the axes given, or on those of a new figure of the chart's own size."""
    if ax is None:
        import matplotlib.pyplot as plt

        inches = (np.add(chart.size, (130, 120)) * _POINTS / 72).tolist()
        ax = plt.figure(figsize=(max(inches[0], 4.5), inches[1]), layout="constrained").add_subplot()
    artists = {id(mark): _draw(mark, ax, layer) for layer, mark in enumerate(chart.marks)}
    ax.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear")
    for axis, own, turn in ((chart.x, ax.xaxis, 90 * chart.upright), (chart.y, ax.yaxis, 0)):
        own.set_ticks(axis.ticks, axis.texts, rotation=turn, **(_SMALL if axis.names else _LITERAL))
        own.set_ticks([], minor=True)
        own.set_label_text(axis.label, **_LITERAL)
    ax.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
    ax.spines[:].set_visible(False)
    ax.spines[["left", "bottom"]].set_visible(bool(chart.x.ticks) and not chart.x.names)
    ax.set_title(chart.title, loc="left", fontsize="medium", **_LITERAL)
    if keyed := [(artists[id(mark)], mark.label) for mark in chart.keyed]:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        where = beside if chart.sized else {"framealpha": 0.7}
        legend = ax.legend([artist for artist, _ in keyed], ["-"] * len(keyed), fontsize="small", **where)
        for text, (_, label) in zip(legend.get_texts(), keyed, strict=True):
            text.set(text=label, **_LITERAL)  # set afterwards, since a legend drops labels that start with _
    return ax


def _draw(mark: Mark, ax: Axes, layer: int) -> Any:
    if isinstance(mark, Points):
        style = {"marker": _MARKERS[mark.symbol], "markersize": mark.size * _POINTS, "markeredgewidth": 0}
        return ax.plot(mark.x, mark.y, linestyle="", color=mark.colour, zorder=layer, **style)[0]  # type: ignore[arg-type]
    if isinstance(mark, Lines):
        lines = LineCollection(mark.paths, colors=mark.colour, linewidths=mark.width * _POINTS, zorder=layer)
        lines.set_linestyle("--" if mark.dashed else "-")
        return ax.add_collection(lines)
    if isinstance(mark, Shapes):
        shapes = PolyCollection(list(mark.corners), facecolors=mark.colour, edgecolors=mark.outline, zorder=layer)
        shapes.set_linewidth(_POINTS)
        return ax.add_collection(shapes)
    align: dict[str, Any] = {
        "ha": _ALIGNMENTS[mark.anchor],
        "va": "center_baseline",
        "color": mark.colour,
        "zorder": layer,
    }
    spots = zip(np.ravel(mark.x), np.ravel(mark.y), mark.texts, strict=True)
    return [ax.text(x, y, text, **align, **_SMALL) for x, y, text in spots]
