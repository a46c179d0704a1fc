"""The dSVA study's figures, numbered as in the paper. Each point of a box is one setting's mean."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddecon.io.write import created

_MEASURES = {
    "fdr": "False discovery rate",
    "failed": "Share of data sets with FDR > 0.5",
    "auc": "Area under the ROC curve",
    "mse": "Mean squared error of β",
}
_RIVALS = ["robust", "dsva", "irw", "twostep", "leapp", "ruv4-good", "ruv4-poor"]
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")


def draw_figures(means: pd.DataFrame, folder: Path) -> None:
    """Write figure1.png (all methods), figure2.png (dSVA against RUV4) and figure3.png (FDR by parameter)."""
    independent = means[means["rho"] == 0]
    figures = [Figure((11, height), layout="constrained") for height in (7.5, 3.6, 9)]
    for axes, measure in zip(figures[0].subplots(2, 2).flat, _MEASURES, strict=True):
        _boxes(axes, independent, measure, "rho")
    for axes, measure in zip(figures[1].subplots(1, 3), ("fdr", "auc", "mse"), strict=True):
        ours, theirs = (independent.loc[independent["method"] == name, measure] for name in ("dsva", "ruv4-good"))
        axes.scatter(ours, theirs, 8, _COLOURS[0])
        axes.axline((ours.min(), ours.min()), slope=1, color="grey", linewidth=0.8)
        axes.set(title=_MEASURES[measure], xlabel="dsva", ylabel="ruv4 with good controls")
    panels = {"confounding": independent, "affected": independent, "rho": means}
    for axes, (parameter, rows) in zip(figures[2].subplots(3), panels.items(), strict=True):
        _boxes(axes, rows[rows["method"].isin(_RIVALS)], "fdr", parameter)
    for number, figure in enumerate(figures, 1):
        with created(folder / f"figure{number}.png") as file:
            figure.savefig(file, format="png", dpi=90)


def _boxes(axes: Axes, rows: pd.DataFrame, measure: str, parameter: str) -> None:
    methods, groups = list(rows["method"].unique()), rows.groupby(parameter)
    width = 0.8 / len(groups)
    for index, ((value, group), colour) in enumerate(zip(groups, _COLOURS, strict=False)):
        axes.boxplot(
            [group.loc[group["method"] == method, measure] for method in methods],
            positions=[place - 0.4 + width * (index + 0.5) for place in range(len(methods))],
            widths=0.8 * width,
            patch_artist=True,
            boxprops={"facecolor": colour},
            medianprops={"color": "black"},
            flierprops={"markersize": 2},
            label=f"{parameter} = {value:g}",
        )
    if measure == "fdr":
        axes.axhline(0.05, color="grey", linestyle="--", linewidth=0.8)
    axes.set_xticks(range(len(methods)), methods, rotation=30, ha="right")
    axes.set_ylabel(_MEASURES[measure])
    axes.legend(frameon=False)
