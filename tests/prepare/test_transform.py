import io
import subprocess

import dask
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import ddecon
from ddecon import InputError, fit, read
from ddecon.prepare.libraries import Libraries
from ddecon.prepare.matrix import sample_table
from ddecon.prepare.transform import transformed
from tests.io.files import matrix, saved

LIMMA_TREND = """
suppressMessages(library(edgeR))
counts <- as.matrix(read.delim(commandArgs(TRUE), row.names = 1))
y <- cpm(calcNormFactors(DGEList(counts)), log = TRUE)
design <- cbind(1, startsWith(colnames(counts), "treated"))
expressed <- filterByExpr(counts, design)
fit <- eBayes(lmFit(y[expressed, ], design), trend = TRUE)
write.csv(cbind(y, beta = lmFit(y, design)$coefficients[, 2], t = fit$t[, 2][rownames(y)]))
"""


def like(values):
    return matrix(*np.shape(values)).copy(data=values)


def counts(features=400, samples=10, seed=0):
    rng = np.random.default_rng(seed)
    mean = np.exp(rng.normal(4, 2, (features, 1))) * rng.uniform(0.5, 2, samples)
    return like(rng.poisson(rng.gamma(10, mean / 10)).astype(float))


def logs(samples=30, seed=0):
    rng = np.random.default_rng(seed)
    return like(rng.normal(7, 2, (500, 1)) + rng.normal(0, 0.5, (500, samples)))


def test_pasilla_agrees_with_edger_and_limma_trend(shared, need, tmp_path):
    path = shared / "data/formats/pasilla_gene_counts.tsv"
    output = subprocess.check_output([need("Rscript"), saved(tmp_path, LIMMA_TREND, "trend.R"), path])
    theirs, y = pd.read_csv(io.BytesIO(output), index_col=0), read(path)
    varying = (y.std("sample") > 0).values
    np.testing.assert_allclose(transformed(y)[varying], theirs.iloc[varying, :7], atol=2e-3)

    y["treated"] = y["sample"].str.startswith("treated").astype(int)
    ours = fit(y, "treated", n_factors=0, weights="none").squeeze("term")[["beta", "t", "status"]].to_pandas()
    assert ours["beta"].corr(theirs["beta"]) > 0.9999
    assert ours["t"].corr(theirs["t"]) > 0.99
    assert ((ours["status"] == "ok") == theirs["t"].notna()).mean() > 0.95


def test_counts_become_logcpm_with_a_note(caplog):
    y = counts()
    y[0], y[1] = [0] * 9 + [500], [0] * 8 + [500, 500]
    found = transformed(y)
    assert found.attrs["transform"] == "logcpm"
    assert found["low_count"].values[:2].tolist() == [True, False]
    assert "counts per million" in caplog.text
    assert not y.attrs


def test_normalisation_sees_through_a_few_huge_genes():
    y = counts(2000)
    y[:20, 5:] += 50_000
    found = transformed(y, "logcpm")[20:]
    found = found[~found["low_count"].values].values
    assert abs(np.median(found[:, 5:].mean(axis=1) - found[:, :5].mean(axis=1))) < 0.05


def test_odd_rows_change_no_other_row():
    y = counts()
    odd = like(np.vstack([y, np.full(10, 1e6), np.r_[np.inf, np.full(9, 1e6)], np.full(10, np.nan)]))
    found = transformed(odd).values
    np.testing.assert_allclose(found[:-3], transformed(y), rtol=1e-12)
    assert np.ptp(found[-3]) == 0
    assert np.isinf(found[-2, 0])
    assert np.isnan(found[-1]).all()


@pytest.mark.parametrize("transform", ["auto", "log2", "rank-normal"])
def test_chunks_order_and_type_change_nothing(transform, monkeypatch):
    monkeypatch.setattr("ddecon.prepare.libraries._TMM_VALUES", 1500)
    y = counts()
    expected = transformed(y, transform).compute()
    monkeypatch.setattr("ddecon.kernels.transforms._TILE_VALUES", 70)
    for other in y.chunk(feature=37, sample=4), y.T, y.astype(int):
        xr.testing.assert_allclose(transformed(other, transform).compute(), expected, rtol=1e-12)


def test_transforms_are_lazy():
    y = like(np.full((5, 3), 0.5)).chunk(feature=2)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        assert transformed(y, "logit").chunks


