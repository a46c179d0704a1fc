"""False discoveries and power against a simulation's truth. benchmarks/accuracy.py has the full figures."""

import numpy as np
import pytest

import ddecon
from ddecon.simulate.truth import discoveries


def scores(y, *arguments, **options):
    found = discoveries(ddecon.fit(y, *arguments, **options)["padj"].to_numpy()[:, 0], y["true_beta"].to_numpy() != 0)
    return found["fdr"], found["power"]


@pytest.mark.parametrize(
    ("samples", "rho", "responding", "gaps"),
    [(100, 0, 0.1, 0), (100, 0.7, 0.2, 0), (100, 0.7, 0.5, 0), (600, 0.7, 0.2, 0), (100, 0.4, 0.1, 0.05)],
)
def test_robust_is_as_good_as_known_factors(samples, rho, responding, gaps):
    runs = []
    for seed in range(4):
        y = ddecon.simulate_cohort(samples, 4000, rho=rho, responding=responding, affected=0.6, seed=seed)
        y = y.where(np.random.default_rng(seed).random(y.shape) >= gaps)
        runs.append([*scores(y, "x"), *scores(y, "x", "z1 + z2", method="none")])
    fdr, power, _, known_power = np.mean(runs, axis=0)
    assert fdr <= 0.06
    assert power >= 0.95 * known_power


def test_dsva_fails_where_effects_follow_loadings():
    y = ddecon.simulate_cohort(600, 4000, rho=0.7, responding=0.2, affected=0.6)
    assert scores(y, "x", method="dsva")[0] > 0.2


def test_a_dominant_factor_does_not_hide_the_others():
    y = ddecon.simulate_cohort(80, 2000, affected=0.6)
    random = np.random.default_rng(0)
    y = y + np.outer(random.normal(12, 1, 2000), random.normal(size=80))
    assert ddecon.fit(y, "x", method="dsva").sizes["factor"] == 1
    assert ddecon.fit(y, "x").sizes["factor"] >= 2
    assert scores(y, "x")[0] < 0.1
