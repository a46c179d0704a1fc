"""Fits a DAG whose errors share dense factors and covary in sparse pairs.

The model is Y = BY + E with cov(E) = Σₑ = ΛΛᵀ + Ψ, where Ψ is zero off the diagonal but for the given pairs. With
Sₑ = (I − B) S (I − B)ᵀ, −2/n times the log-likelihood is log det Σₑ + tr(Σₑ⁻¹ Sₑ) (Drton, Eichler and Richardson 2009).

A factor that acts only on a hub and its children can stand in for the hub's edges, so the likelihood alone may have a
ridge. Weak priors choose a point on it, and leave whatever the data does determine as it is. For standardised nodes,
with σᵢ² the variance of node i given its parents: bᵢⱼ ~ N(0, 0.5²); λᵢₖ ~ N(0, σᵢ²); and Ψ gets two extra samples with
the covariance diag(σ²).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.optimize import minimize
from scipy.sparse import coo_array, csr_array, diags_array
from scipy.sparse.csgraph import connected_components

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.jit import jit

COEFFICIENT_SD = 0.5
_PRIOR_SAMPLES = 2.0
#: The least variance that a standardised node is taken to have, given its parents.
_LEAST_VARIANCE = 1e-8
_MOST_ITERATIONS = 1000


@dataclass(frozen=True)
class FactorPaths:
    """The parameters of the model."""

    targets: Ints
    """Of the edges, in rising order."""
    sources: Ints
    coefficients: Floats
    loadings: Floats
    """Λ, nodes × factors."""
    variances: Floats
    """The diagonal of Ψ."""
    pairs: Ints
    """2 × pairs: the nodes whose errors covary."""
    covariances: Floats
    loss: float = np.inf
    """−2/n times the log of the likelihood and the priors."""
    iterations: int = 0
    converged: bool = True

    @cached_property
    def b(self) -> csr_array:
        """B. Row i holds the effects on node i."""
        nodes = len(self.variances)
        starts = np.searchsorted(self.targets, np.arange(nodes + 1))
        return csr_array((self.coefficients, self.sources, starts), shape=(nodes, nodes))

    def psi(self) -> csr_array:
        """Ψ."""
        upper = coo_array((self.covariances, tuple(self.pairs)), shape=self.b.shape)
        return csr_array(upper + upper.T + diags_array(self.variances))

    def psi_blocks(self, blocks: list[Ints]) -> list[Floats]:
        """Ψ within connected sets of the pairs' graph, as a stack for each size of set."""
        stacks: list[Floats] = []
        for members in blocks:
            own, block, row, column = _places(members, self.pairs, len(self.variances))
            stack = self.variances[members][:, :, None] * np.eye(members.shape[1])
            stack[block, row, column] = stack[block, column, row] = self.covariances[own]
            stacks.append(stack)
        return stacks

    def psi_inverse(self) -> csr_array:
        """Ψ⁻¹."""
        blocks = _blocks(self.pairs, len(self.variances))
        return block_diagonal(blocks, list(map(np.linalg.inv, self.psi_blocks(blocks))), len(self.variances))

    def psi_whitener(self) -> csr_array:
        """R^(−½) D^(−½), with R the correlations in Ψ and D its diagonal. It whitens with the least mixing."""
        blocks, roots = _blocks(self.pairs, len(self.variances)), []
        for members, stack in zip(blocks, self.psi_blocks(blocks), strict=True):
            sd = np.sqrt(self.variances[members])[:, None, :]
            spectrum, vectors = np.linalg.eigh(stack / sd / sd.mT)
            roots.append((vectors / np.sqrt(spectrum)[:, None, :]) @ vectors.mT / sd)
        return block_diagonal(blocks, roots, len(self.variances))

    def errors(self, values: Floats) -> Floats:
        """(I − B) Y."""
        errors: Floats = self.b @ values
        return np.subtract(values, errors, out=errors)

    def with_pairs(self, pairs: Ints) -> "FactorPaths":
        """A starting point with other pairs."""
        return replace(self, pairs=pairs, covariances=np.zeros(pairs.shape[1]))


