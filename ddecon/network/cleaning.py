"""From a joint fit to adjusted data, on which plain regressions give the fit's own coefficients.

The fitted errors are whitened, which takes out the factors and the pairs, and are given back their own variances.
Node by node, each is made orthogonal to its node's adjusted parents, and the node is rebuilt from those parents and
that error. The group's effect is then added back. A plain regression's standard errors do not know that the factors
were estimated, so the ratios of the fit's variances to theirs go with the data.
"""

import logging

import numpy as np
from scipy.linalg import block_diag, lstsq

from ddecon.arrays import Bools, Floats
from ddecon.kernels.factor_paths import COEFFICIENT_SD, FactorPaths
from ddecon.kernels.information import Information
from ddecon.network.adjustment import Cleaned
from ddecon.network.equations import Equations, System, layers, least_squares
from ddecon.network.missing import Completion
from ddecon.network.nodes import group_effects
from ddecon.network.pathway import Pathway

log = logging.getLogger(__name__)

#: The information matrix of this many parameters takes 290 MB.
_MOST_PARAMETERS = 6000
#: Loadings whose mean square is under this many times their sampling variance are taken for chance.
_CHANCE = 4.0


def cleaned(pathway: Pathway, model: FactorPaths, data: Completion, plain_variances: Floats) -> Cleaned:
    """`model` was fitted to `data`, in which each node's residual from the covariates has unit variance."""
    dag, covariates = pathway.dag, pathway.nodes.covariates
    marginal, shifts = group_effects(data.values, covariates)
    values = _rebuilt(model, _whitened(model, model.errors(data.residuals())), data.absent, data.basis) + shifts

    system = System.of(dag, values, data.absent, covariates)
    targets, sources = system.edges
    plain = least_squares(system).rescaled(system.sd[targets] / system.sd[sources])
    fitted = _fitted_covariance(system, model, model.errors(marginal), plain_variances)
    drawn, columns = sources < len(values), marginal.shape[1]
    if fitted is None:
        # So many nodes measure each factor that it is as good as known. Its chance difference between groups remains.
        ratio = np.ones(len(targets))
        between = np.diag(np.linalg.inv(np.atleast_2d(np.cov(system.values[len(values) :]))))[:columns]
        chance = between / (system.sd[len(values) :] ** 2 * (values.shape[1] - 1))
        ratio[~drawn] += np.outer(np.square(model.loadings).sum(axis=1), chance).ravel() / plain.variance[~drawn]
    else:
        ratio = fitted.variance / plain.variance
    ratio = np.where(np.isfinite(ratio), ratio, 1.0)
    by_edge: dict[str, dict[str, float]] = {}
    if fitted is not None:
        for target, source, value in zip(targets[drawn], sources[drawn], ratio[drawn].tolist(), strict=True):
            by_edge.setdefault(dag.names[target], {})[dag.names[source]] = value
    by_node = ratio[~drawn].reshape(len(values), columns).mean(axis=1) if columns else None
    return Cleaned(values=values * pathway.nodes.within[1], node_inflation=by_node, edge_inflation=by_edge or None)


def _whitened(model: FactorPaths, errors: Floats) -> Floats:
    """Errors with the covariance ΛΛᵀ + Ψ, mapped to the covariance diag(Ψ)."""
    root = model.psi_whitener()
    errors = root @ errors
    directions, strengths, _ = np.linalg.svd(root @ model.loadings, full_matrices=False)
    errors -= (directions * (1 - 1 / np.sqrt(1 + strengths**2))) @ (directions.T @ errors)
    return np.asarray(np.sqrt(model.variances)[:, None] * errors)


