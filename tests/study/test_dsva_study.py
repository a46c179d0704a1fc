from math import prod

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from ddecon.simulate.truth import auc
from ddecon.study import dsva


def test_a_corner_of_the_study_runs_draws_and_resumes(tmp_path, monkeypatch):
    assert prod(map(len, dsva.GRID.values())) == 864
    corner = {name: values[-1:] for name, values in dsva.GRID.items()} | {"rho": (0.0, 0.7)}
    monkeypatch.setattr(dsva, "GRID", corner)
    summary = dsva.dsva_study(tmp_path, runs=1, features=1000)
    assert len(summary) == 22
    assert summary.loc[(0.7, "robust"), "mse"] < summary.loc[(0.7, "none"), "mse"] / 3
    assert len(list(tmp_path.glob("figure*.png"))) == 3
    monkeypatch.setattr(dsva, "one_run", None)
    assert dsva.dsva_study(tmp_path, runs=1, features=1000).equals(summary)


def test_auc_is_mann_whitney():
    random = np.random.default_rng(0)
    responds = random.random(300) < 0.3
    p = np.round(random.random(300) ** (1 + responds), 2)
    expected = mannwhitneyu(p[~responds], p[responds]).statistic / responds.sum() / (~responds).sum()
    assert auc(p, responds) == pytest.approx(expected)