class Likelihood:
    """The data and the DAG. `root` is nodes × anything, and times its transpose is the correlation matrix S."""

    def __init__(self, root: Floats, samples: int, targets: Ints, sources: Ints) -> None:
        self.root, self.samples = np.ascontiguousarray(root), samples
        self.whitener = _parent_whitener(self.root, targets, sources, samples)
        coefficients = self.whitener @ (self.whitener.T @ row_products(self.root, self.root, targets, sources))
        nodes, no_pairs = len(root), np.empty((2, 0), np.int64)
        plain = FactorPaths(targets, sources, coefficients, np.empty((nodes, 0)), np.ones(nodes), no_pairs, np.empty(0))
        self.plain_variances = np.maximum(np.square(plain.errors(self.root)).sum(axis=1), _LEAST_VARIANCE)
        self.plain = replace(plain, variances=self.plain_variances)
        """Each node's regression on its parents: the starting point."""

    def maximise(self, start: FactorPaths, tolerance: float = 1e-5) -> FactorPaths:
        """L-BFGS from `start`, until five steps gain less than `tolerance` a parameter in twice the log-likelihood.

        Sampling error alone moves that by 1 a parameter.
        """
        sd = np.sqrt(start.variances)
        pair_sd = sd[start.pairs[0]] * sd[start.pairs[1]]
        sizes = np.cumsum([len(start.targets), start.loadings.size, len(sd)])
        blocks = _blocks(start.pairs, len(sd))

        # The steps are in units in which each parameter has about the same curvature.
        def moved(step: Floats) -> FactorPaths:
            edges, loadings, variances, covariances = np.split(step, sizes)
            return replace(
                start,
                coefficients=start.coefficients + sd[start.targets] * (self.whitener @ edges),
                loadings=start.loadings + sd[:, None] * loadings.reshape(start.loadings.shape),
                variances=start.variances * np.exp(np.clip(np.sqrt(2) * variances, -30, 30)),
                covariances=start.covariances + pair_sd * covariances,
            )

        def objective(step: Floats) -> tuple[float, Floats]:
            model = moved(step)
            try:
                loss, (edges, loadings, variances, covariances) = self._evaluate(model, blocks)
            except np.linalg.LinAlgError:
                return 1.0, np.zeros_like(step)  # above the start's 0, so the line search steps back
            edges = self.whitener.T @ (sd[start.targets] * edges)
            parts = [edges, (sd[:, None] * loadings).ravel(), np.sqrt(2) * model.variances * variances]
            return loss - first, np.concatenate([*parts, pair_sd * covariances])

        first = self._evaluate(start, blocks)[0]
        origin = np.zeros(sizes[-1] + len(pair_sd))
        losses = [np.inf] * 5

        def stop_if_flat(intermediate_result):  # type: ignore[no-untyped-def]
            losses.append(intermediate_result.fun)
            if self.samples * (losses[-6] - losses[-1]) < tolerance * len(origin):
                raise StopIteration

        options = {"maxiter": _MOST_ITERATIONS, "ftol": 0, "gtol": 1e-9}
        found = minimize(objective, origin, jac=True, method="L-BFGS-B", callback=stop_if_flat, options=options)
        return replace(moved(found.x), loss=first + found.fun, iterations=found.nit, converged=found.status != 1)

    def _evaluate(self, model: FactorPaths, blocks: list[Ints]) -> tuple[float, list[Floats]]:
        """The loss, and its gradients by the coefficients, loadings, variances and covariances."""
        n, loadings, plain = self.samples, model.loadings, self.plain_variances
        nodes = np.arange(len(loadings))
        rows, columns = np.hstack([[nodes, nodes], model.pairs])
        psi_inverse, log_det_psi, inverse_entries, prior_entries = _inverse(model, blocks, plain)
        # Woodbury's identity: Σₑ⁻¹ = Ψ⁻¹ − GGᵀ.
        weighted = psi_inverse @ loadings
        core = np.linalg.cholesky(np.eye(loadings.shape[1]) + loadings.T @ weighted)
        g = np.ascontiguousarray(np.linalg.solve(core, weighted.T).T)
        errors = model.errors(self.root)
        pulls = psi_inverse @ errors
        if g.size:  # pulls −= GGᵀE, with no second matrix of that size
            pulls = dgemm(-1.0, errors.T @ g, g.T, 1.0, pulls.T, overwrite_c=True).T
        loss = log_det_psi + 2 * np.log(np.diag(core)).sum() + np.vdot(errors, pulls)

        by_edge = -2 * row_products(pulls, self.root, model.targets, model.sources)
        by_loading = 2 * (weighted - g @ (g.T @ loadings) - pulls @ (pulls.T @ loadings))
        by_entry = inverse_entries - row_products(g, g, rows, columns) - row_products(pulls, pulls, rows, columns)

        shrunk_edges = model.coefficients / COEFFICIENT_SD**2
        shrunk_loadings = loadings / plain[:, None]
        prior = shrunk_edges @ model.coefficients + np.vdot(shrunk_loadings, loadings)
        prior += _PRIOR_SAMPLES * (log_det_psi + inverse_entries[nodes] @ plain)
        by_edge += 2 * shrunk_edges / n
        by_loading += 2 * shrunk_loadings / n
        by_entry += _PRIOR_SAMPLES * (inverse_entries - prior_entries) / n
        return float(loss + prior / n), [by_edge, by_loading, by_entry[nodes], 2 * by_entry[len(nodes) :]]


