"""Fits as they are handed back, those stored by 0.1 included."""

import numpy as np
import xarray as xr

from ddecon.errors import InputError
from ddecon.factors.display import FitResult
from ddecon.io.labels import free_name
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.kernels.tails import confidence_limits, two_sided


def checked_fit(fit: object) -> xr.Dataset:
    """A fit with both effects. Anything else is refused."""
    if not isinstance(fit, xr.Dataset) or "loadings" not in fit:
        raise InputError("Expected the result of ddecon.fit, or one reopened with ddecon.open_result.")
    if "beta_total" not in fit.data_vars:
        fit = _with_both_effects(fit)
    return fit if isinstance(fit, FitResult) else FitResult.of(fit)


def without_names(data: xr.Dataset, names: set[str]) -> xr.Dataset:
    """Rename the coordinates that have one of these names. A covariate may well be called `status`."""
    for name in names.intersection(data.coords):
        free = free_name(name, str(data[name].dims[0]), {*names, *data.variables})
        data = data.assign_coords({free: data[name].assign_attrs(column=name).variable}).drop_vars(name)
    return data


def _with_both_effects(fit: xr.Dataset) -> xr.Dataset:
    """A fit of 0.1 has the direct effect in its plain columns, and an unmoderated test without the factors."""
    by_term = ("feature", "term")
    beta, t = fit["beta_unadjusted"].to_numpy(), fit["t_unadjusted"].to_numpy()
    pvalue = two_sided(t, (fit["n"].to_numpy() - fit.sizes["column"]).clip(min=1)[:, None].astype(float))
    padj = np.array([adjust_pvalues(column) for column in pvalue.T]).T.reshape(pvalue.shape)
    with np.errstate(invalid="ignore"):
        total = {"beta": beta, "se": beta / t, "t": t, "pvalue": pvalue, "padj": padj}
    low, high = confidence_limits(fit["beta"].to_numpy(), fit["se"].to_numpy(), fit["df"].to_numpy()[:, None])
    terms, factors = fit.sizes["term"], fit.sizes["factor"]
    tests = [name for name in (*total, "F", "F_pvalue", "F_padj") if name in fit.data_vars]
    variables = {
        **{f"{name}_direct": fit.variables[name] for name in tests},
        **{f"{name}_{effect}": (by_term, total[name]) for name in total for effect in ("total", "unadjusted")},
        **dict.fromkeys(("factor_r2", "factor_pvalue", "crossing"), ("term", np.full(terms, np.nan))),
        **dict.fromkeys(("correlation", "mediated"), (("factor", "term"), np.full((factors, terms), np.nan))),
        "ci_low": (by_term, low),
        "ci_high": (by_term, high),
        "separated": ("term", np.zeros(terms, bool)),
        "separation": (("sample", "term"), np.full((fit.sizes["sample"], terms), np.nan)),
        "sample_weight": ("sample", np.ones(fit.sizes["sample"])),
    }
    labels = {
        "effect": ("term", np.full(terms, "direct", object)),
        **dict.fromkeys(("in_direct", "removed"), ("factor", np.ones(factors, bool))),
        "in_total": ("factor", np.zeros(factors, bool)),
    }
    fit = without_names(fit, {*variables, *labels})
    return fit.assign(variables).assign_coords(labels).assign_attrs(effect="direct", joint_effect="direct")
