"""The methods of `sembap` that de-correlate the data through a precision matrix."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blas import blas_threads
from ddecon.engine.context import stage
from ddecon.kernels.communities import components
from ddecon.kernels.completion import fit_by_completion
from ddecon.kernels.lrps import split_precision
from ddecon.kernels.precision import Precision, fit_by_sweeps, graphical_lasso, sweeps_are_cheaper
from ddecon.kernels.roots import Stretch, square_root
from ddecon.network.adjustment import Adjustment
from ddecon.network.moments import is_singular, shrunk
from ddecon.network.nodes import Nodes
from ddecon.network.pathway import Pathway, check_memory
from ddecon.options.pathway import SembapOptions

log = logging.getLogger(__name__)

#: How long the sweeps may try on a singular matrix before it is shrunk.
_SINGULAR_SWEEPS = 100
_LARGEST_PRECISION = 1e7
_LARGEST_QUICK = 2000
#: The nodes × nodes matrices that `lrps` holds, most of them the history of its steps.
_LRPS_SQUARES = 80


def cggm(pathway: Pathway, options: SembapOptions, bowfree: Bools) -> Adjustment:
    """Z = XΩ^½, where Ω maximises log det Ω − tr(SΩ) and is zero off the bow-free edges (Grassi and Tarantino 2024)."""
    nodes = pathway.nodes
    fits, amounts, spent = [], [0.0], np.zeros(len(bowfree))
    with stage("precision"):
        for rows in (rows for rows in components(bowfree) if len(rows) > 1):
            pattern = bowfree[np.ix_(rows, rows)]
            fit, amount = _constrained(nodes, rows, pattern)
            fits.append((rows, fit))
            amounts.append(amount)
            spent[rows] = _spent(fit.matrix, pattern, amount)
    return _whitening(nodes, fits, spent, {"shrinkage": max(amounts)})


def glasso(pathway: Pathway, options: SembapOptions, bowfree: Bools) -> Adjustment:
    """The same, where Ω maximises log det Ω − tr(SΩ) − λ‖Ω‖₁ and is zero on the DAG's edges (Friedman et al. 2008)."""
    nodes, parents, penalty = pathway.nodes, pathway.dag.parents(), _penalty(pathway.nodes, options)
    s, allowed = nodes.correlation, ~(parents | parents.T | np.eye(len(parents), dtype=bool))
    fits, spent = [], np.zeros(len(s))
    with stage("precision"):
        for rows in components((np.abs(s) > penalty) & allowed):
            within = np.ix_(rows, rows)
            fit = graphical_lasso(s[within], penalty, allowed[within])
            fits.append((rows, fit))
            spent[rows] = _spent(fit.matrix, (fit.matrix != 0) & allowed[within], penalty)
    whitening = _whitening(nodes, fits, spent, {"penalty": penalty})
    assert whitening.precision is not None
    first, second = np.nonzero(np.triu(whitening.precision != 0, 1))
    return replace(whitening, pairs={"a": first, "b": second})


def lrps(pathway: Pathway, options: SembapOptions, bowfree: Bools, tolerance: float = 1e-7) -> Adjustment:
    """The map that moves the samples least and gives them the covariance K⁻¹.

    K and L ⪰ 0 minimise tr(S(K − L)) − log det(K − L) + λγ‖K‖₁ + λ(1 − γ) tr L (Chandrasekaran et al. 2012).
    """
    nodes, penalty, gamma = pathway.nodes, _penalty(pathway.nodes, options), options.gamma
    check_memory(len(nodes.values), nodes.values.shape[1], _LRPS_SQUARES)
    s = nodes.correlation
    with stage("precision"):
        split = split_precision(s, penalty * gamma, penalty * (1 - gamma), tolerance)
    with stage("root"):
        # No map of singular data has a covariance of full rank. The fitted one then stands in for S.
        singular = is_singular(s, nodes.samples)
        source = np.linalg.inv(split.sparse - split.lowrank) if singular else s
        root = _power(source, -0.5)
        factors, vectors = eigh(root @ _power(root @ split.sparse @ root, -0.5) @ root)
    details = {"penalty": penalty, "gamma": gamma, "rank": int(np.linalg.matrix_rank(split.lowrank, hermitian=True))}
    details |= _convergence([split])
    stretch = Stretch(np.arange(len(s)), vectors, factors)
    # Undoing S whitens in full. For a fitted covariance, the factor is what calibrates tests in simulation.
    spent = 1.5 * spent_on(stretch) if singular else np.full(len(s), len(s) - 1.0)
    return Adjustment(maps=[stretch], spent=spent, precision=split.sparse, lowrank=split.lowrank, details=details)


