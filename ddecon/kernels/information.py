"""Fisher's information for a path model with correlated errors, with or without missing values.

The model is Y = BY + E with cov(E) = ΛΛᵀ + Ψ. With T = (I − B)⁻¹, Σ = T(ΛΛᵀ + Ψ)Tᵀ. The derivative of Σ by any one
parameter is uvᵀ + vuᵀ for two columns of U = [T, Σ, TΛ]: Tᵢ and Σⱼ for bᵢⱼ; Tᵢ and Tⱼ for Ψᵢⱼ; Tᵢ and (TΛ)ₖ for λᵢₖ.
A sample's information on two parameters is then (uᵀWu′)(vᵀWv′) + (uᵀWv′)(vᵀWu′), where W is the inverse of Σ on the
sample's observed variables and zero elsewhere (Little and Rubin 2002, section 11.2).
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.jit import jit

#: Patterns of missing values are thinned evenly until the work is about this many multiplications.
_MOST_WORK = 2e9
_FEWEST_PATTERNS = 20


class Information:
    """The information of a fitted model. `absent` is variables × samples."""

    def __init__(self, b: Floats, psi: Floats, loadings: Floats, absent: Bools | None) -> None:
        self._loadings, self._absent = loadings, absent
        errors, inverse_total = psi + loadings @ loadings.T, np.eye(len(b)) - b
        total = np.linalg.inv(inverse_total)
        # U = TV and Σ⁻¹ = (I − B)ᵀ Σₑ⁻¹ (I − B), so Σ itself, which may be nearly singular, is never inverted.
        v = np.hstack([np.eye(len(b)), errors @ total.T, loadings])
        solved = np.linalg.solve(errors, v)
        self._complete = v.T @ solved
        self._weighted = inverse_total.T @ solved
        self._precision = self._weighted[:, : len(b)] @ inverse_total

    def covariance(
        self, edges: Ints, entries: Ints, edge_prior: Floats | float = 0.0, loading_prior: Floats | float = 0.0
    ) -> Floats:
        """n times the covariance of some edges' coefficients, with the other parameters profiled out.

        `edges` is 2 × edges, the targets over the sources, and `entries` the same for the free entries of Ψ on and
        above its diagonal. The priors are precisions over n, by edge and by node. A node with none has no loadings.
        """
        variables, factors = self._loadings.shape
        loaded = np.flatnonzero(np.broadcast_to(loading_prior, variables))
        first = np.concatenate([entries[0], np.repeat(loaded, factors), edges[0]])
        second = np.concatenate(
            [entries[1], 2 * variables + np.tile(np.arange(factors), len(loaded)), variables + edges[1]]
        )
        information = np.zeros((len(first), len(first)))
        for products, share in self._patterns(len(first)):
            _add(information, products, first, second, share)
        by_loading = np.repeat(np.broadcast_to(loading_prior, variables)[loaded], factors)
        prior = np.concatenate([np.zeros(entries.shape[1]), by_loading, np.broadcast_to(edge_prior, edges.shape[1])])
        information[np.diag_indices_from(information)] += prior
        root = scipy.linalg.cholesky(information.T, overwrite_a=True, check_finite=False)
        corner = root[len(first) - edges.shape[1] :, len(first) - edges.shape[1] :]
        return np.asarray(scipy.linalg.cho_solve((corner, False), np.eye(len(corner))))

    def _patterns(self, parameters: int) -> Iterator[tuple[Floats, float]]:
        """UᵀWU for each pattern of missing values, with the share of the samples that it stands for."""
        if self._absent is None:
            yield self._complete, 1.0
            return
        incomplete = self._absent.T[self._absent.any(axis=0)]
        share = len(incomplete) / self._absent.shape[1]
        yield self._complete, 1 - share
        if not len(incomplete):
            return
        work = 2 * parameters**2 + self._complete.size * incomplete.sum(axis=1).mean() / 10
        taken = int(min(len(incomplete), max(_FEWEST_PATTERNS, _MOST_WORK / work)))
        in_order = incomplete[np.lexsort(incomplete.T)]
        for pattern in in_order[((np.arange(taken) + 0.5) * len(incomplete) / taken).astype(int)]:
            lost = self._weighted[pattern]
            yield (
                self._complete - lost.T @ np.linalg.solve(self._precision[np.ix_(pattern, pattern)], lost),
                share / taken,
            )


@jit
def _add(information: Floats, products: Floats, first: Ints, second: Ints, share: float) -> None:
    """Add one pattern's information to the lower triangle."""
    for a in range(len(first)):
        u, v = products[first[a]], products[second[a]]
        for b in range(a + 1):
            information[a, b] += share * (u[first[b]] * v[second[b]] + u[second[b]] * v[first[b]])
