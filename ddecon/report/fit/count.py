"""How many factors: the spectrum, and what other counts would have found."""

import numpy as np
import xarray as xr

from ddecon.arrays import Floats
from ddecon.errors import InputError
from ddecon.kernels.multitest import ALPHA
from ddecon.report.chart import Axis, Chart, Mark, Points
from ddecon.report.colours import BLUE, FAINT, GREY, INK, RED
from ddecon.report.marks import guide, line


def hits_of(fit: xr.Dataset) -> int:
    """The fit's hits as a sweep counts them: by the joint test, where there is one."""
    padj = fit["F_padj"].to_numpy() if "F_padj" in fit else fit["padj"].to_numpy()[:, 0]
    return int(np.sum(padj < ALPHA))


def spectrum(fit: xr.Dataset) -> Chart:
    """Each residual component's share of the variance, over the same for shuffled data."""
    shares, nulls = 100 * fit["spectrum"].to_numpy(), 100 * fit["spectrum_null"].to_numpy()
    if not len(shares):
        raise InputError("This fit has no spectrum, since it did not count factors.")
    x, chosen = np.arange(1, len(shares) + 1), fit.sizes["factor"]
    marks: list[Mark] = [line(x, shares, FAINT)]
    size = float(np.clip(250 / len(x), 3, 7))
    if chosen:
        marks.append(Points(x[:chosen], shares[:chosen], BLUE, "Factor", size))
    if chosen < len(x):
        marks.append(Points(x[chosen:], shares[chosen:], GREY, "Left in the data", size, "diamond"))
    if len(nulls):
        known = np.isfinite(nulls[0])
        marks.append(guide(x[known], np.median(nulls[:, known], axis=0), "Permutation null", RED))
    y = _heights("Residual variance (%)", np.append(shares, nulls[np.isfinite(nulls)]))
    return Chart("Spectrum", Axis.around("Component", 0.5, x, whole=True), y, marks)


def hits(swept: xr.Dataset, fit: xr.Dataset | None = None, *, estimated: bool = False) -> Chart:
    """Discoveries against the number of factors, with a fit's own marked."""
    x, y = swept["n_factors"].to_numpy(), swept["hits"].to_numpy()
    label = "Estimated from a subsample" if estimated else "Each count"
    marks: list[Mark] = [line(x, y, GREY), Points(x, y, INK, label, 5)]
    if fit:
        marks.append(Points([fit.sizes["factor"]], [hits_of(fit)], BLUE, "This fit", 12, "diamond"))
        x, y = np.append(x, fit.sizes["factor"]), np.append(y, hits_of(fit))
    across = Axis.around("Number of factors", -0.1, x, whole=True)
    up = _heights(f"Hits at an FDR of {swept.attrs['alpha']:.0%}", y, whole=True)
    return Chart("Hits against the count", across, up, marks)


def inflation(swept: xr.Dataset) -> Chart:
    """λ against the number of factors. A subsample tells this well even where hits are too few to count."""
    x, y = swept["n_factors"].to_numpy(), swept["inflation"].to_numpy().clip(max=1e3)
    marks: list[Mark] = [guide(x[[0, -1]], [1, 1], "No effects"), line(x, y, GREY), Points(x, y, INK, "Each count", 5)]
    across = Axis.around("Number of factors", -0.1, x, whole=True)
    return Chart("Inflation against the count", across, _heights("Inflation λ", np.append(y, 1)), marks)


def _heights(label: str, values: Floats, *, whole: bool = False) -> Axis:
    """From zero, or on a log scale where the largest value would flatten the rest."""
    if values.max() > 15 * values.min() > 1e-4:
        return Axis.around(f"{label}, log scale", values, log=True)
    return Axis.around(label, 0, int(whole), values, whole=whole)
