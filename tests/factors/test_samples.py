"""Weights, robust errors, absorbed blocks and a random intercept."""

import subprocess
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

import ddecon
from ddecon.prepare import design
from ddecon.simulate.truth import discoveries
from tests.factors.helpers import assert_same, cohort, study


def scores(y, *arguments, **options):
    fit = ddecon.fit(y, "x", *arguments, **options)
    return fit, discoveries(fit["padj"].to_numpy()[:, 0], y["true_beta"].to_numpy() != 0)


def blocked(levels, size, seed=0, **settings):
    y = cohort(levels * size, 1500, seed=seed, **settings)
    block = np.arange(levels * size) % levels
    shifts = np.random.default_rng(seed).normal(20, 1, (1500, levels))
    return (y + shifts[:, block]).assign_coords(block=("sample", block))


@pytest.mark.parametrize(
    ("samples", "settings"),
    [
        (400, {"cases": 0.15, "case_sd": 2, "unequal": 0.2}),
        (400, {"cases": 0.15, "case_sd": 2}),
        (1000, {"cases": 0.02, "outliers": 0.004}),
    ],
)
def test_unequal_noise_keeps_the_fdr_and_the_count(samples, settings):
    runs = [scores(ddecon.simulate_cohort(samples, 3000, factors=4, seed=seed, **settings)) for seed in range(3)]
    assert [fit.sizes["factor"] for fit, _ in runs] == [4] * 3
    assert np.mean([found["fdr"] for _, found in runs]) <= 0.06


def test_equal_noise_costs_nothing():
    y = ddecon.simulate_cohort(100, 3000, factors=3)
    assert_same(ddecon.fit(y, "x"), ddecon.fit(y, "x", weights="none", robust_errors=False))


def test_weights_are_the_precisions_of_the_samples():
    y = ddecon.simulate_cohort(40, 3000, factors=0)
    random = np.random.default_rng(0)
    sd = np.exp(random.normal(0, 0.5, 40))
    y = y * sd + random.normal(size=(3000, 3)) @ random.normal(size=(3, 40))
    fit = ddecon.fit(y, "x", moderate=False)
    assert fit.sizes["factor"] == 3
    assert np.std(np.log(fit["sample_weight"] * sd**2)) < 0.08
    model = sm.WLS(y[5].to_numpy(), np.hstack([fit["design"], fit["factors"]]), fit["sample_weight"].to_numpy()).fit()
    assert_allclose(np.r_[fit["coefficients"][5], fit["loadings"][5]], model.params, atol=1e-9)
    assert fit["beta"][5, 0] == pytest.approx(model.params[1])


@pytest.mark.parametrize("svd", ["tsqr", "randomized"])
@pytest.mark.parametrize("adjust", [None, "(1|donor)"])
def test_solvers_and_order_do_not_matter_under_weights(svd, adjust):
    y = ddecon.simulate_cohort(90, 9000, quality=0.3, outliers=0.002, repeats=3 if adjust else 1)
    shuffled = y[np.random.default_rng(0).permutation(9000)].chunk(feature=2500)
    fit = ddecon.fit(shuffled, "x", adjust, n_factors=2, svd=svd).sel(feature=y["feature"])
    assert_same(fit, ddecon.fit(y, "x", adjust), tolerance=1e-6)


@pytest.mark.parametrize(("settings", "count"), [({"counts": True}, 0), ({"missing": 0.5}, 3)])
def test_depth_and_missing_values_are_not_factors(settings, count):
    assert ddecon.fit(ddecon.simulate_cohort(120, 8000, factors=count, **settings), "x").sizes["factor"] == count


def test_a_shallow_group_gives_no_hits(shared):
    y = study(shared, "bottomly")
    y, random = y[:, y["strain"] == "B6"], np.random.default_rng(0)
    for _ in range(5):
        x = random.permutation(10) % 2
        thinned = y.copy(data=random.binomial(y.to_numpy().astype(int), np.where(x, 1 / 8, 1)))
        assert (ddecon.fit(thinned.assign_coords(x=("sample", x)), "x")["padj"] < 0.05).sum() <= 10


