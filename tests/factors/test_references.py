"""Against the authors' R packages."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

import ddecon
from tests.factors.helpers import study
from tests.oracles import inputs

SOLVERS = ["gram", "tsqr", "randomized"]


def table(shared, name):
    return pd.read_csv(shared / "reference" / name, sep="\t", index_col=0)


@pytest.fixture(scope="module")
def example(shared):
    return study(shared, "dsva_example")


@pytest.fixture(scope="module")
def bladder(shared):
    return study(shared, "bladder")


@pytest.mark.parametrize("svd", SOLVERS)
def test_dsva_on_its_own_example(shared, example, svd):
    fit = ddecon.fit(example, "x", method="dsva", svd=svd)
    expected = table(shared, "dsva/example_tests.tsv.gz")
    assert (fit.attrs["svd"], fit.sizes["factor"]) == (svd, 2)
    for name in expected:
        assert_allclose(fit[name].sel(term="x"), expected[name], rtol=0, atol=1e-8)
    factors = table(shared, "dsva/example_factors.tsv")
    assert subspace_angles(fit["factors"], factors - factors.mean()).max() < 1e-8


@pytest.mark.parametrize("svd", SOLVERS)
def test_dsva_on_bladder(shared, bladder, svd):
    fit = ddecon.fit(bladder, "cancer", reference={"cancer": "Normal"}, method="dsva", svd=svd)
    assert fit.sizes["factor"] == 9
    for column, expected in table(shared, "dsva/bladder_tests.tsv.gz").items():
        name, level = column.split("_")
        assert_allclose(fit[name].sel(term=f"cancer[T.{level}]"), expected, rtol=0, atol=1e-8)


def test_ruv4(shared):
    controls = (shared / "data/gender/controls.txt").read_text().split()
    fit = ddecon.fit(study(shared, "gender"), "sex", method="ruv4", n_factors=5, controls=controls)
    for name, expected in table(shared, "ruv4/gender_tests.tsv").items():
        assert_allclose(fit[name][:, 0], expected, rtol=0, atol=1e-8)


def test_leapp(shared, example):
    fit = ddecon.fit(example[:1500], "x", method="leapp", n_factors=2)
    expected = table(shared, "leapp/example1500_tests.tsv")["pvalue"]
    logs = np.log(np.array([fit["pvalue"][:, 0], expected]).clip(min=1e-300))
    assert np.corrcoef(logs)[0, 1] > 0.99
    assert np.median(logs[0] / logs[1]) == pytest.approx(1, abs=0.03)


@pytest.fixture(params=inputs.SEEDS)
def frozen(request):
    return inputs.cohort(request.param), json.loads((inputs.HERE / f"sva_{request.param}.json").read_text())


@pytest.mark.parametrize("svd", ["gram", "randomized"])
@pytest.mark.parametrize("method", ["irw", "twostep"])
def test_sva_factors_within_a_degree(frozen, method, svd):
    y, expected = frozen
    fit = ddecon.fit(y, "x", "age", method=method, n_factors=3, svd=svd)
    assert np.degrees(subspace_angles(fit["factors"], np.reshape(expected[method], (3, -1)).T)).max() < 1


def test_counts_agree_with_num_sv(frozen):
    y, expected = frozen
    counts = ddecon.count_factors(y, "x", "age", method="dsva")
    assert [counts["permutation"], counts["leek"]] == expected["permutation"] + expected["leek"]


def test_moderation_agrees_with_limma(frozen):
    y, expected = frozen
    fit = ddecon.fit(y, "x", "age", method="none", moderate=True)
    assert_allclose(fit["pvalue"][:50, 0], expected["moderated_p"], rtol=1e-7)
