import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from statsmodels.stats.multitest import multipletests

import ddecon
from ddecon.engine.context import using
from ddecon.factors.result import VARIABLES, results_table
from tests.factors.helpers import assert_same, cohort, refit

Y = cohort()


def with_gaps(y, share=0.1):
    return y.where(np.random.default_rng(2).random(y.shape) > share)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("method", ["dsva", "irw", "twostep", "pca", "residual-pca", "none"])
def test_equals_a_refit_on_the_design_and_the_factors(method, gaps):
    y = with_gaps(Y) if gaps else Y
    fit = ddecon.fit(y, "stage", "age + x", method=method, n_factors=2, contrasts={"gap": "late - mid"})
    assert list(fit["term"]) == ["stage[T.late]", "stage[T.mid]", "gap"]
    for feature in (0, 11, 399):
        model, own = refit(y, fit, feature), fit.isel(feature=feature)
        rows = np.eye(len(model.params))[3:5]
        tests = model.t_test(np.vstack([rows, rows[0] - rows[1]]))
        assert_allclose([own["beta"], own["se"], own["pvalue"]], [tests.effect, tests.sd, tests.pvalue], rtol=1e-8)
        assert own["F_pvalue"].item() == pytest.approx(model.f_test(rows).pvalue, rel=1e-8)
        assert (own["n"], own["df"]) == (model.nobs, model.df_resid)
        assert_allclose(own["loadings"], model.params[5:], atol=1e-9)


def test_robust_effects_are_those_of_a_refit_and_padj_is_bh():
    fit = ddecon.fit(Y, "x", "age")
    assert fit["beta"][5, 0].item() == pytest.approx(refit(Y, fit, 5).params[2])
    assert_allclose(fit["padj"][:, 0], multipletests(fit["pvalue"][:, 0], method="fdr_bh")[1])
    assert_allclose([fit["factors"].mean("sample") + 1, fit["factors"].std("sample", ddof=1)], 1)
    assert set(fit.data_vars) <= set(VARIABLES)


def test_a_level_with_no_observation():
    y = Y.copy()
    y[0, (Y["stage"] == "mid").to_numpy()] = np.nan
    adjusted = ddecon.fit(y, "x", "stage", method="none").isel(feature=0, term=0)
    without = ddecon.fit(y[:, Y["stage"] != "mid"], "x", "stage", method="none").isel(feature=0, term=0)
    assert adjusted["pvalue"].item() == pytest.approx(without["pvalue"].item())
    tested = ddecon.fit(y, "stage").isel(feature=0)
    assert tested["status"] == "not_estimable"
    assert list(tested["pvalue"].isnull()) == [False, True]


def test_a_sample_with_many_gaps_keeps_its_scores():
    y = cohort(60, 3000, affected=0.6)
    gappy = y.copy()
    gappy[::2, 0] = np.nan
    full, partial = (ddecon.fit(matrix, "x", n_factors=2)["factors"] for matrix in (y, gappy))
    assert_allclose(partial[0], full[0], atol=0.12)


def test_pca_needs_no_primary_and_is_pca():
    fit = ddecon.fit(Y, method="pca", n_factors=3)
    expected = np.linalg.svd((Y - Y.mean("sample")).values, full_matrices=False)[2][:3]
    assert_allclose(np.abs(expected @ fit["factors"].to_numpy()) / np.sqrt(47), np.eye(3), atol=1e-9)
    assert fit.sizes["term"] == len(results_table(fit)) == 0


@pytest.mark.parametrize("method", ["robust", "dsva", "leapp", "irw", "twostep", "pca"])
def test_no_factors_is_a_normal_result(method):
    fit = ddecon.fit(cohort(factors=0, seed=3), "x", method=method)
    assert fit["factors"].shape == (48, 0)
    assert fit["pvalue"].notnull().all()


@pytest.mark.parametrize("shape", [(1, 10), (2, 10), (3, 4), (5, 300), (30, 5)])
def test_tiny_matrices(shape):
    values = np.random.default_rng(0).normal(size=shape)
    y = xr.DataArray(values, {"x": ("sample", np.arange(shape[1]) % 2)}, ("feature", "sample"))
    for method in ("robust", "dsva", "leapp", "irw", "twostep"):
        assert ddecon.fit(y, "x", method=method)["pvalue"].notnull().all()
    assert (ddecon.count_factors(y, "x") <= max(0, min(shape) - 2)).all()


