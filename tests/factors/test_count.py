from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2

import ddecon
from ddecon.engine.blocks import Blocks
from ddecon.engine.progress import showing
from ddecon.factors import permutation
from ddecon.factors.count import permutation_count
from ddecon.factors.permutation import null_shares
from ddecon.factors.setup import open_problem
from ddecon.kernels.shuffle import shuffle_rows
from ddecon.options.fit import ModelOptions
from tests.factors.helpers import cohort


def all_twenty(y, design):
    """The textbook procedure on the same shuffles: whole spectra, and no early stop."""
    residual = np.eye(len(design)) - design @ np.linalg.pinv(design)
    rows = y.to_numpy() @ residual

    def shares(matrix):
        values = np.linalg.svd(matrix @ residual, compute_uv=False) ** 2
        return values / values.sum()

    numbers = np.arange(1, len(rows) + 1)
    nulls = np.array([shares(shuffle_rows(rows, numbers, 0, b, np.empty_like(rows))) for b in range(20)])
    return int((np.maximum.accumulate((nulls >= shares(rows)).mean(axis=0)) <= 0.1).sum()), nulls


@pytest.mark.parametrize("seed", range(12))
def test_stopping_early_gives_the_count_of_all_twenty(seed):
    y = cohort(30, 300, factors=4, affected=0.01 + 0.01 * seed, overlap=False, seed=seed)
    fit = ddecon.fit(y, "x", method="dsva")
    expected, nulls = all_twenty(y, fit["design"].to_numpy())
    assert fit.sizes["factor"] == expected
    assert_allclose(fit["spectrum_null"], nulls[: fit.sizes["permutation"], : fit.sizes["component"]], rtol=1e-4)


def test_clear_factors_need_few_permutations():
    assert ddecon.fit(cohort(200, 2000, factors=3), "x").sizes["permutation"] <= 5


@pytest.mark.parametrize("svd", ["gram", "randomized"])
def test_more_factors_than_the_first_look_covers(svd):
    y = cohort(260, 1500, factors=24, affected=0.1, overlap=False)
    assert ddecon.fit(y, "x", svd=svd).sizes["factor"] == 24


def test_randomized_nulls_are_close_to_exact_ones():
    problems = [open_problem(cohort(200, 900), ModelOptions("x", svd=svd)) for svd in ("gram", "randomized")]
    exact, ritz = (null_shares(p.decomposition, 16, [0, 1], p.squares.sum())[:, :3] for p in problems)
    assert (ritz < exact * 1.001).all() and (ritz > exact * 0.9).all()


def test_every_estimator_finds_clear_factors():
    counts = ddecon.count_factors(cohort(80, 3000, factors=4, affected=0.6, overlap=False, seed=1), "x", method="dsva")
    assert list(counts.index) == ["permutation", "deterministic", "onatski", "leek", "elbow"]
    assert counts.between(3, 4).all()


def test_count_of_a_plain_array():
    random = np.random.default_rng(0)
    assert (
        permutation_count(random.normal(size=(30, 2)) @ random.normal(size=(2, 400)) + random.normal(size=(30, 400)))
        == 2
    )


@pytest.mark.parametrize("method", ["robust", "dsva", "pca", "irw"])
def test_sweep_equals_separate_fits(method):
    y = cohort()
    swept = ddecon.sweep(y, "x", "age", counts=[0, 1, 3], method=method)
    hits = [(ddecon.fit(y, "x", "age", n_factors=k, method=method)["padj"][:, 0] < 0.05) for k in (0, 1, 3)]
    assert list(swept["hits"]) == [found.sum() for found in hits]
    assert swept["overlap"][0, 2] == pytest.approx((hits[0] & hits[2]).sum() / (hits[0] | hits[2]).sum())
    assert swept["inflation"][0] > swept["inflation"][2]


@pytest.mark.parametrize(
    "settings", [{"factors": 30, "fading": 0.8, "affected": 1}, {"factors": 0}, {"factors": 5, "outliers": 0.005}]
)
@pytest.mark.parametrize("method", ["robust", "dsva"])
def test_nulls_calibrated_on_a_subset_are_those_of_all_features(method, settings, monkeypatch):
    y = ddecon.simulate_cohort(150, 12_000, **settings)
    calibrated = ddecon.fit(y, "x", method=method)
    monkeypatch.setattr(permutation, "_LARGE_VALUES", y.size)
    full = ddecon.fit(y, "x", method=method)
    # For dsva one component lies on the null's upper tenth, where the two may differ.
    assert abs(calibrated.sizes["factor"] - full.sizes["factor"]) <= (method == "dsva")
    shown = slice(min(calibrated.sizes["component"], full.sizes["component"]))
    assert_allclose(*(fit["spectrum_null"][:, shown].mean("permutation") for fit in (calibrated, full)), rtol=0.015)


def test_a_sweep_takes_one_pass_for_all_its_tests():
    y, passes = ddecon.simulate_cohort(60, 2000, factors=3, outliers=0.002), []
    with showing(lambda label, _: passes.append(label) or nullcontext(lambda: None)):
        swept = ddecon.sweep(y, "x", counts=range(8), effect="direct")
    assert passes.count("tests") == 1
    for count_given in (2, 7):
        pvalues = ddecon.fit(y, "x", n_factors=count_given, effect="direct")["pvalue"]
        assert swept["inflation"][count_given] == pytest.approx(chi2.isf(np.median(pvalues), 1) / chi2.median(1))


def test_many_samples_of_few_features_take_no_thin_passes():
    passes = []
    with showing(lambda label, _: passes.append(label) or nullcontext(lambda: None)):
        fit = ddecon.fit(ddecon.simulate_cohort(9000, 150, factors=2, affected=1), "x", n_factors=30)
    assert fit.attrs["svd"] == "gram" and "Krylov pass" not in passes


def test_a_default_fit_takes_three_passes(monkeypatch):
    passes, map_reduce = [], Blocks.map_reduce

    def counted(blocks, label, *arguments, **keywords):
        passes.append(label)
        return map_reduce(blocks, label, *arguments, **keywords)

    monkeypatch.setattr(Blocks, "map_reduce", counted)
    assert ddecon.fit(ddecon.simulate_cohort(150, 12_000, quality=0.3), "x")["sample_weight"].std() > 0.3
    assert passes == ["regression", "regression", "tests"]


@pytest.mark.parametrize("settings", [{"outliers": 0.002}, {"outliers": 0.002, "quality": 0.2}, {"missing": 0.2}])
def test_noise_with_outliers_or_gaps_has_no_factors(settings):
    fit = ddecon.fit(ddecon.simulate_cohort(200, 20_000, factors=0, **settings), "x")
    assert fit.sizes["factor"] == 0
    assert bool(fit["sample_weight"].std() > 0) == ("quality" in settings)


@pytest.mark.parametrize("factors", [0, 3])
def test_samples_that_lack_unequal_shares_of_their_values_add_no_factors(factors):
    y, random = ddecon.simulate_cohort(60, 8000, factors=factors), np.random.default_rng(0)
    y = y.where(random.random(y.shape) > random.uniform(0, 0.4, 60))
    assert ddecon.fit(y, "x").sizes["factor"] == factors
