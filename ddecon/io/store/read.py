"""Open a store that ddecon wrote."""

import math
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.abc.store import Store

from ddecon.engine.plan import check_result
from ddecon.engine.resources import driver_memory
from ddecon.engine.source import as_dask
from ddecon.errors import InputError
from ddecon.io.chunks import MATRIX, StoredMatrix, read_array, zarr_store
from ddecon.io.paths import Location, absolute
from ddecon.io.store.layout import DIMS, Document, is_intact, read_root


def open_result(path: Location) -> xr.Dataset:
    """Load a saved fit.

    Parameters
    ----------
    path : path or URL
        The output folder of `ddecon fit`, or the store `fit.zarr` in it.

    Returns
    -------
    xarray.Dataset
        The result, in memory, as `fit` returned it.

    Examples
    --------
    >>> import tempfile
    >>> import ddecon
    >>> from ddecon.io.store import write_result
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x", n_factors=2)
    >>> with tempfile.TemporaryDirectory() as results:
    ...     write_result(fit, f"{results}/fit.zarr")  # as `ddecon fit --out` does
    ...     saved = ddecon.open_result(results)
    >>> saved["beta"].equals(fit["beta"])
    True
    """
    root = read_root(path)
    if root is None:
        path = f"{absolute(path)}/fit.zarr"
        root = read_root(path)
    if not root or root["attributes"].get("ddecon_kind") != "result" or not is_intact(root):
        raise InputError(f"{path} is not a result as ddecon wrote it. Give the output folder of `ddecon fit`.")
    store = zarr_store(path)
    attrs, arrays = _metadata(store)
    # Eight bytes a value, and a quarter more for the copies that its users make.
    size = 10 * sum(math.prod(array.shape) for array in arrays.values())
    check_result(f"The result {path}", size, driver_memory())
    coordinates = attrs["coordinates"].split()
    # Zarr lists arrays by name. Stores from 0.1 have no `ddecon_variables`, and list them in the order written.
    order = attrs.get("ddecon_variables", "").split() or root["consolidated_metadata"]["metadata"]
    data = _variables(store, {key: arrays[key] for key in order if key not in coordinates})
    coords = _variables(store, {key: arrays[key] for key in coordinates})
    own = {name: value for name, value in attrs.items() if not name.startswith("ddecon_") and name != "coordinates"}
    return xr.Dataset(data, coords, own)


def open_matrix(path: Location, root: Document) -> xr.DataArray:
    """The lazy matrix of an intact store."""
    if root["attributes"]["ddecon_kind"] != MATRIX:
        raise InputError(f"{path} holds a result of ddecon, not a matrix.")
    store = zarr_store(path)
    attrs, arrays = _metadata(store)
    source = StoredMatrix(absolute(path), arrays[MATRIX], attrs["ddecon_checksums"])
    coords = _variables(store, {key: arrays[key] for key in attrs["coordinates"].split()})
    y = xr.DataArray(as_dask(source), coords, DIMS, attrs=arrays[MATRIX].attributes)
    y.name = None
    return y


def _metadata(store: Store) -> tuple[dict[str, Any], dict[str, Any]]:
    """The root's attributes, and each array's metadata."""
    group = zarr.open_group(store, mode="r", zarr_format=3, use_consolidated=True)
    return group.attrs.asdict(), {key: array.metadata for key, array in group.arrays()}


def _variables(store: Store, arrays: dict[str, Any]) -> dict[str, xr.Variable]:
    """Arrays in memory, under the names that they were written with."""
    variables = {}
    for key, metadata in arrays.items():
        values, attrs = read_array(store, key, metadata), dict(metadata.attributes)
        if values.dtype == object and attrs.pop("missing_value", None) == "":
            values[values == ""] = np.nan
        name = attrs.pop("ddecon_name", key)
        variables[name] = xr.Variable(metadata.dimension_names or (), values, attrs)
    return variables
