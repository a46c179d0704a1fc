"""The simulation of Lee, Sun, Wright and Zou (2017), section 3.1, at any size and with the flaws of real cohorts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from ddecon.arrays import Floats
from ddecon.engine.source import Reader, Source, as_dask
from ddecon.errors import InputError

#: Noise is drawn in bands of about this many values, each from its own streams, so any part can be made alone.
_BAND = 1 << 20
_IN_MEMORY = 1 << 25
#: An outlier is this many noise SDs from its place.
_OUTLIER_SDS = 10
#: For counts: a unit of the simulated values in natural logs, and the mean and SD of the features' log counts.
_LOG_UNIT, _LOG_COUNT, _LOG_COUNT_SD = 0.25, 4.5, 1.5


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
    fading: float = 0.0,
    cases: float = 0.5,
    repeats: int = 1,
    donor_sd: float = 1.0,
    case_sd: float = 1.0,
    unequal: float = 1.0,
    quality: float = 0.0,
    outliers: float = 0.0,
    missing: float = 0.0,
    counts: bool = False,
    depth: float = 0.2,
    case_depth: float = 1.0,
    dtype: DTypeLike = "float64",
    seed: int = 0,
) -> xr.DataArray:
    """Simulate a matrix y = βx + δᵀz + noise, with the truth attached. Large ones are lazy.

    Parameters
    ----------
    samples, features : int
        The size.
    factors : int
        Hidden factors. The first is confounded with `x`, the second is a coin toss, the rest are normal.
    confounding : float
        The first factor's mean is this in the controls, and its negative in the cases.
    responding : float
        The share of features with β ≠ 0.
    affected : float
        The share of features that each factor touches.
    rho : float
        The correlation of β with the first factor's δ, where both are not zero.
    overlap : bool
        Whether all factors touch the same features.
    binary : bool
        Whether `x` is 0 and 1, or normal around -1 and 1.
    fading : float
        The loadings of factor k are multiplied by k to the power of minus this.
    cases : float
        The share of the samples, or of the donors, that are cases. They come last.
    repeats : int
        Samples from each donor. They share their `x`, and an effect of the donor on each feature.
    donor_sd : float
        The typical SD of that effect, over that of the noise. It differs between features.
    case_sd, unequal : float
        The noise of cases has `case_sd` times the SD, in the share `unequal` of the features.
    quality : float
        The SD across the samples of the log of their noise SD.
    outliers : float
        The share of the values that are moved by ten noise SDs.
    missing : float
        The share of the values that are missing.
    counts : bool
        Whether to draw Poisson counts, for which a unit of y is 0.25 in the natural log of the mean.
    depth, case_depth : float
        For counts, the SD of the log library size, and the library size of cases over that of controls.
    dtype : {"float64", "float32"}
        The precision.
    seed : int
        Of all the draws.

    Returns
    -------
    xarray.DataArray
        Features × samples, with `true_beta` along `feature`. Along `sample` are `x`, the factors `z1`, `z2`, … and,
        with repeats, `donor`.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(samples=60, features=1000, repeats=3)
    >>> y.shape, len(set(y["donor"].values))
    ((1000, 60), 20)
    """
    shares = all(0 <= share <= 1 for share in (responding, affected, cases, unequal, outliers, missing, abs(rho)))
    sizes = samples >= 4 and features >= 1 and repeats >= 1 and min(case_sd, case_depth) > 0
    if not shares or not sizes or min(factors, seed, donor_sd, quality, depth, fading) < 0:
        raise InputError(
            "A simulation needs at least 4 samples and 1 feature, shares from 0 to 1, rho from -1 to 1, "
            "and a seed, a number of factors and other settings that are not negative."
        )
    random = np.random.default_rng(seed)
    donor = np.arange(samples) // repeats
    donors = int(donor[-1]) + 1
    side = np.where(np.arange(donors) < int(donors * (1 - cases) + 1e-9), -1.0, 1.0)
    x = ((side + 1) / 2 if binary else random.normal(side, np.sqrt(0.5)))[donor]
    is_case = side[donor] > 0
    z = random.standard_normal((factors, samples))
    z[:1] -= confounding * side[donor]
    z[1:2] = z[1:2] > 0
    effects = random.standard_normal((1 + factors, features))
    effects[1:2] = rho * effects[0] + np.sqrt(1 - rho**2) * effects[1:2]
    effects[0] *= random.random(features) < responding
    effects[1:] *= random.random((1 if overlap else factors, features)) < affected
    effects[1:] *= np.arange(1.0, factors + 1)[:, None] ** -fading
    sd = np.sqrt(9 / random.gamma(10, size=features))
    by_feature = _Features(
        effects.T,
        sd,
        donor_sd=donor_sd * np.sqrt(random.gamma(2, 1 / 2, features)),
        case_sd=np.where(random.random(features) < unequal, case_sd, 1),
        log_count=random.normal(_LOG_COUNT, _LOG_COUNT_SD, features),
    )
    sample_sd = np.exp(random.normal(0, quality, samples))
    libraries = np.exp(random.normal(0, depth, samples)) * np.where(is_case, case_depth, 1) if counts else None
    by_sample = _Samples(np.vstack([x, z]), is_case, sample_sd, donor if repeats > 1 else None, libraries)
    source = _Cohort(by_feature, _Draws(by_sample, outliers, missing, seed, np.dtype(dtype)))
    coords = {
        "feature": _names("g", features),
        "sample": _names("s", samples),
        "true_beta": ("feature", effects[0] * (_LOG_UNIT / np.log(2) if counts else 1) + 0.0),
        "x": ("sample", x),
        **{f"z{number + 1}": ("sample", factor) for number, factor in enumerate(z)},
    }
    if repeats > 1:
        coords["donor"] = ("sample", _names("d", donors)[donor])
    values = source.read(0, features) if samples * features <= _IN_MEMORY else as_dask(source)
    return xr.DataArray(values, coords, ("feature", "sample"))


def _names(prefix: str, count: int) -> np.ndarray:
    digits = len(str(count))
    return np.array([f"{prefix}{number:0{digits}}" for number in range(1, count + 1)], object)


@dataclass(frozen=True)
class _Features:
    effects: Floats
    """Features × (x and the factors)."""
    sd: Floats
    donor_sd: Floats
    case_sd: Floats
    log_count: Floats

    def __getitem__(self, rows: slice) -> "_Features":
        return _Features(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class _Samples:
    drivers: Floats
    """(x and the factors) × samples."""
    is_case: np.ndarray
    sd: Floats
    donor: np.ndarray | None
    libraries: Floats | None


@dataclass(frozen=True)
class _Draws:
    """Makes the values of some features."""

    samples: _Samples
    outliers: float
    missing: float
    seed: int
    dtype: np.dtype

    @property
    def band(self) -> int:
        return max(1, _BAND // len(self.samples.sd))

    def rows(self, features: _Features, first: int, skipped: int) -> Floats:
        """For features that start a band, as the row `first`. The first `skipped` of them are left out."""
        values = np.empty((len(features.sd), len(self.samples.sd)), self.dtype)
        for start in range(0, len(values), self.band):
            rows = slice(start, start + self.band)
            values[rows] = self._band(features[rows], first + start)
        return values[skipped:]

    def _band(self, features: _Features, first: int) -> Floats:
        samples, shape = self.samples, (len(features.sd), len(self.samples.sd))
        normal, donors, outliers, counts, missing = (np.random.default_rng([self.seed, i, first]) for i in range(1, 6))
        noise = normal.standard_normal(shape, np.float32)
        noise *= samples.sd.astype(np.float32)
        if np.any(features.case_sd != 1):
            noise[:, samples.is_case] *= features.case_sd[:, None]
        if samples.donor is not None:
            effects = donors.standard_normal((shape[0], samples.donor[-1] + 1), np.float32)
            noise += (effects * features.donor_sd[:, None].astype(np.float32))[:, samples.donor]
        if self.outliers:
            draws = outliers.uniform(-1, 1, shape)
            noise += _OUTLIER_SDS * np.sign(draws) * (np.abs(draws) < self.outliers)
        values: Floats = features.effects.astype(self.dtype) @ samples.drivers.astype(self.dtype)
        values += noise * features.sd[:, None].astype(self.dtype)
        if samples.libraries is not None:
            means = np.exp(_LOG_UNIT * values + features.log_count[:, None]) * samples.libraries
            values = counts.poisson(means).astype(self.dtype)
        if self.missing:
            values[missing.random(shape, np.float32) < self.missing] = np.nan
        return values


class _Cohort(Source):
    def __init__(self, features: _Features, draws: _Draws) -> None:
        self.features, self.draws = features, draws
        self.shape, self.dtype, self.rows = (len(features.sd), len(draws.samples.sd)), draws.dtype, draws.band

    def read(self, start: int, stop: int) -> Floats:
        return self.reader(start, stop)()

    def reader(self, start: int, stop: int) -> Reader:
        """It holds the parameters of its own rows only."""
        first = start - start % self.rows
        return partial(self.draws.rows, self.features[first:stop], first, start - first)