@pytest.mark.parametrize(("method", "missing"), [("dsva", 0), ("pca", 0), ("irw", 0), ("dsva", 0.15), ("none", 0.15)])
def test_absorbed_blocks_equal_their_columns(method, missing):
    y = blocked(24, 3, missing=missing)
    absorbed = ddecon.fit(y, "x", "age + C(block)", method=method, n_factors=2)
    with patch.object(design, "_MANY_LEVELS", 99):
        regressed = ddecon.fit(y, "x", "age + C(block)", method=method, n_factors=2)
    assert_same(absorbed, regressed, ("beta", "se", "pvalue", "df", "pvalue_total"), 1e-6)
    if not missing:
        assert_same(absorbed, regressed, ("factors", "loadings", "coefficients"), 1e-6)


@pytest.mark.parametrize(("levels", "size"), [(8, 10), (24, 6), (60, 2)])
def test_missing_blocks_do_not_switch_the_correction_off(levels, size):
    rates = []
    for seed in range(3):
        y, random = blocked(levels, size, seed, confounding=0.7), np.random.default_rng([1, seed])
        plexes = (random.random((1500, levels)).argsort() >= levels / 4)[:, y["block"]]
        fit, found = scores(y.where(random.random(y.shape) > 0.3 if size == 2 else plexes), "C(block)")
        assert fit["factor_r2"].item() > 0.15
        rates.append(found["fdr"])
    assert np.mean(rates) <= 0.07


def test_too_few_features_for_the_correction_is_a_stop():
    y = cohort()
    lacking = y["stage"].to_numpy() == np.array(["early", "late", "mid"])[np.arange(400) % 3, None]
    with pytest.raises(ddecon.InputError, match="too few to correct"):
        ddecon.fit(y.where(~lacking), "stage", n_factors=2)


def test_a_sample_with_no_values_is_left_out(caplog):
    y = cohort()
    assert_same(ddecon.fit(y.where(y["sample"] != "s03"), "x"), ddecon.fit(y.drop_sel(sample="s03"), "x"))
    assert "Left out 1 sample with no values: 's03'" in caplog.text


def repeated(features=12, missing=0.1):
    """Unequal numbers of samples, with a variable between donors, one within them, and one that is both."""
    y = cohort(90, features, repeats=3, factors=0, missing=missing).drop_isel(sample=[0, 1, 4, 10, 50, 52, 77])
    return y.assign_coords(both=y["x"] + y["age"] / 20, visit=("sample", np.arange(83) % 2 * 1.0))


