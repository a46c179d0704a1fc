import numpy as np
import pytest
from numpy.testing import assert_allclose

import ddecon
from tests.factors.helpers import cohort

Y = cohort()
FIT = ddecon.fit(Y, "x", "age", method="dsva")


@pytest.mark.parametrize("y", [Y, Y.T, Y.chunk(feature=70, sample=20)])
def test_adjust_is_lazy_and_leaves_the_effects(y):
    clean = ddecon.adjust(y, FIT)
    assert clean.chunks and clean.dims == y.dims
    assert_allclose(clean.transpose(*Y.dims), Y - FIT["loadings"].to_numpy() @ FIT["factors"].to_numpy().T)
    assert_allclose(ddecon.fit(clean, "x", "age", method="none")["beta"], FIT["beta"], atol=1e-10)


def test_adjust_matches_by_id_and_keeps_bad_rows():
    assert_allclose(ddecon.adjust(Y[::-2, ::-3], FIT), ddecon.adjust(Y, FIT)[::-2, ::-3])
    y = Y.copy()
    y[0], y[1, 0] = 5, np.nan
    clean = ddecon.adjust(y, ddecon.fit(y, "x")).compute()
    assert (clean[0] == 5).all() and clean.isnull().sum() == 1
    with pytest.raises(ddecon.InputError, match="share no feature"):
        ddecon.adjust(Y.assign_coords(feature=np.arange(400)), FIT)


def test_adjust_applies_the_transform_once():
    counts = np.round(2 ** (Y / 4 + 7))
    fit = ddecon.fit(counts, "x")
    clean = ddecon.adjust(counts, fit)
    assert clean.attrs["transform"] == "logcpm"
    assert_allclose(clean.mean("sample"), fit["mean"])
    assert_allclose(ddecon.fit(clean, "x", method="none")["beta"], fit["beta"], atol=1e-9)


def test_scores_of_pca_reproduce_its_factors():
    fit = ddecon.fit(Y, method="pca", n_factors=3)
    assert_allclose(ddecon.score(Y, fit), fit["factors"], atol=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_scores_of_new_samples_recover_their_factors_without_labels(gaps, tmp_path):
    y = cohort(200, 3000, rho=0.7, responding=0.3)
    fit, new = ddecon.fit(y[:, ::2], "x"), y[:, 1::2]
    unlabelled = new.reset_coords(drop=True).where(np.random.default_rng(0).random(new.shape) >= gaps)
    trained = np.c_[np.ones(100), fit["factors"]]
    predicted = (
        np.c_[np.ones(100), ddecon.score(unlabelled[::-1], fit)] @ np.linalg.lstsq(trained, y["z1"].values[::2])[0]
    )
    assert np.std(predicted - new["z1"]) < 0.08
    assert ddecon.adjust(unlabelled, fit).shape == new.shape
