"""A path model's equations, and their least-squares fit: each node on its parents, the group and the covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import orth
from scipy.sparse import csr_array

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.factor_paths import block_diagonal, by_size
from ddecon.network.covariates import Covariates
from ddecon.network.dag import Dag
from ddecon.network.nodes import scaled

#: A smaller eigenvalue of the parents' correlations makes them collinear.
_COLLINEAR = 1e-10
_BATCH_VALUES = 4_000_000
#: Up to this many nodes, one covariance matrix costs less than a small one for each node.
_MOST_ALL_PAIRS = 6000


@dataclass(frozen=True)
class System:
    """The variables of a path model: the nodes, then the group's columns as parents of every measured node."""

    values: Floats
    """Variables × samples: residuals from the nuisance covariates, with unit variance."""
    absent: Bools | None
    parents: Bools
    """Row i marks the parents of variable i. Edges are in the order of `np.nonzero(parents)`."""
    nuisance: Floats
    """The orthonormal basis of those covariates."""
    sd: Floats
    """What each variable was divided by."""

    @classmethod
    def of(cls, dag: Dag, values: Floats, absent: Bools | None, covariates: Covariates) -> "System":
        """From centred nodes × samples."""
        nodes, nuisance = len(values), covariates.nuisance
        columns = covariates.group.columns if covariates.group else values[:0]
        variables = np.vstack([values, columns])
        if nuisance.shape[1] > 1:
            variables -= variables @ nuisance @ nuisance.T
        parents = np.pad(dag.parents(), (0, len(columns)))
        parents[:nodes, nodes:] = ~dag.latent[:, None]
        variables, sd = scaled(variables)
        absent = None if absent is None else np.pad(absent, ((0, len(columns)), (0, 0)))
        return cls(variables, absent, parents, nuisance, sd[:, 0])

    @cached_property
    def edges(self) -> Ints:
        """2 × edges: the targets over the sources."""
        return np.array(np.nonzero(self.parents))

    def first(self, nodes: int) -> "System":
        """Without the later variables."""
        absent = None if self.absent is None else self.absent[:nodes]
        return System(self.values[:nodes], absent, self.parents[:nodes, :nodes], self.nuisance, self.sd[:nodes])

    def of_samples(self, chosen: Bools) -> "System":
        """Some samples, on the common scale, with an intercept of their own."""
        absent = None if self.absent is None else self.absent[:, chosen]
        constant = np.full((chosen.sum(), 1), chosen.sum() ** -0.5)
        return System(self.values[:, chosen], absent, self.parents, constant, self.sd)


@dataclass(frozen=True)
class Equations:
    """Coefficients by edge, and the rest by variable."""

    beta: Floats
    """Where parents are collinear, the smallest of the equally good solutions."""
    sets: Sequence[Ints]
    """Stacks of sets of edges, each stack sets × edges. Estimates in different sets are uncorrelated."""
    blocks: Sequence[Floats]
    """Their covariance matrices, with NaN for a coefficient that cannot be estimated."""
    n: Ints
    df: Floats
    errors: Floats | None = None
    """The errors' covariance, where it was fitted."""
    details: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def variance(self) -> Floats:
        """Of each coefficient."""
        variance = np.full(len(self.beta), np.nan)
        for edges, blocks in zip(self.sets, self.blocks, strict=True):
            variance[edges] = blocks.diagonal(axis1=1, axis2=2)
        return variance

    @cached_property
    def covariance(self) -> csr_array:
        """Of the coefficients."""
        return block_diagonal(self.sets, self.blocks, len(self.beta))

    @property
    def estimable(self) -> Floats:
        """The coefficients, with NaN for those that the data does not settle."""
        if self.errors is not None:
            return self.beta
        return np.where(np.isnan(self.variance), np.nan, self.beta)

    def rescaled(self, units: Floats, inflation: Floats | float = 1.0) -> "Equations":
        """With each coefficient multiplied by its `units`, and its variance by its `inflation` too."""
        factor = units * np.sqrt(inflation)
        pairs = zip(self.sets, self.blocks, strict=True)
        blocks = [stack * factor[edges][:, :, None] * factor[edges][:, None, :] for edges, stack in pairs]
        return replace(self, beta=self.beta * units, blocks=blocks)


@dataclass(frozen=True)
class ByLevel:
    """The edges' coefficients within each level of the group."""

    levels: list[Equations]
    between: csr_array | None = None
    """The covariance of the first level's estimates with the second's, where they share covariates."""


