"""Small cohorts, and an ordinary regression to check against."""

import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

import ddecon


def study(shared, name):
    folder = shared / "data" / name
    return ddecon.read(folder / "matrix.tsv.gz", samples=folder / "samples.tsv")


def cohort(samples=48, features=400, seed=0, **options):
    """A simulated cohort with an age and a three-level stage as well."""
    y = ddecon.simulate_cohort(samples, features, seed=seed, **options)
    random = np.random.default_rng(seed)
    stage = np.array(["early", "late", "mid"], object)[random.permutation(samples) % 3]
    return y.assign_coords(age=("sample", random.normal(50, 10, samples)), stage=("sample", stage))


def refit(y, fit, feature):
    """One feature on the design and the factors, by statsmodels."""
    columns = np.hstack([fit["design"], fit["factors"]])
    values = y.sel(sample=fit["sample"]).to_numpy()[feature]
    seen = ~np.isnan(values)
    return sm.OLS(values[seen], columns[seen]).fit()


def assert_same(first, second, names=("beta", "se", "pvalue", "factors"), tolerance=1e-7):
    assert first.sizes["factor"] == second.sizes["factor"]
    for name in names:
        assert_allclose(first[name], second[name], rtol=tolerance, atol=tolerance, err_msg=name)
