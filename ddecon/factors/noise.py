"""What the features share of their noise: a weight for each sample, and the variance ratio of a random intercept.

Both are estimated from what the factors leave, as in heteroscedastic PCA (Zhang, Cai and Wu 2022) and limma's
`arrayWeights` (Ritchie et al. 2006), on a pilot: a bounded set of the features, held in memory.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ddecon.arrays import Bools, Floats, Ints
from ddecon.factors.cohort import Cohort
from ddecon.kernels import spectrum
from ddecon.kernels.eigen import leading_sample_vectors, leading_values, smaller_gram
from ddecon.kernels.noise_law import equal_noise_edge
from ddecon.kernels.samples import RandomIntercept, SampleModel

#: A pilot has about this many values, in no fewer and no more features than these.
_PILOT_VALUES, _SMALLEST_PILOT, _LARGEST_PILOT = 600_000, 600, 5000
#: However many samples there are, no array of the pilot's has more values than this.
MOST_VALUES = 4_000_000
#: Fewer features than this do not tell a sample's variance.
_FEWEST_FEATURES = 50
#: The test of sphericity takes this many features, and can tell nothing from a quarter as many.
_SPHERICITY_ROWS = 2000
_MOST_FACTORS = 80
_MOST_STEPS = 12
#: Samples differ in their noise if their scores, or any one of them, are this many SDs from equality.
_EVIDENCE = 6
#: No sample weighs more than this many typical ones. A factor that fits one sample would otherwise raise it for ever.
_HEAVIEST = 10


@dataclass(frozen=True)
class Pilot:
    """Some usable features."""

    values: Floats
    df: Ints
    """Each one's residual degrees of freedom under the design."""
    rows: Ints | None = None
    """Their places in the matrix."""

    @classmethod
    def of(cls, cohort: Cohort, ranked: Ints) -> "Pilot":
        """The first usable features of `ranked`, whose values the cohort's baseline has kept."""
        chosen = ranked[cohort.usable[ranked]][: _pilot_size(cohort.model.samples)]
        values = cohort.survey.picked[np.searchsorted(np.sort(ranked), chosen)]
        return cls(values.astype(np.float64, copy=False), cohort.baseline.df[chosen], chosen)

    @cached_property
    def incomplete(self) -> Bools:
        """The rows with missing values."""
        return np.asarray(np.isnan(self.values.sum(axis=1)))

    def seen(self, model: SampleModel) -> float:
        """The share of a complete feature's information that the features have on average."""
        columns = model.basis.shape[1]
        return float((self.df.mean() + columns) / (model.df + columns))

    def is_white(self, model: SampleModel) -> bool:
        """Whether the residuals of a model show no structure, by a test of sphericity on their directions.

        In white noise the squared cosine of two rows has the mean 1 / df. The relative error of the average over all
        pairs is 2 / rows.
        """
        values, incomplete = self.values[:_SPHERICITY_ROWS], self.incomplete[:_SPHERICITY_ROWS]
        rows = model.residuals(model.complete(values, incomplete))
        lengths = np.sqrt(np.vecdot(rows, rows))
        noisy = lengths > 1e-8 * lengths.max(initial=0)
        count = int(noisy.sum())
        if count < _SPHERICITY_ROWS // 4:
            return False
        rows *= np.divide(1, lengths, out=np.zeros(len(rows)), where=noisy)[:, None]
        gram = smaller_gram(rows.astype(np.float32))
        excess = (np.vecdot(gram, gram).sum(dtype=float) - count) / (count * (count - 1)) * model.df - 1
        return bool(excess < _EVIDENCE * 2 / count)

    def standardised(self, model: SampleModel, imputer: SampleModel | None = None) -> Floats:
        """Whitened residuals, each row with unit variance."""
        rows = model.residuals((imputer or model).complete(self.values, self.incomplete))
        rows *= np.sqrt(self.df / np.vecdot(rows, rows))[:, None]
        return rows


@dataclass(frozen=True)
class Noise:
    """The estimates."""

    model: SampleModel
    """Its basis is the design's."""
    factors: Floats
    """The pilot's own, as orthonormal vectors in the model's residual space."""
    share: float = 1.0
    """The mean share of a feature's residual variance that they leave."""
    strengths: Floats | None = None
    """Each factor's variance over that of the noise, once it is known."""
    error: float = 0.0
    """The SD of the estimate of a sample's log variance."""

    @property
    def imputer(self) -> SampleModel:
        """The model that predicts missing values."""
        return self.model if self.strengths is None else self.model.imputing(self.factors, self.strengths)