def _rebuilt(model: FactorPaths, errors: Floats, absent: Bools | None, basis: Floats) -> Floats:
    """Nodes whose regressions on their parents and the covariates, on the samples that have them all, give B."""
    values, b = errors.copy(), model.b
    roots = np.flatnonzero(np.diff(b.indptr) == 0)
    for node in np.concatenate([roots, *layers(b)]):
        edges = slice(b.indptr[node], b.indptr[node + 1])
        parents = b.indices[edges]
        seen = np.ones(len(basis), bool) if absent is None else ~absent[[node, *parents]].any(axis=0)
        # Where nothing is missing, errors and parents are orthogonal to the covariates already.
        design = values[parents].T if absent is None else np.hstack([values[parents].T, basis])
        if design.shape[1] and seen.sum() > len(parents) + basis.shape[1]:
            values[node] -= design @ lstsq(design[seen], errors[node, seen], 1e-8, lapack_driver="gelsy")[0]
        values[node] += b.data[edges] @ values[parents]
    return values


def _fitted_covariance(system: System, model: FactorPaths, shifts: Floats, plain_variances: Floats) -> Equations | None:
    """The joint fit's covariance of the coefficients, the group's included, or `None` if it cannot be had.

    The group's columns enter the information as variables with no parents. `shifts` are their effects on the nodes.
    """
    (targets, sources), (nodes, columns), samples = system.edges, shifts.shape, system.values.shape[1]
    if len(targets) + model.loadings.size + nodes + model.pairs.shape[1] > _MOST_PARAMETERS:
        return None
    b = np.pad(model.b.toarray(), (0, columns))
    b[:nodes, nodes:] = shifts
    group = system.values[nodes:] * system.sd[nodes:, None]
    psi = block_diag(model.psi().toarray(), group @ group.T / samples)[: len(b), : len(b)]
    entries = np.hstack([[np.arange(nodes)] * 2, model.pairs])
    # A hub's edges may well share a sign, and so may a factor's loadings. For the errors, the prior on each such set
    # counts once, so an edge that only the priors settle gets a wide interval.
    edge_prior = (sources < nodes) / (COEFFICIENT_SD**2 * samples * np.bincount(sources)[sources])
    loading_prior = np.pad(1 / plain_variances, (0, columns)) / (samples * nodes)
    loadings = np.pad(_clear_loadings(model, samples), ((0, columns), (0, 0)))
    try:
        information = Information(b, psi, loadings, system.absent)
        covariance = information.covariance(system.edges, entries, edge_prior, loading_prior) / samples
    except np.linalg.LinAlgError:
        log.warning("The joint fit's information is singular, so standard errors take its factors as known.")
        return None
    # The variances were estimated on the degrees of freedom that the covariates leave. Parents, factors and spouses
    # take more. The group's own variance is exact, and needs no allowance for the covariates.
    n = np.full(len(b), samples) if system.absent is None else (~system.absent).sum(axis=1)
    covariates = system.nuisance.shape[1] + columns
    taken = np.bincount(np.concatenate([model.targets, *model.pairs]), minlength=len(b)) + model.loadings.shape[1]
    df = np.maximum(n - covariates - taken, 1.0)
    allowance = np.where(sources < nodes, n[targets], n[targets] - covariates) / df[targets]
    fit = Equations(b[targets, sources], [np.arange(len(targets))[None]], [covariance[None]], n, df)
    return fit.rescaled(np.ones(len(targets)), allowance)


def _clear_loadings(model: FactorPaths, samples: int) -> Floats:
    """The loadings, less those by which chance alone seems to tell a factor from a hub.

    Only the nodes other than the hub and its children can tell the two apart. If their loadings on some mix of the
    factors are no larger than chance, they are set to zero: many weak instruments would pass for a strong one.
    """
    sd = np.sqrt(model.variances)[:, None]
    standard = model.loadings / sd
    for hub in np.flatnonzero(np.bincount(model.sources) > 1) if standard.size else []:
        others = np.ones(len(sd), bool)
        others[[hub, *model.targets[model.sources == hub]]] = False
        strengths, mixes = np.linalg.eigh(standard[others].T @ standard[others])
        weak = mixes[:, samples * strengths < _CHANCE * others.sum()]
        standard[others] -= standard[others] @ weak @ weak.T
    return np.asarray(sd * standard)
