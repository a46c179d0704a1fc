"""The labelled matrix that every analysis starts from."""

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.engine.blocks import take_columns
from ddecon.errors import InputError, listed
from ddecon.io.labels import axis_table, oriented, relabelled


def as_matrix(y: xr.DataArray) -> xr.DataArray:
    """Check a matrix, and return it as features × samples with IDs along both."""
    if not isinstance(y, xr.DataArray):
        raise InputError(
            f"Expected an xarray.DataArray, not {type(y).__name__}. Open files with ddecon.read, or wrap an "
            "array as xarray.DataArray(values, dims=('feature', 'sample'))."
        )
    if set(y.dims) != {"feature", "sample"}:
        raise InputError(f"The matrix needs the dimensions 'feature' and 'sample', and has {listed(y.dims)}.")
    if y.dtype.kind not in "fiub":
        raise InputError(f"The matrix must hold real numbers, and holds {y.dtype}.")
    if not y.size:
        raise InputError(f"The matrix is empty: {y.sizes['feature']} features × {y.sizes['sample']} samples.")
    if unlabelled := {str(dim): np.arange(size) for dim, size in y.sizes.items() if dim not in y.indexes}:
        y = relabelled(y, y.data, **unlabelled)
    samples = y.indexes["sample"]
    if samples.has_duplicates:
        raise InputError(f"Sample IDs must be unique. Repeated: {listed(samples[samples.duplicated()].unique())}.")
    return oriented(y)


def take_samples(y: xr.DataArray, samples: pd.Index) -> xr.DataArray:
    """The matrix with these samples only. A lazy one stays lazy."""
    if y.indexes["sample"].equals(samples):
        return y
    columns = y.indexes["sample"].get_indexer(samples)
    return relabelled(y, take_columns(y.data, columns), {"sample": columns})


def sample_table(y: xr.DataArray | xr.Dataset) -> pd.DataFrame:
    """The covariates: every coordinate along `sample`, indexed by sample ID."""
    return axis_table(y, "sample")


def feature_table(y: xr.DataArray | xr.Dataset) -> pd.DataFrame:
    """The annotations: every coordinate along `feature`, indexed by feature ID."""
    return axis_table(y, "feature")
