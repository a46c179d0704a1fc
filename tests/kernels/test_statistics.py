import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.stats.multitest import multipletests

from ddecon.kernels.depth_bias import expected_log
from ddecon.kernels.eigen import Krylov, leading_pairs
from ddecon.kernels.local_fdr import local_fdr
from ddecon.kernels.moderation import moderate
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.kernels.noise_law import equal_noise_shares, noise_edge, noise_shares
from ddecon.kernels.robust import null_sd, robust_regression
from ddecon.kernels.samples import SampleModel
from ddecon.kernels.shuffle import shuffle_rows
from ddecon.kernels.tails import two_sided

NAMES = {"BH": "fdr_bh", "BY": "fdr_by", "holm": "holm", "hochberg": "simes-hochberg", "bonferroni": "bonferroni"}


@pytest.mark.parametrize("method", NAMES)
def test_corrections_skip_nans(method):
    p = np.round(np.random.default_rng(0).random(200) ** 4, 4)
    adjusted = adjust_pvalues(np.append(np.nan, p), method)
    assert np.isnan(adjusted[0])
    assert_allclose(adjusted[1:], multipletests(p, method=NAMES[method])[1])


@pytest.mark.parametrize("length", [4, 5])
def test_every_order_is_equally_likely(length):
    rows = np.tile(np.arange(length, dtype=np.float32), (24_000, 1))
    first, second = (shuffle_rows(rows, np.arange(len(rows)), 0, b, np.empty_like(rows)) for b in (0, 1))
    assert_array_equal(np.sort(first), rows)
    counts = np.unique(first, axis=0, return_counts=True)[1]
    assert len(counts) == np.prod(np.arange(1, length + 1))
    assert scipy.stats.chisquare(counts).pvalue > 0.001
    assert abs(np.corrcoef([first[1:, 0], first[:-1, 0], second[1:, 0]]) - np.eye(3)).max() < 0.03


def test_noise_edge_is_that_of_marchenko_and_pastur():
    assert noise_edge(np.full(900, 2.0), 100) == pytest.approx(2 * (1 + 3) ** 2)
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 300)) * random.uniform(0.5, 3, (3000, 1))
    assert noise_edge((rows**2).sum(axis=1), 300) == pytest.approx(np.linalg.norm(rows, 2) ** 2, rel=0.03)


def test_eigenpairs_by_each_route():
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.normal(size=(450, 450)))[0]
    values = np.append(np.linspace(2, 1, 449), 0)
    matrix = basis * values @ basis.T
    space = Krylov(SampleModel(basis[:, -1:]), 8, 0)
    for _ in range(90):  # far past a restart
        space.absorb(matrix @ space.block)
    for found, vectors in (leading_pairs(matrix, 3), leading_pairs(matrix, 200), (space.values, space.vectors(3)[0])):
        assert_allclose(found[:3], values[:3], rtol=1e-7)
        assert_allclose(np.abs(basis[:, :3].T @ vectors[:, :3]), np.eye(3), atol=1e-3)


def test_moderation_follows_a_trend():
    random = np.random.default_rng(0)
    level = random.normal(size=20_000)
    prior = np.exp(-np.tanh(level))
    variance = prior * 10 / random.chisquare(10, 20_000) * random.chisquare(4, 20_000) / 4
    shrunk, df = moderate(variance, np.full(20_000, 4.0), level)
    assert df[0] == pytest.approx(14, rel=0.1)
    assert_allclose(shrunk, (10 * prior + 4 * variance) / 14, rtol=0.12)


def test_robust_regression_is_not_attenuated_or_swayed():
    random = np.random.default_rng(0)
    true = random.normal(0, 2, (20_000, 2))
    effects = true @ [1.0, -0.5] + (3 * true[:, 0] + random.normal(0, 10, 20_000)) * (random.random(20_000) < 0.2)
    found = robust_regression(effects[:, None] + random.normal(size=(20_000, 1)), true + random.normal(size=true.shape))
    assert_allclose(found.slopes, [[1, -0.5]], atol=0.04)


@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_null_sd_ignores_what_responds(share):
    random = np.random.default_rng(0)
    z = random.normal(size=20_000) * np.where(random.random(20_000) < share, 5, 1.15)
    assert null_sd(z**2, 1) == pytest.approx(1.15, abs=0.03)


@pytest.mark.parametrize("df", [1, 4.5, 300, 1e9])
def test_many_pvalues_are_those_of_scipy(df):
    t = np.r_[0, np.nan, 25, -20, np.random.default_rng(0).standard_t(2, 6000).clip(-30, 30)]
    dfs = np.where(np.arange(len(t)) % 50 == 7, df / 2, df)
    assert_allclose(two_sided(t, dfs), 2 * scipy.stats.t.sf(np.abs(t), dfs), rtol=1e-9)


@pytest.mark.parametrize(("df", "features"), [(100, 4000), (400, 300)])
def test_the_law_for_unequal_noise_is_the_classical_one_for_equal_noise(df, features):
    found = noise_shares(40, df, np.full(features, 3.0), efficiency=1)
    np.testing.assert_allclose(found, equal_noise_shares(40, df, features), rtol=2e-3)


def test_the_law_for_unequal_noise_gives_a_simulated_spectrum():
    random = np.random.default_rng(0)
    rows = random.normal(size=(6000, 200)) * np.exp(random.normal(0, 0.6, (6000, 1)))
    squares = (rows**2).sum(axis=1)
    shares = np.linalg.svd(rows, compute_uv=False)[:60] ** 2 / squares.sum()
    ratios = noise_shares(60, 200, squares, efficiency=1) / shares
    assert ratios.min() > 0.99 and ratios[10:].max() < 1.04


@pytest.mark.parametrize(("mean", "dispersion", "prior"), [(0.3, 0.5, 0.02), (4, 1e-6, 2), (300, 0.2, 40)])
def test_the_expected_log_of_a_count_is_its_sum_over_the_distribution(mean, dispersion, prior):
    counts = np.arange(20_000)
    probabilities = scipy.stats.nbinom.pmf(counts, 1 / dispersion, 1 / (1 + dispersion * mean))
    found = expected_log(*map(np.array, (mean, dispersion, prior)))
    assert found == pytest.approx(probabilities @ np.log(counts + prior), abs=1e-6)


@pytest.mark.parametrize("features", [100, 7000])
def test_no_test_is_null_where_all_pvalues_vanish(features):
    assert_array_equal(local_fdr(np.full(features, 1e-30)), 0)
