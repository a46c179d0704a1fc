"""Bring a matrix to a scale on which linear models hold: lazily, and only once."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import map_rows
from ddecon.errors import InputError, check_choice
from ddecon.io.labels import relabelled
from ddecon.kernels import transforms
from ddecon.options.matrix import MIN_COUNT, TRANSFORMS
from ddecon.prepare import scale
from ddecon.prepare.libraries import Libraries, low_counts
from ddecon.prepare.matrix import as_matrix

__all__ = ["INTERNAL_COORDS", "TRANSFORMS", "as_logcpm", "transformed", "with_transform"]

log = logging.getLogger(__name__)

#: The coordinates along `feature` that `logcpm` adds. They are not annotations.
INTERNAL_COORDS = ("low_count", "reference_count")


def transformed(
    y: xr.DataArray, transform: str = "auto", *, min_count: float = MIN_COUNT, smallest_group: float | None = None
) -> xr.DataArray:
    """The matrix as features × samples after a transform, which `attrs["transform"]` records.

    `auto` takes whole-number counts to `logcpm`, refuses other unlogged values, and leaves the rest alone. A
    matrix that has had a transform is not given a second, except that any may be rank-normalised. `logcpm` adds the
    coordinates `library_size`, `reference_count` and `low_count`; see `libraries.low_counts` for its two options.
    `attrs["zeros"]` is the option of that name.
    """
    check_choice("transform", transform, TRANSFORMS)
    y = as_matrix(y)
    done, zeros = y.attrs.get("transform"), y.attrs.get("zeros", "auto")
    if zeros != "auto":
        y = _unmarked(y, "zeros")
    if done in TRANSFORMS[2:] and not scale.marked_transform(y, scale.probe(y)):
        y, done = _unmarked(y, "transform"), None
    if zeros == "missing" and not (done in TRANSFORMS[2:] and y.attrs.get("transform_zeros") == "missing"):
        transform = _transform_without_zeros(y, transform)
        if transform == "none":
            return with_transform(y, transform, zeros_missing=True)
    if done in TRANSFORMS[1:] and transform in ("auto", "none", done):
        if transform in TRANSFORMS[2:]:
            log.warning(f"The matrix has already had the {done} transform, so it is not applied again.")
        return y
    if done in TRANSFORMS[2:] and transform != "rank-normal":
        raise InputError(f"The matrix has already had the {done} transform. Leave out --transform {transform}.")
    if transform == "auto":
        transform = scale.detect(scale.probe(y))
    elif transform in ("log2", "logcpm"):
        values = scale.probe(y)
        if scale.look_logged(values):
            log.warning(
                f"The values look log-transformed already (they reach only {np.nanmax(values):.1f}), and "
                f"--transform {transform} takes their logarithm. If they are logged, use --transform none."
            )
        if transform == "log2":
            if (values < 0).any():
                log.warning("Negative values are taken as 0 by the log2 transform, which is log2(x + 1).")
            zeros_missing = scale.zeros_are_missing(y, values) if zeros == "auto" else zeros == "missing"
            return with_transform(y, "log2", zeros_missing=zeros_missing)
    if transform != "logcpm":
        return with_transform(y, transform)
    libraries = Libraries.of(y)
    low = low_counts(y, libraries.sizes, min_count, smallest_group)
    y = libraries.attached(relabelled(y, y.data, low_count=("feature", low)))
    return as_logcpm(y, ~np.isnan(libraries.reference), libraries.sizes, libraries.mean_size)


def _transform_without_zeros(y: xr.DataArray, transform: str) -> str:
    """log2 or none, where the user says that zeros are missing values."""
    if (done := y.attrs.get("transform")) in TRANSFORMS[2:]:
        raise InputError(f"The matrix has already had the {done} transform. With --zeros missing, give the original.")
    if transform == "auto":
        transform = scale.detect(scale.probe(with_transform(y, "none", zeros_missing=True)))
    if transform not in ("none", "log2"):
        raise InputError(f"--zeros missing goes with --transform log2 or none, and the transform is {transform}.")
    return transform


def with_transform(y: xr.DataArray, transform: str, *, zeros_missing: bool = False) -> xr.DataArray:
    """Apply a transform other than `logcpm`, without a look at the values."""
    if transform == "none" and zeros_missing:
        return _mapped(y, transforms.without_zeros).assign_attrs(transform="none", transform_zeros="missing")
    if transform == "none":
        return y.assign_attrs(transform="none")
    if transform == "log2":
        logged = _mapped(y, partial(transforms.log2, zeros_missing=zeros_missing))
        return logged.assign_attrs(transform="log2", transform_zeros="missing" if zeros_missing else "values")
    kernel = {"logit": transforms.logit, "rank-normal": transforms.rank_normal}[transform]
    return _mapped(y, kernel).assign_attrs(transform=transform)


def as_logcpm(y: xr.DataArray, scaled: Bools, sizes: Floats, mean_size: float) -> xr.DataArray:
    """Apply `logcpm` with given library sizes."""
    kernel = partial(transforms.logcpm, libraries=sizes, mean_library=mean_size)
    return _mapped(y, kernel, scaled).assign_attrs(transform="logcpm")


def _mapped(y: xr.DataArray, kernel: Callable[..., Floats], *by_feature: Any) -> xr.DataArray:
    dtype = np.float32 if y.dtype == np.float32 else np.float64
    values = map_rows(y.data, partial(transforms.by_tiles, transform=kernel, dtype=dtype), *by_feature, dtype=dtype)
    return y.copy(deep=False, data=values)


def _unmarked(y: xr.DataArray, prefix: str) -> xr.DataArray:
    """The matrix without the attributes that start so."""
    y = y.copy(deep=False)
    y.attrs = {name: value for name, value in y.attrs.items() if not str(name).startswith(prefix)}
    return y
