"""The leading spectrum of a residual matrix, by the solver that the plan allows."""

import logging
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from ddecon.arrays import Floats
from ddecon.engine.plan import Plan, krylov_width
from ddecon.engine.residuals import Residuals
from ddecon.engine.resources import driver_memory
from ddecon.engine.source import InMemory
from ddecon.engine.tasks import threads_for
from ddecon.kernels.eigen import (
    DEEPEST,
    SHALLOWEST,
    Krylov,
    are_few,
    fix_signs,
    leading_pairs,
    leading_values,
    sample_vectors,
    squared_pairs,
)

log = logging.getLogger(__name__)

#: The sine of the angle to the exact vectors that a solver aims for, by the data's item size.
_TOLERANCE = {8: 1e-9, 4: 1e-4}
#: Passes that the randomized solver gives to a spectrum and, for a fair comparison, to each of its nulls.
COUNT_PASSES = 4
MOST_PASSES = 40
_SMALL, _REDUCED = 400, 1500


class Decomposition:
    """Eigenvalues and sample-side eigenvectors of MᵀM. What one question computes, the next reuses."""

    def __init__(self, residuals: Residuals, plan: Plan, seed: int) -> None:
        self.residuals, self.plan, self.seed = residuals, plan, seed
        self.solver = plan.solver
        """The solver that gave the last answer."""
        self.known: Floats = np.empty(0)
        """The eigenvalues that `leading` has found."""
        self._vectors: Floats = np.empty((residuals.model.samples, 0))
        self._tolerance = _TOLERANCE[residuals.blocks.dtype.itemsize]
        self.gram: Floats | None = None
        """MᵀM, or MMᵀ if the plan says so, once it is known."""
        self._rows: Floats | None = None
        """M, where `gram` is MMᵀ."""
        self._values: Floats = np.empty(0)
        self._pairs: tuple[Floats, Floats] = (np.empty(0), np.empty((0, 0)))
        self._krylov: Krylov | None = None

    def values(self, count: int) -> Floats:
        """The leading eigenvalues. The randomized solver underestimates those in the noise, as for the nulls."""
        size = self._gram_size
        # Where so many are wanted that the whole matrix is reduced, the vectors come with them at little more.
        reduced = size <= _REDUCED and not are_few(count, size)
        if self.solver == "gram" and size > _SMALL and not reduced:
            # Eigenvalues in the noise are slow to converge, and a count needs few of their digits.
            if len(self._values) < count:
                self._values = leading_values(self._gram_matrix().astype(np.float32), count).astype(float)
            return self._values[:count]
        if self.solver != "randomized":
            return self._dense(count)[0]
        self._krylov = self._space(count)
        for _ in range(COUNT_PASSES):
            self._step(self._krylov)
        return self._krylov.values[:count]

    def leading(self, count: int) -> tuple[Floats, Floats]:
        """The leading eigenvalues and their vectors, accurate as a subspace."""
        if len(self.known) < count:
            self.known, vectors = self._iterated(count, lambda _: (0, count)) or self._accurate(count)
            self._vectors = fix_signs(vectors)
        return self.known[:count], self._vectors[:, :count]

    def closest(self, direction: Floats, count: int) -> Floats:
        """The eigenvector that is most aligned with a unit vector, expected among the `count` leading ones."""

        def best(vectors: Floats) -> tuple[int, int]:
            index = int(np.abs(direction @ vectors).argmax())
            return index, index + 1

        vectors = (self._iterated(count, best) or self._dense(count))[1]
        overlaps = (direction @ vectors) ** 2
        if overlaps.max() < 1 - overlaps.sum() and self.plan.solver != "randomized":
            self.solver = self.plan.solver
            vectors = self._dense(self.residuals.model.df)[1]
        return fix_signs(vectors)[:, best(vectors)[0]]

    @property
    def _gram_size(self) -> int:
        return int(np.count_nonzero(self.residuals.weight)) if self.plan.of_features else self.residuals.model.samples

    def _gram_matrix(self) -> Floats:
        if self.gram is None:
            self.gram = self._new_gram(self.residuals.blocks.dtype)
        return self.gram

    def _new_gram(self, dtype: DTypeLike) -> Floats:
        if not self.plan.of_features:
            return self.residuals.gram(dtype)
        self._rows = None  # so that two are never held
        self._rows = self.residuals.rows(dtype)
        return features_gram(self._rows).astype(np.float64, copy=False)

    @cached_property
    def _r_factor(self) -> Floats:
        return self.residuals.r_factor()

    def _dense(self, count: int) -> tuple[Floats, Floats]:
        if len(self._pairs[0]) < count:
            if self.solver == "tsqr":
                r_factor = self._r_factor
                with threads_for(len(r_factor)):
                    self._pairs = squared_pairs(r_factor, count)
            else:
                values, vectors = leading_pairs(self._gram_matrix(), count)
                self._pairs = values, vectors if self._rows is None else sample_vectors(self._rows, vectors)
        return self._pairs[0][:count], self._pairs[1][:, :count]

    def _accurate(self, count: int) -> tuple[Floats, Floats]:
        """A Gram matrix squares the condition number: where that costs too many digits, do better."""
        values, _ = self._dense(count)
        dtype = self.residuals.blocks.dtype
        if self.solver == "gram" and np.finfo(dtype).eps * values[0] > 10 * self._tolerance * values[-1]:
            if dtype == np.float32:
                self.gram, self._pairs = self._new_gram(np.float64), (np.empty(0), np.empty((0, 0)))
            elif "tsqr" in self.plan.fitting:
                self.solver, self._pairs = "tsqr", (np.empty(0), np.empty((0, 0)))
        return self._dense(count)

    def _iterated(self, count: int, wanted: Callable[[Floats], tuple[int, int]]) -> tuple[Floats, Floats] | None:
        """Iterate until the `wanted` run of vectors is accurate, or give up where a dense solver is quicker."""
        width = krylov_width(count)
        forced = self.plan.solver == "randomized"
        budget = MOST_PASSES if forced else self._passes_for_a_gram(width)
        if budget < 5:
            return None
        space = self._krylov if self._krylov and self._krylov.block.shape[1] >= count else self._space(width)
        for passes in range(budget):
            if passes or space is not self._krylov:
                self._step(space)
            vectors, residuals = space.vectors(count)
            first, stop = wanted(vectors)
            error, rate = _error_and_rate(space.values, residuals, first, stop, width)
            if done := space.exhausted or (error < self._tolerance and (passes > 0 or space is self._krylov)):
                break
            if not forced and passes and min(error, 1) * rate ** (budget - passes - 1) > self._tolerance:
                return None
        if not done:
            if not forced:
                return None
            log.warning(
                f"After {budget} passes the weakest factor is known to about {min(error, 1):.0e}: it hardly "
                "stands out from the noise, so consider fewer factors."
            )
        self.solver = "randomized"
        return space.values[:count], vectors

    def _passes_for_a_gram(self, width: int) -> int:
        """How many thin passes take as long as a Gram matrix. Costs are in multiply-adds for each value."""
        if "randomized" not in self.plan.fitting or len(self._pairs[0]) or self.gram is not None:
            return 0
        blocks = self.residuals.blocks
        features, samples = blocks.shape
        imputing = self.residuals.incomplete.mean() * (100 + self.residuals.imputer.basis.shape[1] ** 2)
        reading = imputing + (25 if isinstance(blocks.source, InMemory) else 100)
        size = self._gram_size
        eigenproblem = size**2 * min(4 * size, 16 * width) / (features * samples)
        # Between passes the caller orthogonalises a space of about six blocks, and finds its Ritz pairs.
        between_passes = width**2 * (80 + 2000 * width / samples) / features
        gram, thin = reading + 40 + size / 2 + eigenproblem, reading + 2 * width + between_passes
        return min(int(gram / thin), MOST_PASSES)

    def _space(self, width: int) -> Krylov:
        # A space and its images are each held twice while they grow.
        affordable = driver_memory() // 2 // (32 * self.residuals.model.samples * width)
        return Krylov(self.residuals.model, width, self.seed, int(np.clip(affordable, SHALLOWEST, DEEPEST)))

    def _step(self, space: Krylov) -> None:
        if not space.exhausted:
            passes = math.ceil(space.block.shape[1] / self.plan.at_once(10 * len(space.block)))
            space.absorb(
                np.hstack([self.residuals.times(part) for part in np.array_split(space.block, passes, axis=1)])
            )


def features_gram(rows: Floats) -> Floats:
    """MMᵀ, in the calling process."""
    with threads_for(round((len(rows) * rows.size) ** (1 / 3))):
        return rows @ rows.T


def _error_and_rate(values: Floats, residuals: Floats, first: int, stop: int, width: int) -> tuple[float, float]:
    """The angle from a run of Ritz vectors to the exact ones, and the factor by which a pass shrinks it."""
    padded = np.concatenate([[np.inf], values, [0.0]]) + 1e-15 * values[0]
    above, top, last, below = padded[[first, first + 1, stop, stop + 1]]
    gaps = np.minimum(above - top, padded[first + 1 : stop + 1] - below) + 1e-15 * values[0]
    rest = padded[len(residuals) + 1]
    # Chebyshev's bound for the rate, which only the values beyond a whole block hold back.
    rate = np.exp(-np.arccosh(max(1.0, 2 * last / padded[min(width, len(values))] - 1)))
    # The last factor of the error is the power step in `Krylov.vectors`.
    return float((residuals[first:stop] / gaps).max() * rest / last), float(rate)
