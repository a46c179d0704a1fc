"""The labelled matrix that every analysis starts from."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.engine.blocks import take_columns
from ddecon.errors import InputError, listed
from ddecon.io.labels import axis_table, oriented, relabelled, uncategorised
from ddecon.options.matrix import MatrixOptions
from ddecon.options.public import P, Public, Spec


class Analysis(Public[P, Spec]):
    """`Public`, for a function of a matrix. Whatever form `y` is given in, the function gets a DataArray.

    The options must derive from `SampleOptions`.
    """

    first_entry = (
        "y : DataArray, DataFrame, AnnData or path\n"
        "    The matrix of features and samples, in either orientation. Its covariates are a DataArray's coordinates\n"
        "    along `sample`, an AnnData's `obs`, or the columns of `samples`."
    )

    def first_argument(self, value: Any, options: Any) -> xr.DataArray:
        """The matrix, with the sample table's columns."""
        return with_zeros_option(as_labelled(_with_both_axes(value), options.samples), options)


def with_zeros_option(y: xr.DataArray, options: object) -> xr.DataArray:
    """The matrix with the option `zeros`, if that is set, as the attribute that `transformed` reads."""
    if isinstance(options, MatrixOptions) and options.zeros != "auto":
        return y.assign_attrs(zeros=options.zeros)
    return y


def _with_both_axes(y: Any) -> Any:
    """One sample or one feature, as `y.sel(sample="S1")` or `frame["S1"]` gives it, as a matrix."""
    if isinstance(y, pd.Series) and y.name is not None:
        return y.to_frame()
    if not isinstance(y, xr.DataArray) or y.ndim != 1:
        return y
    lost = {"feature", "sample"} - set(y.dims)
    if len(lost) != 1 or not lost <= set(y.coords):
        return y
    [dim] = lost
    scalars = {name: (dim, [value.item()]) for name, value in y.coords.items() if not value.ndim and name != dim}
    return oriented(y.expand_dims(dim).assign_coords(scalars))


def as_labelled(y: Any, samples: Any = None) -> xr.DataArray:
    """A DataArray as it is, unless a sample table is to be joined to it; anything else as `read` opens it."""
    if isinstance(y, xr.DataArray) and samples is None:
        return y
    from ddecon.io.read import read

    matrix = read(y, samples)
    if isinstance(y, pd.DataFrame) and samples is None:
        # Row and column numbers are not IDs: a slice of an array would take those of other samples.
        axes = {"feature": y.index, "sample": y.columns}
        matrix = matrix.drop_vars([dim for dim, ids in axes.items() if _numbered(ids, matrix.indexes[dim])])
    return matrix


def _numbered(axis: pd.Index, ids: pd.Index) -> bool:
    return isinstance(axis, pd.RangeIndex) and ids.equals(pd.RangeIndex(len(axis)).astype(str))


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
    y = _with_plain_labels(y)
    samples = y.indexes["sample"]
    if samples.has_duplicates:
        raise InputError(f"Sample IDs must be unique. Repeated: {listed(samples[samples.duplicated()].unique())}.")
    if not y.variable.chunks:
        return oriented(y)
    from ddecon.io.store import with_source

    return with_source(oriented(y))


def _with_plain_labels(y: xr.DataArray) -> xr.DataArray:
    """IDs and coordinates as NumPy arrays, which Dask and Zarr can hold.

    The levels of a MultiIndex become covariates, and the ID is the levels joined by colons. pandas's own types become
    floats or text, with NaN where a value is missing.
    """
    for dim, index in [(dim, y.indexes[dim]) for dim in y.dims]:
        if isinstance(index, pd.MultiIndex):
            ids = [":".join(map(str, levels)) for levels in index]
            y = y.reset_index(dim).assign_coords({dim: np.array(ids, object)})
    plain = {}
    for name, variable in y.coords.variables.items():
        if (
            variable.ndim != 1
            or name in y.dims
            or (variable.dtype.kind != "O" and isinstance(variable.dtype, np.dtype))
        ):
            continue
        values = pd.Series(variable.data, copy=False)
        if isinstance(values.dtype, pd.CategoricalDtype):
            if values.cat.categories.inferred_type == "interval":
                plain[str(name)] = (variable.dims, *uncategorised(values.array))
        elif not isinstance(variable.dtype, np.dtype):
            kind = float if pd.api.types.is_numeric_dtype(values) else object
            plain[str(name)] = (variable.dims, values.to_numpy(kind, na_value=np.nan), variable.attrs)
    return relabelled(y, y.data, **plain) if plain else y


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
