"""`adjust` and `score`: what is removed, and that no value depends on what comes with it."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ddecon
from ddecon import InputError
from ddecon.engine.context import using
from tests.factors.helpers import cohort

Y = cohort()
FIT = ddecon.fit(Y, "x", "age", method="dsva")
LOGS = Y / 4 + np.random.default_rng(0).uniform(4, 10, (400, 1))
DEPTHS = np.random.default_rng(1).uniform(0.5, 2, 48)
INPUTS = {
    "none": LOGS,
    "log2": 2**LOGS,
    "logcpm": LOGS.copy(data=np.random.default_rng(2).poisson(2**LOGS * DEPTHS)),
    "logit": 1 / (1 + 2 ** (7 - LOGS)),
    "rank-normal": 2**LOGS,
}


@cache
def trained(transform):
    """A fit to the first 40 samples, and the cleaned matrix and the scores of all 48."""
    y = INPUTS[transform]
    fit = ddecon.fit(y[:, :40], "x", "age + stage", method="dsva", n_factors=2, transform=transform)
    return fit, ddecon.adjust(y, fit).compute(), ddecon.score(y, fit)


def subsets(size):
    return st.lists(st.integers(0, size - 1), min_size=1, max_size=size, unique=True)


def slopes(y, *columns):
    design = np.column_stack([np.ones(y.shape[1]), *columns])
    return np.linalg.lstsq(design, y.values.T)[0][1:]


@pytest.mark.parametrize("y", [Y, Y.T, Y.chunk(feature=70, sample=20)])
def test_adjust_is_lazy_and_leaves_only_the_primary_effect(y):
    clean = ddecon.adjust(y, FIT)
    assert clean.chunks and clean.dims == y.dims
    x, *others = slopes(clean.transpose(*Y.dims), Y["x"], Y["age"], FIT["factors"])
    assert_allclose(x, FIT["beta"][:, 0], atol=1e-10)
    assert_allclose(others, 0, atol=1e-10)
    assert_allclose(clean.mean("sample"), Y.mean("sample"))


def test_keep_leaves_a_covariate():
    assert_allclose(ddecon.adjust(Y, FIT, keep="age"), Y - FIT["loadings"].values @ FIT["factors"].values.T)
    with pytest.raises(InputError, match="'sex', which is not among"):
        ddecon.adjust(Y, FIT, keep=["age", "sex"])


def test_a_factor_that_the_fit_keeps_is_left_out_of_the_regression():
    fit = FIT.assign_coords(removed=("factor", [False, True]))
    columns = np.column_stack([Y["age"] - Y["age"].mean(), FIT["factors"][:, 1]])
    expected = Y - (columns @ slopes(Y, Y["x"], columns)[1:]).T
    assert_allclose(ddecon.adjust(Y, fit), expected, atol=1e-10)
    assert_allclose(ddecon.adjust(Y, FIT, keep="SV1"), expected, atol=1e-10)


@pytest.mark.parametrize("transform", INPUTS)
@given(rows=subsets(400))
def test_any_features_give_the_same_rows(transform, rows):
    fit, whole, _ = trained(transform)
    assert_allclose(ddecon.adjust(INPUTS[transform][rows, :40], fit), whole[rows, :40], atol=1e-9)


@pytest.mark.parametrize("transform", ["none", "log2", "logcpm", "logit"])
@given(columns=subsets(48) | st.integers(0, 47).map(lambda one: [one]))
def test_any_samples_give_the_same_values(transform, columns):
    fit, whole, scores = trained(transform)
    y = INPUTS[transform][::-1, columns]
    assert_allclose(ddecon.adjust(y, fit), whole[::-1, columns], atol=1e-8)
    assert_allclose(ddecon.score(y, fit), scores[columns], atol=1e-8)


@pytest.mark.parametrize(
    ("transform", "rows", "columns", "message"),
    [
        ("rank-normal", slice(None), slice(40, 48), "among the fit's own samples"),
        ("rank-normal", slice(None), slice(0, 9), "has only some"),
        ("none", slice(0, 50), slice(40, 48), "lacks 350 of the fit's features"),
    ],
)
def test_what_would_depend_on_its_company_is_refused(transform, rows, columns, message):
    with pytest.raises(InputError, match=message):
        ddecon.adjust(INPUTS[transform][rows, columns], trained(transform)[0])


def test_partial_takes_absent_features_as_missing():
    fit, new = trained("none")[0], LOGS[:, 40:]
    blanked = new.where(np.arange(400)[:, None] < 300)
    assert_allclose(ddecon.adjust(new[:300], fit, partial=True), ddecon.adjust(blanked, fit)[:300], atol=1e-9)


def test_a_few_features_are_scored_only_on_request():
    with pytest.raises(InputError, match="only 30 of the fit's features"):
        ddecon.score(Y[:30], FIT)
    assert np.corrcoef(ddecon.score(Y[:30], FIT, partial=True)[:, 0], FIT["factors"][:, 0])[0, 1] > 0.5


def test_bad_rows_stay_as_they_are():
    y = Y.copy()
    y[0], y[1, 0] = 5, np.nan
    clean = ddecon.adjust(y, ddecon.fit(y, "x")).compute()
    assert np.allclose(clean[0], 5) and clean.isnull().sum() == 1
    with pytest.raises(InputError, match="share no feature"):
        ddecon.adjust(Y.assign_coords(feature=np.arange(400)), FIT)


@pytest.mark.parametrize("columns", [slice(0, 40), slice(40, 48), slice(47, 48)])
def test_a_matrix_on_another_scale_is_brought_to_the_fit_or_refused(columns):
    with pytest.raises(InputError, match="not on the scale"):
        ddecon.score(INPUTS["logcpm"][:, columns], trained("none")[0])
    with pytest.raises(InputError, match="not on the scale"):
        ddecon.score(np.log2(INPUTS["logcpm"][:, columns] + 1), trained("logcpm")[0])
    fit, _, scores = trained("log2")
    assert_allclose(ddecon.score(np.log2(INPUTS["log2"][:, columns] + 1), fit), scores[columns], atol=1e-9)


def test_a_cleaned_matrix_whose_transform_was_undone_is_transformed_again():
    _, clean, _ = trained("log2")
    undone = (2**clean - 1).assign_attrs(clean.attrs)
    again = ddecon.fit(undone, "x", method="none", transform="log2")
    assert_allclose(again["mean"], clean.mean("sample"), atol=0.02)


def test_arrays_without_ids_are_matched_only_as_a_whole():
    bare = xr.DataArray(Y.values, {"x": ("sample", Y["x"].values)}, Y.dims)
    fit = ddecon.fit(bare, "x", method="dsva")
    assert_allclose(ddecon.adjust(bare, fit), Y - fit["loadings"].values @ fit["factors"].values.T)
    for other in bare[:, 5:15], bare[5:15], bare[:, ::-1], bare[::-1]:
        with pytest.raises(InputError, match="IDs"):
            ddecon.adjust(other, fit)
    assert_allclose(ddecon.score(bare[:, 5:15], fit), ddecon.score(bare, fit)[5:15])


def test_scores_of_pca_reproduce_its_factors():
    fit = ddecon.fit(Y, method="pca", n_factors=3)
    assert_allclose(ddecon.score(Y, fit), fit["factors"], atol=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_scores_of_new_samples_recover_their_factors_without_labels(gaps):
    y = cohort(200, 3000, rho=0.7, responding=0.3)
    fit, new = ddecon.fit(y[:, ::2], "x"), y[:, 1::2]
    unlabelled = new.reset_coords(drop=True).where(np.random.default_rng(0).random(new.shape) >= gaps)
    trained = np.c_[np.ones(100), fit["factors"]]
    predicted = (
        np.c_[np.ones(100), ddecon.score(unlabelled[::-1], fit)] @ np.linalg.lstsq(trained, y["z1"].values[::2])[0]
    )
    assert np.std(predicted - new["z1"]) < 0.08


@pytest.mark.parametrize("told", [True, False])
def test_new_samples_lose_their_batch_whether_or_not_it_is_given(told, caplog):
    y = cohort(150, 1000)
    shifts = np.random.default_rng(0).normal(0, 2, (1000, 3))
    batch = np.arange(150) % 3
    shifted = (y + shifts[:, batch]).assign_coords(batch=("sample", batch))
    fit = ddecon.fit(shifted[:, :120], "x", "C(batch) + age", method="dsva")
    clean = ddecon.adjust(shifted if told else shifted.drop_vars("batch"), fit)
    assert ("covariates are estimated" in caplog.text) != told
    left = slopes(clean[:, 120:], batch[120:] == 1)[0]
    assert abs(np.polyfit(shifts[:, 1], left, 1)[0]) < 0.05


def test_blind_cleaning_ignores_ids_and_covariates():
    fit, y = trained("logcpm")[0], INPUTS["logcpm"]
    renamed = y.reset_coords(drop=True).assign_coords(sample=y["sample"].values[::-1])
    assert_allclose(ddecon.adjust(renamed, fit, blind=True), ddecon.adjust(y, fit, blind=True))


def test_score_keeps_within_its_memory():
    y = cohort(400, 600)
    fit = ddecon.fit(y, method="pca", n_factors=150)
    holed = y.where(np.random.default_rng(0).random(y.shape) > 0.01)
    with using(memory=450_000_000):
        tracemalloc.start()
        scores = ddecon.score(holed, fit)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 400 * 150**2 * 8 / 2  # half of what every sample's own equations would take at once
    assert np.corrcoef(scores[:, 0], fit["factors"][:, 0])[0, 1] > 0.999


@pytest.mark.parametrize("transform", ["none", "logcpm"])
def test_a_fit_of_the_first_release_cleans_its_own_matrix(transform):
    y = INPUTS[transform]
    fit = ddecon.fit(y[:, :40], "x", "age", method="dsva", n_factors=2, transform=transform)
    old = fit.drop_vars(["coefficients", "sigma", "library_size", "reference_count"], errors="ignore")
    tested = (fit["status"] == "ok").values
    expected = ddecon.adjust(y[:, :40], fit)[tested]
    assert_allclose(ddecon.adjust(y[:, 39::-1], old)[tested, ::-1], expected, atol=0.1 if transform != "none" else 1e-9)
    for other in y[:, 40:], y[:, :9]:
        with pytest.raises(InputError, match="Fit again"):
            ddecon.adjust(other, old)


def test_one_sample_may_lack_its_axis():
    fit, clean, scores = trained("logcpm")
    for at in (3, 45):
        one = INPUTS["logcpm"].isel(sample=at)
        assert_allclose(ddecon.adjust(one, fit), clean[:, [at]])
        assert_allclose(ddecon.score(one, fit), scores[[at]])
        assert_allclose(ddecon.score(one.to_pandas().rename(one["sample"].item()), fit), scores[[at]])


def test_other_samples_under_the_same_ids_are_refused():
    fit, clean, _ = trained("none")
    others = LOGS[:, 40:].assign_coords(sample=LOGS["sample"][:8].values)
    for y in (others, clean[:, :40]):
        with pytest.raises(InputError, match="not the values that were fitted"):
            ddecon.adjust(y, fit)
    assert_allclose(ddecon.adjust(others, fit, blind=True), ddecon.adjust(LOGS[:, 40:], fit, blind=True))


def test_a_cleaned_matrix_is_logged_again_only_if_its_logarithm_was_undone():
    small = 2 ** (Y / 8 + 3)
    fit = ddecon.fit(small, "x", n_factors=1, transform="log2")
    clean = ddecon.adjust(small, fit)
    assert (2**clean).max() < 45
    for y in (clean, clean[:5, :20], 2**clean - 1):
        again = ddecon.fit(y, method="pca", n_factors=1, transform="log2")
        assert_allclose(again["mean"], clean[: len(y), : y.shape[1]].mean("sample"))


def test_a_sample_with_no_values_gets_no_scores_and_a_note(caplog):
    y = Y.copy()
    y[:, 2] = np.nan
    assert ddecon.score(y, FIT).isnull().any("factor").values.nonzero()[0].tolist() == [2]
    assert f"Too few values to be scored, and so all missing: '{Y['sample'].values[2]}'" in caplog.text


def test_keep_takes_a_sum_and_what_stays_anyway():
    fit, clean, _ = trained("none")
    assert_allclose(ddecon.adjust(LOGS, fit, keep="age + C(stage)"), ddecon.adjust(LOGS, fit, keep=["age", "stage"]))
    assert_allclose(ddecon.adjust(LOGS, fit, keep="x"), clean)
    with pytest.raises(InputError, match="keep names 'sex'"):
        ddecon.adjust(LOGS, fit, keep="age + sex")
