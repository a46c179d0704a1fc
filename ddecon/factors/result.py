"""The Dataset that `fit` returns. Each variable's dimensions and meaning are declared here, once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Floats
from ddecon.factors.coefficients import Factors, design_coefficients
from ddecon.factors.count import Count
from ddecon.factors.display import FitResult
from ddecon.factors.effects import Effects, factor_names, mediated_shares, term_associations
from ddecon.factors.inference import Tests
from ddecon.factors.methylation import beta_differences
from ddecon.factors.problem import Problem, Solution
from ddecon.factors.stored import checked_fit, without_names
from ddecon.io.labels import free_name
from ddecon.kernels.tails import confidence_limits
from ddecon.prepare.matrix import feature_table
from ddecon.prepare.screen import status_names
from ddecon.prepare.transform import INTERNAL_COORDS

#: Each of these is also there with the suffixes of `_EFFECTS`.
_TESTS = {
    "beta": ("feature term", "Effect of the term"),
    "se": ("feature term", "Standard error of beta"),
    "t": ("feature term", "beta / se"),
    "pvalue": ("feature term", "Two-sided p-value"),
    "padj": ("feature term", "Benjamini-Hochberg adjusted p-value, within the term"),
    "F": ("feature", "Joint statistic for all primary columns, where there are several"),
    "F_pvalue": ("feature", "P-value of F"),
    "F_padj": ("feature", "Benjamini-Hochberg adjusted p-value of F"),
}
_EFFECTS = {
    "direct": "for the direct effect, which is what remains beyond the factors",
    "total": "for the total effect, which includes what runs through the factors",
    "unadjusted": "from the same test with no factors",
}
VARIABLES = {
    **_TESTS,
    "ci_low": ("feature term", "Lower end of the 95% confidence interval of beta"),
    "ci_high": ("feature term", "Upper end of the 95% confidence interval of beta"),
    "delta_beta": ("feature term", "beta as a difference in methylation beta value, at the feature's mean"),
    **{
        f"{name}_{effect}": (dims, f"{meaning}, {which}")
        for effect, which in _EFFECTS.items()
        for name, (dims, meaning) in _TESTS.items()
    },
    "n": ("feature", "Observed samples"),
    "df": ("feature", "Degrees of freedom of the test, or of the first term's where terms differ"),
    "term_df": ("feature term", "Degrees of freedom of each term, where they differ"),
    "status": ("feature", "ok, or why the feature was not tested"),
    "mean": ("feature", "Mean over the samples"),
    "sigma": ("feature", "Residual standard deviation, on the scale of the matrix"),
    "weight": ("feature", "Weight of the feature in the factors"),
    "control": ("feature", "Whether the feature is a negative control, for ruv4"),
    "factor_r2": ("term", "Share of the term that the factors explain, after the known covariates"),
    "factor_pvalue": ("term", "P-value of factor_r2"),
    "crossing": ("term", "Share of the samples that lie with the other group along `separation`"),
    "separated": ("term", "Whether the factors separate the term's groups, so that auto gives the total effect"),
    "separation": ("sample term", "The mix of the factors that best predicts the term"),
    "correlation": ("factor term", "Correlation of the factor with the term, after the known covariates"),
    "mediated": ("factor term", "Share of the effect without factors that runs through the factor"),
    "factors": ("sample factor", "Hidden factors, centred and with unit variance"),
    "loadings": ("feature factor", "Effect of each factor"),
    "sample_weight": ("sample", "Precision weight of the sample, with mean 1"),
    "design": ("sample column", "Design matrix, without the factors"),
    "coefficients": ("feature column", "Effect of each design column, in the regression that gives the loadings"),
    "spectrum": ("component", "Share of the residual variance in each leading component"),
    "spectrum_null": ("permutation component", "The same after shuffling each feature"),
}
_TABLE = (
    *("beta", "se", "t", "pvalue", "padj", "n", "status", "F", "F_pvalue", "F_padj"),
    *("mean", "ci_low", "ci_high", "delta_beta", "effect"),
    *(f"{name}_{effect}" for effect in ("direct", "total") for name in ("beta", "se", "pvalue", "padj")),
    *(f"{name}_{effect}" for effect in ("direct", "total") for name in ("F_pvalue", "F_padj")),
)


@dataclass(frozen=True)
class Fitted:
    """Everything that a fit found."""

    problem: Problem
    count: Count
    solution: Solution
    factors: Factors
    effects: Effects
    direct: Tests
    total: Tests
    unadjusted: Tests


def assemble(fitted: Fitted, attrs: dict[str, Any]) -> xr.Dataset:
    """Label a fit's arrays. The matrix's covariates and annotations come along as coordinates."""
    cohort, effects = fitted.problem.cohort, fitted.effects
    design = cohort.design
    arrays = _test_arrays(fitted) | _factor_arrays(fitted) | _spectrum_arrays(fitted.count, fitted.solution.n_factors)
    if attrs["transform"] == "logit" and design.primary:
        primary = design.matrix.to_numpy()[:, -design.primary :]
        arrays["delta_beta"] = beta_differences(arrays["mean"], arrays["beta"], primary)
    columns = design.matrix.shape[1]
    labels = {
        "term": design.terms.index.to_numpy(object),
        "effect": ("term", np.where(effects.total, "total", "direct").astype(object)),
        "factor": np.array(factor_names(fitted.solution.n_factors), object),
        "in_direct": ("factor", effects.in_direct),
        "in_total": ("factor", effects.in_total),
        "removed": ("factor", effects.removed),
        "column": design.matrix.columns.to_numpy(object),
        "is_primary": ("column", np.arange(columns) >= columns - design.primary),
        "component": np.arange(1, len(arrays["spectrum"]) + 1),
    }
    variables = {
        name: (dims.split(), arrays[name], {"description": meaning})
        for name, (dims, meaning) in VARIABLES.items()
        if arrays.get(name) is not None
    }
    carried = cohort.y.coords.to_dataset()
    carried = carried.drop_vars([name for name, values in carried.variables.items() if values.ndim != 1])
    carried = without_names(carried, {*VARIABLES, *labels, "permutation"})
    return FitResult(variables, {**carried.variables, **labels}, attrs)


def _test_arrays(fitted: Fitted) -> dict[str, Any]:
    """The three tests, and the plain columns that repeat one of them for each term."""
    effects, direct, total = fitted.effects, fitted.direct, fitted.total
    joint = total if effects.joint_total else direct

    def plain(name: str) -> Floats:
        if effects.total.any() != effects.total.all():
            return np.asarray(np.where(effects.total, getattr(total, name), getattr(direct, name)))
        return np.asarray(getattr(joint, name))

    arrays: dict[str, Any] = {}
    for name, (dims, _) in _TESTS.items():
        if dims == "feature term" or direct.primary > 1:
            arrays[name] = plain(name) if dims == "feature term" else getattr(joint, name)
            arrays |= {f"{name}_{effect}": getattr(getattr(fitted, effect), name) for effect in _EFFECTS}
    df = plain("df")
    arrays["ci_low"], arrays["ci_high"] = confidence_limits(arrays["beta"], arrays["se"], df)
    first = df[:, 0] if direct.primary else joint.joint_df
    arrays["df"] = np.where(np.isnan(first), joint.joint_df, first)
    if np.any(df != arrays["df"][:, None], where=np.isfinite(df)):
        arrays["term_df"] = df
    overlap = effects.overlap
    return arrays | {
        "status": status_names(joint.status),
        "factor_r2": overlap.r2,
        "factor_pvalue": overlap.pvalue,
        "crossing": overlap.crossing,
        "separated": overlap.separated,
        "separation": overlap.separation,
    }


def _factor_arrays(fitted: Fitted) -> dict[str, Any]:
    problem, solution = fitted.problem, fitted.solution
    cohort, regression = problem.cohort, solution.regression
    associations = term_associations(problem, solution).T
    regressed = regression.df >= 0
    return {
        "n": regression.n,
        "mean": np.where(regressed & (regression.n > 0), cohort.baseline.mean, np.nan),
        "sigma": np.where(regression.df > 0, np.sqrt(regression.variance), np.nan),
        "weight": cohort.feature_weights(problem.standardised) if solution.weight is None else solution.weight,
        "control": problem.controls,
        "correlation": associations / np.sqrt(1 + associations**2),
        "mediated": mediated_shares(problem, solution),
        "factors": fitted.factors.scores,
        "loadings": fitted.factors.loadings,
        "sample_weight": cohort.model.root_weights**2,
        "design": cohort.design.matrix.to_numpy(),
        "coefficients": _coefficients(fitted),
    }


def _coefficients(fitted: Fitted) -> Floats | None:
    """With no factors they are those of ordinary least squares, so that `adjust` equals limma's removeBatchEffect."""
    unweighted = fitted.problem.unweighted
    if unweighted and not fitted.solution.n_factors:
        return design_coefficients(unweighted, unweighted.baseline, fitted.factors)
    return design_coefficients(fitted.problem.cohort, fitted.solution.regression, fitted.factors)


