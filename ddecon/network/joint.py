"""The method `joint`: a pathway, dense factors of its errors and sparse bow-free covariances, fitted together.

The covariates and the matrix's hidden factors are regressed out first. `kernels.factor_paths` has the model of what
is left. This module chooses its factors and pairs, and `network.cleaning` turns the fit into adjusted data.
"""

import logging
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.linalg import eigh
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import eigsh

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blas import blas_threads
from ddecon.engine.context import quietly, stage
from ddecon.kernels.factor_paths import FactorPaths, Likelihood
from ddecon.network.adjustment import Adjustment, Cleaned, check_factor_count
from ddecon.network.cleaning import cleaned
from ddecon.network.covariates import extended
from ddecon.network.dsep import Tests, corrected, correlation_tests, most_parents
from ddecon.network.missing import Completion
from ddecon.network.moments import sums_of_squares
from ddecon.network.pathway import Pathway
from ddecon.options.pathway import SembapOptions

log = logging.getLogger(__name__)

#: The pairs are sought, fitted, and sought again in the new fit's errors, this many times at most.
_ROUNDS = 3
#: The most nodes that fitted pairs may join into one connected set. Each step inverts a matrix of this size.
_LARGEST_SET = 300
#: While factors are being counted, a fit may stop this early. The criterion charges at least 3 in the same units.
_COUNTING_TOLERANCE = 3e-3
#: A factor counts if it acts on more nodes than this.
_FEWEST_NODES = 4
#: The least ratio of signal to noise, Σλ²/ψ, with which the nodes must measure a factor. Fitting a weaker one moves
#: the coefficients more than leaving it does.
_WEAKEST = 2.0
#: Up to this many nodes, LAPACK finds the leading eigenvectors sooner than Lanczos's method does.
_LARGEST_DENSE = 500


def joint(pathway: Pathway, options: SembapOptions, bowfree: Bools) -> Adjustment:
    """Count the factors, find the pairs in what they leave, and fit both with the pathway."""
    nodes, n_factors = pathway.nodes, options.n_factors
    if n_factors is None and isinstance(options.hidden, int) and options.hidden and not pathway.comparable:
        n_factors = options.hidden
    search = _Search(pathway)
    check_factor_count(n_factors or 0, search.most_factors)
    with stage("factors"):
        model = search.find_factors(n_factors)
    for round_ in range(_ROUNDS):
        with quietly() if round_ else nullcontext():
            tests = search.test_pairs(model, options)
        pairs = _fitted_pairs(tests, options.alpha, len(nodes.values), nodes.samples)
        if np.array_equal(pairs, model.pairs):
            break
        with stage("covariances"):
            model = search.fit(model.with_pairs(pairs))
    if left_out := int(np.sum(tests.columns["padj"] < options.alpha)) - pairs.shape[1]:
        log.warning(f"The weakest {left_out:,} bow-free edges are listed but not fitted: they join too many nodes.")

    own_factors = model.loadings.shape[1]
    with stage("adjust"):
        if own_factors or pairs.size:
            result = cleaned(pathway, model, search.data, search.likelihood.plain_variances)
        else:
            result = Cleaned(values=nodes.without_nuisance())
    details = {"factors": own_factors, "iterations": model.iterations, "converged": model.converged}
    return Adjustment(cleaned=result, factor_correlations=search.correlations(model), tests=tests, details=details)


