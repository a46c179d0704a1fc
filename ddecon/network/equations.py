"""Estimates a path model's coefficients, with independent errors or with bow-free covariances."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.checkpoint import remembered
from ddecon.kernels.communities import components
from ddecon.kernels.ricf import coefficient_variances, fit_paths
from ddecon.network.moments import covariance, is_singular, shrunk

log = logging.getLogger(__name__)

#: A smaller eigenvalue of the parents' correlations makes them collinear.
_COLLINEAR = 1e-10
_BATCH_VALUES = 4_000_000
#: Up to this many nodes, one covariance matrix costs less than a small one for each node.
_MOST_ALL_PAIRS = 6000
#: Their information matrix takes 2 GB.
_MOST_COVARIANCES = 16_000


@dataclass(frozen=True)
class Equations:
    """Coefficients in the order of `np.nonzero(parents)`, and the rest by node."""

    beta: Floats
    """Where parents are collinear, the smallest of the equally good solutions."""
    se: Floats
    """NaN where the coefficient cannot be estimated."""
    n: Ints
    df: Floats
    errors: Floats | None = None
    """The errors' covariance, where it was fitted."""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def estimable(self) -> Floats:
        """The coefficients, with NaN for those that the data does not settle."""
        return self.beta if self.errors is not None else np.where(np.isnan(self.se), np.nan, self.beta)


def least_squares(values: Floats, absent: Bools | None, parents: Bools, s: Floats | None = None) -> Equations:
    """Regress each row on its parents, on the samples that have them all. `s` is the covariance, if known."""
    if s is None and absent is None and len(values) <= _MOST_ALL_PAIRS:
        s = np.cov(values)
    targets, sources = np.nonzero(parents)
    counts, starts = parents.sum(axis=1), np.searchsorted(targets, np.arange(len(parents)))
    beta, se = np.zeros((2, len(sources)))
    n = np.full(len(parents), values.shape[1]) if absent is None else (~absent).sum(axis=1)
    df = n - 1.0
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for nodes in np.array_split(alike, min(len(alike), 1 + len(alike) * count**2 // _BATCH_VALUES)):
            edges = starts[nodes, None] + np.arange(count)
            members = np.column_stack([sources[edges], nodes])
            if s is not None and absent is None:
                blocks = s[members[:, :, None], members[:, None, :]]
            else:
                pieces = [_observed_covariance(values, absent, rows) for rows in members]
                blocks, n[nodes] = np.array([block for block, _ in pieces]), [size for _, size in pieces]
            beta[edges], se[edges], df[nodes] = _regress(blocks, n[nodes])
    return Equations(beta, se, n, df)


def with_covariances(values: Floats, absent: Bools | None, parents: Bools, spouses: Bools) -> Equations:
    """Maximum likelihood, with the errors of `spouses` free to covary."""
    n = values.shape[1]
    sd = values.std(axis=1, ddof=1, keepdims=True)
    sd[sd == 0] = 1
    standard = (values - values.mean(axis=1, keepdims=True)) / sd
    s, amount = covariance(standard), 0.0
    if is_singular(s, n):
        s, amount = shrunk(s, standard, parents | parents.T | spouses)
        log.warning(f"The correlation matrix is singular, so it was shrunk by {amount:.3g} to fit the covariances.")
    paths = remembered("covariances", lambda: fit_paths(s, parents, spouses), s)
    if not paths.converged:
        log.warning(f"The fit with covariances did not converge in {paths.iterations:,} sweeps.")
    implied, variances = implied_covariance(csr_array(paths.b), paths.errors), np.full(parents.shape, np.nan)
    for nodes in components(spouses):
        targets, sources = np.nonzero(parents[nodes])
        if spouses[nodes].sum() > 2 * _MOST_COVARIANCES:
            log.warning(f"{len(nodes):,} nodes are joined by too many covariances to have standard errors.")
        elif len(targets):
            try:
                variances[nodes[targets], sources] = coefficient_variances(paths, implied, parents, spouses, nodes)
            except np.linalg.LinAlgError:
                log.warning(f"The data does not settle the covariances of {len(nodes):,} nodes: no standard errors.")
    seen = np.full(len(s), n) if absent is None else n - (csr_array(parents) @ absent | absent).sum(axis=1)
    df = seen - 1.0 - parents.sum(axis=1)
    # As in a regression on the parents and the spouses' errors, each of them costs a degree of freedom.
    df = np.where(df - spouses.sum(axis=1) > 0, df - spouses.sum(axis=1), np.nan)
    units = (sd / sd.T)[parents]
    se = np.sqrt((variances / df[:, None])[parents]) * units
    details = {"shrinkage": amount, "iterations": paths.iterations, "converged": paths.converged}
    return Equations(paths.b[parents] * units, se, seen, df, paths.errors * sd * sd.T, details)


def implied_covariance(b: csr_array, errors: Floats) -> Floats:
    """(I − B)⁻¹ Ψ (I − B)⁻ᵀ for an acyclic B."""
    layers = _layers(b)
    for _ in range(2):
        errors = errors.T.copy()
        for layer in layers:
            errors[layer] += b[layer] @ errors
    return errors


def _layers(b: csr_array) -> list[Ints]:
    """The nodes that have parents, in layers that depend only on earlier ones."""
    layers: list[Ints] = []
    needs = abs(b).sign()
    waiting = needs.sum(axis=1) > 0
    while waiting.any():
        layers.append(np.flatnonzero(waiting & (needs @ waiting == 0)))
        waiting[layers[-1]] = False
    return layers


def _observed_covariance(values: Floats, absent: Bools | None, rows: Ints) -> tuple[Floats, int]:
    seen = values[rows] if absent is None else values[rows][:, ~absent[rows].any(axis=0)]
    return (np.cov(seen) if seen.shape[1] > 1 else np.zeros((len(rows),) * 2)), seen.shape[1]


def _regress(blocks: Floats, n: Ints) -> tuple[Floats, Floats, Floats]:
    """Coefficients, standard errors and degrees of freedom for the last variable of each block."""
    spectrum, vectors = np.linalg.eigh(blocks[:, :-1, :-1])
    real = spectrum > _COLLINEAR
    inverse = np.divide(1, spectrum, out=np.zeros_like(spectrum), where=real)
    along = np.einsum("npk,np->nk", vectors, blocks[:, :-1, -1])
    left = blocks[:, -1, -1] - np.sum(along**2 * inverse, axis=1)
    df = n - 1.0 - real.sum(axis=1)
    df[(df < 1) | (left < _COLLINEAR)] = np.nan
    variance = np.einsum("npk,nk->np", vectors**2, inverse) * (left / df)[:, None]
    variance[np.einsum("npk,nk->np", vectors**2, ~real) > 1e-8] = np.nan
    return np.einsum("npk,nk->np", vectors, along * inverse), np.sqrt(variance), df