def _spectrum_arrays(count: Count, n_factors: int) -> dict[str, Any]:
    shown = min(len(count.shares), max(2 * n_factors, n_factors + 10))
    nulls = np.full((len(count.nulls), shown), np.nan)
    nulls[:, : count.nulls.shape[1]] = count.nulls[:, :shown]
    return {"spectrum": count.shares[:shown], "spectrum_null": nulls}


def results_table(fit: xr.Dataset) -> pd.DataFrame:
    """One row for each feature and term, in the matrix's order, with the feature's annotations."""
    fit = checked_fit(fit)
    sizes = {dim: fit.sizes[dim] for dim in ("feature", "term")}
    table = {}
    for name in filter(fit.__contains__, ("feature", "term", *_TABLE)):
        variable = fit.variables[name]
        shape = [size if dim in variable.dims else 1 for dim, size in sizes.items()]
        table[name] = np.broadcast_to(variable.to_numpy().reshape(shape), tuple(sizes.values())).ravel()
    for name, values in feature_table(fit).drop(columns=list(INTERNAL_COORDS), errors="ignore").items():
        table[free_name(name, "feature", table)] = values.to_numpy().repeat(sizes["term"])
    return pd.DataFrame(table, copy=False)


def factors_table(factors: xr.DataArray) -> pd.DataFrame:
    """One row for each sample."""
    return pd.DataFrame(factors.to_numpy(), factors.indexes["sample"], list(factors["factor"].to_numpy()))
