import logging
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ddecon
from ddecon.engine.context import using
from ddecon.io.chunks import StoredMatrix
from ddecon.io.store import write_matrix
from ddecon.options.methods import ESTIMATORS, METHODS
from ddecon.report.fit.evidence import Evidence
from tests.report.helpers import MARKUP, MATHS, charts, cohort, curve, mark, sound


@pytest.fixture(scope="module")
def fitted():
    y = cohort()
    return ddecon.fit(y, "x"), y


def test_it_has_every_figure_and_the_fits_own_numbers(fitted):
    fit, _ = fitted
    report = ddecon.make_report(*fitted)
    titles = ["Spectrum", "Hits against the count", "Before, by x", "After, by x", "After, by batch", "P-values"]
    assert {*titles, "QQ plot", "Volcano plot", "Effects against loadings"} < set(charts(report))
    hits, best = int((fit["padj"] < 0.05).sum()), fit["pvalue"][:, 0].idxmin().item()
    assert report.findings[0][0].startswith(f"x: {hits} hits for the direct effect")
    assert re.search("600 features .* 60 samples.* 2 hidden factors.* tracks batch", repr(report), re.DOTALL)
    assert best in sound(report).texts
    assert not report.attention


def test_associations_are_adjusted_partial_r2(fitted):
    fit, _ = fitted
    found = Evidence(fit).associations
    table = fit["factors"].to_pandas().assign(**{name: fit[name] for name in ("x", "batch", "age")})
    for name, small, large in (("x", "1", "x"), ("batch", "x", "x + C(batch)"), ("age", "x", "x + age")):
        for factor in fit.indexes["factor"]:
            without, full = (smf.ols(f"{factor} ~ {terms}", table).fit() for terms in (small, large))
            assert found.r2.loc[name, factor] == pytest.approx(max(0, 1 - full.mse_resid / without.mse_resid))


def test_without_the_factors_is_the_same_test_with_none():
    y = cohort(20, 600)
    report, plain = ddecon.make_report(ddecon.fit(y, "x", n_factors=2)), ddecon.fit(y, "x", n_factors=0)
    assert f"({int((plain['padj'] < 0.05).sum())} without the factors)" in repr(report)
    bars = mark(charts(report)["P-values"], "Without").get_data().values
    assert_allclose(bars, np.histogram(plain["pvalue"], 20, (0, 1))[0], atol=3)


@pytest.mark.parametrize("count", [1, 3])
def test_a_features_height_above_the_correction_is_its_effect(count):
    y = cohort(features=150)
    fit = ddecon.fit(y, "x", n_factors=count)
    chart = charts(ddecon.make_report(fit))["Effects against loadings"]
    (x0, y0), (x1, y1) = mark(chart, "Correction").get_xydata()
    across, up = mark(chart, "Up").get_data()
    heights = up - (y0 + (across - x0) * (y1 - y0) / (x1 - x0))
    assert np.abs(heights[:, None] - fit["beta"].to_numpy().T).min(axis=1).max() < 1e-8


def test_components_are_those_of_the_adjusted_matrix(fitted):
    fit, y = fitted
    for found, values in zip(Evidence(fit, y).components, (y, ddecon.adjust(y, fit)), strict=True):
        scaled = ((values - values.mean("sample")) / y.std("sample")).to_numpy()
        _, singular, vectors = np.linalg.svd(scaled, full_matrices=False)
        assert_allclose(found.shares, singular[:2] ** 2 / np.sum(singular**2), rtol=0.02)
        assert abs(np.corrcoef(found.scores[0], vectors[0])[0, 1]) > 0.9999


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gets_a_curve_through_its_own_hits(method):
    y = cohort(30, 300)
    controls = y["true_beta"].to_numpy() == 0 if method == "ruv4" else None
    count = 1 if method == "twostep" else 2  # whose second factor here would repeat its first
    fit = ddecon.fit(y, "x", "age", method=method, n_factors=count, controls=controls)
    report = ddecon.make_report(fit, y)
    assert f"ddecon {ddecon.__version__}" in report.methods
    assert ("Lee et al. 2017" in report.methods) == (method in ("robust", "dsva"))
    assert len(report.references) == len(re.findall(r" \d{4}[);]", report.methods.partition("was run with")[0]))
    if method != "none":
        assert Evidence(fit, y).swept["hits"].sel(n_factors=count) == int((fit["padj"] < 0.05).sum())


