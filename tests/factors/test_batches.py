"""Known batches: against limma and sva, and against a direct calculation."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ddecon
from tests.factors.helpers import cohort, study
from tests.io.files import saved

IN_R = """
folder <- commandArgs(TRUE)
y <- as.matrix(read.delim(file.path(folder, "y.tsv"), row.names = 1))
s <- read.delim(file.path(folder, "s.tsv"))
removed <- limma::removeBatchEffect(y, s$batch, covariates = s$age - mean(s$age), design = model.matrix(~x, s))
combat <- sva::ComBat(y, s$batch, model.matrix(~ x + age, s))
writeBin(c(removed, combat), file.path(folder, "out.bin"))
"""


@pytest.fixture(scope="module")
def y():
    random, y = np.random.default_rng(0), cohort(factors=0)
    batch = random.permutation(np.repeat([1, 2, 3], [6, 14, 28]))
    scale = np.exp(random.normal([-0.3, 0, 0.4], 0.2, (400, 3)))
    shift = random.normal([1, 0, -0.5], 0.5, (400, 3))
    return (y * scale[:, batch - 1] + shift[:, batch - 1]).assign_coords(batch=("sample", batch))


@pytest.fixture(scope="module")
def fit(y):
    return ddecon.fit(y, "x", "C(batch) + age", method="none")


def test_with_no_factors_it_is_remove_batch_effect_or_combat(y, fit, need, tmp_path):
    y.to_pandas().to_csv(tmp_path / "y.tsv", sep="\t")
    pd.DataFrame({name: y[name] for name in ("x", "age", "batch")}).to_csv(tmp_path / "s.tsv", sep="\t")
    subprocess.run([need("Rscript"), saved(tmp_path, IN_R, "clean.R"), tmp_path], check=True, capture_output=True)
    removed, combat = np.fromfile(tmp_path / "out.bin").reshape(2, 48, 400)
    weighted = ddecon.fit(y, "x", "C(batch) + age", n_factors=0)
    assert weighted["sample_weight"].std() > 0.1
    for result in (fit, weighted):
        assert_allclose(ddecon.adjust(y, result), removed.T, atol=1e-8)
        assert_allclose(ddecon.adjust(y, result, equalise="batch", keep="age"), combat.T, atol=1e-3)


def test_equalised_batches_have_like_variances_in_any_order_and_chunks(y, fit):
    clean = ddecon.adjust(y, fit, equalise="batch").compute()
    variances = [np.median(clean.values[:, y["batch"] == level].var(axis=1, ddof=1)) for level in (1, 2, 3)]
    assert max(variances) < 1.3 * min(variances)
    shuffled = y[::-1, ::-1].chunk(feature=77)
    assert_allclose(ddecon.adjust(shuffled, fit, equalise="C(batch)")[::-1, ::-1], clean, atol=1e-9)


def test_equalising_keeps_gaps_and_constant_rows(y):
    y = y.copy()
    y[0], y[1, :3], y[2] = 5, np.nan, y[2].where(y["batch"] != 1, 0)
    clean = ddecon.adjust(y, ddecon.fit(y, "x", "C(batch)", n_factors=1), equalise="batch").compute()
    assert np.allclose(clean[0], 5)
    np.testing.assert_array_equal(clean.isnull(), y.isnull())


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (slice(50), {"equalise": "batch"}, "has only some"),
        (slice(None), {"equalise": "age"}, "categorical covariate"),
        (slice(None), {"equalise": "batch", "keep": "batch"}, "not kept"),
        (slice(None), {"equalise": "batch", "blind": True}, "Choose one"),
    ],
)
def test_what_cannot_be_equalised(y, fit, rows, options, message):
    with pytest.raises(ddecon.InputError, match=message):
        ddecon.adjust(y[rows], fit, **options)


@pytest.mark.parametrize("equalise", [None, "batch"])
def test_bladder_loses_its_batches(shared, equalise):
    y = study(shared, "bladder")
    clean = ddecon.adjust(y, ddecon.fit(y, "cancer", "C(batch)"), equalise=equalise).values.T
    groups, batches = (pd.get_dummies(y[name].values).to_numpy(float) for name in ("cancer", "batch"))
    within, left = (
        np.square(clean - design @ np.linalg.lstsq(design, clean)[0]).sum()
        for design in (groups, np.c_[groups, batches])
    )
    assert 1 - left / within < 0.02
