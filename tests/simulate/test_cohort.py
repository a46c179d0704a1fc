import numpy as np
import pytest
from numpy.testing import assert_allclose

import ddecon
from ddecon.engine.source import source_of


def test_the_papers_distributions():
    y = ddecon.simulate_cohort(400, 5000, factors=4, confounding=0.5, responding=0.2, affected=0.4, rho=0.7)
    design = np.array([y[name] for name in ("x", "z1", "z2", "z3", "z4")]).T
    (beta, delta, *_), rss = np.linalg.lstsq(design, y.to_numpy().T)[:2]
    both = (y["true_beta"] != 0).to_numpy() & (np.abs(delta) > 0.2)
    assert_allclose([np.mean(rss / 395), np.var(rss / 395)], [1, 0.125], atol=0.025)
    assert np.mean(y["true_beta"] != 0) == pytest.approx(0.2, abs=0.02)
    assert np.corrcoef(beta[both], delta[both])[0, 1] == pytest.approx(0.72, abs=0.07)
    assert_allclose(beta, y["true_beta"], atol=0.6)
    assert y["z1"][:200].mean() - y["z1"][200:].mean() == pytest.approx(1, abs=0.3)
    assert set(y["z2"].to_numpy()) == {0, 1}


def test_a_large_cohort_is_lazy_and_the_same_however_it_is_read():
    source = source_of(ddecon.simulate_cohort(20_000, 200_000, dtype="float32").data)
    assert_allclose(source.read(1030, 1070), source.read(1000, 1100)[30:70], atol=1e-5)


def test_bad_parameters():
    with pytest.raises(ddecon.InputError, match="shares from 0 to 1"):
        ddecon.simulate_cohort(responding=10)
