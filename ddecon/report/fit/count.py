"""How many factors: the spectrum, and what other counts would have found."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ddecon.report.colours import BLUE, FAINT, GREY, INK, RED
from ddecon.report.drawing import describe, guide, points, scale_heights, whole_ticks
from ddecon.report.fit.terms import hits_of


def spectrum(fit: xr.Dataset, ax: Axes) -> None:
    """Each residual component's share of the variance, over the same for shuffled data."""
    shares, nulls = 100 * fit["spectrum"].to_numpy(), 100 * fit["spectrum_null"].to_numpy()
    x, chosen = np.arange(1, len(shares) + 1), fit.sizes["factor"]
    size = float(np.clip(190 / len(x), 2.3, 5.3))
    ax.plot(x, shares, color=FAINT)
    if chosen:
        points(ax, x[:chosen], shares[:chosen], BLUE, "Factor", markersize=size)
    if chosen < len(x):
        points(ax, x[chosen:], shares[chosen:], GREY, "Left in the data", markersize=0.85 * size, marker="D")
    if len(nulls):
        known = np.isfinite(nulls[0])
        guide(ax, x[known], np.median(nulls[:, known], axis=0), "Permutation null", RED)
    ax.xaxis.set_major_locator(whole_ticks())
    label = scale_heights(ax, np.append(shares, nulls[np.isfinite(nulls)]), "Residual variance (%)")
    describe(ax, "Spectrum", "Component", label)


def hits(swept: xr.Dataset, fit: xr.Dataset | None, ax: Axes, *, estimated: bool = False) -> None:
    """Discoveries against the number of factors, with a fit's own marked."""
    x, y = swept["n_factors"].to_numpy(), swept["hits"].to_numpy()
    ax.plot(x, y, color=GREY)
    points(ax, x, y, INK, "Estimated from a subsample" if estimated else "Each count", clip_on=False)
    if fit:
        points(ax, fit.sizes["factor"], hits_of(fit), BLUE, "This fit", markersize=7.5, marker="D", clip_on=False)
        y = np.append(y, hits_of(fit))
    ax.xaxis.set_major_locator(whole_ticks())
    ax.yaxis.set_major_locator(whole_ticks())
    label = scale_heights(ax, y, f"Hits at an FDR of {swept.attrs['alpha']:.0%}")
    describe(ax, "Hits against the count", "Number of factors", label)


def inflation(swept: xr.Dataset, ax: Axes) -> None:
    """λ against the number of factors. A subsample tells this well even where hits are too few to count."""
    x, y = swept["n_factors"].to_numpy(), swept["inflation"].to_numpy().clip(max=1e3)
    guide(ax, x[[0, -1]], [1, 1], "No effects", GREY)
    ax.plot(x, y, color=GREY)
    points(ax, x, y, INK, "Each count")
    ax.xaxis.set_major_locator(whole_ticks())
    label = scale_heights(ax, np.append(y, 1), "Inflation λ")
    describe(ax, "Inflation against the count", "Number of factors", label)
