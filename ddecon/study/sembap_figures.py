"""The figures of the SEMbap study."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from ddecon.io.write import created

#: File, column, error covariance and axis label.
_FIGURES = (
    ("f1", "f1", "paper", "F1 of the confounded pairs"),
    ("srmr", "srmr", "paper", "SRMR"),
    ("coefficients", "rmse", "valid", "RMSE of the edge coefficients"),
)


def draw_figures(means: pd.DataFrame, folder: Path) -> None:
    """A panel for each graph and sample size, with a bar for each method and a dash at the published mean."""
    colours = dict(zip(means["method"].unique(), [*colormaps["tab10"](np.arange(10)), "black"], strict=False))
    for name, column, covariance, label in _FIGURES:
        table = means[(means["covariance"] == covariance) & means[column].notna()]
        panels, methods = table.groupby(["graph", "n"], sort=False), table["method"].unique()
        figure = Figure(figsize=(13, 1 + 1.6 * len(panels)), layout="constrained")
        grid = figure.subplots(-(-len(panels) // 2), 2, sharey=True, squeeze=False)
        for axes, ((graph, n), panel) in zip(grid.flat, panels, strict=False):
            designs, width = pd.Index(panel["design"].unique()), 0.8 / len(methods)
            for place, method in enumerate(methods):
                own = panel[panel["method"] == method]
                x = designs.get_indexer(own["design"]) + (place + 0.5) * width - 0.4
                axes.bar(x, own[column], width, color=colours[method], label=method)
                if f"{column}_published" in own:
                    axes.hlines(own[f"{column}_published"], x - width / 2, x + width / 2, "black", label="published")
            axes.set_xticks(range(len(designs)), [design.replace("_", "\n") for design in designs])
            axes.set_title(f"{graph} graph, n = {n}")
            axes.spines[["top", "right"]].set_visible(False)
        handles, labels = grid[0, 0].get_legend_handles_labels()
        unique = dict(zip(labels, handles, strict=True))
        figure.legend(unique.values(), unique, loc="outside upper center", ncols=len(unique), frameon=False)
        figure.supylabel(label)
        with created(folder / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=100)
