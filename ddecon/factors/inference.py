"""The test that all methods share. It equals a refit of each feature on the design and the factors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import BlockResult
from ddecon.factors.problem import Problem, Solution
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.kernels.regression import regress
from ddecon.kernels.tails import two_sided
from ddecon.prepare.screen import Status


def feature_tests(problem: Problem, solution: Solution) -> dict[str, NDArray[Any]]:
    """Effects, errors and p-values by feature and term, a joint test of several primary columns, and statuses."""
    cohort, regression = problem.cohort, solution.regression
    design = cohort.design
    contrasts = design.terms.to_numpy() @ np.hstack([np.eye(len(solution.lean)), -solution.lean])[design.nuisance :]
    status = np.where(cohort.usable, cohort.screened(regression), cohort.status)
    ok = status == Status.OK
    variance, df = (np.where(ok, values, np.nan) for values in solution.noise or problem.noise(regression))
    beta = regression.coef @ contrasts.T
    unit, joint = _unit_errors(beta, contrasts @ contrasts.T, design.primary)
    if len(contrasts) and (gappy := ok & (regression.n < len(design.basis))).any():
        _, found = cohort.blocks.map_reduce("missing values", _covariances, regression.basis, contrasts, gappy=gappy)
        unit[gappy], joint[gappy] = _unit_errors(beta[gappy], found["covariance"], design.primary)
        status[ok & np.isnan(unit).any(axis=1)] = Status.NOT_ESTIMABLE
    se = unit * np.sqrt(variance)[:, None]
    beta[np.isnan(se)] = np.nan
    t = beta / se
    pvalue = two_sided(t, df[:, None])
    padj = np.array([adjust_pvalues(column) for column in pvalue.T]).reshape(pvalue.shape[::-1]).T
    tests = {"beta": beta, "se": se, "t": t, "pvalue": pvalue, "padj": padj, "df": df, "status": status}
    if design.primary > 1:
        f = joint / variance / design.primary
        joint_p = fdtrc(design.primary, np.minimum(df, 1e12), f)
        tests |= {"F": f, "F_pvalue": joint_p, "F_padj": adjust_pvalues(joint_p)}
    return tests


def unadjusted_t(problem: Problem) -> Floats:
    """The t statistics without factors, for comparison. Gaps are allowed for by their number alone."""
    cohort = problem.cohort
    terms, baseline = cohort.design.terms.to_numpy(), cohort.baseline
    variance = np.where(cohort.usable, baseline.variance * len(baseline.basis) / baseline.n.clip(1), np.nan)
    beta = baseline.coef[:, cohort.design.nuisance :] @ terms.T
    return np.asarray(beta / np.linalg.norm(terms, axis=1) / np.sqrt(variance)[:, None])


def _unit_errors(beta: Floats, covariance: Floats, primary: int) -> tuple[Floats, Floats]:
    """Standard errors and the primary columns' Wald statistic for unit noise. `covariance` may be by feature."""
    unit = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    scale, z = unit[..., :primary], (beta / unit)[:, :primary]
    correlation = covariance[..., :primary, :primary] / scale[..., None] / scale[..., None, :]
    precision = np.linalg.inv(np.where(np.isnan(correlation), np.eye(primary), correlation))
    return unit * np.ones_like(beta), np.einsum("...i,...ij,...j->...", z, precision, z)


def _covariances(block: Floats, basis: Floats, contrasts: Floats, gappy: Bools) -> BlockResult:
    return None, {"covariance": regress(block[gappy], basis, contrasts)[1]["covariance"]}
