"""Local false discovery rates from p-values, by a kernel density on the probit scale (Storey and others 2005)."""

import numpy as np
from scipy.special import ndtri

from ddecon.arrays import Floats

_GRID = 1024
_SMALLEST = 1e-8
_NULL_ABOVE = 0.8
_LEAST_SCALE = 1e-6


def local_fdr(pvalues: Floats) -> Floats:
    """The probability that each test is null, rising with its p-value."""
    null_share = min(1.0, np.mean(pvalues >= _NULL_ABOVE) / (1 - _NULL_ABOVE))
    z = ndtri(pvalues.clip(_SMALLEST, 1 - _SMALLEST))
    ratio = null_share * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / _density(z)
    order = np.argsort(pvalues)
    rates = np.empty(len(z))
    rates[order] = np.maximum.accumulate(ratio[order].clip(max=1))
    return rates


def _density(z: Floats) -> Floats:
    """A Gaussian kernel estimate at the points themselves, with 1.5 times Silverman's bandwidth, on a grid."""
    quartiles = np.subtract(*np.quantile(z, [0.75, 0.25]))
    # In a large study every p-value may be clipped to the same, which leaves only rounding for a spread.
    scale = max(min(z.std(ddof=1), quartiles / 1.34) or z.std(ddof=1), _LEAST_SCALE)
    bandwidth = 1.5 * 0.9 * scale * len(z) ** -0.2
    grid, step = np.linspace(z.min() - bandwidth, z.max() + bandwidth, _GRID, retstep=True)
    cell, part = np.divmod((z - grid[0]) / step, 1)
    left = cell.astype(int)
    mass = np.bincount(left, 1 - part, _GRID + 1) + np.bincount(left + 1, part, _GRID + 1)
    kernel = np.exp(-((np.arange(1 - _GRID, _GRID) * step / bandwidth) ** 2) / 2)
    smooth = np.convolve(kernel, mass[:_GRID], "valid") / (len(z) * bandwidth * np.sqrt(2 * np.pi))
    return np.asarray(np.interp(z, grid, smooth))
