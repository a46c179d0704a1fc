"""The pathway drawn in layers; of a large one, its strongest part."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from ddecon.arrays import Floats
from ddecon.network.results import PathwayResults
from ddecon.report.colours import BLUE, GREY, INK, PALE_BLUE, PALE_RED, PURPLE, RED, WHITE
from ddecon.report.drawing import NAME_STYLE, Size, describe, points, text_width
from ddecon.report.pathway.layout import Placement, layered
from ddecon.report.words import shortened

#: The most nodes and edges of a pathway that is drawn whole, and of the part that stands for a larger one.
_WHOLE, _PART = (45, 70), (32, 40)
_MOST_BOWFREE = 15
#: In points: the width to fill, the least and most between layers, half a node's height, and an arrowhead.
_WIDTH, _GAPS, _HALF_HEIGHT, _HEAD = 675, (30, 98), 7.5, 5
_STEPS = np.linspace(0, 1, 13)


def is_small(results: PathwayResults) -> bool:
    """Whether the pathway can be read if it is drawn whole."""
    return len(results.nodes) <= _WHOLE[0] and len(results.edges) <= _WHOLE[1]


def caption(results: PathwayResults) -> str:
    """How to read the drawing."""
    text = "Causes are on the left of their effects."
    if results.model:
        text += " An edge is significant if its adjusted p-value is below 0.05."
    if "t" in results.nodes:
        text += " One triangle marks a node that differs at p < 0.05, given its parents; two, after correction too."
    if len(results.bowfree) > (_MOST_BOWFREE if is_small(results) else 0):
        text += f" Of {len(results.bowfree):,} bow-free edges, only the strongest between these nodes are drawn."
    return text


def drawn_part(results: PathwayResults) -> tuple[pd.Index, pd.DataFrame]:
    """The nodes and edges to draw. A part has strong edges whose ends are perturbed or confounded."""
    nodes, edges = results.nodes, results.edges
    if is_small(results):
        return nodes.index, edges
    interest = (nodes["t"].abs() if "t" in nodes else results.degrees).fillna(0).rank(pct=True)
    score = interest[edges["source"]].to_numpy() + interest[edges["target"]].to_numpy()
    if "t" in edges:
        score += edges["t"].abs().fillna(0).rank(pct=True).to_numpy() + (edges["padj"] < 0.05).to_numpy()
    best = edges.iloc[np.argsort(-score, kind="stable")[: _PART[1]]]
    names = pd.Index(pd.unique(best[["source", "target"]].to_numpy().ravel()))[: _PART[0]]
    best = best[best["source"].isin(names) & best["target"].isin(names)]
    return names if len(names) else interest.nlargest(_PART[0]).index, best


def pathway(results: PathwayResults, ax: Axes) -> Size:
    """Causes on the left, effects on the right."""
    names, edges = drawn_part(results)
    layout = layered(list(names), list(zip(edges["source"], edges["target"], strict=True)))
    nodes = _nodes(results, names, layout)
    sides = nodes.groupby("layer")[["left", "right"]].first().T.to_dict("list")
    paths = [
        _route([(*sides[layout.layer[place]], layout.height[place]) for place in route]) for route in layout.routes
    ]
    pairs = results.strongest(_MOST_BOWFREE, names)
    bows = [_bow(nodes.loc[[a, b]]) for a, b in zip(pairs["a"], pairs["b"], strict=True)]
    if bows:
        ax.plot(*_one_line(bows), color=PURPLE, linewidth=0.8, linestyle="--", label="Bow-free edge")
        ends = np.vstack([bow[[0, -1]] for bow in bows])
        points(ax, ends[:, 0], ends[:, 1], PURPLE, zorder=4)
    _draw_edges(edges, paths, ax)
    group, case = results.facts.get("group"), results.facts.get("case")
    rises = f"▲ Up with {shortened(group)}" if case is None else f"▲ Up in {shortened(f'{group} = {case}')}"
    kinds = ((0, WHITE, GREY, ""), (1, PALE_RED, RED, rises), (-1, PALE_BLUE, BLUE, "▼ Down"))
    for sign, fill, outline, label in kinds:
        own = nodes[nodes["sign"] == sign]
        if len(own):
            style: dict[str, Any] = {
                "color": fill,
                "edgecolor": outline,
                "linewidth": 0.75,
                "label": label,
                "zorder": 3,
            }
            ax.barh(own["y"], own["right"] - own["left"], 2 * _HALF_HEIGHT, own["left"], **style)
    for node in nodes.itertuples():
        ax.text((node.left + node.right) / 2, node.y, node.text, ha="center", va="center_baseline", **NAME_STYLE)
    extent = ax.dataLim.padded(3)
    ax.set(xlim=(extent.xmin, extent.xmax), ylim=(extent.ymax, extent.ymin), xticks=[], yticks=[], frame_on=False)
    describe(ax, "The pathway" if is_small(results) else "The strongest part of the pathway")
    return extent.width, extent.height


def _nodes(results: PathwayResults, names: pd.Index, layout: Placement) -> pd.DataFrame:
    """Each node's text, the sign of its shift, and its box. The boxes of a layer have one width."""
    tests = results.nodes.loc[names].reindex(columns=["beta", "pvalue", "padj"])
    sign = np.sign(tests["beta"]).where(tests["pvalue"] < 0.05, 0).to_numpy(int)
    arrows = [("", "▲", "▼")[way] * (1 + sure) for way, sure in zip(sign, tests["padj"] < 0.05, strict=True)]
    shown = (shortened(results.symbols.get(name, name), 14) for name in names)
    texts = [f"{name} {arrow}".strip() for name, arrow in zip(shown, arrows, strict=True)]
    layers = np.array([layout.layer[name] for name in names])
    widths = np.zeros(layers.max() + 1)
    np.maximum.at(widths, layers, [text_width(text) + 9 for text in texts])
    gap = np.clip((_WIDTH - widths.sum()) / len(widths), *_GAPS)
    right = np.cumsum(widths + gap)
    columns = {"layer": layers, "left": (right - widths)[layers], "right": right[layers], "sign": sign}
    return pd.DataFrame(columns | {"y": [layout.height[name] for name in names], "text": texts}, names)


