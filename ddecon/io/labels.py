"""Covariates and annotations: from tables to a matrix's coordinates, and back."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def labelled(values: Any, features: pd.DataFrame, samples: pd.DataFrame, attrs: Any) -> xr.DataArray:
    """A matrix with the columns of two tables as its coordinates."""
    coords: dict[str, Any] = {"feature": features.index.rename(None), "sample": samples.index.rename(None)}
    for dim, table in ("sample", samples), ("feature", features):
        for name, column in table.items():
            coords[free_name(str(name), dim, coords)] = (dim, *uncategorised(column.values))
    y = xr.DataArray(values, coords, ("feature", "sample"), attrs=attrs)
    y.name = None
    return y


def oriented(y: xr.DataArray, dims: Any = ("feature", "sample")) -> xr.DataArray:
    """The matrix with its dimensions in this order. Turning its coordinates too takes the square of their number."""
    return y if y.dims == dims else y.transpose(*dims, transpose_coords=False)


def relabelled(y: xr.DataArray, values: Any, places: Any = None, **coords: Any) -> xr.DataArray:
    """Values under the matrix's labels, cut to `places` along its dimensions and with further `coords`.

    The way through a Dataset avoids DataArray's checks, which are quadratic in the coordinates too.
    """
    key = free_name("values", "matrix", y.coords)
    part = y.coords.to_dataset().isel(places).assign_coords(coords).assign({key: (y.dims, values, y.attrs)})[key]
    part.name = y.name
    return part


def axis_table(y: xr.DataArray | xr.Dataset, dim: Any, *, text_ids: bool = False) -> pd.DataFrame:
    """The coordinates along a dimension, under the names that they had before a result or a store changed them."""
    columns = {
        str(variable.attrs.get("column", variable.attrs.get("ddecon_name", name))): data_of(variable)
        for name, variable in y.coords.variables.items()
        if variable.dims == (dim,) and name != dim
    }
    return pd.DataFrame(columns, pd.Index(data_of(y[dim].variable)).astype(str) if text_ids else y.get_index(dim))


def free_name(name: str, dim: str, taken: Any) -> str:
    """A column's name as a coordinate, prefixed with its dimension if another has that name."""
    while name in taken:
        name = f"{dim}_{name}"
    return name


def data_of(variable: xr.Variable) -> Any:
    """A variable's values as pandas takes them: a Categorical if they are one or list their categories."""
    if isinstance(variable.dtype, pd.CategoricalDtype):
        return variable.data
    values = variable.to_numpy()
    values = values.astype(str) if values.dtype.kind == "S" else values
    values = values.astype(object) if values.dtype.kind in "UT" else values
    if "categories" in variable.attrs:
        return pd.Categorical(values, list(dict.fromkeys([*variable.attrs["categories"], *values[pd.notna(values)]])))
    return values


def uncategorised(values: Any) -> tuple[Any, dict[str, Any]]:
    """A Categorical as text and an attribute that lists its categories, since Dask cannot chunk one."""
    if not isinstance(values, pd.Categorical):
        return np.asarray(values), {}
    values = values.rename_categories(str)
    return np.asarray(values, object), {"categories": values.categories.tolist()}
