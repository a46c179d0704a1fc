"""What needs the matrix. It comes from a bounded part, so its cost does not grow with the matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Floats, Ints
from ddecon.engine.blas import blas_threads
from ddecon.engine.blocks import take_rows
from ddecon.engine.checkpoint import checkpointing
from ddecon.engine.context import quietly, using
from ddecon.engine.resources import BASELINE, driver_memory
from ddecon.engine.source import source_of
from ddecon.errors import InputError, listed
from ddecon.factors.matching import Match
from ddecon.factors.sweep import sweep
from ddecon.kernels.eigen import Krylov, fix_signs
from ddecon.kernels.regression import project_out
from ddecon.kernels.samples import SampleModel
from ddecon.options.fit import SweepOptions
from ddecon.options.methods import METHODS
from ddecon.prepare.matrix import as_matrix, take_samples

#: A subsample has about this many values, in no fewer and no more features than these.
_VALUES, _FEWEST, _MOST = 2_000_000, 500, 5000
#: With many samples it may have this many values if memory allows, at this many bytes of work for each.
_MOST_VALUES, _WORK_BYTES = 20_000_000, 100
#: Of a stored matrix, this many evenly spaced chunks are read, or as many as hold the features wanted.
_CHUNKS = 12
_COUNTS = 7
#: Iterative methods start afresh for each count, so they get a third of the features and fewer counts.
_ITERATIVE_COUNTS = 3
#: Past this share of missing values each count has its own imputation, so there are fewer counts too.
_MANY_MISSING = 0.05
#: An outlier's mean squared residual is this many times the median sample's, and this many MADs above it.
_OUTLYING = (3, 8)
#: A sample has crossed if it lies this share of the way to the other group, and this many MADs from its own.
_CROSSED, _SMALLEST_GROUP = (0.5, 8), 3


@dataclass(frozen=True)
class Components:
    """The top two principal components."""

    scores: pd.DataFrame
    """Samples × 2, each with unit variance."""
    shares: Floats


@dataclass(frozen=True)
class Subsample:
    """Some features on the fit's scale, with all of the fit's samples or as many as memory allows."""

    y: xr.DataArray
    fit: xr.Dataset
    """The fit, for these features and samples only."""
    scale: float
    """The fit's tested features for each one here. It is 1 if none is left out."""
    all_samples: bool

    @classmethod
    def of(cls, y: xr.DataArray, fit: xr.Dataset) -> "Subsample":
        """Read evenly spaced features of the matrix that was fitted."""
        y = _matched(y, fit)
        tested = ~np.isnan(fit["df"].to_numpy())
        wanted = min(_VALUES // y.shape[1], _MOST) // (3 if METHODS[fit.attrs["method"]].iterative else 1)
        rows = _rows(y, np.flatnonzero(tested), max(wanted, _FEWEST))
        if "control" in fit:
            rows = np.union1d(rows, _spaced(np.flatnonzero(fit["control"].to_numpy() & tested), _FEWEST))
        most_values = np.clip((driver_memory() - BASELINE) // _WORK_BYTES, _VALUES, _MOST_VALUES)
        part = fit.isel(feature=rows, sample=_spaced(np.arange(y.shape[1]), most_values // len(rows)))
        y = take_samples(y, part.indexes["sample"])
        coords = {name: c for name, c in part.coords.variables.items() if c.dims in (("feature",), ("sample",))}
        with checkpointing(None):
            own = xr.DataArray(take_rows(y.data, rows), coords, y.dims, attrs=y.attrs)
        with _aside():
            own = Match.of(own, part).on_scale().y
            own = own.copy(deep=False, data=take_rows(own.data, np.arange(len(own))))
        return cls(own, part, float(tested.sum() / max(1, tested[rows].sum())), y.shape[1] == fit.sizes["sample"])

    @cached_property
    def _standardised(self) -> tuple[Floats, Floats]:
        """The tested features, centred and scaled, with zero for gaps; and the removed factors' part in them."""
        tested = ~np.isnan(self.fit["df"].to_numpy())
        values = self.y.to_numpy()[tested].astype(float)
        seen = np.isfinite(values)
        values = np.where(seen, values - np.mean(values, axis=1, keepdims=True, where=seen), 0)
        sd = values.std(axis=1, keepdims=True)
        removed = self.fit[["loadings", "factors"]].isel(factor=self.fit["removed"].to_numpy())
        return values / sd, removed["loadings"].to_numpy()[tested] / sd @ removed["factors"].to_numpy().T * seen

    def components(self) -> tuple[Components, Components]:
        """Before and after the factors are removed. Features keep the scale that they had before."""
        values, hidden = self._standardised
        samples = self.fit.indexes["sample"]
        return _components(values, samples), _components(values - hidden, samples)

    def outliers(self) -> pd.Series:
        """Samples that the design fits far worse than others, by mean squared residual over the median."""
        values, basis = self._standardised[0], np.linalg.qr(self.fit["design"].to_numpy())[0]
        room = (1 - np.vecdot(basis, basis)) * np.count_nonzero(values, axis=0)
        squares = np.sum(project_out(values.T, basis) ** 2, axis=1)
        ratios = pd.Series(squares / np.where(room > 1e-6, room, np.nan), self.fit.indexes["sample"])
        ratios /= ratios.median()
        limit = max(_OUTLYING[0], 1 + _OUTLYING[1] * (ratios - 1).abs().median())
        return ratios[ratios > limit].sort_values(ascending=False)

    def crossers(self, term: str) -> pd.Index:
        """The samples that lie with the other group of a term, along its effect, if they are too few to be a factor."""
        samples, design = self.fit.indexes["sample"], self.fit["design"].to_pandas()
        if term not in design or not design[term].isin([0, 1]).all():
            return samples[:0]
        # For a level of a category, the other group is the reference level.
        siblings = design.columns.str.startswith(term.partition("[T.")[0] + "[T.") | (design.columns == term)
        groups = [~design.loc[:, siblings].any(axis=1).to_numpy(), design[term].to_numpy() == 1]
        if min(map(np.sum, groups)) < _SMALLEST_GROUP:
            return samples[:0]
        values = self._standardised[0]
        scores = (values[:, groups[1]].mean(axis=1) - values[:, groups[0]].mean(axis=1)) @ values
        medians = [np.median(scores[group]) for group in groups]
        towards_other = np.select(groups, [scores - medians[0], medians[1] - scores], np.nan)
        mad = np.nanmedian(np.abs(towards_other))
        crossed = towards_other > max(_CROSSED[0] * abs(medians[1] - medians[0]), _CROSSED[1] * mad)
        return samples[crossed] if crossed.sum() <= max(2, 0.03 * len(samples)) else samples[:0]

    def swept(self) -> xr.Dataset:
        """The direct effect's hits for counts from none to well past the fit's, scaled up to all features."""
        attrs = self.fit.attrs
        chosen, controls = (attrs["n_factors"], self.fit["control"].to_numpy() if "control" in self.fit else None)
        most = min(attrs["most_factors"], len(self._standardised[0]) - 2, attrs.get("controls", np.inf))
        last = chosen + max(4, chosen // 2)
        afresh = METHODS[attrs["method"]].iterative or self.y.isnull().mean() > _MANY_MISSING
        step = max(1, -(-last // (_ITERATIVE_COUNTS if afresh else _COUNTS)))
        counts = {0, chosen, *range(chosen % step, min(most, max(last, chosen + step)) + 1, step)}
        options = SweepOptions.from_attributes(attrs, counts=counts, controls=controls, effect="direct", svd="auto")
        options = replace(options, independent=True, moderate=bool(attrs["moderated"]))
        if "robust_errors" not in attrs:  # a fit of 0.1
            options = replace(options, weights="none", robust_errors=False)
        with _aside():
            found = sweep.with_options(self.y, options)
        return found.assign(hits=found["hits"] * self.scale)


def _matched(y: xr.DataArray, fit: xr.Dataset) -> xr.DataArray:
    y, samples = as_matrix(y), fit.indexes["sample"]
    absent = samples.difference(y.indexes["sample"])
    if len(absent):
        raise InputError(f"The matrix lacks the fit's samples {listed(absent)}. Give the matrix that was fitted.")
    if not y.indexes["feature"].equals(fit.indexes["feature"]):
        raise InputError("The matrix and the fit differ in their features. Give the matrix that was fitted.")
    return take_samples(y, samples)


def _rows(y: xr.DataArray, tested: Ints, wanted: int) -> Ints:
    if len(y) <= wanted:
        return np.arange(len(y))  # with the untested, which count towards library sizes
    source = source_of(y.data)
    height = source.rows if source else max(y.data.chunks[0])
    if height > 1:
        chunks = np.flatnonzero(np.bincount(tested // height))
        share = len(chunks) * wanted / max(1, len(tested))
        tested = tested[np.isin(tested // height, _spaced(chunks, max(_CHUNKS, int(share) + 1)))]
    return _spaced(tested, wanted)


def _spaced(items: Ints, most: int) -> Ints:
    return items if len(items) <= most else items[((np.arange(most) + 0.5) * len(items) / most).astype(int)]


def _components(values: Floats, names: pd.Index) -> Components:
    samples = values.shape[1]
    krylov = Krylov(SampleModel(np.full((samples, 1), samples**-0.5)), 4, seed=0)
    for _ in range(8):
        if not krylov.exhausted:
            krylov.absorb(values.T @ (values @ krylov.block))
    total = np.vdot(values, values) - np.sum(values.sum(axis=1) ** 2) / samples
    scores = fix_signs(krylov.vectors(2)[0]) * np.sqrt(samples - 1)
    return Components(pd.DataFrame(scores, names), krylov.values[:2] / total)


@contextmanager
def _aside() -> Iterator[None]:
    """Work in this thread, and keep the notes, timings and checkpoints of a subsample out of the run's."""
    with quietly(), blas_threads(1), using(nested=True):
        yield