def test_each_formula():
    y = like([[0, 1, 0.5, 0.2, np.nan, np.inf]])
    np.testing.assert_allclose(transformed(y, "logit")[0], [-np.log2(9999), np.log2(9999), 0, -2, np.nan, np.inf])
    y = like([[0, 3, -5, np.nan, np.inf, -np.inf]])
    np.testing.assert_array_equal(transformed(y, "log2")[0], [0, 2, 0, np.nan, np.inf, -np.inf])


@given(st.integers(0, 1000))
def test_rank_normal_against_scipy(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((6, 12)) < 0.2, np.nan, rng.integers(0, 6, (6, 12)))
    ranks = scipy.stats.rankdata(values, axis=1, nan_policy="omit")
    expected = scipy.stats.norm.ppf(ranks / (np.isfinite(values).sum(axis=1, keepdims=True) + 1))
    np.testing.assert_allclose(transformed(like(values), "rank-normal"), expected, atol=1e-12)


def test_a_transform_is_applied_once():
    once = transformed(counts(), "log2")
    for again in "auto", "none", "log2":
        xr.testing.assert_identical(transformed(once, again), once)
    with pytest.raises(InputError, match="already had the log2"):
        transformed(once, "logcpm")
    assert transformed(transformed(counts(), "none")).attrs["transform"] == "none"


@pytest.mark.parametrize("samples", [6, 30, 500])
def test_unlogged_values_stop_and_name_the_choices(samples):
    y = counts(samples=samples)
    for unlogged in (2 ** logs(samples), y / y.sum("feature") * 1e6, y + 0.25 * (y > 20), 2 ** logs(samples) - 30):
        with pytest.raises(InputError, match=r"log2.*logcpm.*logit.*rank-normal.*none"):
            transformed(unlogged)


@given(st.integers(0, 1000))
def test_log_like_values_in_any_units_are_left_alone(seed):
    y, rng = logs(seed=seed), np.random.default_rng(seed)
    units = 10 ** rng.uniform(-3, 6, (500, 1))
    one = np.where(np.arange(500)[:, None] == 0, 1e9, 1)
    infinite = np.where(np.arange(500)[:, None] < 5, np.inf, y)
    noise = rng.normal(size=y.shape)
    dosages = rng.binomial(2, 0.3, y.shape)
    for values in (
        y * 1e4,
        y + 1e6,
        y * units,
        y + units,
        y * one,
        y + one,
        infinite,
        noise * units,
        (noise + 5) * units,
        dosages,
        np.float32(y * 1e8),
    ):
        assert transformed(like(np.asarray(values))).attrs["transform"] == "none"


def test_proportions_get_a_note(caplog):
    y = like(np.random.default_rng(0).beta(0.5, 0.5, (100, 8)))
    xr.testing.assert_equal(transformed(y), y)
    assert "--transform logit" in caplog.text


@pytest.mark.parametrize(
    ("values", "transform", "message"),
    [
        ([[10.0, 55.0]], "logit", "from 0 to 1, and the matrix has 10"),
        ([[-1.5, 3.0]], "logcpm", "needs counts, and the matrix has -1.5"),
        ([[0.0, 3.0], [0.0, 9.0]], "logcpm", "no counts: 's0'"),
        ([[0.0, 3.0]], "log", "Unknown transform 'log'"),
    ],
)
def test_values_that_a_transform_cannot_take(values, transform, message):
    with pytest.raises(InputError, match=message):
        transformed(like(values), transform).compute()


EDGER = """
suppressMessages(library(edgeR))
counts <- as.matrix(read.delim(commandArgs(TRUE), row.names = 1))
y <- calcNormFactors(DGEList(counts))
kept <- filterByExpr(y, group = seq_len(ncol(y)) <= ncol(y) * 0.4)
cat(sprintf("%.17g", c(y$samples$lib.size * y$samples$norm.factors, kept)))
"""


