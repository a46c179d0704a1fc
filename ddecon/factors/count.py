"""How many factors are there?"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from ddecon.arrays import Floats
from ddecon.engine.blas import blas_threads
from ddecon.engine.tasks import threads_for
from ddecon.errors import InputError
from ddecon.factors.permutation import count_by_permutation
from ddecon.factors.problem import Problem
from ddecon.kernels import spectrum
from ddecon.kernels.eigen import leading_values

#: Up to this many components, a whole spectrum costs no more than a part of it.
_SHORT_SPECTRUM = 150
#: The part of the scree plot that the rules of shape look at.
_SCREE = 100
_AGAINST_NOISE = ("permutation", "deterministic")
#: A component left in the data moves the variance of null z scores by its share times a χ². This much matters.
_TOWERING = 0.04
#: With fewer features, their unequal noise alone makes components tower.
_FEWEST_FEATURES = 100


@dataclass(frozen=True)
class Count:
    """A number of factors, with the evidence."""

    factors: int
    shares: Floats
    """The leading eigenvalues of the residuals, as shares of their sum."""
    nulls: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """The same for each permutation that was run."""


def count_with(problem: Problem, estimator: str) -> Count:
    """Estimate the count, never above the largest possible."""
    most = problem.cohort.most_factors
    if not most:
        return Count(0, np.empty(0))
    found = ESTIMATORS[estimator](problem)
    shares, factors = found.shares, min(found.factors, most)
    while problem.standardised and estimator in _AGAINST_NOISE and factors < most:
        if factors == len(shares):
            shares = _shares(problem, min(2 * factors, most + 1))
        if not _overshadowed(problem, shares, factors):
            break
        factors += 1
    return Count(factors, shares[: max(len(found.shares), factors + 1)], found.nulls)


def permutation_count(values: Floats, seed: int = 0) -> int:
    """The permutation count for a features × samples array, with each feature centred and standardised."""
    from ddecon.factors.setup import open_cohort

    with blas_threads(1):
        cohort = open_cohort(xr.DataArray(values, dims=("feature", "sample")), None, transform="none", seed=seed)
        problem = Problem(cohort, standardised=True, moderated=False)
        return min(_permutation(problem).factors, cohort.most_factors) if cohort.most_factors else 0


def squares(problem: Problem) -> Floats:
    """Each feature's weighted residual sum of squares."""
    return problem.decomposition.residuals.weight * problem.cohort.baseline.rss


def _shares(problem: Problem, components: int) -> Floats:
    return np.asarray(problem.decomposition.values(components) / squares(problem).sum())


def _overshadowed(problem: Problem, shares: Floats, counted: int) -> bool:
    """Whether the next component towers over what the counted ones leave.

    A null spreads the whole variance over all components, so one dominant factor lifts it above every other.
    """
    left = 1 - shares[:counted].sum()
    df, features = problem.decomposition.residuals.df - counted, problem.cohort.usable.sum() - counted
    edge = (1 + np.sqrt(df / features)) ** 2 / df
    enough = counted and features >= _FEWEST_FEATURES
    return bool(enough and left > 1e-4 and shares[counted] / left > max(edge + _TOWERING, 1.5 * edge))


def _past_the_edge(problem: Problem, count: Callable[[Floats, float], Count]) -> Count:
    """Count on ever more of the spectrum, until it reaches into the noise and the count ends before it does."""
    sums, most = squares(problem), problem.cohort.most_factors + 1
    edge = spectrum.noise_edge(sums, problem.decomposition.residuals.df) / sums.sum()
    dense = problem.decomposition.solver != "randomized"
    components = most if most <= (_SHORT_SPECTRUM if dense else 64) else 16
    while True:
        shares = _shares(problem, components)
        if components == most or shares[-1] < edge:
            found = count(shares, edge)
            if components == most or found.factors < components:
                return found
        components = min(most, components * (4 if dense else 2))


def _permutation(problem: Problem) -> Count:
    def count(shares: Floats, _: float) -> Count:
        factors, nulls = count_by_permutation(problem.decomposition, shares, squares(problem).sum())
        return Count(factors, shares, nulls)

    return _past_the_edge(problem, count)


def _deterministic(problem: Problem) -> Count:
    return _past_the_edge(problem, lambda shares, edge: Count(int(np.sum(shares > edge)), shares))


def _by_shape(rule: Callable[[Floats], int], part: float) -> Callable[[Problem], Count]:
    def count(problem: Problem) -> Count:
        shares = _shares(problem, min(_SCREE, problem.cohort.most_factors + 1))
        return Count(rule(shares[: max(6, int(part * len(shares)))]), shares)

    return count


def _leek(problem: Problem) -> Count:
    cohort, residuals = problem.cohort, problem.decomposition.residuals
    if problem.decomposition.solver == "randomized":
        raise InputError("The leek count needs whole spectra, which the randomized solver does not give.")
    tenth = np.cumsum(cohort.usable) * 10 / cohort.usable.sum()
    gram, spectra, sizes = np.zeros((len(residuals.basis),) * 2), [], []
    dtype = np.float32 if problem.standardised else np.float64  # unequal features can span many digits
    for part in range(10):
        gram += cohort.decompose(residuals.weight * (np.ceil(tenth) == part + 1)).residuals.gram(np.float64)
        with threads_for(len(gram)):
            spectra.append(leading_values(gram.astype(dtype), residuals.df))
        sizes.append(max(1, np.sum(cohort.usable & (tenth <= part + 1))))
    factors = spectrum.leek(np.array(spectra), np.array(sizes), len(residuals.basis))
    return Count(factors, spectra[-1].astype(float) / spectra[-1].sum(dtype=float))


ESTIMATORS: dict[str, Callable[[Problem], Count]] = {
    "permutation": _permutation,
    "deterministic": _deterministic,
    "onatski": _by_shape(spectrum.onatski, 0.5),
    "leek": _leek,
    "elbow": _by_shape(spectrum.elbow, 1.0),
}