def least_squares(system: System, s: Floats | None = None) -> Equations:
    """Regress each variable on its parents, on the samples that have them all. `s` is the covariance, if known.

    With P the parents, b = S_PP⁻¹ S_Pi and cov(b) = S_PP⁻¹ (S_ii − bᵀS_Pi) / df.
    """
    values, absent, (targets, sources) = system.values, system.absent, system.edges
    if s is None and absent is None and len(values) <= _MOST_ALL_PAIRS:
        s = np.cov(values)
    beta, sets, blocks = np.zeros(len(sources)), [], []
    n = np.full(len(values), values.shape[1]) if absent is None else (~absent).sum(axis=1)
    df = n - float(system.nuisance.shape[1])
    for alike in by_size(targets):
        for edges in np.array_split(alike, min(len(alike), 1 + alike.size * alike.shape[1] // _BATCH_VALUES)):
            nodes = targets[edges[:, 0]]
            members = np.column_stack([sources[edges], nodes])
            if s is not None and absent is None:
                moments = s[members[:, :, None], members[:, None, :]]
            else:
                moments = np.empty((*members.shape, members.shape[1]))
                for place, (node, rows) in enumerate(zip(nodes, members, strict=True)):
                    residuals, basis, _ = _observed_residuals(system, values[rows], rows, system.nuisance)
                    n[node], df[node] = len(basis), len(basis) - basis.shape[1]
                    moments[place] = residuals @ residuals.T / max(df[node], 1)
            beta[edges], covariance, df[nodes] = _regress(moments, df[nodes])
            sets.append(edges)
            blocks.append(covariance)
    return Equations(beta, sets, blocks, n, df)


def least_squares_by_level(system: System, covariates: Covariates) -> ByLevel:
    """Give each level of the group its own coefficients and error variance. Other covariates' effects are common.

    `system` has only the nodes. With A = (XᵀX)⁻¹Xᵀ, the covariance is A diag(σ²) Aᵀ, and each level's σ² is its
    residual sum of squares over its share Σ(1 − hᵢᵢ) of the degrees of freedom.
    """
    assert covariates.group
    in_level = covariates.group.codes == np.arange(len(covariates.group.levels))[:, None]
    if system.nuisance.shape[1] == 1:
        return ByLevel([least_squares(system.of_samples(chosen)) for chosen in in_level])
    (targets, sources), levels = system.edges, len(in_level)
    beta, df = np.zeros((levels, len(sources))), np.full((levels, len(system.values)), np.nan)
    n, sets, blocks = np.zeros(df.shape, int), by_size(targets), []
    for alike in sets:
        size = alike.shape[1]
        blocks.append(np.empty((len(alike), levels, size, levels, size)))
        for place, edges in enumerate(alike):
            node, parents = targets[edges[0]], sources[edges]
            interactions = (in_level[:, None] * system.values[parents]).reshape(levels * size, -1)
            variables = np.vstack([interactions, system.values[node]])
            residuals, basis, seen = _observed_residuals(system, variables, np.append(parents, node), covariates.basis)
            design, response, members = residuals[:-1], residuals[-1], in_level[:, seen]
            inverse, unsettled, _ = _pseudo_inverse((design @ design.T / max(len(basis), 1))[None])
            estimator = inverse[0] @ design / max(len(basis), 1)
            coefficients = estimator @ response
            leverage = np.square(basis).sum(axis=1) + (design * estimator).sum(axis=0)
            free = members @ (1 - leverage)
            free[free < 0.999] = np.nan
            variances = members @ np.square(response - coefficients @ design) / free
            covariance = (estimator * (variances @ members)) @ estimator.T
            covariance[unsettled[0]] = np.nan
            beta[:, edges], df[:, node], n[:, node] = coefficients.reshape(levels, size), free, members.sum(axis=1)
            blocks[-1][place] = covariance.reshape(levels, size, levels, size)
    fits = [Equations(beta[i], sets, [stack[:, i, :, i] for stack in blocks], n[i], df[i]) for i in range(levels)]
    return ByLevel(fits, block_diagonal(sets, [stack[:, 0, :, 1] for stack in blocks], len(sources)))


def implied_covariance(b: csr_array, errors: Floats) -> Floats:
    """(I − B)⁻¹ Ψ (I − B)⁻ᵀ for an acyclic B."""
    return propagated(b, propagated(b, errors.T).T)


def propagated(b: csr_array, errors: Floats) -> Floats:
    """(I − B)⁻¹ E for an acyclic B."""
    values = errors.copy()
    for layer in layers(b):
        values[layer] += b[layer] @ values
    return values


def layers(b: csr_array) -> list[Ints]:
    """The nodes that have parents, in layers that depend only on earlier ones."""
    found: list[Ints] = []
    needs = csr_array((np.ones(b.nnz), b.indices, b.indptr), shape=b.shape)
    waiting = np.diff(b.indptr) > 0
    while waiting.any():
        found.append(np.flatnonzero(waiting & (needs @ waiting == 0)))
        waiting[found[-1]] = False
    return found


def _observed_residuals(system: System, variables: Floats, rows: Ints, basis: Floats) -> tuple[Floats, Floats, Bools]:
    """On the samples that have all `rows`: the variables' residuals from `basis`, that basis, and those samples."""
    seen = np.ones(len(basis), bool) if system.absent is None else ~system.absent[rows].any(axis=0)
    if not seen.all():
        variables, basis = variables[:, seen], orth(basis[seen], 1e-8) if seen.any() else basis[:0, :0]
    return variables - variables @ basis @ basis.T, basis, np.asarray(seen)


def _pseudo_inverse(moments: Floats) -> tuple[Floats, Bools, Ints]:
    """For a stack of covariance matrices: their pseudo-inverses, the collinear variables, and the ranks."""
    spectrum, vectors = np.linalg.eigh(moments)
    real = spectrum > _COLLINEAR
    reciprocal = np.divide(1, spectrum, out=np.zeros_like(spectrum), where=real)
    collinear = np.einsum("npk,nk->np", vectors**2, ~real) > 1e-8
    return (vectors * reciprocal[:, None, :]) @ vectors.mT, collinear, real.sum(axis=1)


def _regress(moments: Floats, df: Floats) -> tuple[Floats, Floats, Floats]:
    """Coefficients, their covariance and the degrees of freedom left, for the last variable of each matrix."""
    inverse, collinear, rank = _pseudo_inverse(moments[:, :-1, :-1])
    beta = np.einsum("npk,nk->np", inverse, moments[:, :-1, -1])
    left = moments[:, -1, -1] - np.einsum("np,np->n", beta, moments[:, :-1, -1])
    df = df - rank
    df[(df < 1) | (left < _COLLINEAR)] = np.nan
    covariance = inverse * (left / df)[:, None, None]
    covariance[collinear] = np.nan
    return beta, covariance, df
