"""A panel as part of a page: matplotlib's SVG, with the title and the legend set as text that wraps."""

import io
import re
import warnings
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ddecon.report.colours import FAINT, GREY, INK
from ddecon.report.drawing import FONT_SIZE, PANEL_SIZE, Panel

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.family": "DejaVu Sans",
    "font.size": FONT_SIZE,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.titley": 1,
    "axes.xmargin": 0.04,
    "axes.ymargin": 0.04,
    "grid.color": FAINT,
    "grid.linewidth": 0.4,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "ytick.left": False,
    "ytick.major.pad": 1,
    "savefig.transparent": True,
    "savefig.pad_inches": 0.04,
}
#: Points around an ordinary panel: left, bottom, right and top.
_MARGINS = (54, 33, 12, 6)
#: Of the images that stand for many points.
_DPI = 160


@dataclass(frozen=True)
class Key:
    """An entry of a legend. Its `shape` is a class of the page's style sheet."""

    label: str
    shape: str
    colour: str
    outline: str = "transparent"


@dataclass(frozen=True)
class Embedded:
    """A drawn panel. It has a `width` in pixels if its content sets its size."""

    title: str
    keys: list[Key]
    svg: str
    width: float | None


def embedded(panel: Panel, name: str) -> Embedded:
    """Draw a panel in the page's style, whatever the user's own is. `name` keeps its IDs apart from others'."""
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the browser's fonts draw the text
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE | {"svg.hashsalt": name})
        figure = Figure()
        ax = figure.add_axes((0, 0, 1, 1))
        size = panel(ax)
        title, keys = ax.get_title("left"), _take_keys(ax)
        ax.set_title("", loc="left")
        width, height = size or PANEL_SIZE
        left, bottom, right, top = _MARGINS
        across, up = left + width + right, bottom + height + top
        figure.set_size_inches(across / 72, up / 72)
        ax.set_position((left / across, bottom / up, width / across, height / up))
        text = io.StringIO()
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", dpi=_DPI, metadata=no_metadata, bbox_inches="tight" if size else None)
    svg = _inline(text.getvalue())
    return Embedded(title, keys, svg, float(re.findall(r'width="([\d.]+)pt"', svg)[0]) * 4 / 3 if size else None)


def _take_keys(ax: Axes) -> list[Key]:
    legend = ax.get_legend()
    if legend is None:
        return []
    legend.remove()
    return [_key(handle, text.get_text()) for handle, text in zip(legend.legend_handles, legend.texts, strict=True)]


def _key(handle: Artist | None, label: str) -> Key:
    if isinstance(handle, Patch):
        return Key(label, "box", to_hex(handle.get_facecolor()), to_hex(handle.get_edgecolor(), keep_alpha=True))
    assert isinstance(handle, Line2D)
    if handle.get_linestyle() != "None":
        return Key(label, "dashed" if handle.is_dashed() else "line", to_hex(handle.get_color()))
    shapes = {"o": "circle", "s": "square", "^": "triangle", "D": "diamond"}
    return Key(label, shapes[str(handle.get_marker())], to_hex(handle.get_color()))


def _inline(document: str) -> str:
    """The `svg` element alone, without the IDs that every figure repeats. A point's link becomes its tooltip.

    matplotlib escapes `<` in text and in attributes, so no pattern here can match a user's names.
    """
    svg = document[document.index("<svg") :]
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)
    svg = re.sub(r'<a xlink:href="#([^"]*)"[^>]*>', r"<g><title>\1</title>", svg).replace("</a>", "</g>")
    return re.sub(r"\n *", " ", svg)