def pilot_candidates(cohort: Cohort) -> Ints:
    """The features from which the pilot is taken, by a hash of their IDs, so that their order is of no account.

    There are some to spare, so that an unusable feature changes no other's result.
    """
    y, low_count = cohort.y, cohort.low_count
    eligible = np.arange(len(y)) if low_count is None else np.flatnonzero(~low_count)
    wanted = 3 * _pilot_size(y.shape[1]) // 2
    hashes = pd.util.hash_array(y.indexes["feature"].to_numpy()[eligible], categorize=False)
    lowest = np.argpartition(hashes, wanted)[:wanted] if len(hashes) > wanted else np.arange(len(hashes))
    return np.asarray(eligible[lowest[np.lexsort((lowest, hashes[lowest]))]])


def estimate_noise(pilot: Pilot, rows: Floats, model: SampleModel, *, weighted: bool) -> Noise:
    """Estimate the factors and the noise in turn. Weights stay equal unless the samples clearly differ.

    `rows` are the pilot's standardised residuals under `model`.
    """
    design = model.unwhiten(model.basis.T).T
    if isinstance(model, RandomIntercept):
        for _ in range(3):
            model = _with_ratio(model, rows, model).spanning(design)[0]
            rows = pilot.standardised(model)
    if len(pilot.values) < _FEWEST_FEATURES:
        return Noise(model, np.empty((model.samples, 0)))
    factors = _first_factors(rows, model)
    left = model.df - factors.shape[1]
    # The residual space has this many variances and covariances to tell the samples' weights by.
    weighted = weighted and left * (left + 1) / 2 > model.samples
    noise = _alternated(pilot, design, Noise(model, factors), rows, weighted=weighted)
    if noise.model.weights is not None and not _differ(np.log(noise.model.weights), noise):
        return _alternated(pilot, design, Noise(model, factors, error=noise.error), rows, weighted=False)
    return noise


