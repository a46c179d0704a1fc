"""Matching a matrix to a fit: its features, its samples and its scale.

A sample's values on the fit's scale never depend on the features or samples that come with it. Where they would,
the sample is left out or the matrix is refused.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Floats, Ints
from ddecon.engine.blocks import take_rows
from ddecon.errors import InputError, listed
from ddecon.factors.frozen import FIT_AGAIN, FrozenFit
from ddecon.io.labels import relabelled
from ddecon.kernels import transforms
from ddecon.prepare import scale
from ddecon.prepare.libraries import Libraries
from ddecon.prepare.matrix import as_matrix, take_samples
from ddecon.prepare.transform import as_logcpm, with_transform

log = logging.getLogger(__name__)

#: A sample is on another scale if its median feature lies this many standard deviations from the fit's mean.
_FARTHEST = 5
#: A scale other than the expected one is taken only if it brings the median feature this near.
_NEAR = 2
#: A new sample is also on another scale if its slope on the fit's means is off by more than this ratio.
_STEEPEST = 2.5
#: With this many values, a scale that is three times as near to the fit's means as the expected one is taken.
_ENOUGH_VALUES = 50
#: It takes this many samples to tell that they are not the fit's own of those names.
_ENOUGH_SAMPLES = 5


@dataclass(frozen=True)
class Match:
    """A matrix beside a fit."""

    y: xr.DataArray
    fit: xr.Dataset
    model: FrozenFit
    """For the matrix's features."""
    rows: Ints
    """Each feature's place in the fit, or -1."""
    columns: Ints
    """Each sample's place in the fit, or -1 for a new sample."""
    features_lacking: int
    """How many of the features that describe a sample in the fit are not in the matrix."""
    positional: bool
    """Whether an axis had no IDs and was matched by position."""

    @classmethod
    def of(cls, y: xr.DataArray, fit: xr.Dataset, *, need_ids: bool = True) -> "Match":
        """Match by ID. Unless `need_ids`, samples without IDs that cannot be the fit's are new."""
        y = turned(y, fit)
        matrix, model = as_matrix(y), FrozenFit.of(fit)
        rows = _rows(matrix.indexes["feature"], fit.indexes["feature"], labelled="feature" in y.indexes)
        columns = _places(matrix.indexes["sample"], fit.indexes["sample"])
        if "sample" not in y.indexes and (columns >= 0).any() and matrix.shape[1] != fit.sizes["sample"]:
            if need_ids:
                raise _without_ids("sample")
            columns[:] = -1
        needed = model.weight > 0
        if libraries := Libraries.kept_by(fit):
            needed |= ~np.isnan(libraries.reference)
        needed[rows[rows >= 0]] = False
        positional = need_ids and not {"feature", "sample"} <= y.indexes.keys()
        return cls(matrix, fit, model.for_rows(rows), rows, columns, int(needed.sum()), positional)

    @property
    def has_all_samples(self) -> bool:
        """Whether every sample of the fit is in the matrix."""
        return bool(np.count_nonzero(self.columns >= 0) == self.fit.sizes["sample"])

    def in_fit_order(self) -> xr.DataArray:
        """The matrix of the fit's samples. It must have them all."""
        old = np.flatnonzero(self.columns >= 0)
        return take_samples(self.y, self.y.indexes["sample"][old[self.columns[old].argsort()]])

    def without_new(self, reason: str) -> "Match":
        """Leave out the samples that are not in the fit, or refuse a matrix that has no others."""
        new, samples = self.columns < 0, self.y.indexes["sample"]
        if new.all():
            raise InputError(f"The samples ({listed(samples, 3)}) are not in the fit, and {reason}.")
        if new.any():
            log.warning(
                f"Left out {new.sum()} samples ({listed(samples[new])}): they are not in the fit, and {reason}."
            )
        return replace(self, y=take_samples(self.y, samples[~new]), columns=self.columns[~new])

    def on_scale(self, *, as_new: bool = False) -> "Match":
        """The matrix after the fit's transform. `as_new` takes every sample's library size from its own counts."""
        transform, zeros_missing = self.fit.attrs["transform"], self.fit.attrs.get("transform_zeros") == "missing"
        if transform == "rank-normal":
            match = self._ranked()
        elif transform == "none" and zeros_missing:
            match = replace(self, y=with_transform(self.y, transform, zeros_missing=True))
            match._needs_transform()  # refuses another scale
        elif not self._needs_transform():
            match = replace(self, y=self.y.assign_attrs(transform=transform))
        elif transform == "logcpm":
            match = self._normalised(as_new)
        else:
            match = replace(self, y=with_transform(self.y, transform, zeros_missing=zeros_missing))
        if match.positional:
            match._check_order()
        return match

    def _ranked(self) -> "Match":
        if self.y.attrs.get("transform") == "rank-normal":
            return self
        match = self.without_new("the fit's rank-normal transform ranks each feature among the fit's own samples")
        if not match.has_all_samples:
            raise InputError(
                "The fit's rank-normal transform ranks each feature among all its samples, and the matrix has only "
                "some. Give them all, and select from the result."
            )
        return replace(match, y=with_transform(match.y, "rank-normal"))

    def _normalised(self, as_new: bool) -> "Match":
        match, libraries = self, Libraries.kept_by(self.fit)
        if libraries is None:
            match, as_new = self.without_new(FIT_AGAIN), False
            if not match.has_all_samples or not np.array_equal(self.rows, np.arange(self.fit.sizes["feature"])):
                raise InputError(f"The counts are not the whole matrix of the fit, and {FIT_AGAIN}.")
            libraries = Libraries.of(match.in_fit_order())
        y, rows = match.y, match.rows
        sizes, new = libraries.sizes[match.columns], (match.columns < 0) | as_new
        if new.any():
            if 2 * match.features_lacking > np.count_nonzero(~np.isnan(libraries.reference)):
                raise InputError("The counts lack most of the fit's features, so their library sizes are unknown.")
            once = np.where(pd.Index(rows).duplicated(), -1, rows)
            sizes[new] = libraries.sizes_of_new(take_samples(y, y.indexes["sample"][new]), once)
        scaled = (rows < 0) | ~np.isnan(libraries.reference[rows])
        if "low_count" in self.fit.coords:
            y = relabelled(y, y.data, low_count=("feature", (rows >= 0) & self.fit["low_count"].to_numpy()[rows]))
        return replace(match, y=as_logcpm(y, scaled, sizes, libraries.mean_size))

    def _probe(self) -> tuple[Ints, Floats]:
        """A few of the rows that the fit tested, and their values."""
        tested = np.flatnonzero(self.model.weight > 0)
        rows = tested[scale.probe_rows(len(tested))] if len(tested) else tested
        if not len(rows):
            return rows, np.empty((0, self.y.shape[1]))
        return rows, take_rows(self.y.data, rows).astype(float)

    def _needs_transform(self) -> bool:
        """Whether the matrix is on the scale of the fit's input, and not yet on that of its analysis.

        Its attribute says what to expect, and its values are held against the fit's means.
        """
        transform, mark = self.fit.attrs["transform"], self.y.attrs.get("transform", "none")
        rows, values = self._probe()
        marked = scale.marked_transform(self.y, values[np.isfinite(values).any(axis=1)])
        if marked and transform not in ("none", mark):
            raise InputError(f"The matrix has had the {mark} transform, and the fit is on the {transform} scale.")
        expected = bool(transform != "none" and mark != transform)
        if not len(rows):
            return expected
        distances = {False: self._distances(rows, values)}
        if transform != "none":
            distances[True] = self._distances(rows, self._roughly_transformed(rows, values))
            raw_counts = transform == "logcpm" and expected and scale.are_whole(np.nan_to_num(values))
            own, other = _median(distances[expected]), _median(distances[not expected])
            nearer = own > 1 or (values.size >= _ENOUGH_VALUES and 3 * other < own)
            if nearer and other <= _NEAR / _FARTHEST and not raw_counts:
                expected = not expected
                if not expected:
                    log.warning(f"The values are on the fit's {transform} scale already, so they are not transformed.")
        far = distances[expected] > 1
        if far.any() and np.isfinite(self.model.sigma[rows]).any():
            raise InputError(
                f"The values of {listed(self.y.indexes['sample'][far])} are not on the scale of the matrix that was "
                f"fitted: they are typically {_median(values[:, far].ravel()):,.4g}, where the fit's means are "
                f"{_median(self.model.level[rows]):,.4g} (transform: {transform}). Give them in the same units, "
                "and leave out any library that failed."
            )
        return expected

    def _roughly_transformed(self, rows: Ints, values: Floats) -> Floats:
        """A few rows after the fit's transform, with library sizes from those rows where the fit has none."""
        transform, finite = self.fit.attrs["transform"], values[np.isfinite(values)]
        if transform == "log2":
            return transforms.log2(values.copy(), self.fit.attrs.get("transform_zeros") == "missing")
        if (finite < -1e-6).any() or (transform == "logit" and (finite > 1 + 1e-6).any()):
            return np.full(values.shape, np.inf)
        if transform == "logit":
            return transforms.logit(values.copy())
        ratios = (values + 0.5) / np.exp2(self.model.level[rows, None]) * 1e6
        sizes = np.array([_median(column) for column in ratios.T])
        mean_size = _median(sizes)
        if libraries := Libraries.kept_by(self.fit):
            sizes, mean_size = np.where(self.columns < 0, sizes, libraries.sizes[self.columns]), libraries.mean_size
        return transforms.logcpm(values.copy(), np.ones(len(rows), bool), sizes, mean_size)

    def _distances(self, rows: Ints, values: Floats) -> Floats:
        """Each sample's median distance from the fit's means, as a share of the farthest that is accepted.

        The fit's own samples are judged together: k of n can lie √(n / k) times as far out as all do.
        """
        deviation = self.model.deviation(rows)
        deviation[~(deviation > 0)] = 1
        z = np.abs(values - self.model.level[rows, None]) / deviation[:, None] / _FARTHEST
        old = self.columns >= 0
        distances = np.full(len(old), _median(z[:, old].ravel()) * np.sqrt(old.sum() / self.fit.sizes["sample"]))
        distances[~old] = pd.DataFrame(z[:, ~old]).median().fillna(0)
        # A second logarithm flattens the features' levels, even where a library size makes up for their shift.
        level = self.model.level[rows]
        if len(rows) >= _ENOUGH_VALUES and level.std() > np.median(deviation):
            centred = (level - level.mean())[:, None]
            filled = np.where(np.isfinite(values), values, level[:, None])
            slopes = np.sum(filled * centred, axis=0) / np.sum(centred**2)
            distances[~old & ((slopes > _STEEPEST) | (slopes < 1 / _STEEPEST))] = np.inf
        return distances

    def check_samples(self) -> None:
        """Refuse other samples under the fit's IDs, as where two cohorts both number theirs from S1.

        The values, less the design's part, have a slope of 1 on the factors' part in the fit's own samples, and of 0
        in any others. The matrix is refused where the slope is more than four standard errors below a half.
        """
        model, old = self.model, self.columns >= 0
        if self.positional or not model.complete or not model.is_factor.any() or old.sum() < _ENOUGH_SAMPLES:
            return
        rows, values = self._probe()
        effects, regressors = model.effects[rows], model.regressors[self.columns[old]]
        sigma = np.where(model.sigma[rows] > 0, model.sigma[rows], np.nan)[:, None]
        design_part = model.level[rows, None] + effects[:, ~model.is_factor] @ regressors[:, ~model.is_factor].T
        factor_part = effects[:, model.is_factor] @ regressors[:, model.is_factor].T / sigma
        rest = (values[:, old] - design_part) / sigma
        known = np.isfinite(rest)
        rest, factor_part = rest[known], factor_part[known]
        squares = factor_part @ factor_part
        if len(rows) < _ENOUGH_VALUES or not squares:
            return
        slope = rest @ factor_part / squares
        if slope + 4 * np.std(rest - slope * factor_part) / np.sqrt(squares) < 0.5:
            raise InputError(
                f"The samples {listed(self.y.indexes['sample'][old], 3)} have IDs that are in the fit, and not the "
                "values that were fitted. If they are other samples, give them other IDs or use --blind (blind=True). "
                "If the matrix has been cleaned already, give the original."
            )

    def _check_order(self) -> None:
        """Refuse a matrix without IDs whose values do not follow the fitted ones: their slope must be near 1."""
        old = self.columns >= 0
        rows, values = self._probe()
        fitted = self.model.effects[rows] @ self.model.regressors[self.columns[old]].T
        centred = values[:, old] - self.model.level[rows, None]
        fitted[~np.isfinite(centred)] = 0
        if self.has_all_samples and np.nansum(centred * fitted) < 0.8 * np.sum(fitted**2):
            raise _without_ids("sample or feature")


