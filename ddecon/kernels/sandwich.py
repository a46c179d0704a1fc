"""Errors that allow for unequal variances, outliers and clusters, shrunk across the features.

An estimate is cᵀy for whitened values y. Its sandwich variance is Σ_g a_g (c_gᵀe_g)², over samples or clusters g with
residuals e, where a_g makes each term unbiased under equal noise (HC2; MacKinnon and White 1985). It has ν degrees of
freedom, by Satterthwaite's rule (Bell and McCaffrey 2002), out of the df of the usual variance. If the noise is φ times
as large in those ν directions as in the rest, and r is the sandwich variance over the usual one, then

    F = r (df − ν) / (df − ν r)

is φ times an F(ν, df − ν) variable. The distribution of φ across the features is estimated on a grid, and each p-value
is averaged over its feature's posterior.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from ddecon.arrays import Floats, Ints
from ddecon.kernels.samples import SampleModel, indicators

#: The range of log F and log φ.
_LOG_RANGE = (-3.5, 6.5)
_BINS = 64
#: More degrees of freedom than this would make the likelihood narrower than the bins.
_MOST_DF = 300
#: Twice the log likelihood ratio that it takes to reject φ = 1 for all features.
_EVIDENCE = 25.0
_EM_STEPS = 60
_FEWEST_FEATURES = 30
#: The normal scores at which p-values are averaged. Those of other statistics are interpolated.
_SCORES = np.array([0.5, 1.5, 2.5, 3.25, 4.0, 5.0, 6.0])


@dataclass(frozen=True)
class Sandwich:
    """The sandwich variances of some tests. A test is one estimate, or several that are tested jointly."""

    scores: list[Floats]
    """For each test, samples × estimates: c √a."""
    shares: Floats
    """Samples × tests: each sample's share of the usual variance."""
    room: Floats
    """By sample: one less its leverage."""
    clusters: Ints | None
    df: Floats
    """ν, by test."""

    @classmethod
    def of(cls, model: SampleModel, tests: list[Floats]) -> "Sandwich":
        """For tests that are given as contrasts × columns of the model's basis."""
        clusters = np.arange(model.samples) if model.clusters is None else model.clusters
        members = indicators(clusters)
        scores, shares, df = [], [], []
        for contrasts in tests:
            influence = model.basis @ np.linalg.qr(contrasts.T)[0]
            if model.clusters is None:
                influence = np.linalg.norm(influence, axis=1, keepdims=True)
            score, own_df = _unbiased_scores(influence, model.basis, members, clusters)
            share = np.vecdot(influence, influence) * score.any(axis=1)
            scores.append(score)
            shares.append(share)
            df.append(own_df)
        return cls(scores, np.column_stack(shares), model.room, model.clusters, np.array(df))

    def ratios(self, residuals: Floats, rss: Floats, *, complete: bool) -> Floats:
        """r for each row and test. Unless the rows are `complete`, a residual of zero is a missing value."""
        if self.clusters is None:
            sandwich = np.square(residuals) @ np.square(np.hstack(self.scores), dtype=residuals.dtype)
        else:
            sandwich = np.column_stack([self._clustered(residuals, score) for score in self.scores])
        observed = np.ones((1, len(self.room))) if complete else (residuals != 0).astype(float)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(sandwich / (observed @ self.shares) / (rss / (observed @ self.room))[:, None])

    def _clustered(self, residuals: Floats, score: Floats) -> Floats:
        from ddecon.kernels.row_fits import sum_by_group

        assert self.clusters is not None
        total = np.zeros(len(residuals))
        for column in np.array(score.T, order="C"):
            sums = sum_by_group(residuals, column, self.clusters, int(self.clusters.max()) + 1)
            total += np.vecdot(sums, sums)
        return total


def _unbiased_scores(
    influence: Floats, basis: Floats, members: sparse.csr_array, clusters: Ints
) -> tuple[Floats, float]:
    """c √a, and ν = (tr M)² / tr M², where M is the covariance of the clusters' sums c_gᵀe_g √a_g."""
    own = np.stack([members @ (column[:, None] * influence) for column in influence.T], axis=1)
    fitted = np.stack([members @ (column[:, None] * basis) for column in influence.T], axis=1)
    size = np.einsum("gjj->g", own)
    expected = size - np.einsum("gjd,gjd->g", fitted, fitted)
    # A cluster that the design fits exactly has no residual to tell its variance by.
    a = np.divide(size, expected, out=np.zeros_like(size), where=expected > 1e-6 * size + 1e-14)
    own, fitted = own * a[:, None, None], fitted * np.sqrt(a)[:, None, None]
    stacked = fitted.reshape(-1, basis.shape[1])
    squared_trace = np.sum(own**2) - 2 * np.sum(own @ fitted * fitted) + np.sum((stacked.T @ stacked) ** 2)
    return influence * np.sqrt(a)[clusters, None], float((a @ expected) ** 2 / max(squared_trace, 1e-300))