def _pilot_size(samples: int) -> int:
    return int(min(np.clip(_PILOT_VALUES // samples, _SMALLEST_PILOT, _LARGEST_PILOT), MOST_VALUES // samples + 1))


def _first_factors(rows: Floats, model: SampleModel) -> Floats:
    """The factors of the samples' correlations, in which a noisy sample does not stand out."""
    sd = np.sqrt(_variances(np.einsum("ij,ij->j", rows, rows), len(rows) * model.room))
    whitened = SampleModel(model.basis) if isinstance(model, RandomIntercept) else model
    scaled = whitened.reweighted(sd**-2)[0].project((rows / sd).T).T
    gram = smaller_gram(scaled)
    most = min(_MOST_FACTORS, model.df - 1, len(rows) // 4)
    shares = leading_values(gram.astype(np.float32), most + 1) / np.trace(gram)
    n_factors = min(most, int(np.sum(shares > 1.02 * equal_noise_edge(model.df, len(rows)))))
    n_factors = min(most, spectrum.unmasked_count(shares, n_factors, model.df, len(rows)))
    if not n_factors:
        return np.empty((model.samples, 0))
    vectors = leading_sample_vectors(scaled, n_factors, gram)
    return np.linalg.qr(model.project(vectors * sd[:, None]))[0]


def _alternated(pilot: Pilot, design: Floats, noise: Noise, rows: Floats, *, weighted: bool) -> Noise:
    """Update the noise from what the factors leave, and the factors by a step of subspace iteration, in turn."""
    incomplete, grouped = pilot.incomplete.any(), isinstance(noise.model, RandomIntercept)
    observed = np.isfinite(pilot.values) if incomplete else None
    seen = pilot.seen(noise.model)
    for step in range(_MOST_STEPS if weighted or grouped or incomplete else 0):
        model, full = noise.model, noise.model.extended(noise.factors)
        if incomplete or step:
            rows = pilot.standardised(model, noise.imputer)
        scores = rows @ noise.factors
        left = rows - np.dot(scores, noise.factors.T)
        variances = np.vecdot(left, left).clip(min=1e-12) / (pilot.df - scores.shape[1]).clip(min=1e-9)
        left /= np.sqrt(variances)[:, None]
        updated = _with_ratio(model, left, full) if isinstance(model, RandomIntercept) else model
        log_variances = np.log(_sample_variances(left, observed, full, seen)) if weighted else np.zeros(model.samples)
        noise = replace(noise, error=_variance_error(left, seen))
        if weighted and (model.weights is not None or _differ(log_variances, noise)):
            weights = model.root_weights**2 / np.exp(log_variances)
            weights = np.minimum(weights, _HEAVIEST * np.median(weights))
            updated = replace(updated, weights=weights / weights.mean())
        if updated is model and (step > 1 or not incomplete):
            break
        updated = updated.spanning(design)[0]
        share = float(variances.clip(max=2).mean())
        strengths = np.mean(scores**2, axis=0) / share
        factors = model.unwhiten(scores.T @ rows)
        factors = np.linalg.qr(updated.project(updated.whiten(factors).T))[0]
        noise = Noise(updated, factors, share, strengths, noise.error)
        if step and _change(model, updated) < np.sqrt(0.5 / len(rows)):
            break
    return noise


def _sample_variances(left: Floats, observed: Bools | None, model: SampleModel, seen: float) -> Floats:
    """Each sample's mean squared residual, over that of a typical sample with its leverage."""
    if observed is None:
        return _variances(np.einsum("ij,ij->j", left, left), len(left) * model.room)
    # A feature that is seen in fewer samples gives each of them more leverage.
    leverage = np.vecdot(model.basis, model.basis)
    room = model.room * seen * (model.room + leverage) / (seen * model.room + leverage).clip(min=1e-12)
    return _variances(np.einsum("ij,ij,ij->j", left, left, observed), observed.sum(axis=0) * room)


def _variances(squares: Floats, expected: Floats) -> Floats:
    """A sample with no residual to speak of counts as typical."""
    known = expected > 10
    ratios = np.divide(squares, expected, out=np.ones(len(squares)), where=known)
    if known.any():
        ratios[known] /= squares[known].sum() / expected[known].sum()
    return ratios.clip(1e-3, None)


def _variance_error(left: Floats, seen: float) -> float:
    """The SD of the log of a sample's mean squared residual: √((kurtosis − 1) / features), which outliers raise."""
    squares = np.square(left)
    second, fourth = squares.sum(axis=0), np.einsum("ij,ij->j", squares, squares)
    known = second > 1e-6 * second.max()
    features = seen * len(left)
    kurtosis = features * np.mean(fourth[known] / second[known] ** 2) if known.any() else 0
    return float(np.sqrt(max(kurtosis - 1, 2) / features))


def _differ(log_variances: Floats, noise: Noise) -> bool:
    """Whether log variances are further apart than the error of their estimates explains."""
    room = noise.model.extended(noise.factors).room
    centred = log_variances - np.average(log_variances, weights=room)
    squares = (centred * room / noise.error) ** 2
    # Below a mean of 2, the error of the weights would exceed the differences that they correct.
    least_mean = max(2, 1 + _EVIDENCE * np.sqrt(2 / len(room)))
    return bool(squares.mean() > least_mean or squares.max() > _EVIDENCE**2 * max(1, squares.mean()))


def _with_ratio(model: RandomIntercept, left: Floats, full: SampleModel) -> RandomIntercept:
    """Move λ to where the residuals of `full` vary as much between the groups as within them."""
    between = np.sum(model.between(left) ** 2)
    between_df = len(model.group_weights) - np.sum(model.between(full.basis.T) ** 2)
    within, within_df = np.vdot(left, left) - between, full.df - between_df
    if min(between_df, within_df) < 0.5 or not within > 0:
        return model
    typical = model.group_weights.mean()
    inflation = (1 + model.variance_ratio * typical) * (between / between_df) / (within / within_df)
    return replace(model, variance_ratio=float(np.clip(inflation - 1, 0, 1e4) / typical))


def _change(old: SampleModel, new: SampleModel) -> float:
    """The root mean square change in the log of the samples' weights, or that in the variance of a group's mean."""
    change = 2 * np.sqrt(np.mean(np.log(new.root_weights / old.root_weights) ** 2))
    if isinstance(old, RandomIntercept) and isinstance(new, RandomIntercept):
        typical = old.group_weights.mean()
        change = max(change, 4 * abs(np.log1p(new.variance_ratio * typical) - np.log1p(old.variance_ratio * typical)))
    return float(change)
