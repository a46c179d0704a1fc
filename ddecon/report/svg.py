"""Draws a chart as SVG for a page. ElementTree writes it, so any text stays text."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from ddecon.arrays import Floats
from ddecon.report.chart import Chart, Lines, Mark, Points, Shapes, Texts, text_width
from ddecon.report.colours import FAINT, GREY, INK
from ddecon.report.marks import boxes

#: From a mark's coordinates to pixels, as points × 2.
Place = Callable[[Any, Any], Floats]

#: Each symbol's corners, for a size of one. A circle is a stroke of no length with round ends.
_OUTLINES = {
    "square": [(-0.45, -0.45), (0.45, -0.45), (0.45, 0.45), (-0.45, 0.45)],
    "triangle": [(0, -0.65), (0.6, 0.45), (-0.6, 0.45)],
    "diamond": [(0, -0.65), (0.55, 0), (0, 0.65), (-0.55, 0)],
}


def drawing(chart: Chart) -> str:
    """The axes and marks. The page sets the title and the legend, so that they wrap as text does."""
    width, height = chart.size
    across, down = (text_width(*axis.texts) for axis in (chart.x, chart.y))
    left = max(down + 10 + 18 * bool(chart.y.label), 56 * bool(chart.y.label), 2)
    below = (across + 8 if chart.upright else 22 * bool(chart.x.ticks)) + 20 * bool(chart.x.label) + 2

    def place(x: Any, y: Any) -> Floats:
        return np.stack([chart.x.share(x) * width, (1 - chart.y.share(y)) * height], axis=-1)

    whole = left + width + 14
    root = _add(None, "svg", viewBox=f"{-left:g} -8 {whole:g} {height + below + 8:g}", role="img")
    root.attrib |= {"aria-label": chart.title, "style": f"--width:{whole:g}px"}
    _axes(root, chart, place, left, below)
    for mark in chart.marks:
        _draw(root, mark, place)
    return tostring(root, "unicode")


def key(mark: Points | Lines | Shapes) -> str:
    """A mark's sample for a legend."""
    root = _add(None, "svg", viewBox="-9 -6 18 12", aria_hidden="true")
    sample: Mark
    if isinstance(mark, Points):
        sample = replace(mark, x=[0], y=[0], size=8, names=())
    elif isinstance(mark, Lines):
        sample = replace(mark, paths=[np.array([[-9.0, 0], [9, 0]])])
    else:
        sample = replace(mark, corners=boxes(-7, 7, -5, 5))
    _draw(root, sample, lambda x, y: np.stack([x, y], axis=-1))
    return tostring(root, "unicode")


def _axes(root: Element, chart: Chart, place: Place, left: float, below: float) -> None:
    width, height = chart.size
    for tick, text in zip(chart.y.ticks, chart.y.texts, strict=True):
        y = place(chart.x.low, tick)[1]
        _add(root, "text", text, x=-7, y=y, dy=".35em", text_anchor="end", fill=INK)
        if not chart.y.names:
            _add(root, "path", d=f"M0 {y:.1f}H{width}", stroke=FAINT, stroke_width=0.5)
    for tick, text in zip(chart.x.ticks, chart.x.texts, strict=True):
        x = place(tick, chart.y.low)[0]
        if chart.upright:
            turn = f"translate({x + 4:.1f} {height + 6})rotate(-90)"
            _add(root, "text", text, transform=turn, text_anchor="end", fill=INK)
        else:
            _add(root, "text", text, x=x, y=height + 17, text_anchor="middle", fill=INK)
        if not chart.x.names:
            _add(root, "path", d=f"M{x:.1f} {height}v4", stroke=GREY)
    if chart.x.ticks and not chart.x.names:
        _add(root, "path", d=f"M0 {height}H{width}", stroke=GREY)
    _add(root, "text", chart.x.label, x=width / 2, y=height + below - 6, text_anchor="middle", fill=INK)
    turn = f"translate({13 - left:g} {height / 2:g})rotate(-90)"
    _add(root, "text", chart.y.label, transform=turn, text_anchor="middle", fill=INK)


def _draw(root: Element, mark: Mark, place: Place) -> None:
    if isinstance(mark, Texts):
        for (x, y), text in zip(place(mark.x, mark.y), mark.texts, strict=True):
            _add(root, "text", text, x=x, y=y, dy=".35em", text_anchor=mark.anchor, fill=mark.colour)
    elif isinstance(mark, Shapes):
        corners = place(mark.corners[..., 0], mark.corners[..., 1])
        _add(root, "path", d=_paths(corners, "z"), fill=mark.colour, stroke=mark.outline)
    elif isinstance(mark, Lines):
        d = "".join(_paths(place(*path.T)[None], "") for path in mark.paths)
        dashes = "4 3" if mark.dashed else "none"
        _add(root, "path", d=d, fill="none", stroke=mark.colour, stroke_width=mark.width, stroke_dasharray=dashes)
    else:
        _points(root, mark, place(mark.x, mark.y)[:, None])


def _points(root: Element, mark: Points, centres: Floats) -> None:
    if mark.symbol == "circle":
        group = _add(root, "g", stroke=mark.colour, stroke_width=mark.size, stroke_linecap="round")
        shapes, end = centres, "h0"
    else:
        group = _add(root, "g", fill=mark.colour)
        shapes, end = centres + mark.size * np.array(_OUTLINES[mark.symbol]), "z"
    if not mark.names:
        _add(group, "path", d=_paths(shapes, end))
    for shape, name in zip(shapes, mark.names, strict=False):
        _add(_add(group, "path", d=_paths(shape[None], end), opacity=0.85), "title", name)


def _paths(points: Floats, end: str) -> str:
    """Path data for paths × points × 2."""
    one = "M" + " ".join(["%.1f"] * 2 * points.shape[1]) + end
    return (one * len(points)) % tuple(points.ravel().tolist())


def _add(parent: Element | None, tag: str, text: str = "", **attributes: object) -> Element:
    named = {
        name.replace("_", "-"): f"{value:.5g}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    element = Element(tag, named) if parent is None else SubElement(parent, tag, named)
    element.text = text
    return element