@pytest.mark.parametrize("count", ESTIMATORS)
def test_every_count_is_described(count):
    fit = ddecon.fit(cohort(30, 300), "x", n_factors=count)
    assert f"by the {count} count" in repr(ddecon.make_report(fit))
    labels = ddecon.plot.spectrum(fit, ax=Figure().add_subplot()).get_legend_handles_labels()[1]
    assert ("Permutation null" in labels) == (count == "permutation")


def test_no_factors_and_no_discoveries():
    y = cohort(factors=0, responding=0)
    report = ddecon.make_report(ddecon.fit(y, "x"), y)
    text = sound(report).text
    assert "no hidden factors" in text
    assert "x: 0 hits" in text
    assert "Before" not in text
    assert {"Spectrum", "Samples, by x", "P-values", "Volcano plot"} < set(charts(report))
    assert not report.attention


def test_factors_without_a_primary_variable_or_covariates():
    y = cohort().reset_coords(drop=True)
    report = ddecon.make_report(ddecon.fit(y, method="pca", n_factors=3), y)
    assert "sought factors" in sound(report).text
    assert set(charts(report)) == {"Before", "After"}


@pytest.mark.parametrize("shape", [(1, 6), (3, 4), (40, 4), (5, 200)])
def test_the_smallest_inputs(shape):
    y = ddecon.simulate_cohort(shape[1], shape[0])
    assert "Volcano plot" in sound(ddecon.make_report(ddecon.fit(y, "x"), y)).text


def test_what_was_left_out_and_why(caplog):
    y = cohort().copy()
    y[:3] = 1.0
    y[5:200, :4] = np.nan
    y = y.assign_coords(age=y["age"].where(np.arange(60) != 7, -9))
    fit = ddecon.fit(y, "x", "age", missing=-9)
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        report = ddecon.make_report(fit, y)
    assert "left out 3 features (constant) and 1 sample with no value" in sound(report).text
    assert "Hits against the count" in charts(report)
    assert not caplog.records


def test_covariates_of_any_kind():
    y, index = cohort(), np.arange(60)
    columns = {
        "day": pd.date_range("2020-01-01", periods=60).to_numpy(),
        "barcode": np.array([f"b{i}" for i in index], object),
        "site": np.array(["a", "b", np.nan] * 20, object),
        "level": pd.Categorical(["low", "high"] * 30, ["low", "unused", "high"]),
        "flag": index % 5 == 0,
        "empty": np.full(60, np.nan),
        "ratio": np.where(index == 3, np.inf, index / 7),
        "copy": y["x"].to_numpy() * 3,
    }
    y = y.assign_coords({name: ("sample", values) for name, values in columns.items()})
    evidence = Evidence(ddecon.fit(y, "x"), y)
    assert evidence.associations.unused == ["barcode", "empty", "copy"]
    sound(ddecon.make_report(evidence.fit, y))
    for name in columns:
        ax = ddecon.plot.samples(evidence.fit, y, name, ax=Figure().add_subplot())
        assert sum(len(points.get_offsets()) for points in ax.collections) == 60


def test_levels_are_named_against_their_reference():
    y = cohort()
    y = y.assign_coords(stage=("sample", np.array(["early", "late", "mid"] * 20, object)))
    fit = ddecon.fit(y, "stage", reference={"stage": "mid"}, contrasts={"gap": "late - early"})
    assert [term.label for term in Evidence(fit).terms] == ["early against mid", "late against mid", "gap"]
    assert "joint test" in sound(ddecon.make_report(fit, y)).text


def test_counts_are_swept_on_the_fits_scale():
    y = cohort()
    y = y.copy(data=np.random.default_rng(0).poisson(np.exp2(y.to_numpy() / 3 + np.linspace(-2, 9, 600)[:, None])))
    fit = ddecon.fit(y, "x")
    report = ddecon.make_report(fit, y)
    hits_by_count = curve(charts(report)["Hits against the count"], "Each count")
    assert hits_by_count[fit.sizes["factor"]] == int((fit["padj"] < 0.05).sum())
    assert "log₂ CPM" in sound(report).text
    assert any(work.startswith("Robinson") for work in report.references)