@pytest.mark.parametrize(("samples", "depth"), [(5, 0.01), (40, 0.03)])
def test_shallow_counts_get_the_library_sizes_and_the_filter_of_edger(samples, depth, need, tmp_path):
    y = counts(1500, samples)
    y = y.copy(data=np.random.default_rng(1).binomial(y.values.astype(int), depth))
    y.to_pandas().to_csv(tmp_path / "y.tsv", sep="\t")
    output = subprocess.check_output([need("Rscript"), saved(tmp_path, EDGER, "tmm.R"), tmp_path / "y.tsv"])
    sizes, kept = np.split(np.array(output.split(), float), [samples])
    found = transformed(y, smallest_group=samples * 0.4)
    np.testing.assert_allclose(found["library_size"], sizes, rtol=1e-9)
    np.testing.assert_array_equal(~found["low_count"], kept)


def test_a_gene_of_a_small_group_passes_the_filter():
    y = counts(100, 400)
    y[0], y[1] = [200] * 15 + [0] * 385, 3 * (np.arange(400) % 2)
    assert transformed(y, smallest_group=15)["low_count"].values[:2].tolist() == [False, True]
    assert not transformed(y, smallest_group=15, min_count=1)["low_count"].values[1]


@pytest.mark.parametrize("most_values", [1500, 10**6])
def test_a_sample_that_comes_alone_gets_the_library_size_that_it_had(most_values, monkeypatch):
    monkeypatch.setattr("ddecon.prepare.libraries._TMM_VALUES", most_values)
    y = counts()
    libraries, rows = Libraries.kept_by(transformed(y)), np.arange(len(y))[::-1]
    np.testing.assert_allclose(libraries.sizes_of_new(y[rows], rows), libraries.sizes)
    np.testing.assert_allclose(libraries.sizes_of_new(y[rows, 3:4], rows), libraries.sizes[3])


def test_a_covariate_called_library_size_is_kept():
    found = transformed(counts().assign_coords(library_size=("sample", np.arange(10))))
    assert sample_table(found)["library_size"].tolist() == list(range(10))
    assert found["library_size"].min() > 1000


@pytest.mark.parametrize(("transform", "undo"), [("log2", lambda m: 2**m - 1), ("logit", lambda m: 1 / (1 + 2**-m))])
def test_a_transform_that_was_undone_is_applied_again(transform, undo):
    once = transformed(undo(logs() - 7 * (transform == "logit")), transform)
    undone = undo(once).assign_attrs(once.attrs)
    np.testing.assert_allclose(transformed(undone, transform), once, atol=1e-9)


def test_zeros_far_below_all_intensities_are_missing(caplog):
    zero = np.random.default_rng(0).random((500, 30)) < 0.1
    found = transformed((2 ** (logs() + 15)).where(~zero, 0), "log2")
    np.testing.assert_array_equal(found.isnull(), zero)
    assert f"{zero.sum():,} zeros" in caplog.text
    assert not transformed((2 ** logs()).where(~zero, 0), "log2").isnull().any()


def test_the_user_can_say_what_zeros_mean():
    zero = np.random.default_rng(0).random((500, 30)) < 0.1
    y = logs().assign_coords(x=("sample", np.arange(30) % 2))
    options = {"method": "none", "transform": "log2"}
    kept = ddecon.fit((2 ** (y + 15)).where(~zero, 0), "x", zeros="values", **options)
    assert (kept["n"] == 30).all()
    for values, transform in ((2**y, "log2"), (y + 20, "auto")):
        with_zeros = values.where(~zero, 0)
        fit = ddecon.fit(with_zeros, "x", zeros="missing", method="none", transform=transform)
        expected = ddecon.fit(values.where(~zero), "x", method="none", transform=transform)
        np.testing.assert_allclose(fit["beta"], expected["beta"])
        np.testing.assert_array_equal(ddecon.adjust(with_zeros, fit).isnull(), zero)
    with pytest.raises(InputError, match="goes with --transform log2 or none"):
        ddecon.fit(np.round(2**y), "x", zeros="missing", transform="logcpm")


@pytest.mark.parametrize("doublings", [9, 14, 20])
def test_whole_intensities_are_not_taken_as_counts(doublings):
    y = np.round(2 ** (logs() + doublings)).where(np.random.default_rng(0).random((500, 30)) > 0.2, 0)
    with pytest.raises(InputError, match="log2 for intensities"):
        transformed(y)


def test_logging_twice_gets_a_note(caplog):
    transformed(2 ** logs(), "log2")
    assert not caplog.text
    transformed(logs(), "log2")
    assert "look log-transformed already" in caplog.text
