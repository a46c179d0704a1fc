"""The Python interface: what `y` may be, and the results as tables."""

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import ddecon
from ddecon.factors.methylation import beta_differences
from ddecon.io.store import write_result
from tests.factors.helpers import cohort

Y = cohort()
FRAME = Y.to_pandas()
SAMPLES = pd.DataFrame({name: Y[name].to_pandas() for name in ("x", "age", "stage")})[::-1]
FIT = ddecon.fit(Y, "x", "age", n_factors=2)


def as_anndata():
    return anndata.AnnData(FRAME.T, obs=SAMPLES.loc[FRAME.columns])


@pytest.mark.parametrize("form", ["frame", "turned frame", "array", "anndata", "path"])
def test_every_form_of_a_matrix_gives_the_same(form, tmp_path):
    FRAME.to_csv(tmp_path / "y.csv")
    forms = {"frame": FRAME, "turned frame": FRAME.T, "array": Y.reset_coords(drop=True), "path": tmp_path / "y.csv"}
    y, samples = (as_anndata(), None) if form == "anndata" else (forms[form], SAMPLES)
    assert_allclose(ddecon.fit(y, "x", "age", n_factors=2, samples=samples)["pvalue"], FIT["pvalue"], rtol=1e-7)
    assert_allclose(ddecon.adjust(y, FIT), ddecon.adjust(Y, FIT), atol=1e-9)
    assert_allclose(ddecon.score(y, FIT), ddecon.score(Y, FIT), atol=1e-9)
    assert ddecon.count_factors(y, "x", samples=samples)["permutation"] == 2


def test_the_column_numbers_of_a_frame_are_not_ids():
    fit = ddecon.fit(pd.DataFrame(Y.values), method="pca", n_factors=2)
    assert ddecon.adjust(pd.DataFrame(Y.values), fit).shape == Y.shape
    with pytest.raises(ddecon.InputError, match="no sample IDs"):
        ddecon.adjust(pd.DataFrame(Y.values[:, 10:20]), fit)


def test_top_table_is_sorted_and_puts_untested_features_last(tmp_path):
    y = Y.copy()
    y[0] = 1
    fit = ddecon.fit(y, "stage", n_factors=2)
    table = ddecon.top_table(fit)
    assert len(table) == 800 and table["pvalue"].dropna().is_monotonic_increasing
    assert table["status"][-2:].tolist() == ["constant"] * 2
    write_result(fit, tmp_path / "fit.zarr")
    best = ddecon.top_table(tmp_path, "stage[T.late]", n=3)
    assert best["pvalue"].tolist() == np.sort(fit["pvalue"].sel(term="stage[T.late]"))[:3].tolist()
    with pytest.raises(ddecon.InputError, match="Unknown term 'stage'"):
        ddecon.top_table(fit, "stage")


def test_a_fit_leads_to_its_table():
    assert "top_table" in repr(FIT).splitlines()[0] and "top_table" in FIT._repr_html_()
    assert len(FIT.to_dataframe()) == len(Y)


def test_results_go_into_an_anndata_by_id(tmp_path):
    adata = as_anndata()[::-1, ::-1].copy()
    ddecon.annotate(adata, ddecon.fit(Y[5:, 3:], "stage", n_factors=2), "stage")
    ddecon.annotate(adata, FIT)
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert_allclose(adata.var["ddecon_padj"], FIT["padj"][::-1, 0])
    assert_allclose(adata.obsm["X_ddecon"], FIT["factors"][::-1])
    assert adata.var["stage_beta_stage[T.late]"].isna().sum() == 5
    assert np.isnan(adata.obsm["X_stage"][-3:]).all()


def test_methylation_effects_are_also_differences_in_beta_value():
    random = np.random.default_rng(0)
    level = np.repeat([0, 1, 2], [10, 15, 23])
    truth = random.uniform(0.05, 0.95, (400, 3))
    noisy = 1 / (1 + (1 / truth[:, level] - 1) * np.exp(random.normal(0, 0.01, Y.shape)))
    y = Y.copy(data=noisy).assign_coords(group=("sample", np.array(["a", "b", "c"], object)[level]))
    fit = ddecon.fit(y, "group", method="none", transform="logit", contrasts={"c-b": "c - b"})
    expected = truth[:, [1, 2, 2]] - truth[:, [0, 0, 1]]
    assert_allclose(fit["delta_beta"], expected, atol=0.01)
    assert "delta_beta" in ddecon.top_table(fit)


def test_a_measurement_gets_the_change_over_one_unit_around_its_mean():
    ages = np.array([[40.0], [60.0]])
    assert_allclose(beta_differences(np.zeros(1), np.array([[2.0]]), ages), [[2 / 3 - 1 / 3]])


ODD = {
    "string with NA": lambda: Y.assign_coords(g=("sample", pd.array([None, *"ab" * 23, "a"], "string"))),
    "integer with NA": lambda: Y.assign_coords(g=("sample", pd.array([None, *range(47)], "Int64"))),
    "boolean with NA": lambda: Y.assign_coords(g=("sample", pd.array([None, *[True, False] * 23, True], "boolean"))),
    "cut": lambda: Y.assign_coords(g=("sample", pd.cut(Y["age"].values, [0, 50, 100]))),
    "MultiIndex": lambda: xr.DataArray(
        Y.values,
        xr.Coordinates.from_pandas_multiindex(
            pd.MultiIndex.from_product([["a", "b"], range(24)], names=["g", "i"]), "sample"
        ),
        Y.dims,
    ),
}


@pytest.mark.parametrize("kind", ODD)
def test_pandas_types_work_as_covariates(kind, tmp_path):
    y = ODD[kind]()
    fit = ddecon.fit(y, "g", n_factors=1)
    assert fit.sizes["sample"] == 48 - ("NA" in kind)
    write_result(fit, tmp_path / "fit.zarr")
    assert ddecon.adjust(y, tmp_path).notnull().all()
    assert ddecon.make_report(fit, y).html()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ddecon.fit(Y, Y["x"]), "names of covariates"),
        (lambda: ddecon.fit(Y.values, "x"), "not ndarray"),
        (lambda: ddecon.adjust(Y, "no-such-results"), "no-such-results"),
        (lambda: ddecon.adjust(FIT, Y), "Expected"),
    ],
)
def test_slips_get_a_message(call, message):
    with pytest.raises(ddecon.InputError, match=message):
        call()


@pytest.mark.parametrize("unit", [1e-155, 1e140])
def test_extreme_units_give_the_result_or_a_message(unit):
    try:
        fit = ddecon.fit(Y * unit, "x", "age", n_factors=2)
    except ddecon.InputError as error:
        assert "Multiply" in str(error)
    else:
        assert_allclose(fit["t"], FIT["t"], rtol=1e-5)