def test_names_stay_text():
    y = cohort().rename(batch=MARKUP, age=MATHS)
    y = y.assign_coords(
        feature=[f"{i}{MARKUP}" for i in range(600)],
        sample=[f"{i}</svg>{MARKUP}{MATHS}" for i in range(60)],
        group=("sample", np.where(y["x"], MARKUP, MATHS).astype(object)),
        symbol=("feature", np.full(600, "<script>", object)),
    )
    report = ddecon.make_report(ddecon.fit(y.drop_vars("x"), "group"), y)
    page = sound(report)
    assert not page.tags & {"img", "script"}
    assert {MARKUP, MATHS, "<script>", f"7</svg>{MARKUP}{MATHS}"} < set(page.texts)
    assert "<" not in report._repr_html_().partition("srcdoc")[2].removesuffix("></iframe></div>")


def test_a_fit_stored_by_0_1():
    fit = ddecon.open_result(Path(__file__).parent / "format1/fit.zarr")
    report = ddecon.make_report(fit)
    hits = int((fit["padj"][:, 0] < 0.05).sum())
    assert report.findings[0][0].startswith(f"early against healthy: {hits} hits for the direct effect")
    assert "the only one that ddecon 0.1.1 had" in sound(report).text
    assert ddecon.describe_factors(fit)["tracks"].iloc[0].startswith("z1")


def test_saving_replaces_a_report_but_no_other_file(tmp_path):
    report = ddecon.make_report(ddecon.fit(cohort(12, 50), "x", method="none"))
    (tmp_path / "report.html").write_text("<title>Earlier · ddecon</title>", "utf-8")
    (tmp_path / "mine.html").write_text("<p>Mine</p>")
    report.save(tmp_path / "report.html")
    assert "Volcano plot" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ddecon.InputError, match="mine"):
        report.save(tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "<p>Mine</p>"


def test_another_matrix_is_refused(fitted):
    fit, y = fitted
    for other in (y[:-1], y[:, 1:]):
        with pytest.raises(ddecon.InputError, match="matrix that was fitted"):
            ddecon.make_report(fit, other)
    with pytest.raises(ddecon.InputError, match="Expected a result"):
        ddecon.make_report(y)


def test_many_features_cost_a_bounded_read_and_a_small_page(tmp_path, monkeypatch):
    monkeypatch.setattr("ddecon.io.chunks.CHUNK_BYTES", 1 << 16)
    write_matrix(cohort(60, 100_000, dtype="float32", confounding=0, responding=0.3), tmp_path / "y.zarr")
    y = ddecon.read(tmp_path / "y.zarr")
    fit, spans, read = ddecon.fit(y, "x"), [], StoredMatrix.read
    monkeypatch.setattr(StoredMatrix, "read", lambda self, a, b: spans.append(b - a) or read(self, a, b))
    report = ddecon.make_report(fit, y)
    assert 0 < sum(spans) < 15_000
    assert len(report.html().encode()) < 500_000
    chart, hits = charts(report)["Hits against the count"], int((fit["padj"] < 0.05).sum())
    hits_by_count = curve(chart, "Estimated")
    assert curve(chart, "This fit") == {fit.sizes["factor"]: hits}
    assert hits_by_count[fit.sizes["factor"]] == pytest.approx(hits, rel=0.2)


def test_many_samples_stay_within_the_memory_budget():
    y = cohort(40_000, 300, dtype="float32")
    fit = ddecon.fit(y, "x", n_factors=2)
    tracemalloc.start()
    with using(memory=500_000_000):
        report = ddecon.make_report(fit, y)
        drawn = charts(report)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert "After, by batch" in drawn
    assert "6,666 of the samples" in sound(report).text


def test_hits_too_few_for_a_subsample_get_the_inflation_curve():
    y = cohort(12, 12_000, responding=0)
    report = ddecon.make_report(ddecon.fit(y, "x", effect="direct"), y)
    assert "Inflation against the count" in charts(report)
    assert "tells the hits poorly" in sound(report).text