def variance_multipliers(ratio: Floats, own_df: float, df: float, t: Floats, test_df: float) -> Floats:
    """What multiplies each feature's variance so that its t test gives the posterior mean of its p-value.

    `ratio` is r, `own_df` is ν, and the statistics `t` have `test_df` degrees of freedom. All multipliers are 1 where
    the features give no evidence against equal noise.
    """
    multipliers, rest_df = np.ones(len(ratio)), df - own_df
    known = np.isfinite(ratio) & np.isfinite(t)
    if known.sum() < _FEWEST_FEATURES or min(own_df, rest_df) < 0.5:
        return multipliers
    ratio = ratio[known].clip(min=1e-12)
    log_f = np.log(ratio * rest_df / np.maximum(df - own_df * ratio, 1e-12))
    first, last = np.clip([log_f.min(), log_f.max()], *_LOG_RANGE)
    bins = np.linspace(first, last, _BINS)
    if bins[-1] - bins[0] < 1e-3:
        return multipliers
    position = ((log_f - first) / (bins[1] - first)).clip(0, _BINS - 1)
    lower = np.minimum(position.astype(int), _BINS - 2)
    upper_share = position - lower
    counts = np.bincount(lower, 1 - upper_share, _BINS) + np.bincount(lower + 1, upper_share, _BINS)
    log_phi, posterior = _posterior(bins, counts.astype(float), min(own_df, _MOST_DF), min(rest_df, _MOST_DF))
    if not log_phi.any():
        return multipliers
    # Given φ, all residuals estimate the variance. Here that estimate is over the usual one.
    given_phi = (own_df * np.exp(bins)[:, None] + rest_df * np.exp(log_phi)) / (
        own_df * np.exp(bins)[:, None] + rest_df
    )
    knots = -special.stdtrit(test_df, special.ndtr(-_SCORES))
    tails = special.stdtr(test_df, -knots[:, None, None] / np.sqrt(given_phi))
    table = (knots[:, None] / special.stdtrit(test_df, np.vecdot(tails, posterior))) ** 2
    row = np.interp(np.abs(t[known]), knots, np.arange(len(knots)))
    multipliers[known] = np.exp(_bilinear(np.log(table), row, position))
    # Past the last bin the sandwich variance stands as it is.
    beyond = np.flatnonzero(known)[log_f > bins[-1]]
    multipliers[beyond] = np.maximum(multipliers[beyond], ratio[log_f > bins[-1]])
    return multipliers


def _posterior(bins: Floats, counts: Floats, own_df: float, rest_df: float) -> tuple[Floats, Floats]:
    """The likely values of log φ, and their posterior for each bin of log F. The prior is fitted by EM."""
    step = max(0.15, min(0.5, np.sqrt(2 / own_df + 2 / rest_df)))
    log_phi = step * np.arange(np.floor(min(bins[0], 0) / step), np.ceil(max(bins[-1], 0) / step) + 1)
    distance = bins[:, None] - log_phi
    log_likelihood = own_df / 2 * distance - (own_df + rest_df) / 2 * np.log1p(own_df / rest_df * np.exp(distance))
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True)) + 1e-200
    equal = log_phi == 0
    prior = 0.9 * equal + 0.1 / len(log_phi)
    for _ in range(_EM_STEPS):
        prior = prior * ((counts / (likelihood @ prior)) @ likelihood) / counts.sum()
    if 2 * counts @ np.log(likelihood @ prior / likelihood[:, equal][:, 0]) < _EVIDENCE:
        return np.zeros(1), np.ones((len(bins), 1))
    likely = prior > 0.01 / counts.sum()
    posterior = likelihood[:, likely] * prior[likely]
    return log_phi[likely], posterior / posterior.sum(axis=1, keepdims=True)


def _bilinear(table: Floats, row: Floats, column: Floats) -> Floats:
    from scipy.ndimage import map_coordinates

    return np.asarray(map_coordinates(table, [row, column], order=1, mode="nearest"))
