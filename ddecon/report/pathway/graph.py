"""The pathway drawn in layers; of a large one, its strongest part."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ddecon.arrays import Floats
from ddecon.report.chart import CHARACTER, Axis, Chart, Lines, Mark, Shapes, Texts, shortened
from ddecon.report.colours import BLUE, GREY, INK, PALE_BLUE, PALE_RED, PURPLE, RED, WHITE
from ddecon.report.marks import boxes
from ddecon.report.pathway.analysis import Analysis
from ddecon.report.pathway.layout import layered

#: A pathway is drawn whole up to this many nodes and edges. Of a larger one, a part of the second size is drawn.
_WHOLE, _PART = (45, 70), (32, 40)
MOST_BOWFREE = 20
_GAP, _HALF_HEIGHT, _HEAD = 40, 10, 7
_STEPS = np.linspace(0, 1, 13)


def is_small(analysis: Analysis) -> bool:
    """Whether the pathway can be read if it is drawn whole."""
    return len(analysis.nodes) <= _WHOLE[0] and len(analysis.edges) <= _WHOLE[1]


def drawn_part(analysis: Analysis) -> tuple[pd.Index, pd.DataFrame]:
    """The nodes and edges to draw. A part starts from the edges whose ends are most perturbed or confounded."""
    nodes, edges = analysis.nodes, analysis.edges
    if is_small(analysis):
        return nodes.index, edges
    interest = (nodes["t"].abs() if "t" in nodes else analysis.degrees).fillna(0).rank(pct=True)
    score = interest[edges["source"]].to_numpy() + interest[edges["target"]].to_numpy()
    score += edges["t"].abs().fillna(0).rank(pct=True).to_numpy() if "t" in edges else 0
    best = edges.iloc[np.argsort(-score, kind="stable")[: _PART[1]]]
    names = pd.Index(pd.unique(best[["source", "target"]].to_numpy().ravel()))[: _PART[0]]
    best = best[best["source"].isin(names) & best["target"].isin(names)]
    return names if len(names) else interest.nlargest(_PART[0]).index, best


def pathway(analysis: Analysis) -> Chart:
    """Causes on the left, effects on the right."""
    names, edges = drawn_part(analysis)
    layout = layered(list(names), list(zip(edges["source"], edges["target"], strict=True)))
    nodes = analysis.nodes.loc[names].reindex(columns=["beta", "pvalue", "padj"])
    sign = np.sign(nodes["beta"]).where(nodes["pvalue"] < 0.05, 0).to_numpy(int)
    arrows = [("", "▲", "▼")[way] * (1 + sure) for way, sure in zip(sign, nodes["padj"] < 0.05, strict=True)]
    texts = [f"{shortened(name, 14)} {arrow}".strip() for name, arrow in zip(names, arrows, strict=True)]
    layers = np.array([layout.layer[name] for name in names])
    widths = np.full(layers.max() + 1, 24.0)
    np.maximum.at(
        widths,
        layers,
        [
            (CHARACTER + 1) * len(text) + 2 * len(arrow) + 10
            for text, arrow in zip(texts, arrows, strict=True)
        ],
    )
    right = np.cumsum(widths + _GAP) - _GAP + 2
    left, heights = right - widths, np.array([layout.height[name] for name in names])
    centres = pd.DataFrame({"x": (left + right)[layers] / 2, "y": heights}, names)

    pairs = analysis.strongest(MOST_BOWFREE, names)
    arcs = [
        _arc(*centres.loc[[a, b]].to_numpy(), widths.min())
        for a, b in zip(pairs["a"], pairs["b"], strict=True)
    ]
    marks: list[Mark] = [Lines(arcs, PURPLE, "Bow-free edge", 1.2, dashed=True)] if arcs else []
    paths = [
        _route(
            [(left[layout.layer[place]], right[layout.layer[place]], layout.height[place]) for place in route]
        )
        for route in layout.routes
    ]
    marks += _edges(edges, paths)
    corners = boxes(left[layers], right[layers], heights - _HALF_HEIGHT, heights + _HALF_HEIGHT)
    case = shortened(f"{analysis.facts.get('group')} = {analysis.facts.get('case')}")
    kinds = ((0, WHITE, GREY, ""), (1, PALE_RED, RED, f"▲ Up in {case}"), (-1, PALE_BLUE, BLUE, "▼ Down"))
    marks += [
        Shapes(corners[sign == way], fill, label, outline)
        for way, fill, outline, label in kinds
        if way in sign
    ]
    marks.append(Texts(centres["x"], centres["y"], texts))
    spots = np.vstack([[0, 0], [right[-1], max(layout.height.values()) + _HALF_HEIGHT], *arcs])
    low, high = spots.min(axis=0) - 2, spots.max(axis=0) + 4
    title = "The pathway" if is_small(analysis) else "The strongest part of the pathway"
    return Chart(
        title, Axis("", low[0], high[0]), Axis("", high[1], low[1]), marks, tuple((high - low).round())
    )


def _edges(edges: pd.DataFrame, paths: list[Floats]) -> list[Mark]:
    """Dark where the data supports an edge, with a bar in place of the arrowhead where it is negative."""
    fitted = "padj" in edges
    supported = (edges["padj"] < 0.05).to_numpy() if fitted else np.ones(len(edges), bool)
    negative = supported & (edges["beta"] < 0).to_numpy() if fitted else ~supported
    point = np.array([[0, -3.5], [_HEAD, 0], [0, 3.5]])
    kinds = (
        (~supported, "#b4bcc6", "Edge not significant", point),
        (supported & ~negative, INK, "Positive edge" if fitted else "Edge", point),
        (negative, BLUE, "Negative edge ⊣", boxes(0, 2.5, -6, 6)[0]),
    )
    marks: list[Mark] = []
    for chosen, colour, label, head in kinds:
        if own := [path for path, wanted in zip(paths, chosen, strict=True) if wanted]:
            marks += [
                Lines(own, colour, label, 1.3),
                Shapes(np.array([path[-1] + head for path in own]), colour),
            ]
    return marks


def _route(stops: list[tuple[float, float, float]]) -> Floats:
    """Level through each layer, with an S-curve between layers. A stop is a layer's two sides and a height."""
    stops[-1] = (stops[-1][0] - _HEAD, *stops[-1][1:])
    ease = _STEPS**2 * (3 - 2 * _STEPS)
    curves = [
        np.column_stack([start + (end - start) * _STEPS, high + (low - high) * ease])
        for (_, start, high), (end, _, low) in pairwise(stops)
    ]
    return np.vstack(curves)


def _arc(a: Floats, b: Floats, width: float) -> Floats:
    """A bow between two nodes, deep enough to clear those between them in a layer."""
    across = np.array([b[1] - a[1], a[0] - b[0]])
    length = np.hypot(*across)
    depth = width / 2 + 10 + length / 25 if a[0] == b[0] else 14 + length / 14
    steps = np.linspace(0, 1, 25)[:, None]
    return np.asarray(a + (b - a) * steps + across / length * depth * 4 * steps * (1 - steps))
