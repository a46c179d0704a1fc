"""Draws the README's figure: `python docs/figures/readme.py`."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

import ddecon


def draw(path):
    y = ddecon.simulate_cohort(100, 5000, factors=3)
    fit = ddecon.fit(y, "x")
    with mpl.rc_context({"font.size": 9}):
        figure = Figure(figsize=(9.6, 2.9), layout="constrained")
        panels = (ddecon.plot.spectrum, ddecon.plot.correction, ddecon.plot.pvalues)
        for panel, ax in zip(panels, figure.subplots(1, 3), strict=True):
            panel(fit, ax=ax)
        figure.savefig(path, dpi=150, metadata={"Software": None})


if __name__ == "__main__":
    draw(Path(__file__).with_suffix(".png"))