def test_a_missing_covariate_drops_the_sample(caplog):
    y = Y.assign_coords(age=Y["age"].where(np.arange(48) != 4))
    for matrix in (y, y.chunk(feature=100)):
        assert_same(ddecon.fit(matrix, "x", "age"), ddecon.fit(Y.drop_isel(sample=4), "x", "age"))
    assert "Left out 1 sample with no value for 'age': 's05'" in caplog.text


def test_covariates_named_like_results_and_repeated_features():
    y = Y.rename(x="status").assign_coords(feature=["same"] * 400, n=("feature", np.arange(400)))
    table = results_table(ddecon.fit(y, "status"))
    assert (table["term"] == "status").all() and (table["status"] == "ok").all()
    assert list(table["feature_n"]) == list(range(400))


def test_auto_leaves_the_gram_matrix_where_it_would_lose_digits():
    y = Y + 1e5 * np.outer(np.random.default_rng(0).normal(size=400), Y["age"] - 50) / 10
    fit = ddecon.fit(y, "x", method="residual-pca", n_factors=3)
    design = fit["design"].to_numpy()
    residuals = y.to_numpy() - y.to_numpy() @ design @ np.linalg.pinv(design)
    assert fit.attrs["svd"] == "tsqr"
    assert subspace_angles(fit["factors"], np.linalg.svd(residuals)[2][:3].T).max() < 1e-8


def test_auto_iterates_where_that_is_quicker_and_just_as_accurate():
    y = cohort(700, 3000)
    fit = ddecon.fit(y, "x", method="dsva", n_factors=2)
    assert fit.attrs["svd"] == "randomized"
    assert_same(fit, ddecon.fit(y, "x", method="dsva", n_factors=2, svd="gram"), tolerance=1e-8)
    assert ddecon.fit(y, "x", method="dsva", n_factors=4).attrs["svd"] == "gram"


def test_a_small_budget_counts_without_the_gram_matrix():
    y = cohort(1200, 1500, factors=3)
    with using(memory=480_000_000):
        fit = ddecon.fit(y, "x")
    assert (fit.attrs["svd"], fit.sizes["factor"]) == ("randomized", 3)


def test_an_impossible_job_is_refused_before_reading():
    def unreadable(block):
        raise AssertionError("read")

    lazy = cohort(2000, 100).chunk(feature=50)
    y = lazy.copy(data=lazy.data.map_blocks(unreadable, meta=np.empty((0, 0))))
    with using(memory=500_000_000), pytest.raises(ddecon.InputError, match=r"randomized.*give each worker \d"):
        ddecon.fit(y, "x", svd="gram")
    with using(memory=100_000_000), pytest.raises(ddecon.InputError, match="does not fit"):
        ddecon.fit(y, "x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_factors": 46}, "largest possible count is 45"),
        ({"n_factors": -1}, "whole number"),
        ({"n_factors": 2.5}, "whole number"),
        ({"n_factors": "many"}, "permutation"),
        ({"method": "sva"}, "robust, dsva"),
        ({"svd": "fast"}, "gram, tsqr"),
        ({"seed": -1}, "seed"),
        ({"primary": None}, "pca"),
        ({"method": "ruv4"}, "controls"),
        ({"controls": ["g001"]}, "ruv4"),
        ({"method": "ruv4", "controls": ["a", "b"]}, "None of the 2 controls.*400 features"),
        ({"method": "ruv4", "controls": ["g001"], "n_factors": 3}, "1 usable controls for 3 factors"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ddecon.InputError, match=message):
        ddecon.fit(Y, **{"primary": "x", **options})


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y.to_numpy(), "DataArray"),
        (Y.rename(feature="gene"), "dimensions"),
        (Y.assign_coords(sample=["a"] * 48), "Repeated: 'a'"),
        (Y * 0, "No feature can be tested: 400 constant"),
        (Y[:3], "largest possible count is 1"),
        (Y.copy(data=np.tile(Y[:2], (200, 1))), "rank 2"),
    ],
)
def test_bad_matrices(y, message):
    with pytest.raises(ddecon.InputError, match=message):
        ddecon.fit(y, "x", n_factors=3)
