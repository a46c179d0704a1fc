"""The pathway drawn in layers; of a large one, its strongest part."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ddecon.arrays import Floats
from ddecon.report.chart import Axis, Chart, Lines, Mark, Points, Shapes, Texts, shortened, text_width
from ddecon.report.colours import BLUE, GREY, INK, PALE_BLUE, PALE_RED, PURPLE, RED, WHITE
from ddecon.report.marks import boxes
from ddecon.report.pathway.analysis import Analysis
from ddecon.report.pathway.layout import Layout, layered

#: The most nodes and edges of a pathway that is drawn whole, and of the part that stands for a larger one.
_WHOLE, _PART = (45, 70), (32, 40)
MOST_BOWFREE = 15
#: Pixels: the width to fill, the least and most between layers, half a node's height, and an arrowhead.
_WIDTH, _GAPS, _HALF_HEIGHT, _HEAD = 900, (40, 130), 10, 7
_STEPS = np.linspace(0, 1, 13)


def is_small(analysis: Analysis) -> bool:
    """Whether the pathway can be read if it is drawn whole."""
    return len(analysis.nodes) <= _WHOLE[0] and len(analysis.edges) <= _WHOLE[1]


def drawn_part(analysis: Analysis) -> tuple[pd.Index, pd.DataFrame]:
    """The nodes and edges to draw. A part has strong edges whose ends are perturbed or confounded."""
    nodes, edges = analysis.nodes, analysis.edges
    if is_small(analysis):
        return nodes.index, edges
    interest = (nodes["t"].abs() if "t" in nodes else analysis.degrees).fillna(0).rank(pct=True)
    score = interest[edges["source"]].to_numpy() + interest[edges["target"]].to_numpy()
    if "t" in edges:
        score += edges["t"].abs().fillna(0).rank(pct=True).to_numpy() + (edges["padj"] < 0.05).to_numpy()
    best = edges.iloc[np.argsort(-score, kind="stable")[: _PART[1]]]
    names = pd.Index(pd.unique(best[["source", "target"]].to_numpy().ravel()))[: _PART[0]]
    best = best[best["source"].isin(names) & best["target"].isin(names)]
    return names if len(names) else interest.nlargest(_PART[0]).index, best


def pathway(analysis: Analysis) -> Chart:
    """Causes on the left, effects on the right."""
    names, edges = drawn_part(analysis)
    layout = layered(list(names), list(zip(edges["source"], edges["target"], strict=True)))
    nodes = _nodes(analysis, names, layout)
    sides = nodes.groupby("layer")[["left", "right"]].first().T.to_dict("list")
    paths = [
        _route([(*sides[layout.layer[place]], layout.height[place]) for place in route]) for route in layout.routes
    ]
    pairs = analysis.strongest(MOST_BOWFREE, names)
    bows = [_bow(nodes.loc[[a, b]]) for a, b in zip(pairs["a"], pairs["b"], strict=True)]
    marks: list[Mark] = [Lines(bows, PURPLE, "Bow-free edge", 1.1, dashed=True)] if bows else []
    marks += _edges(edges, paths)
    corners = boxes(nodes["left"], nodes["right"], nodes["y"] - _HALF_HEIGHT, nodes["y"] + _HALF_HEIGHT)
    case = shortened(f"{analysis.facts.get('group')} = {analysis.facts.get('case')}")
    kinds = ((0, WHITE, GREY, ""), (1, PALE_RED, RED, f"▲ Up in {case}"), (-1, PALE_BLUE, BLUE, "▼ Down"))
    for way, fill, outline, label in kinds:
        if (own := nodes["sign"].to_numpy() == way).any():
            marks.append(Shapes(corners[own], fill, label, outline))
    ends = np.array([bow[[0, -1]] for bow in bows]).reshape(-1, 2)
    marks.append(Points(ends[:, 0], ends[:, 1], PURPLE, size=5))
    marks.append(Texts((nodes["left"] + nodes["right"]) / 2, nodes["y"], list(nodes["text"])))
    spots = np.vstack([corners.reshape(-1, 2), *bows, *paths])
    low, high = spots.min(axis=0) - 4, spots.max(axis=0) + 4
    title = "The pathway" if is_small(analysis) else "The strongest part of the pathway"
    axes = Axis("", low[0], high[0]), Axis("", high[1], low[1])
    return Chart(title, *axes, marks, tuple((high - low).round()))


def _nodes(analysis: Analysis, names: pd.Index, layout: Layout) -> pd.DataFrame:
    """Each node's text, the sign of its shift, and its box. The boxes of a layer have one width."""
    tests = analysis.nodes.loc[names].reindex(columns=["beta", "pvalue", "padj"])
    sign = np.sign(tests["beta"]).where(tests["pvalue"] < 0.05, 0).to_numpy(int)
    arrows = [("", "▲", "▼")[way] * (1 + sure) for way, sure in zip(sign, tests["padj"] < 0.05, strict=True)]
    texts = [f"{shortened(name, 14)} {arrow}".strip() for name, arrow in zip(names, arrows, strict=True)]
    layers = np.array([layout.layer[name] for name in names])
    widths = np.zeros(layers.max() + 1)
    np.maximum.at(widths, layers, [text_width(text) + 12 for text in texts])
    gap = np.clip((_WIDTH - widths.sum()) / len(widths), *_GAPS)
    right = np.cumsum(widths + gap)
    columns = {"layer": layers, "left": (right - widths)[layers], "right": right[layers], "sign": sign}
    return pd.DataFrame(columns | {"y": [layout.height[name] for name in names], "text": texts}, names)


