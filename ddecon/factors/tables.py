"""A fit's results for pandas and AnnData."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.errors import InputError, check_choice, listed
from ddecon.factors.frozen import as_fit
from ddecon.factors.result import factors_table, results_table
from ddecon.io.paths import Location
from ddecon.options.spec import whole_number

_IN_VAR = ("beta", "se", "t", "pvalue", "padj", "ci_low", "ci_high", "delta_beta", "F", "F_pvalue", "F_padj", "status")


def top_table(fit: xr.Dataset | Location, term: str | None = None, n: int | None = None) -> pd.DataFrame:
    """A fit's results as a table, best first.

    Parameters
    ----------
    fit : Dataset or path
        The result of `ddecon.fit`, or the output folder of `ddecon fit`.
    term : str, optional
        One of the fit's terms. By default the table has all.
    n : int, optional
        The most rows to give. By default it has all.

    Returns
    -------
    DataFrame
        A row for each feature and term with the columns of results.tsv, by increasing p-value. Features that were
        not tested come last.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 500), "x")
    >>> table = ddecon.top_table(fit, n=10)
    >>> len(table), table["pvalue"].is_monotonic_increasing
    (10, True)
    """
    fit = as_fit(fit)
    if not fit.sizes["term"]:
        raise InputError("The fit has no primary variable, so it has no tests. Its factors are fit['factors'].")
    table = results_table(fit)
    if term is not None:
        check_choice("term", term, fit["term"].to_numpy())
        table = table[table["term"] == term]
    # The statistic orders p-values that are too small to tell apart.
    order = np.lexsort((-table["t"].abs(), table["pvalue"]))
    if n is not None:
        order = order[: whole_number()("number of rows", n)]
    return table.iloc[order].reset_index(drop=True)


def annotate(adata: Any, fit: xr.Dataset | Location, key: str = "ddecon") -> None:
    """Write a fit's results into an AnnData, in place, matched by ID.

    Parameters
    ----------
    adata : AnnData
        Samples × features. Those that the fit lacks get missing values.
    fit : Dataset or path
        The result of `ddecon.fit`, or the output folder of `ddecon fit`.
    key : str, default 'ddecon'
        The tests go to `var` as `KEY_beta`, `KEY_padj` and so on, or as `KEY_beta_TERM` where there are several
        terms. The factors go to `obsm["X_KEY"]`, their loadings to `varm[KEY]` and the options to `uns[KEY]`.

    Examples
    --------
    >>> import anndata, ddecon
    >>> y = ddecon.simulate_cohort(40, 500)
    >>> adata = anndata.AnnData(y.to_pandas().T, obs=y["x"].to_pandas().to_frame("x"))
    >>> ddecon.annotate(adata, ddecon.fit(adata, "x", n_factors=2))
    >>> "ddecon_padj" in adata.var, adata.obsm["X_ddecon"].shape
    (True, (40, 2))
    """
    fit = as_fit(fit)
    columns = {}
    for name in filter(fit.__contains__, _IN_VAR):
        values = fit[name].to_numpy()
        if values.ndim == 1 or values.shape[1] == 1:
            columns[f"{key}_{name}"] = values.ravel()
        else:
            columns |= {f"{key}_{name}_{term}": values[:, at] for at, term in enumerate(fit["term"].to_numpy())}
    features = fit.indexes["feature"]
    tests = _in_order(pd.DataFrame(columns, features), adata.var_names, "feature")
    loadings = _in_order(pd.DataFrame(fit["loadings"].to_numpy(), features), adata.var_names, "feature")
    factors = _in_order(factors_table(fit["factors"]), adata.obs_names, "sample")
    adata.var = adata.var.assign(**tests.astype({f"{key}_status": "category"}))
    adata.obsm[f"X_{key}"] = factors.to_numpy()
    adata.varm[key] = loadings.to_numpy()
    adata.uns[key] = dict(fit.attrs)


def _in_order(table: pd.DataFrame, ids: pd.Index, axis: str) -> pd.DataFrame:
    table = table.set_axis(table.index.astype(str))
    if table.index.equals(ids):
        return table
    if table.index.has_duplicates:
        raise InputError(f"The fit has repeated {axis} IDs, so the AnnData must have the same ones in the same order.")
    if not ids.isin(table.index).any():
        raise InputError(f"The AnnData ({listed(ids, 3)}) and the fit ({listed(table.index, 3)}) share no {axis}.")
    return table.reindex(ids)