class _Search:
    """A pathway's residuals from its covariates, and the likelihood of their current completion."""

    def __init__(self, pathway: Pathway) -> None:
        nodes, parents = pathway.nodes, pathway.dag.parents()
        self.pathway, self.adjacent, self.edges = pathway, parents | parents.T, np.array(np.nonzero(parents))
        self.data = Completion(nodes.values / nodes.within[1], nodes.absent, nodes.covariates.basis)
        self.likelihood = self._likelihood()
        # A model cannot have more parameters than the correlation matrix has entries.
        p, counts = len(parents), np.arange(len(parents))
        identified = counts * p - counts * (counts - 1) // 2 <= p * (p - 1) // 2 - self.edges.shape[1]
        self.most_factors = int(min(identified.sum() - 1, (self.data.df - 1) // 2))

    def fit(self, start: FactorPaths | None) -> FactorPaths:
        """The best model with the factors and pairs of `start`, or with none."""
        latest = start

        def step() -> FactorPaths:
            nonlocal latest
            if self.data.absent is not None:
                self.likelihood = self._likelihood()
            if latest is None or not (latest.loadings.size or latest.pairs.size):
                latest = self.likelihood.plain
            else:
                with blas_threads(1):
                    latest = self.likelihood.maximise(latest)
            return latest

        return self.data.maximise(step, _precision)

    def find_factors(self, n_factors: int | None) -> FactorPaths:
        """The model with this many factors, or with the number that the data supports."""
        model = self.fit(None)
        # Missing values that were filled in under a model with too few factors hide the others.
        for _ in range(1 if self.data.absent is None else _ROUNDS):
            before = model.loadings.shape[1]
            model = self.fit(self._count(n_factors))
            if model.loadings.shape[1] == before:
                break
        return model

    def test_pairs(self, model: FactorPaths, options: SembapOptions) -> Tests:
        """Test the correlation of each pair of errors, less the factors' part, as `dsep` tests partial correlations."""
        nodes = self.pathway.nodes
        with stage("test"):
            parents = csr_array((np.ones(self.edges.shape[1], np.int32), tuple(self.edges)), shape=self.adjacent.shape)
            counts = np.diff(parents.indptr).astype(np.int32)
            sizes = counts[:, None] + counts - (parents @ parents.T).toarray()
            tested = np.triu(~self.adjacent & (sizes <= most_parents(nodes, options)), 1)
            a, b = (end.astype(np.int32) for end in np.nonzero(tested))
            columns = {"a": a, "b": b, "size": sizes[tested]}
            r, free = self._leftover(model)[tested], nodes.samples - 3 - sizes[tested]
            if nodes.absent is not None:
                observed, samples = (~nodes.absent).astype(np.float32), nodes.absent.shape[1]
                columns["n"] = (observed @ observed.T)[tested].astype(np.int32)
                # A sample that lacks either node was filled in to agree with the model.
                fitted = model.psi().toarray()[tested] / np.sqrt(model.variances[a] * model.variances[b])
                r = (fitted + (r - fitted) * samples / np.maximum(columns["n"], 1)).clip(-0.99, 0.99)
                free = free - (samples - columns["n"])
                r[free < 1] = np.nan
            columns |= correlation_tests(r, free, options.tolerance)
        return corrected(self.pathway, options, columns)

    def correlations(self, model: FactorPaths) -> Floats:
        """Nodes × the matrix's factors, then the pathway's own: their correlations with each node's error."""
        covariates = self.pathway.nodes.covariates
        known = covariates.with_factors(covariates.factors[:, :0]).basis
        hidden = extended(known, covariates.factors)[:, known.shape[1] :]
        loadings = np.hstack([model.errors(self.data.values @ hidden) / np.sqrt(self.data.df), model.loadings])
        return np.asarray(loadings / np.sqrt(np.square(loadings).sum(axis=1) + model.variances)[:, None])

    def _likelihood(self) -> Likelihood:
        """It needs only a root of the covariance, so that the work stops growing with the samples."""
        data = self.data
        root = data.residuals() / np.sqrt(data.df)
        if data.absent is not None or root.shape[1] > len(root):
            root = np.linalg.cholesky(data.covariance() + 1e-10 * np.eye(len(root)))
        return Likelihood(root, data.df, *self.edges)

    def _count(self, n_factors: int | None) -> FactorPaths:
        """Add factors while they are dense and lower Hannan and Quinn's (1979) criterion. Take the best on the way.

        A few strong pairs can pass for a weak factor, which then distorts the coefficients. So each model is also
        credited with what its strongest pairs would gain.
        """
        likelihood, nodes = self.likelihood, len(self.adjacent)
        model, most = likelihood.plain, min(self.most_factors, nodes // _FEWEST_NODES)
        if n_factors is not None:
            most = n_factors
        # The criterion charges 2 log log n for a loading. A factor of pure noise gains up to 3 for each.
        penalty = max(2 * np.log(np.log(likelihood.samples)), 3.0)
        criterion = likelihood.samples * likelihood.maximise(model, _COUNTING_TOLERANCE).loss
        best, least = model, np.inf
        while True:
            found, r = model.loadings.shape[1], self._leftover(model)
            np.fill_diagonal(r, 0)
            if (credited := criterion - self._gain_of_pairs(r)) < least or n_factors is not None:
                best, least = model, credited
            if found == most:
                return best
            directions, dense = _leading_factors(r, min(most - found, max(1, found // 2)))
            added = np.sqrt(model.variances)[:, None] * directions[:, dense | (n_factors is not None)]
            if not added.size:
                return best
            start = replace(model, loadings=np.hstack([model.loadings, added]))
            with blas_threads(1):  # the products are too thin to gain from more
                model = likelihood.maximise(start, _COUNTING_TOLERANCE)
            factors, before = model.loadings.shape[1], criterion
            criterion = likelihood.samples * model.loss + penalty * (factors * nodes - factors * (factors - 1) / 2)
            if (criterion >= before or _weakest_signal(model) < _WEAKEST) and n_factors is None:
                return best

    def _gain_of_pairs(self, r: Floats) -> float:
        """The fall in BIC from joining each node to its most correlated partner. It is stricter: they are chosen."""
        strength, samples = np.where(self.adjacent, 0, np.abs(r)), self.likelihood.samples
        pairs = np.unique(np.sort([np.arange(len(r)), strength.argmax(axis=1)], axis=0), axis=1)
        gains = -samples * np.log1p(-np.minimum(strength[tuple(pairs)] ** 2, 0.999)) - np.log(samples)
        return float(gains.clip(0).sum())

    def _leftover(self, model: FactorPaths) -> Floats:
        """The expected correlation matrix of E − ΛF, given the data."""
        errors, loadings = model.errors(self.likelihood.root), model.loadings
        weighted = model.psi_inverse() @ loadings
        uncertainty = np.linalg.inv(np.eye(loadings.shape[1]) + loadings.T @ weighted)
        errors -= loadings @ (uncertainty @ (weighted.T @ errors))
        root = np.hstack([errors, loadings @ np.linalg.cholesky(uncertainty)])
        length = np.linalg.norm(root, axis=1, keepdims=True)
        root /= np.where(length > 1e-4, length, np.inf)  # a node that its parents determine has no error
        return np.asarray(root @ root.T)


def _leading_factors(r: Floats, count: int) -> tuple[Floats, Bools]:
    """Standardised loadings from the leading eigenvectors of correlations with a zero diagonal, and which are dense.

    A factor that acts alike on m nodes has the eigenvalue √(m − 1)·√(Σⱼ rᵢⱼ²), with i any of them. Scattered pairs
    have eigenvalues near √(Σⱼ rᵢⱼ²) itself.
    """
    if len(r) <= _LARGEST_DENSE:
        values, vectors = eigh(r, subset_by_index=(len(r) - count, len(r) - 1))
    else:
        values, vectors = eigsh(r, count, which="LA", v0=np.cos(np.arange(len(r))), tol=1e-4)
    dense = values > np.sqrt((_FEWEST_NODES - 1) * sums_of_squares(r) @ vectors**2)
    return vectors * np.sqrt(np.maximum(values, 0.1)), dense


def _weakest_signal(model: FactorPaths) -> float:
    """Σλ²/ψ along the weakest mix of the factors. Its two largest terms, which one pair could give, are left out."""
    standard = model.loadings / np.sqrt(model.variances)[:, None]
    weakest = np.linalg.eigh(standard.T @ standard)[1][:, 0]
    return float(np.sort(np.square(standard @ weakest))[:-2].sum())


def _precision(model: FactorPaths) -> Floats:
    """Σ⁻¹ = (I − B)ᵀ Σₑ⁻¹ (I − B), with Σₑ⁻¹ by Woodbury's identity."""
    inverse_total, psi_inverse = eye_array(len(model.variances)) - model.b, model.psi_inverse()
    weighted = psi_inverse @ model.loadings
    core, carried = np.eye(weighted.shape[1]) + model.loadings.T @ weighted, inverse_total.T @ weighted
    return np.asarray(
        (inverse_total.T @ psi_inverse @ inverse_total).toarray() - carried @ np.linalg.solve(core, carried.T)
    )


def _fitted_pairs(tests: Tests, alpha: float, nodes: int, samples: int) -> Ints:
    """The significant pairs, strongest first, for as long as no node has too many and no connected set is too large."""
    columns, sets, degrees = tests.columns, DisjointSet(range(nodes)), [0] * nodes
    found, kept = np.flatnonzero(columns["padj"] < alpha), []
    found = found[np.argsort(-np.abs(columns["r"][found]), kind="stable")]
    for test, a, b in zip(found.tolist(), columns["a"][found].tolist(), columns["b"][found].tolist(), strict=True):
        if 4 * max(degrees[a], degrees[b]) >= samples:
            continue
        if sets.connected(a, b) or sets.subset_size(a) + sets.subset_size(b) <= _LARGEST_SET:
            sets.merge(a, b)
            degrees[a] += 1
            degrees[b] += 1
            kept.append(test)
    kept.sort()
    return np.array([columns["a"][kept], columns["b"][kept]], np.int64)
