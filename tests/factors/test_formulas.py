"""The published methods against their formulas, written out in NumPy. These need neither R nor the reference data."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import ddecon
from tests.factors.helpers import cohort


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["dsva", "ruv4"])
def test_against_the_papers_steps(method, seed):
    y = cohort(40, 300, factors=3, rho=0.4, seed=seed)
    controls = (y["true_beta"] == 0).to_numpy() & (np.arange(300) < 120) if method == "ruv4" else None
    fit = ddecon.fit(y, "x", "age", method=method, n_factors=3, controls=controls)

    values, design = y.to_numpy().T, np.column_stack([np.ones(40), y["age"], y["x"]])
    naive = np.linalg.lstsq(design, values)[0]
    left = np.linalg.svd(values - design @ naive, full_matrices=False)[0][:, :3]
    loadings = left.T @ values
    if method == "dsva":
        confounding = np.linalg.lstsq(sm.add_constant(loadings.T), naive.T)[0][1:]
    else:
        confounding = np.linalg.lstsq(loadings.T[controls], naive.T[controls])[0]
    columns = np.hstack([design, left + design @ confounding.T])
    for feature in range(0, 300, 37):
        model, own = sm.OLS(values[:, feature], columns).fit(), fit.isel(feature=feature, term=0)
        assert_allclose(
            [own["beta"], own["se"], own["pvalue"]], [model.params[2], model.bse[2], model.pvalues[2]], 1e-7
        )