def turned(y: xr.DataArray, fit: xr.Dataset) -> xr.DataArray:
    """The matrix with its axes' names exchanged, if only its "samples" are among the fit's features."""
    if not {"feature", "sample"} <= y.indexes.keys() or y.indexes["feature"].equals(fit.indexes["feature"]):
        return y
    features = fit.indexes["feature"].astype(str)
    found = {dim: y.indexes[dim].astype(str).isin(features) for dim in ("feature", "sample")}
    if found["feature"].any() or found["sample"].mean() < 0.5:
        return y
    return y.rename(feature="sample", sample="feature")


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if known.size else 0.0


def _without_ids(axis: str) -> InputError:
    return InputError(
        f"The matrix has no {axis} IDs and is not the whole matrix that was fitted, in its order, so it cannot be "
        "matched to the fit. Give both matrices IDs; new samples can also be cleaned with blind=True."
    )


def _places(ids: pd.Index, fitted: pd.Index) -> Ints:
    """Each ID's place among the fit's, or -1. A number matches its text, as a file would hold it."""
    if ids.equals(fitted):
        return np.arange(len(ids))
    ids, fitted = ids.astype(str), fitted.astype(str)
    if ids.equals(fitted):
        return np.arange(len(ids))
    repeated = fitted.duplicated(keep=False)
    if (unclear := ids.isin(fitted[repeated])).any():
        raise InputError(
            f"The fit has repeated feature IDs ({listed(ids[unclear].unique())}), so the matrix must have the same "
            "features in the same order."
        )
    places = np.r_[np.flatnonzero(~repeated), -1]
    return np.asarray(places[fitted[~repeated].get_indexer(ids)])


def _rows(features: pd.Index, fitted: pd.Index, *, labelled: bool) -> Ints:
    if not labelled:
        if len(features) != len(fitted):
            raise _without_ids("feature")
        return np.arange(len(features))
    rows = _places(features, fitted)
    if (rows < 0).all():
        raise InputError(f"The matrix ({listed(features, 3)}) and the fit ({listed(fitted, 3)}) share no feature.")
    if (rows < 0).any():
        log.warning(f"{(rows < 0).sum():,} features are not in the fit, such as {listed(features[rows < 0], 3)}.")
    return rows
