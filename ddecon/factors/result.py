"""The Dataset that `fit` returns. Each variable's dimensions and meaning are declared here, once."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.errors import InputError
from ddecon.factors.count import Count
from ddecon.factors.inference import unadjusted_t
from ddecon.factors.problem import Problem, Solution
from ddecon.io.labels import free_name
from ddecon.prepare.matrix import feature_table
from ddecon.prepare.screen import status_names

VARIABLES = {
    "beta": ("feature term", "Effect of the term, adjusted for the covariates and the factors"),
    "se": ("feature term", "Standard error of beta"),
    "t": ("feature term", "beta / se"),
    "pvalue": ("feature term", "Two-sided p-value"),
    "padj": ("feature term", "Benjamini-Hochberg adjusted p-value, within the term"),
    "F": ("feature", "Joint statistic for all primary columns, where there are several"),
    "F_pvalue": ("feature", "P-value of F"),
    "F_padj": ("feature", "Benjamini-Hochberg adjusted p-value of F"),
    "n": ("feature", "Observed samples"),
    "df": ("feature", "Degrees of freedom of the tests"),
    "status": ("feature", "ok, or why the feature was not tested"),
    "mean": ("feature", "Mean over the samples"),
    "weight": ("feature", "Weight of the feature in the factors"),
    "control": ("feature", "Whether the feature is a negative control, for ruv4"),
    "beta_unadjusted": ("feature term", "beta without the factors"),
    "t_unadjusted": ("feature term", "t without the factors, on n less the design's columns degrees of freedom"),
    "factors": ("sample factor", "Hidden factors, centred and with unit variance"),
    "loadings": ("feature factor", "Effect of each factor"),
    "design": ("sample column", "Design matrix, without the factors"),
    "spectrum": ("component", "Share of the residual variance in each leading component"),
    "spectrum_null": ("permutation component", "The same after shuffling each feature"),
}


def assemble(
    problem: Problem, count: Count, solution: Solution, tests: dict[str, Any], attrs: dict[str, Any]
) -> xr.Dataset:
    """Label a fit's arrays. The matrix's covariates and annotations come along as coordinates."""
    cohort, regression = problem.cohort, solution.regression
    design = cohort.design
    columns, factors = solution.lean.shape
    mixing = np.eye(factors) if solution.mixing is None else solution.mixing
    scores = (regression.basis[:, columns:] + design.basis[:, 1:] @ solution.lean[1:]) @ mixing
    scale = scores.std(axis=0, ddof=1)
    loadings = regression.coef[:, columns:] @ (np.linalg.inv(mixing).T * scale)
    naive = cohort.baseline.coef[:, design.nuisance :] @ design.terms.to_numpy().T
    loadings[~cohort.usable] = naive[~cohort.usable] = np.nan
    shown = min(len(count.shares), max(2 * factors, factors + 10))
    nulls = np.full((len(count.nulls), shown), np.nan)
    nulls[:, : count.nulls.shape[1]] = count.nulls[:, :shown]
    arrays = {
        **tests,
        "status": status_names(tests["status"]),
        "n": regression.n,
        "mean": np.where(regression.df < 0, np.nan, np.where(regression.n > 0, cohort.mean, np.nan)),
        "weight": cohort.weights(problem.standardised) if solution.weight is None else solution.weight,
        "control": problem.controls,
        "beta_unadjusted": naive,
        "t_unadjusted": unadjusted_t(problem),
        "factors": scores / scale,
        "loadings": loadings,
        "design": design.matrix.to_numpy(),
        "spectrum": count.shares[:shown],
        "spectrum_null": nulls,
    }
    labels = {
        "term": design.terms.index.to_numpy(object),
        "factor": np.array([f"SV{number + 1}" for number in range(factors)], object),
        "column": design.matrix.columns.to_numpy(object),
        "is_primary": ("column", np.arange(columns) >= design.nuisance),
        "component": np.arange(1, shown + 1),
    }
    variables = {
        name: (dims.split(), arrays[name], {"description": meaning})
        for name, (dims, meaning) in VARIABLES.items()
        if arrays.get(name) is not None
    }
    taken = {*VARIABLES, *labels, "permutation"}
    carried = cohort.y.coords.to_dataset()
    carried = carried.drop_vars([name for name, values in carried.variables.items() if values.ndim != 1])
    for name in taken.intersection(carried.coords):  # a covariate may well be called `status`
        free = free_name(name, str(carried[name].dims[0]), {*taken, *carried.coords})
        carried = carried.assign_coords({free: carried[name].assign_attrs(column=name).variable}).drop_vars(name)
    return xr.Dataset(variables, carried.coords, attrs).assign_coords(labels)


def check_fit(fit: object) -> None:
    """Refuse anything else in a fit's place."""
    if not isinstance(fit, xr.Dataset) or "loadings" not in fit:
        raise InputError("Expected the result of ddecon.fit, or one reopened with ddecon.open_result.")


def results_table(fit: xr.Dataset) -> pd.DataFrame:
    """One row for each feature and term, in the matrix's order, with the feature's annotations."""
    terms = fit["term"].to_numpy()
    names = ["beta", "se", "t", "pvalue", "padj", "n", "status", "F", "F_pvalue", "F_padj"]
    table = {"feature": fit["feature"].to_numpy().repeat(len(terms)), "term": np.tile(terms, fit.sizes["feature"])}
    for name in filter(fit.__contains__, names):
        values = fit[name].to_numpy()
        table[name] = values.ravel() if values.ndim == 2 else values.repeat(len(terms))
    for name, values in feature_table(fit).drop(columns="low_count", errors="ignore").items():
        table[free_name(name, "feature", table)] = values.to_numpy().repeat(len(terms))
    return pd.DataFrame(table, copy=False)


def factors_table(factors: xr.DataArray) -> pd.DataFrame:
    """One row for each sample."""
    return pd.DataFrame(factors.to_numpy(), factors.indexes["sample"], list(factors["factor"].to_numpy()))