def _edges(edges: pd.DataFrame, paths: list[Floats]) -> list[Mark]:
    """Dark where the data supports an edge, with a bar in place of the arrowhead where it is negative."""
    fitted = "padj" in edges
    supported = (edges["padj"] < 0.05).to_numpy() if fitted else np.ones(len(edges), bool)
    negative = supported & (edges["beta"] < 0).to_numpy() if fitted else ~supported
    point = np.array([[0, -3.5], [_HEAD, 0], [0, 3.5]])
    kinds = (
        (~supported, "#b4bcc6", "Edge not significant", point),
        (supported & ~negative, INK, "Positive edge" if fitted else "Edge", point),
        (negative, BLUE, "Negative edge (bar)", boxes(0, 2.5, -6, 6)[0]),
    )
    marks: list[Mark] = []
    for chosen, colour, label, head in kinds:
        if own := [path for path, wanted in zip(paths, chosen, strict=True) if wanted]:
            marks += [Lines(own, colour, label, 1.3), Shapes(np.array([path[-1] + head for path in own]), colour)]
    return marks


def _route(stops: list[tuple[float, ...]]) -> Floats:
    """Level through each layer, and an S-curve between. A stop is a layer's two sides and a height."""
    stops[-1] = (stops[-1][0] - _HEAD, *stops[-1][1:])
    ease = _STEPS**2 * (3 - 2 * _STEPS)
    curves = [
        np.column_stack([start + (end - start) * _STEPS, high + (low - high) * ease])
        for (_, start, high), (end, _, low) in pairwise(stops)
    ]
    return np.vstack(curves)


def _bow(ends: pd.DataFrame) -> Floats:
    """A curve between the facing lower corners of two nodes, or beside their layer if they share one."""
    first, second = ends.sort_values("layer").itertuples()
    steps = np.linspace(0, 1, 25)
    y = first.y + (second.y - first.y) * steps + _HALF_HEIGHT
    if first.layer != second.layer:
        x = first.right + (second.left - first.right) * steps
        return np.column_stack([x, y + np.sin(np.pi * steps) * (4 + (x[-1] - x[0]) / 16)])
    depth = min(14 + abs(second.y - first.y) / 10, _GAPS[0]) * np.sin(np.pi * steps) ** 0.6
    return np.column_stack([first.right + depth if first.layer else first.left - depth, y])
