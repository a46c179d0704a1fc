"""Marks that several figures use. None grows with the number of features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ddecon.arrays import Floats, Ints
from ddecon.report.chart import PANEL, Axis, Lines, Mark, Points, Shapes, Texts, shortened, text_width
from ddecon.report.colours import AFTER, BEFORE, DENSITIES, GREY

#: Points that fall in one square of this many pixels are drawn as one.
_GRAIN = 2


def line(x: ArrayLike, y: ArrayLike, colour: str, label: str = "", *, width: float = 2) -> Lines:
    """One solid line."""
    return Lines([np.column_stack([x, y])], colour, label, width)


def guide(x: ArrayLike, y: ArrayLike, label: str = "", colour: str = GREY) -> Lines:
    """A dashed line to compare with."""
    return Lines([np.column_stack([x, y])], colour, label, 1.2, dashed=True)


def boxes(left: ArrayLike, right: ArrayLike, bottom: ArrayLike, top: ArrayLike) -> Floats:
    """The corners of rectangles."""
    x0, x1, y0, y1 = np.broadcast_arrays(*np.atleast_1d(left, right, bottom, top))
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], float).transpose(2, 0, 1)


def cells(levels: Ints, colours: Sequence[str], labels: Sequence[str], gap: float = 0.0) -> list[Mark]:
    """A heat map, with each cell's level as an index into the colours. A negative level leaves a blank."""
    half, marks = (1 - gap) / 2, list[Mark]()
    for level, colour in enumerate(colours):
        y, x = np.nonzero(levels == level)
        marks.append(Shapes(boxes(x - half, x + half, y - half, y + half), colour, labels[level]))
    return marks


def histograms(edges: Floats, before: ArrayLike | None, after: ArrayLike, label: str = "After") -> list[Mark]:
    """Bars for before, under an outline for after."""
    outline = line(edges.repeat(2)[1:-1], np.repeat(after, 2), AFTER, label)
    if before is None:
        return [outline]
    return [Shapes(boxes(edges[:-1], edges[1:], 0, before), BEFORE, "Before", outline="#ffffff"), outline]


def thinned(x: Floats, y: Floats, axes: tuple[Axis, Axis]) -> tuple[Ints, Ints]:
    """One point from each small square that has any, and how many points it stands for."""
    across, up = (pixels // _GRAIN for pixels in PANEL)
    squares = (axes[0].share(x) * across).astype(np.intp) * (up + 1) + (axes[1].share(y) * up).astype(np.intp)
    counts = np.bincount(squares)
    chosen = np.empty(len(counts), np.intp)
    chosen[squares] = np.arange(len(squares))
    return chosen[counts > 0], counts[counts > 0]


def scatter(x: Floats, y: Floats, axes: tuple[Axis, Axis], colour: str, label: str) -> Points:
    """Small points of one colour."""
    kept, _ = thinned(x, y, axes)
    return Points(x[kept], y[kept], colour, label, 3)


def cloud(x: Floats, y: Floats, axes: tuple[Axis, Axis], label: str) -> list[Mark]:
    """Small grey points, darker where they crowd."""
    kept, counts = thinned(x, y, axes)
    shades = (len(DENSITIES) * np.log(counts) / np.log(counts.max(initial=8) + 1)).astype(int)
    return [
        Points(x[kept[shades == shade]], y[kept[shades == shade]], colour, label * (shade == 1), 3)
        for shade, colour in enumerate(DENSITIES)
    ]


def tags(x: Floats, y: Floats, names: Sequence[object], axes: tuple[Axis, Axis]) -> list[Mark]:
    """Names beside their points, on the inner side, less those that would cover an earlier name or point."""
    marks: list[Mark] = []
    across, up = axes[0].share(x) * PANEL[0], axes[1].share(y) * PANEL[1]
    taken = [(at - 2, at + 2, level, 7) for at, level in zip(across, up, strict=True)]
    for index, text in enumerate(shortened(name, 18) for name in names):
        side = 1 if across[index] < PANEL[0] / 2 else -1
        left, right = sorted(across[index] + side * np.array([5, 5 + text_width(text)]))
        if all(right < start or left > stop or abs(up[index] - level) > room for start, stop, level, room in taken):
            taken.append((left, right, up[index], 13))
            at = x[index] + side * 5 / PANEL[0] * (axes[0].high - axes[0].low)
            marks.append(Texts([at], [y[index]], [text], anchor="start" if side > 0 else "end"))
    return marks