def _draw_edges(edges: pd.DataFrame, paths: list[Floats], ax: Axes) -> None:
    """Dark where the data supports an edge, with a bar in place of the arrowhead where it is negative."""
    fitted = "padj" in edges
    supported = (edges["padj"] < 0.05).to_numpy() if fitted else np.ones(len(edges), bool)
    negative = supported & (edges["beta"] < 0).to_numpy() if fitted else ~supported
    arrow = np.array([[0, -2.6], [_HEAD, 0], [0, 2.6]])
    bar = np.array([[0, -4.5], [2, -4.5], [2, 4.5], [0, 4.5]])
    kinds = (
        (~supported, "#b4bcc6", "Edge not significant", arrow),
        (supported & ~negative, INK, "Positive edge" if fitted else "Edge", arrow),
        (negative, BLUE, "Negative edge (bar)", bar),
    )
    for chosen, colour, label, head in kinds:
        own = [path for path, wanted in zip(paths, chosen, strict=True) if wanted]
        if own:
            ax.plot(*_one_line(own), color=colour, linewidth=1, label=label)
            ax.add_collection(PolyCollection([path[-1] + head for path in own], color=colour, linewidth=0, zorder=2))


def _one_line(paths: list[Floats]) -> Floats:
    """The x and y of several paths, with a gap after each."""
    return np.vstack([np.vstack([path, [np.nan, np.nan]]) for path in paths]).T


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
        return np.column_stack([x, y + np.sin(np.pi * steps) * (3 + (x[-1] - x[0]) / 16)])
    depth = min(10 + abs(second.y - first.y) / 10, _GAPS[0]) * np.sin(np.pi * steps) ** 0.6
    return np.column_stack([first.right + depth if first.layer else first.left - depth, y])
