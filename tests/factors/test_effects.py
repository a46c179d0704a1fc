"""Direct and total effects, and the choice between them."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose

import ddecon
from ddecon.factors.result import results_table
from ddecon.factors.stored import checked_fit
from ddecon.simulate.truth import discoveries
from tests.factors.helpers import cohort, study


def hits(fit, name="padj"):
    return fit[name].to_numpy()[:, -1] < 0.05


def uneven_response(pairs, seed=0):
    """Each patient responds with a strength of their own, in the first 200 features."""
    random = np.random.default_rng(seed)
    x, patient = np.tile([0.0, 1], pairs), np.arange(pairs).repeat(2)
    beta = np.where(np.arange(1500) < 200, random.choice([-2, 2], 1500), 0)
    response = x * random.permutation(np.linspace(0.3, 1.7, pairs))[patient]
    noise = random.normal(0, 0.5, (1500, 2 * pairs)) + random.normal(size=(1500, pairs))[:, patient]
    coords = {"x": ("sample", x), "patient": ("sample", patient), "true_beta": ("feature", beta)}
    return xr.DataArray(np.outer(beta, response) + noise, coords, ("feature", "sample"))


@pytest.mark.parametrize("pairs", [7, 14, 30])
def test_an_uneven_response_is_kept_at_its_full_size(pairs):
    y = uneven_response(pairs)
    fit = ddecon.fit(y, "x", "C(patient)")
    assert fit["effect"].item() == "total"
    assert hits(fit)[:200].mean() > 0.9 and hits(fit)[200:].sum() < 25 and hits(fit, "padj_direct").sum() < 20
    assert np.mean(fit["beta"][:200, 0] / y["true_beta"][:200]) == pytest.approx(1, abs=0.05)
    assert fit["mediated"].sum() > 0.7 and not fit["removed"].any()
    assert ddecon.sweep(y, "x", "C(patient)", counts=[fit.sizes["factor"]])["hits"].item() == hits(fit).sum()


@pytest.mark.parametrize("samples", [50, 120])
@pytest.mark.parametrize("agreement", [0.8, 0.9])
def test_a_hidden_batch_is_removed_however_strong(samples, agreement):
    random, rates = np.random.default_rng(0), []
    for seed in range(4):
        y = ddecon.simulate_cohort(samples, 3000, confounding=0, seed=seed)
        batch = np.where(random.permutation(samples) < agreement * samples, y["x"], 1 - y["x"])
        fit = ddecon.fit(y + np.outer(random.normal(0, 2, 3000), batch), "x")
        assert fit["effect"].item() == "direct"
        rates.append(discoveries(fit["padj"].to_numpy()[:, 0], y["true_beta"].to_numpy() != 0)["fdr"])
    assert np.mean(rates) <= 0.07


def test_small_studies_count_their_factors_and_keep_their_fdr():
    counts, rates = [], []
    for seed in range(30):
        y = ddecon.simulate_cohort(12, 3000, factors=4, affected=0.6, overlap=False, seed=seed)
        fit, truth = ddecon.fit(y, "x"), y["true_beta"].to_numpy() != 0
        counts.append(fit.sizes["factor"])
        rates.append([discoveries(fit[name].to_numpy()[:, 0], truth)["fdr"] for name in ("padj_direct", "padj")])
    assert np.mean(counts) > 3.7
    assert np.all(np.mean(rates, axis=0) <= [0.06, 0.11])


@pytest.mark.parametrize("effect", ["direct", "total"])
def test_the_plain_columns_repeat_the_effect_asked_for(effect):
    fit = ddecon.fit(cohort(), "stage + x", effect=effect)
    assert set(fit["effect"].to_numpy()) == {effect}
    for name in ("beta", "se", "pvalue", "padj", "F_pvalue"):
        assert_allclose(fit[name], fit[f"{name}_{effect}"])
    assert ddecon.fit(uneven_response(7), "x", "C(patient)", method="dsva")["effect"].item() == "direct"


@pytest.mark.parametrize("missing", [0, 0.1])
def test_each_effect_is_a_refit_on_its_own_factors(missing):
    y = cohort(60, 600, factors=4, missing=missing)
    fit = ddecon.fit(y, "x", "age", n_factors=4, moderate=False, keep_factors=["SV2"])
    assert list(fit["in_direct"]) == [True, False, True, True] and not fit["in_total"][1]
    for effect, chosen in (("direct", fit["in_direct"]), ("total", fit["in_total"]), ("unadjusted", [])):
        columns = np.hstack([fit["design"], fit["factors"][:, np.flatnonzero(chosen)]])
        for feature in (3, 300):
            model = sm.OLS(y[feature].to_numpy(), columns, missing="drop").fit()
            assert fit[f"beta_{effect}"][feature, 0] == pytest.approx(model.params[2])
            # The uncertainty of the correction adds a little, and the variance of other factors never goes.
            assert 1 - 1e-9 <= fit[f"se_{effect}"][feature, 0] / model.bse[2] < 1.15
    with pytest.raises(ddecon.InputError, match="SV1 to SV4"):
        ddecon.fit(y, "x", n_factors=4, keep_factors="SV9")


def test_the_total_effect_adjusts_for_unrelated_factors_only():
    y = ddecon.simulate_cohort(200, 2000, factors=1, confounding=0, affected=0.8)
    fit = ddecon.fit(y, "x", effect="total")
    assert fit["in_total"].all() and fit["se"].mean() < 0.85 * fit["se_unadjusted"].mean()
    assert not ddecon.fit(ddecon.simulate_cohort(200, 2000, factors=1), "x")["in_total"].any()
    assert not ddecon.fit(y, "x", method="residual-pca")["in_total"].any()


def test_the_evidence_is_what_a_regression_of_the_term_gives():
    fit = ddecon.fit(cohort(80, 1000, factors=3, quality=0.3), "x", "age")
    x, known = fit["design"].to_numpy()[:, 2], fit["design"].to_numpy()[:, :2]
    full, reduced = sm.OLS(x, np.hstack([known, fit["factors"]])).fit(), sm.OLS(x, known).fit()
    assert fit["factor_r2"].item() == pytest.approx(1 - full.ssr / reduced.ssr)
    assert fit["factor_pvalue"].item() == pytest.approx(full.compare_f_test(reduced)[1])


@pytest.mark.parametrize("settings", [{}, {"quality": 0.4}, {"counts": True, "quality": 0.3}])
def test_without_the_factors_is_the_same_test_with_none(settings):
    y = ddecon.simulate_cohort(60, 1500, **settings)
    assert_allclose(ddecon.fit(y, "x")["pvalue_unadjusted"], ddecon.fit(y, "x", n_factors=0)["pvalue"], rtol=1e-6)


def test_intervals_are_those_of_the_test():
    y = cohort()
    fit = ddecon.fit(y, "x", method="none")
    expected = sm.OLS(y[7].to_numpy(), fit["design"].to_numpy()).fit().conf_int()[1]
    row = results_table(fit).iloc[7]
    assert_allclose([row["ci_low"], row["ci_high"], row["mean"]], [*expected, y[7].mean()])


@pytest.mark.parametrize("method", ["irw", "twostep"])
def test_sva_on_counts_is_moderated(method):
    y = ddecon.simulate_cohort(8, 600, counts=True)
    assert ddecon.fit(y, "x", method=method).attrs["moderated"]
    assert not ddecon.fit(np.log2(y + 1), "x", method=method).attrs["moderated"]


def test_a_fit_of_the_first_release_gains_both_effects():
    old = ddecon.open_result(Path(__file__).parents[1] / "report/format1/fit.zarr")
    fit = checked_fit(old)
    assert_allclose(fit["beta_direct"], old["beta"])
    assert_allclose(fit["beta_total"], old["beta_unadjusted"])
    assert set(results_table(fit)["effect"]) == {"direct"} and fit["removed"].all()


@pytest.mark.parametrize(
    ("name", "primary", "adjust", "markers"),
    [
        ("brca", "tumour", None, ["PLK1", "CDK1", "CCNB1"]),
        ("brca", "tumour", "patient", ["PLK1", "CDK1", "CCNB1"]),
        ("bladder", "I(cancer == 'Cancer')", None, []),
        ("prostate", "prepost", "patient", ["ENSG00000142515"]),
    ],
)
def test_real_studies_keep_their_biology(shared, name, primary, adjust, markers):
    y = study(shared, name)
    fit, plain = ddecon.fit(y, primary, adjust), ddecon.fit(y, primary, adjust, method="none", moderate=True)
    agreeing = hits(fit) & (fit["beta"] * plain["beta"] > 0).to_numpy()[:, -1]
    assert agreeing[hits(plain)].mean() >= 0.8
    assert np.all(fit["beta"].sel(feature=markers) / plain["beta"].sel(feature=markers) >= 0.8)


@pytest.mark.parametrize(("name", "primary"), [("airway", "dex"), ("bottomly", "strain")])
def test_real_batches_are_still_removed(shared, name, primary):
    fit = ddecon.fit(study(shared, name), primary)
    assert fit["effect"].item() == "direct" and hits(fit).sum() > 1.3 * hits(fit, "padj_unadjusted").sum()