@jit
def row_products(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    """The entries (`rows`, `columns`) of `left` times the transpose of `right`."""
    products = np.empty(len(rows))
    for entry in range(len(rows)):
        first, second, total = left[rows[entry]], right[columns[entry]], 0.0
        for k in range(len(first)):
            total += first[k] * second[k]
        products[entry] = total
    return products


def block_diagonal(members: Sequence[Ints], blocks: Sequence[Floats], size: int) -> csr_array:
    """A sparse matrix from stacks of square blocks. Row r of each of `members` has the indices of its block r."""
    if not members:
        return csr_array((size, size))
    rows = np.concatenate([np.repeat(indices, indices.shape[1], axis=1).ravel() for indices in members])
    columns = np.concatenate([np.tile(indices, indices.shape[1]).ravel() for indices in members])
    return csr_array((np.concatenate([stack.ravel() for stack in blocks]), (rows, columns)), shape=(size, size))


def by_size(labels: Ints) -> list[Ints]:
    """The indices that share a label, as one array of sets × members for each size of set."""
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)[labels[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _parent_whitener(root: Floats, targets: Ints, sources: Ints, samples: int) -> csr_array:
    """Edges × edges: for each node, an inverse root of its parents' correlations."""
    members, blocks = by_size(targets), []
    for edges in members:
        gram = np.array([root[parents] @ root[parents].T for parents in sources[edges]])
        ridge = np.eye(edges.shape[1]) / (samples * COEFFICIENT_SD) ** 2
        blocks.append(np.linalg.inv(np.linalg.cholesky(gram + ridge)).mT)
    return block_diagonal(members, blocks, len(targets))


def _blocks(pairs: Ints, nodes: int) -> list[Ints]:
    """The connected sets of the pairs' graph, in which Ψ is block-diagonal."""
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(nodes, nodes))
    return by_size(connected_components(graph, directed=False)[1])


def _places(members: Ints, pairs: Ints, nodes: int) -> tuple[Bools, Ints, Ints, Ints]:
    """Which pairs lie within these sets, and for each its set, row and column."""
    place = np.full(nodes, -1)
    place[members.ravel()] = np.arange(members.size)
    own = place[pairs[0]] >= 0
    block, row = np.divmod(place[pairs[0, own]], members.shape[1])
    return own, block, row, place[pairs[1, own]] % members.shape[1]


def _inverse(model: FactorPaths, blocks: list[Ints], plain: Floats) -> tuple[csr_array, float, Floats, Floats]:
    """Ψ⁻¹; log det Ψ; and the entries of Ψ⁻¹ and of Ψ⁻¹ diag(`plain`) Ψ⁻¹ on the diagonal, then at the pairs."""
    nodes = np.arange(len(plain))
    wanted = np.hstack([[nodes, nodes], model.pairs])
    inverses, log_det, entries = [], 0.0, np.empty((2, wanted.shape[1]))
    for members, stack in zip(blocks, model.psi_blocks(blocks), strict=True):
        log_det += 2 * np.log(np.linalg.cholesky(stack).diagonal(axis1=1, axis2=2)).sum()
        inverse = np.linalg.inv(stack)
        inverses.append(inverse)
        own, block, row, column = _places(members, wanted, len(nodes))
        entries[0, own] = inverse[block, row, column]
        entries[1, own] = ((inverse * plain[members][:, None, :]) @ inverse)[block, row, column]
    return block_diagonal(blocks, inverses, len(nodes)), log_det, entries[0], entries[1]
