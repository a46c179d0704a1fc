"""How many factors are there?"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from ddecon.arrays import Floats
from ddecon.engine.blas import blas_threads
from ddecon.engine.tasks import threads_for
from ddecon.errors import InputError
from ddecon.factors.permutation import FEWEST_CALIBRATING, count_by_permutation, efficiencies, is_large
from ddecon.factors.problem import Problem
from ddecon.factors.setup import plan_cohort
from ddecon.kernels import spectrum
from ddecon.kernels.eigen import leading_values
from ddecon.kernels.noise_law import equal_noise_shares, noise_edge, noise_shares
from ddecon.options.fit import ModelOptions

#: Up to this many components, a whole spectrum costs no more than a part of it.
_SHORT_SPECTRUM = 150
#: The part of the scree plot that the rules of shape look at.
_SCREE = 100
_AGAINST_NOISE = ("permutation", "deterministic")
#: The largest of n normal errors is about √(2 log n) SDs, and seldom this many more.
_ERROR_MARGIN = 0.5


@dataclass(frozen=True)
class Count:
    """A number of factors, with the evidence."""

    n_factors: int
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
    shares, n_factors = found.shares, min(found.n_factors, most)
    if estimator in _AGAINST_NOISE:
        n_factors = _beyond_unequal_noise(problem, shares, n_factors)
    while problem.standardised and estimator in _AGAINST_NOISE:
        features = int(problem.cohort.usable.sum())
        n_factors = min(most, spectrum.unmasked_count(shares, n_factors, problem.cohort.model.df, features))
        if n_factors < len(shares):
            break
        shares = _shares(problem, min(2 * n_factors, most + 1))
    return Count(n_factors, shares[: max(len(found.shares), n_factors + 1)], found.nulls)


def permutation_count(values: Floats, seed: int = 0) -> int:
    """The permutation count for a features × samples array, with each feature centred and standardised."""
    with blas_threads(1):
        y = xr.DataArray(values, dims=("feature", "sample"))
        cohort = plan_cohort(y, ModelOptions(method="pca", seed=seed), None)
        problem = Problem(cohort, standardised=True)
        return min(_permutation(problem).n_factors, cohort.most_factors) if cohort.most_factors else 0


def _shares(problem: Problem, components: int) -> Floats:
    return np.asarray(problem.decomposition.values(components) / problem.squares.sum())


def _past_the_edge(problem: Problem, count: Callable[[Floats, float], Count]) -> Count:
    """Count on ever more of the spectrum, until it reaches into the noise and the count ends before it does."""
    sums, most = problem.squares, problem.cohort.most_factors + 1
    edge = noise_edge(sums, problem.cohort.model.df) / sums.sum()
    dense = problem.decomposition.solver != "randomized"
    # The pilot has few features, and so sees only the stronger factors.
    likely = 3 * problem.noise.factors.shape[1] if problem.noise else 0
    components = most if most <= (_SHORT_SPECTRUM if dense else 64) else min(most, max(16, likely))
    while True:
        shares = _shares(problem, components)
        if components == most or shares[-1] < edge:
            found = count(shares, edge)
            if components == most or found.n_factors < components:
                return found
        components = min(most, components * (4 if dense else 2))


def _permutation(problem: Problem) -> Count:
    cohort, pilot = problem.cohort, problem.pilot

    def in_full(shares: Floats, _: float) -> Count:
        n_factors, nulls = count_by_permutation(problem.decomposition, shares, problem.squares.sum())
        return Count(n_factors, shares, nulls)

    def calibrated(shares: Floats, _: float) -> Count:
        nulls = _calibrated_nulls(problem, len(shares))
        return Count(int(np.argmin(np.append(shares > nulls.mean(axis=0), False))), shares, nulls)

    large = is_large((int(cohort.usable.sum()), cohort.model.samples), cohort.model.df)
    piloted = pilot is not None and len(pilot.values) >= FEWEST_CALIBRATING
    return _past_the_edge(problem, calibrated if large and piloted else in_full)


def _calibrated_nulls(problem: Problem, components: int) -> Floats:
    """Nulls for a large matrix, from permutations of a few of its features.

    A null spectrum follows the Marchenko–Pastur law for some effective number of features. Each permutation of the
    subset tells how that number compares with the real one, and so predicts a null for the whole matrix.
    """
    cohort, pilot = problem.cohort, problem.pilot
    assert pilot and pilot.rows is not None
    standardised = replace(problem.decomposition.residuals, weight=cohort.feature_weights(standardised=True))
    found, df = efficiencies(standardised, pilot.values, pilot.rows, cohort.seed), cohort.model.df
    if problem.standardised:
        return np.array([equal_noise_shares(components, df, cohort.usable.sum() * efficiency) for efficiency in found])
    return np.array([noise_shares(components, df, problem.squares, efficiency) for efficiency in found])


def _beyond_unequal_noise(problem: Problem, shares: Floats, n_factors: int) -> int:
    """Leave out the components that unequal noise could raise, since the pilot tells it only so well."""
    cohort = problem.cohort
    if problem.noise is None or problem.pilot is None:
        return n_factors
    features, df = cohort.usable.sum(), cohort.model.df - np.arange(n_factors)
    error = problem.noise.error * np.sqrt(1 - len(problem.pilot.values) / features)
    largest_error = error * (np.sqrt(2 * np.log(cohort.model.samples)) + _ERROR_MARGIN)
    # Each component is set against the noise that those before it leave.
    level = (1 - np.append(0, np.cumsum(shares[:n_factors]))[:-1]) / df
    # An imputed value has no noise, so the samples with the fewest of them stand above the mean.
    observed = np.count_nonzero(cohort.baseline.df > 0) - cohort.baseline.missing
    level *= observed.max() / observed.mean()
    edge = level * (1 + np.hypot((1 + np.sqrt(df / features)) ** 2 - 1, largest_error))
    return int(np.argmin(np.append(shares[:n_factors] > edge, False)))


def _deterministic(problem: Problem) -> Count:
    return _past_the_edge(problem, lambda shares, edge: Count(int(np.sum(shares > edge)), shares))


def _by_shape(rule: Callable[[Floats], int], part: float) -> Callable[[Problem], Count]:
    def count(problem: Problem) -> Count:
        shares = _shares(problem, min(_SCREE, problem.cohort.most_factors + 1))
        return Count(rule(shares[: max(6, int(part * len(shares)))]), shares)

    return count


def _leek(problem: Problem) -> Count:
    cohort, residuals = problem.cohort, problem.decomposition.residuals
    if not cohort.plan.whole_spectra:
        raise InputError("The leek count needs whole spectra, which take the solver gram or tsqr (svd=, --svd).")
    tenth = np.cumsum(cohort.usable) * 10 / cohort.usable.sum()
    gram, spectra, sizes = np.zeros((cohort.model.samples,) * 2), [], []
    dtype = np.float32 if problem.standardised else np.float64  # unequal features can span many digits
    for part in range(10):
        gram += cohort.decompose(residuals.weight * (np.ceil(tenth) == part + 1)).residuals.gram(np.float64)
        with threads_for(len(gram)):
            spectra.append(leading_values(gram.astype(dtype), cohort.model.df))
        sizes.append(max(1, np.sum(cohort.usable & (tenth <= part + 1))))
    n_factors = spectrum.leek(np.array(spectra), np.array(sizes), cohort.model.samples)
    return Count(n_factors, spectra[-1].astype(float) / spectra[-1].sum(dtype=float))


ESTIMATORS: dict[str, Callable[[Problem], Count]] = {
    "permutation": _permutation,
    "deterministic": _deterministic,
    "onatski": _by_shape(spectrum.onatski, 0.5),
    "leek": _leek,
    "elbow": _by_shape(spectrum.elbow, 1.0),
}