def spent_on(stretch: Stretch) -> Floats:
    """Degrees of freedom by node, as in ridge regression: the variance taken from each direction, summed."""
    return np.full(len(stretch.rows), np.sum(1 - np.minimum(stretch.factors, 1) ** 2))


def _penalty(nodes: Nodes, options: SembapOptions) -> float:
    """λ, by default √(log p / n)."""
    return options.penalty or float(np.sqrt(np.log(len(nodes.values)) / nodes.samples))


def _spent(precision: Floats, pattern: Bools, ridge: float) -> Floats:
    """Degrees of freedom of each node's regression on its neighbours, with `ridge` on the diagonal."""
    return np.asarray(np.einsum("ij,j->i", pattern, 1 - ridge * np.diag(precision)))


def _constrained(nodes: Nodes, rows: Ints, pattern: Bools) -> tuple[Precision, float]:
    """Fit one component, and shrink its correlations only if they have no fit as they are."""
    s, sparse = nodes.correlation[np.ix_(rows, rows)], sweeps_are_cheaper(pattern)
    if not sparse and len(rows) > _LARGEST_QUICK:
        log.warning(
            f"{pattern.sum() // 2:,} bow-free edges join {len(rows):,} nodes, so the precision fit may take "
            "an hour. Confounding this dense suits the method joint, which needs no such fit."
        )
    solve = partial(fit_by_sweeps if sparse else fit_by_completion, pattern=pattern)
    with blas_threads(1) if sparse else nullcontext():
        if not is_singular(s, nodes.samples):
            fit = _attempt(lambda: solve(s))
        elif sparse and 2 * pattern.sum(axis=1).max() < nodes.samples:
            fit = _attempt(lambda: fit_by_sweeps(s, pattern, _SINGULAR_SWEEPS))
        else:
            fit = None
        if fit:
            return fit, 0.0
        s, amount = shrunk(s, nodes.within[0][rows], pattern)
        return solve(s), amount


def _attempt(solve: Callable[[], Precision]) -> Precision | None:
    try:
        fit = solve()
    except np.linalg.LinAlgError:
        return None
    diagonal = np.diag(fit.matrix)
    return fit if fit.converged and diagonal.min() > 0 and diagonal.max() < _LARGEST_PRECISION else None


def _whitening(nodes: Nodes, fits: list[tuple[Ints, Precision]], spent: Floats, details: dict[str, Any]) -> Adjustment:
    """Multiplication by the symmetric root of each component's precision."""
    precision, maps = np.eye(len(spent)), []
    with stage("root"):
        for rows, fit in fits:
            precision[np.ix_(rows, rows)] = fit.matrix
            maps.append(square_root(rows, fit.matrix, nodes.samples))
    sizes = [len(rows) for rows, _ in fits if len(rows) > 1]
    details |= {"components": len(sizes), "largest_component": max(sizes, default=0)}
    return Adjustment(maps=maps, spent=spent, precision=precision, details=details | _convergence([f for _, f in fits]))


def _convergence(fits: list[Any]) -> dict[str, Any]:
    iterations = max((fit.iterations for fit in fits), default=0)
    return {"iterations": iterations, "converged": all(fit.converged for fit in fits)}


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = eigh(matrix)
    return np.asarray(vectors * values**exponent @ vectors.T)