def test_a_random_intercept_matches_lmertest(need, tmp_path):
    y = repeated()
    y[0] = y[0] - y[0].groupby("donor").mean().sel(donor=y["donor"])  # no variance between donors
    y.T.to_pandas().join(y["sample"].to_dataframe().drop(columns="sample")).to_csv(tmp_path / "y.csv")
    script = """
        suppressMessages(library(lmerTest)); d <- read.csv("y.csv")
        exact <- lmerControl(optCtrl = list(xtol_abs = 1e-12, xtol_rel = 1e-12, ftol_abs = 1e-15))
        for (g in grep("^g", names(d), value = TRUE)) {
            m <- suppressMessages(lmer(d[[g]] ~ x + visit + both + (1 | donor), d, control = exact))
            joint <- contest(m, diag(4)[-1, ])
            cat(coef(summary(m))[-1, 1:3], joint[["F value"]], joint[["Pr(>F)"]], fill = 1000)
        }"""
    printed = subprocess.run(
        [need("Rscript"), "-e", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True
    )
    expected = np.loadtxt(printed.stdout.splitlines())
    for options in ({"method": "none"}, {"n_factors": 0, "moderate": False}):
        fit = ddecon.fit(y, "x + visit + both", "(1|donor)", **options)
        found = np.column_stack([fit[name] for name in ("beta", "se", "term_df", "F", "F_pvalue")])
        assert_allclose(found[:, :10], expected[:, :10], rtol=1e-4, atol=1e-6)
        assert_allclose(found[:, 10], expected[:, 10], rtol=0.02)


@pytest.mark.filterwarnings("ignore")
def test_a_random_intercept_matches_statsmodels():
    y = repeated(4, 0)
    fit = ddecon.fit(y, "x", "visit + (1|donor)", method="none")
    for feature in range(4):
        model = sm.MixedLM(y[feature].to_numpy(), fit["design"].to_numpy(), y["donor"].to_numpy()).fit(method="powell")
        assert fit["beta"][feature, 0] == pytest.approx(model.params[2], abs=1e-3)
        assert fit["se"][feature, 0] == pytest.approx(model.bse[2], rel=0.02)


@pytest.mark.parametrize("settings", [{}, {"missing": 0.05}, {"counts": True}])
def test_repeats_keep_the_fdr_and_the_count(settings):
    runs = [scores(ddecon.simulate_cohort(180, 3000, repeats=3, seed=s, **settings), "(1|donor)") for s in range(3)]
    assert [fit.sizes["factor"] for fit, _ in runs] == [2] * 3
    assert np.mean([found["fdr"] for _, found in runs]) <= 0.06
    assert np.mean([found["power"] for _, found in runs]) > 0.2


def test_undeclared_repeats_stop_the_run():
    y = ddecon.simulate_cohort(60, 1000, repeats=3, donor_sd=2)
    with pytest.raises(ddecon.InputError, match=r"'donor' groups the 60 samples into 20 sets.*\(1\|donor\)"):
        ddecon.fit(y, "x")
    with pytest.raises(ddecon.InputError, match=r"near-duplicates.*\(1\|donor\)"):
        ddecon.fit(y.drop_vars("donor"), "x")
    assert ddecon.fit(y, "x", independent=True).sizes["sample"] == 60
    unrelated = ddecon.simulate_cohort(60, 1000).assign_coords(donor=y["donor"])
    assert ddecon.fit(unrelated, "x").sizes["sample"] == 60


def test_large_subtypes_are_not_repeats(shared):
    assert ddecon.fit(study(shared, "bladder")[:3000], "cancer").sizes["factor"]


@pytest.mark.parametrize(
    ("primary", "adjust", "message"),
    [
        ("x", "donor", r"write \(1\|donor\) in place of donor"),
        ("visit", "donor + x", r"Drop 'x', which 'donor' already"),
        ("x", "(1|donor) + (1|stage)", r"\(1\|donor\) \+ C\(stage\)"),
        ("x", "(1 + visit|donor)", r"random slope.*Write \(1\|donor\)"),
        ("x", "(1|donor/stage)", "must name one column"),
        ("x", "(1|doner)", "Did you mean 'donor'"),
        ("x + (1|donor)", None, "in adjust"),
        ("visit", "donor + (1|donor)", "also a fixed term"),
        ("x", "(1|age)", "no repeats"),
    ],
)
def test_messages_say_what_to_write(primary, adjust, message):
    with pytest.raises(ddecon.InputError, match=message):
        ddecon.fit(repeated(), primary, adjust)


@pytest.mark.parametrize(("stray", "message"), [("contorl", "slip for 'control'"), ("a note", "--reference")])
def test_one_stray_cell_does_not_become_the_reference(stray, message):
    y = cohort()
    group = np.where(y["x"], "treated", "control").astype(object)
    group[0] = stray
    with pytest.raises(ddecon.InputError, match=message):
        ddecon.fit(y.assign_coords(group=("sample", group)), "group")
    assert (
        ddecon.fit(y.assign_coords(group=("sample", group)), "group", reference={"group": "control"}).sizes["term"] == 2
    )


def test_counts_agree_with_voom(need, tmp_path):
    y = ddecon.simulate_cohort(16, 3000, factors=0, counts=True, depth=0.5)
    fit = ddecon.fit(y, "x", n_factors=0)
    tested = (fit["status"] == "ok").to_numpy()
    y[tested].to_pandas().to_csv(tmp_path / "y.csv")
    script = """
        suppressMessages(library(edgeR)); design <- cbind(1, rep(0:1, each = 8))
        counts <- calcNormFactors(DGEList(read.csv("y.csv", row.names = 1)))
        write.csv(eBayes(lmFit(voom(counts, design), design))$t[, 2], "t.csv")"""
    subprocess.run([need("Rscript"), "-e", script], cwd=tmp_path, check=True)
    assert np.corrcoef(pd.read_csv(tmp_path / "t.csv")["x"], fit["t"][tested, 0])[0, 1] > 0.99


def test_one_missing_value_in_a_late_block_gets_its_own_fit():
    y = ddecon.simulate_cohort(200, 6000)
    y[-1, 0] = np.nan
    fit = ddecon.fit(y, "x", moderate=False, robust_errors=True)
    model = sm.OLS(y[-1].to_numpy(), fit["design"].to_numpy(), missing="drop").fit()
    assert_allclose([fit["beta_unadjusted"][-1, 0], fit["se_unadjusted"][-1, 0]], [model.params[1], model.bse[1]])


def test_strong_batches_are_not_duplicates_and_a_copy_is():
    y, random = ddecon.simulate_cohort(60, 1000, factors=0), np.random.default_rng(0)
    batch = np.r_[np.arange(30) % 5, random.integers(2, 6, 30)]
    assert ddecon.fit(8 * random.normal(size=(1000, 6))[:, batch] + y + 8 * y["true_beta"] * y["x"], "x").sizes[
        "factor"
    ]
    y[:, 1] = y[:, 0].to_numpy()
    with pytest.raises(ddecon.InputError, match="'s01' and 's02'"):
        ddecon.fit(y, "x")


def test_features_with_few_values_do_not_take_over_the_factors():
    y, random = ddecon.simulate_cohort(40, 1500, factors=3, affected=0.8), np.random.default_rng(0)
    sparse = y.where(random.random(y.shape) < np.where(np.arange(1500) % 3, 1, 0.16)[:, None])
    fit, complete = ddecon.fit(sparse, "x"), ddecon.fit(y, "x")
    assert fit.sizes["factor"] == 3
    assert subspace_angles(fit["factors"], complete["factors"]).max() < 0.15


def test_a_large_study_finds_nothing_in_unequal_depth():
    y = ddecon.simulate_cohort(400, 3000, factors=0, counts=True, case_depth=0.2)
    assert discoveries(ddecon.fit(y, "x")["padj"].to_numpy()[:, 0], y["true_beta"].to_numpy() != 0)["fdr"] < 0.08


@pytest.mark.parametrize("levels", [2, 3])
def test_effects_that_run_one_way_do_not_shift_the_other_counts(levels):
    random, group = np.random.default_rng(0), np.arange(150) % levels
    effects = np.abs(random.normal(0, 1.5, 3000)) * (random.random(3000) < 0.1)
    log_means = random.normal(4, 1.5, (3000, 1)) + np.outer(effects, group == 1) + random.normal(0, 0.3, (3000, 150))
    y = xr.DataArray(random.poisson(np.exp(log_means)), {"group": ("sample", group)}, ("feature", "sample"))
    fit = ddecon.fit(y, "C(group)")
    assert np.abs(fit["t"][effects == 0].mean("feature")).max() < 0.1
    assert discoveries(fit["F_padj" if levels > 2 else "padj"].to_numpy().ravel(), effects > 0)["fdr"] < 0.08
    assert_allclose(fit["beta"][effects > 0.5, 0].mean(), effects[effects > 0.5].mean() / np.log(2), rtol=0.05)


def test_an_error_in_the_library_sizes_is_not_put_down_to_the_factors():
    y = ddecon.simulate_cohort(400, 3000, factors=6, fading=0.8, affected=1, confounding=0.5, responding=0, counts=True)
    random = np.random.default_rng(0)
    effects = np.abs(random.normal(0, 1.5, 3000)) * (random.random(3000) < 0.1)
    fit = ddecon.fit(y + random.poisson(y.to_numpy() * np.expm1(np.outer(effects, y["x"]))), "x")
    assert fit["effect"].item() == "direct"
    assert discoveries(fit["padj"].to_numpy()[:, 0], effects > 0)["fdr"] < 0.08
