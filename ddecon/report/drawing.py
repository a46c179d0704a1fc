"""What several figures draw, on matplotlib's axes. Nothing here grows with the number of features."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from matplotlib.ticker import AutoLocator, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from ddecon.arrays import Floats, Ints
from ddecon.report.colours import AFTER, BEFORE, DENSITIES, INK, WHITE
from ddecon.report.words import shortened

#: Width and height of a plotting area, in points.
Size = tuple[float, float]
#: Draws one panel. A heat map or a graph returns the size that it needs; any other panel fits any size.
Panel = Callable[[Axes], Size | None]

PANEL_SIZE = (262.0, 172.0)
FONT_SIZE = 9
#: For any text that may hold a user's names: a dollar sign stays a dollar sign.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
NAME_STYLE: dict[str, Any] = {"fontsize": FONT_SIZE, **LITERAL}
#: Of the points that fall in one cell of a grid this fine, one is drawn.
_GRID = (175, 115)


def describe(ax: Axes, title: str, xlabel: str = "", ylabel: str = "", keys: Sequence[Artist] | None = None) -> None:
    """Give a panel its title, axis labels and legend. The legend has the `keys`, or else all labelled artists."""
    ax.set_title(title, loc="left", fontsize="medium", **LITERAL)
    for axis, label in ((ax.xaxis, xlabel), (ax.yaxis, ylabel)):
        axis.set_label_text(label, **LITERAL)
        if label and isinstance(axis.get_major_locator(), AutoLocator):
            axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        if label:
            axis.set_major_formatter(lambda value, _: f"{value + 0:,.7g}".replace("-", "−"))
    ax.spines[["top", "right"]].set_visible(False)
    keys = ax.get_legend_handles_labels()[0] if keys is None else keys
    if keys:
        legend = ax.legend(keys, [str(key.get_label()) for key in keys], fontsize="small", framealpha=0.7)
        for text in legend.get_texts():
            text.set(**LITERAL)


def whole_ticks() -> MaxNLocator:
    """For an axis of counts."""
    return MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def scale_heights(ax: Axes, values: Floats, label: str) -> str:
    """Start the y axis at zero, or take logs where the largest value would flatten the rest. Returns its label."""
    if not values.max() > 15 * values.min() > 1e-4:
        ax.set_ylim(0, 1.05 * values.max() or 1)
        return label
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 1e3 * values.min() else (1,)))
    ax.yaxis.set_minor_locator(NullLocator())
    return f"{label}, log scale"


def points(ax: Axes, x: ArrayLike, y: ArrayLike, colour: str, label: str = "", **style: Any) -> Artist:
    """Markers of one colour."""
    style = {"marker": "o", "markersize": 4, **style}
    return ax.plot(x, y, linestyle="", color=colour, label=label, markeredgewidth=0, **style)[0]


def guide(ax: Axes, x: ArrayLike, y: ArrayLike, label: str, colour: str = INK) -> None:
    """A dashed line to compare with."""
    ax.plot(x, y, color=colour, linestyle="--", linewidth=0.9, label=label, zorder=3)


def histograms(ax: Axes, edges: Floats, heights: tuple[Floats | None, Floats], labels: tuple[str, str]) -> None:
    """Filled steps for what came before, if anything did, under an outline for what came after."""
    before, after = heights
    if before is not None:
        ax.stairs(before, edges, fill=True, color=BEFORE, linewidth=0, label=labels[0])
    ax.stairs(after, edges, baseline=None, color=AFTER, linewidth=1.5, label=labels[1])
    ax.set_ylim(bottom=0)


def heat_map(
    ax: Axes, levels: Ints, colours: Sequence[str], names: tuple[Sequence[str], Sequence[str]], width: float
) -> None:
    """Cells coloured by their level, with the `names` of the rows and of the columns, `width` points across."""
    rows, columns = names
    ax.imshow(levels, ListedColormap(list(colours)), vmin=0, vmax=len(colours) - 1, aspect="auto", interpolation="none")
    ax.hlines(np.arange(1, len(rows)) - 0.5, -0.5, len(columns) - 0.5, WHITE, linewidth=1)
    ax.vlines(np.arange(1, len(columns)) - 0.5, -0.5, len(rows) - 0.5, WHITE, linewidth=1)
    crowded = (max(map(text_width, columns)) + 2) * len(columns) > width
    ax.set_xticks(range(len(columns)), columns, rotation=90 if crowded else 0, **NAME_STYLE)
    ax.set_yticks(range(len(rows)), rows, **NAME_STYLE)
    ax.tick_params(length=0, pad=4)
    ax.grid(False)
    ax.set_frame_on(False)


def swatches(colours: Iterable[str], labels: Iterable[str]) -> list[Artist]:
    """Legend keys for the colours that have a label."""
    return [Patch(color=colour, label=label) for colour, label in zip(colours, labels, strict=True) if label]


def thinned(x: Floats, y: Floats) -> tuple[Ints, Ints]:
    """One point from each cell of a grid that has any, and the number of points in that cell."""
    if not len(x):
        return np.empty(0, int), np.empty(0, int)
    across, up = (
        ((values - values.min()) * (cells / (np.ptp(values) or 1))).astype(np.intp)
        for values, cells in zip((x, y), _GRID, strict=True)
    )
    cell = across * (_GRID[1] + 1) + up
    counts = np.bincount(cell)
    chosen = np.empty(len(counts), np.intp)
    chosen[cell] = np.arange(len(cell))
    return chosen[counts > 0], counts[counts > 0]


def scatter(ax: Axes, x: Floats, y: Floats, colour: str, label: str) -> None:
    """Any number of small points of one colour. In a vector format they become one image."""
    kept, _ = thinned(x, y)
    points(ax, x[kept], y[kept], colour, label, markersize=2.3, rasterized=True)


def cloud(ax: Axes, x: Floats, y: Floats, label: str) -> None:
    """The same in grey, darker where the points crowd."""
    kept, counts = thinned(x, y)
    shades = (len(DENSITIES) * np.log(counts) / np.log(counts.max(initial=8) + 1)).astype(int)
    for shade, colour in enumerate(DENSITIES):
        own = kept[shades == shade]
        points(ax, x[own], y[own], colour, label if shade == 1 else "", markersize=2.3, rasterized=True)


def name_points(ax: Axes, x: Floats, y: Floats, names: Iterable[object]) -> None:
    """Names beside their points, on the inner side, less those that would cover an earlier name or a named point."""
    ax.autoscale_view()
    places = ax.transLimits.transform(np.column_stack([x, y])) * PANEL_SIZE
    taken = [Bbox.from_bounds(across - 1, up, 2, 0) for across, up in places]
    for index, name in enumerate(names):
        text, (across, up) = shortened(name, 18), places[index]
        side = 1 if across < PANEL_SIZE[0] / 2 else -1
        box = Bbox.from_bounds(across + 4 * side, up - 5.5, side * text_width(text), 11)
        if not box.count_overlaps(taken):
            taken.append(box)
            style = {"ha": "left" if side > 0 else "right", "va": "center", "color": INK, **NAME_STYLE}
            ax.annotate(text, (x[index], y[index]), (4 * side, 0), textcoords="offset points", **style)


def text_width(text: str) -> float:
    """In points, in the font of names."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=FONT_SIZE), ismath=False)[0]
