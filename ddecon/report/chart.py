"""A figure as plain data: two axes and four kinds of mark.

Each figure is described once, in these terms. `svg` draws it for a report and `canvas` on matplotlib's axes.
A report does without matplotlib because importing it and drawing a dozen panels takes as long as a small fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ddecon.arrays import Floats
from ddecon.report.colours import INK

Symbol = Literal["circle", "square", "triangle", "diamond"]
Anchor = Literal["start", "middle", "end"]

#: The plotting area of an ordinary chart, in pixels.
PANEL = (350, 230)


@dataclass(frozen=True)
class Axis:
    """A range with its ticks. It runs backwards if `low` is above `high`."""

    label: str
    low: float
    high: float
    ticks: Sequence[float] = ()
    names: Sequence[str] = ()
    """One for each tick, where the ticks are categories."""
    log: bool = False

    @classmethod
    def around(cls, label: str, *values: ArrayLike, whole: bool = False, log: bool = False) -> "Axis":
        """An axis that holds the values, with round ticks. One that starts at zero has no margin there."""
        parts = [np.asarray(part, float) for part in values]
        low = min(float(part.min(initial=np.inf)) for part in parts)
        high = max(float(part.max(initial=-np.inf)) for part in parts)
        if log:
            low, high = low / 1.2, high * 1.2
            decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high))
            ticks = np.outer(decades, [1, 2, 5] if high < 1e3 * low else [1]).ravel()
        else:
            if not high - low > 1e-9 * abs(high):
                low, high = (low - abs(low) / 2, low + abs(low) / 2 + 1) if np.isfinite(low) else (0, 1)
            steps = 10.0 ** np.floor(np.log10((high - low) / 6)) * np.array([1, 2, 5, 10])
            step = max(steps[(high - low) / steps <= 6.5][0], whole)
            low, high = low - 0.04 * (high - low) * (low != 0), high + 0.04 * (high - low)
            ticks = np.arange(np.ceil(low / step), high / step) * step + 0.0
        return cls(label, low, high, ticks[(low <= ticks) & (ticks <= high)].tolist(), log=log)

    @classmethod
    def of(cls, names: Sequence[object], *, downward: bool = False, most: int = 26) -> "Axis":
        """An axis of categories, at 0, 1, 2 and so on."""
        ends = (-0.5, len(names) - 0.5)[:: -1 if downward else 1]
        return cls("", ends[0], ends[1], range(len(names)), [shortened(name, most) for name in names])

    @property
    def texts(self) -> Sequence[str]:
        """What is written at each tick."""
        return self.names or [f"{tick:,.7g}".replace("-", "−") for tick in self.ticks]

    def share(self, values: ArrayLike) -> Floats:
        """How far along the axis each value lies, from 0 to 1."""
        scale = np.log if self.log else np.positive
        low, high = scale([self.low, self.high])
        return np.asarray((scale(np.asarray(values, float)) - low) / (high - low))


@dataclass(frozen=True)
class Points:
    """Symbols of one colour. A mark with a `label` is in the legend."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    label: str = ""
    size: float = 6
    symbol: Symbol = "circle"
    names: Sequence[str] = ()
    """Shown when the pointer rests on a point."""


@dataclass(frozen=True)
class Lines:
    """Open paths, each as points × 2."""

    paths: Sequence[Floats]
    colour: str
    label: str = ""
    width: float = 1.5
    dashed: bool = False


@dataclass(frozen=True)
class Shapes:
    """Filled polygons, as polygons × corners × 2."""

    corners: Floats
    colour: str
    label: str = ""
    outline: str = "none"


@dataclass(frozen=True)
class Texts:
    """Labels, centred on their `y`."""

    x: ArrayLike
    y: ArrayLike
    texts: Sequence[str]
    colour: str = INK
    anchor: Anchor = "middle"


Mark = Points | Lines | Shapes | Texts


@dataclass(frozen=True)
class Chart:
    """Marks on two axes, the later over the earlier."""

    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    size: tuple[float, float] = PANEL
    """Of the plotting area, in pixels."""

    @property
    def keyed(self) -> list[Points | Lines | Shapes]:
        """The marks of the legend."""
        return [mark for mark in self.marks if not isinstance(mark, Texts) and mark.label]

    @property
    def sized(self) -> bool:
        """Whether the content sets the size, as in a heat map or a graph."""
        return self.size != PANEL

    @property
    def upright(self) -> bool:
        """Whether the names along the bottom must be turned to fit."""
        return (text_width(*self.x.names) + 1) * len(self.x.names) > self.size[0]


def shortened(name: object, most: int = 26) -> str:
    """A name on one line, cut in the middle if it is long, since IDs often differ only at one end."""
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def text_width(*texts: str) -> float:
    """Pixels for the longest of some labels, on the wide side for any sans-serif font at 12 px."""
    return max((sum(map(_advance, text)) for text in texts), default=0)


def _advance(character: str) -> float:
    if character in "MWmw%@…" or ord(character) > 0x2500:
        return 12
    return 4.5 if character in " ,.:;ijl" else 9 if character.isupper() or character in "<>&+=−#" else 7.5
