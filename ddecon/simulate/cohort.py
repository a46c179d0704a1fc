"""The simulation of Lee, Sun, Wright and Zou (2017), section 3.1, at any size."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from ddecon.arrays import Floats
from ddecon.engine.source import Source, as_dask
from ddecon.errors import InputError

#: Noise is drawn in bands of about this many values, each from its own stream, so any part can be made alone.
_BAND = 1 << 20
_IN_MEMORY = 1 << 25


def simulate_cohort(
    samples: int = 100,
    features: int = 5000,
    *,
    factors: int = 2,
    confounding: float = 1.0,
    responding: float = 0.1,
    affected: float = 0.4,
    rho: float = 0.0,
    overlap: bool = True,
    binary: bool = True,
    dtype: DTypeLike = "float64",
    seed: int = 0,
) -> xr.DataArray:
    """A matrix y = βx + δᵀz + noise, with the truth attached. Large ones are lazy.

    Args:
        factors: Hidden factors. The first is confounded with `x`, the second is a coin toss, the rest are normal.
        confounding: The first factor's mean is this in the first half of the samples, and its negative in the rest.
        responding: The share of features with β ≠ 0.
        affected: The share of features that each factor touches.
        rho: The correlation of β with the first factor's δ, where both are not zero.
        overlap: Whether all factors touch the same features.
        binary: Whether `x` is 0 and 1, or normal around -1 and 1.

    Returns:
        Features × samples, with the coordinates `x`, `z1`, `z2`, … along `sample`, and `true_beta` along `feature`.
    """
    shares = 0 <= responding <= 1 and 0 <= affected <= 1 and -1 <= rho <= 1
    if samples < 4 or features < 1 or factors < 0 or seed < 0 or not shares:
        raise InputError(
            "A simulation needs at least 4 samples and 1 feature, shares from 0 to 1, rho from -1 to 1, "
            "and a seed and a number of factors that are not negative."
        )
    random = np.random.default_rng(seed)
    side = np.where(np.arange(samples) < samples // 2, -1.0, 1.0)
    x = (side + 1) / 2 if binary else random.normal(side, np.sqrt(0.5))
    z = random.standard_normal((factors, samples))
    z[:1] -= confounding * side
    z[1:2] = z[1:2] > 0
    effects = random.standard_normal((1 + factors, features))
    effects[1:2] = rho * effects[0] + np.sqrt(1 - rho**2) * effects[1:2]
    effects[0] *= random.random(features) < responding
    effects[1:] *= random.random((1 if overlap else factors, features)) < affected
    sd = np.sqrt(9 / random.gamma(10, size=features))
    source = _Cohort(np.vstack([x, z]), effects.T, sd, seed, np.dtype(dtype))
    coords = {
        "feature": _names("g", features),
        "sample": _names("s", samples),
        "true_beta": ("feature", effects[0] + 0.0),
        "x": ("sample", x),
        **{f"z{number + 1}": ("sample", factor) for number, factor in enumerate(z)},
    }
    values = source.read(0, features) if samples * features <= _IN_MEMORY else as_dask(source)
    return xr.DataArray(values, coords, ("feature", "sample"))


def _names(prefix: str, count: int) -> np.ndarray:
    digits = len(str(count))
    return np.array([f"{prefix}{number:0{digits}}" for number in range(1, count + 1)], object)


@dataclass
class _Rows:
    """Makes a run of rows, and holds the effects of those rows only."""

    drivers: Floats
    effects: Floats
    sd: Floats
    seed: int
    dtype: np.dtype
    start: int
    band: int

    def __call__(self) -> Floats:
        stop, samples = self.start + len(self.sd), self.drivers.shape[1]
        values: Floats = self.effects.astype(self.dtype) @ self.drivers.astype(self.dtype)
        for first in range(self.start - self.start % self.band, stop, self.band):
            low, high = max(first, self.start), min(first + self.band, stop)
            random = np.random.default_rng([self.seed, 1, first])
            noise = random.standard_normal((high - first, samples), np.float32)[low - first :]
            rows = slice(low - self.start, high - self.start)
            values[rows] += noise * self.sd[rows, None].astype(self.dtype)
        return values


class _Cohort(Source):
    def __init__(self, drivers: Floats, effects: Floats, sd: Floats, seed: int, dtype: np.dtype) -> None:
        self.drivers, self.effects, self.sd, self.seed = drivers, effects, sd, seed
        self.shape, self.dtype = (len(effects), drivers.shape[1]), dtype
        self.rows = max(1, _BAND // drivers.shape[1])

    def read(self, start: int, stop: int) -> Floats:
        return self.reader(start, stop)()

    def reader(self, start: int, stop: int) -> _Rows:
        rows = slice(start, stop)
        return _Rows(self.drivers, self.effects[rows], self.sd[rows], self.seed, self.dtype, start, self.rows)
