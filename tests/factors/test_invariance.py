"""What must not matter."""

from functools import cache

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ddecon
from ddecon.engine.context import using
from ddecon.options.methods import METHODS
from tests.factors.helpers import assert_same, cohort

Y = cohort()
methods = st.sampled_from(sorted(METHODS))


def run(y, method, adjust="age + stage", **options):
    controls = Y["feature"][Y["true_beta"] == 0][:100].to_numpy() if method == "ruv4" else None
    return ddecon.fit(y, "x", adjust, method=method, controls=controls, **options)


@cache
def expected(method):
    return run(Y, method)


@given(methods, st.integers(40, 400), st.integers(10, 48), st.booleans())
def test_chunks_and_dimension_order(method, rows, columns, flip):
    y = Y.chunk(feature=rows, sample=columns)
    assert_same(run(y.T if flip else y, method), expected(method))


@given(methods, st.floats(-6, 6), st.sampled_from([0, 1e3, 1e6]))
def test_covariate_units_and_order(method, power, offset):
    y = Y.assign_coords(age=(Y["age"] + offset) * 10**power)
    assert_same(run(y, method, "stage + age"), expected(method))


@given(methods, st.floats(-4, 4))
def test_primary_units(method, power):
    fit = run(Y.assign_coords(x=Y["x"] * 10**power), method)
    assert_same(fit, expected(method), ("t", "pvalue", "factors"))


@pytest.mark.parametrize("method", sorted(METHODS))
def test_order_of_samples_and_features(method):
    random = np.random.default_rng(1)
    shuffled = Y[random.permutation(400), random.permutation(48)]
    controls = Y["feature"][Y["true_beta"] == 0][:100].to_numpy() if method == "ruv4" else None
    fit = ddecon.fit(shuffled, "x", "age + stage", method=method, n_factors=2, controls=controls)
    assert_same(fit.sel(feature=Y["feature"], sample=Y["sample"]), run(Y, method, n_factors=2))


@pytest.mark.parametrize("svd", ["gram", "tsqr", "randomized"])
def test_workers_threads_and_memory(svd, request):
    y = cohort(60, 9000)
    with dask.config.set(num_workers=1):
        alone = run(y, "robust", svd=svd)
    with dask.config.set(num_workers=3), using(memory=385_000_000):
        assert_same(run(y, "robust", svd=svd), alone)
    request.getfixturevalue("client")
    distributed = run(y, "robust", svd=svd)
    assert_same(distributed, alone)
    assert_same(distributed, alone, ["spectrum_null"], 1e-5)


@pytest.mark.parametrize("method", sorted(METHODS))
def test_solvers_agree(method):
    for svd in ("tsqr", "randomized"):
        assert_same(run(Y, method, svd=svd), expected(method))


@pytest.mark.parametrize("svd", ["gram", "tsqr", "randomized"])
def test_float32_agrees_to_its_precision(svd):
    y = (Y + 10).astype(np.float32)
    assert_same(run(y, "robust", svd=svd), run(y.astype(float), "robust"), tolerance=1e-3)


@pytest.mark.parametrize("method", ["robust", "dsva"])
def test_joint_test_ignores_the_reference_level(method):
    first, second = (ddecon.fit(Y, "stage", "x", method=method, reference={"stage": r}) for r in ("mid", "late"))
    assert_same(first, second, ("F", "F_pvalue", "factors"), 1e-4)


@pytest.mark.parametrize("method", sorted(METHODS))
def test_bad_rows_spoil_nothing(method):
    spoiled, bad = Y.copy(), [0, 7, 8, 150, 399]
    spoiled[0], spoiled[7, 3], spoiled[8], spoiled[150], spoiled[399, :2] = (3.1, np.inf, np.nan, 2 + Y["age"], -np.inf)
    controls = Y["feature"][200:300].to_numpy() if method == "ruv4" else None
    fit, clean = (
        ddecon.fit(y, "x", "age", method=method, controls=controls) for y in (spoiled, Y.drop_isel(feature=bad))
    )
    assert list(fit["status"][bad]) == ["constant", "infinite", "too_few_samples", "exact_fit", "infinite"]
    assert fit["pvalue"][bad].isnull().all()
    assert_same(fit.drop_isel(feature=bad), clean, ("beta", "se", "padj", "factors"))


def test_signs_of_factors_in_pairs_do_not_depend_on_rounding():
    y = cohort(80, 600, factors=4).assign_coords(patient=("sample", np.arange(80) % 40))
    fits = [ddecon.fit(y * scale, "x", "C(patient)", n_factors=4) for scale in (1, 3, 0.7, 11)]
    for fit in fits[1:]:
        assert_same(fit, fits[0], ["factors"])


@pytest.mark.parametrize("method", sorted(METHODS))
def test_few_features_give_what_the_samples_gram_matrix_gives(method):
    y = cohort(450, 200, factors=3, affected=1, quality=0.3, missing=0.01)
    y[5] = 1
    controls = y["true_beta"].to_numpy() == 0 if method == "ruv4" else None
    few, usual = (ddecon.fit(y, "x", "age", method=method, controls=controls, svd=svd) for svd in ("auto", "gram"))
    assert_same(few, usual)
    assert_same(few, usual, ["spectrum", "spectrum_null"], 1e-4)


@pytest.mark.parametrize(("adjust", "repeats"), [("(1|donor)", 3), ("C(block)", 1)])
def test_few_features_with_grouped_samples(adjust, repeats, client):
    y = ddecon.simulate_cohort(450, 200, repeats=repeats, affected=1)
    y = y.assign_coords(block=("sample", np.arange(450) % 50))
    assert_same(ddecon.fit(y, "x", adjust), ddecon.fit(y, "x", adjust, svd="gram"))
