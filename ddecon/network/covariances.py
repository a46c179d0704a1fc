"""The fit of a path model in which given pairs of errors may covary."""

import logging
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ddecon.arrays import Bools, Floats
from ddecon.engine.checkpoint import remembered
from ddecon.kernels.communities import components
from ddecon.kernels.information import Information
from ddecon.kernels.ricf import Paths, fit_paths
from ddecon.network.covariates import Covariates
from ddecon.network.equations import ByLevel, Equations, System
from ddecon.network.missing import Completion
from ddecon.network.moments import is_singular, shrunk

log = logging.getLogger(__name__)

#: Their information matrix takes 2 GB.
_MOST_COVARIANCES = 16_000
#: Missing values tie all parameters together. Past this many, each connected set of spouses is taken alone.
_MOST_TIED = 4000
#: With missing values, each step of EM needs no more precision than this.
_EM_TOLERANCE = 1e-5


def with_covariances(system: System, spouses: Bools, lost_df: float = 0.0) -> Equations:
    """Maximum likelihood, with the errors of `spouses` free to covary, and standard errors from Fisher's information.

    `lost_df` counts degrees of freedom that were taken from the values beforehand.
    """
    parents, (targets, sources) = system.parents, system.edges
    sd = system.values.std(axis=1, ddof=1)
    sd[sd == 0] = 1
    standard = (system.values - system.values.mean(axis=1, keepdims=True)) / sd[:, None]
    data = Completion(standard, system.absent, system.nuisance)
    amount = 0.0
    if is_singular(data.covariance(), data.df + 1):
        amount = shrunk(np.cov(standard), standard, parents | parents.T | spouses)[1]
        log.warning(f"The correlation matrix is singular, so it was shrunk by {amount:.3g} to fit the covariances.")

    def fit() -> Paths:
        s = data.covariance()
        s = (1 - amount) * s + amount * np.diag(np.diag(s))
        return (
            fit_paths(s, parents, spouses) if system.absent is None else fit_paths(s, parents, spouses, _EM_TOLERANCE)
        )

    paths = remembered("covariances", lambda: data.maximise(fit, _precision), standard, spouses)
    if not paths.converged:
        log.warning(f"The fit with covariances did not converge in {paths.iterations:,} sweeps.")

    samples = standard.shape[1]
    n = np.full(len(sd), samples) if system.absent is None else (~system.absent).sum(axis=1)
    # As in a regression on the parents and the spouses' errors, each of them costs a degree of freedom.
    df = n - system.nuisance.shape[1] - lost_df - parents.sum(axis=1) - spouses.sum(axis=1)
    df = np.where(df > 0, df, np.nan)
    information = Information(paths.b, paths.errors, np.empty((len(sd), 0)), system.absent)
    entries = np.array(np.nonzero(np.triu(spouses) | np.eye(len(sd), dtype=bool)))
    tied = system.absent is not None and entries.shape[1] + len(targets) <= _MOST_TIED
    sets, blocks = [], []
    for nodes in [np.arange(len(sd))] if tied else components(spouses):
        edges, own = np.flatnonzero(np.isin(targets, nodes)), entries[:, np.isin(entries[0], nodes)]
        if own.shape[1] > _MOST_COVARIANCES + len(nodes):
            log.warning(f"{len(nodes):,} nodes are joined by too many covariances to have standard errors.")
        elif len(edges):
            try:
                blocks.append(information.covariance(system.edges[:, edges], own)[None] / samples)
                sets.append(edges[None])
            except np.linalg.LinAlgError:
                log.warning(f"The data does not settle the covariances of {len(nodes):,} nodes: no standard errors.")
    details = {"shrinkage": amount, "iterations": paths.iterations, "converged": paths.converged}
    errors = paths.errors * np.outer(sd, sd) * data.df / (samples - 1)
    fitted = Equations(paths.b[parents], sets, blocks, n, df, errors, details)
    return fitted.rescaled(sd[targets] / sd[sources], (n / df)[targets])


def with_covariances_by_level(system: System, covariates: Covariates, spouses: Bools) -> ByLevel:
    """The same within each level of the group, after the other covariates' common effects are taken out."""
    assert covariates.group
    basis, fits = covariates.basis, []
    residuals = replace(system, values=system.values - system.values @ basis @ basis.T)
    for code in range(len(covariates.group.levels)):
        chosen = covariates.group.codes == code
        lost_df = float(np.square(basis[chosen]).sum() - 1)
        fit = with_covariances(residuals.of_samples(chosen), spouses, lost_df)
        if fit.details["shrinkage"] or lost_df > chosen.sum() / 3:
            log.warning("A group is too small to fit the covariances alone, so edge differences are not tested.")
            fit = replace(fit, sets=[], blocks=[])
        fits.append(fit)
    return ByLevel(fits)


def _precision(paths: Paths) -> Floats:
    """Σ⁻¹ = (I − B)ᵀ Ψ⁻¹ (I − B)."""
    inverse_total = np.eye(len(paths.b)) - paths.b
    return np.asarray(csr_array(inverse_total.T) @ np.linalg.solve(paths.errors, inverse_total))
