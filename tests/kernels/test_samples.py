"""Each model of the samples against its covariance matrix, written out."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from ddecon.kernels.row_fits import fit_rows
from ddecon.kernels.samples import AbsorbedBlocks, RandomIntercept, SampleModel
from ddecon.kernels.sandwich import Sandwich, variance_multipliers

RANDOM = np.random.default_rng(0)
GROUPS = RANDOM.permutation(np.arange(30) % 9)
WEIGHTS = RANDOM.uniform(0.3, 3, 30)
COLUMNS = np.column_stack([np.ones(30), RANDOM.normal(size=(30, 2))])
MARKS = np.eye(9)[GROUPS]
MODELS = {
    "weighted": (SampleModel(COLUMNS, WEIGHTS), COLUMNS, COLUMNS, 0),
    "random": (RandomIntercept(COLUMNS, WEIGHTS, groups=GROUPS, variance_ratio=0.7), COLUMNS, COLUMNS, 0.7),
    "absorbed": (AbsorbedBlocks(COLUMNS, WEIGHTS, groups=GROUPS), COLUMNS[:, 1:], np.c_[MARKS, COLUMNS[:, 1:]], 0),
}


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("own_weights", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_fits_are_generalised_least_squares(name, own_weights):
    start, columns, design, ratio = MODELS[name]
    model, triangle = start.spanning(columns)
    random = np.random.default_rng(1)
    values = np.where(random.random((6, 30)) < np.linspace(0, 0.4, 6)[:, None], np.nan, random.normal(50, 1, (6, 30)))
    weights = random.uniform(0.5, 2, (6, 30)) if own_weights else None
    contrasts = np.linalg.inv(triangle)[-2:]
    fits, regression = fit_rows(values.copy(), weights, model.row_model, contrasts, 2), model.regress(values, 2)[1]
    for row, y in enumerate(values):
        seen = ~np.isnan(y)
        covariance = np.diag(1 / (weights[row] if own_weights else WEIGHTS)) + ratio * MARKS @ MARKS.T
        gls = sm.GLS(y[seen], design[seen], covariance[np.ix_(seen, seen)]).fit()
        unit = gls.normalized_cov_params[-2:, -2:]
        assert_allclose([fits.beta[row], fits.unit_variance[row]], [gls.params[-2:], np.diag(unit)], rtol=1e-7)
        assert_allclose(fits.wald[row], gls.params[-2:] @ np.linalg.solve(unit, gls.params[-2:]))
        assert_allclose([fits.rss[row], fits.df[row]], [gls.ssr, gls.df_resid])
        if not own_weights:
            assert_allclose([*contrasts @ regression["coef"][row], regression["rss"][row]], [*gls.params[-2:], gls.ssr])


@pytest.mark.parametrize("name", MODELS)
def test_transposed_whitening_is_the_transpose(name):
    model = MODELS[name][0]
    assert_allclose(model.whiten_transposed(np.eye(30)), model.whiten(np.eye(30)).T, atol=1e-12)


def test_the_sandwich_is_hc2():
    model, triangle = SampleModel(COLUMNS).spanning(COLUMNS)
    y = np.random.default_rng(2).standard_t(3, (1, 30))
    residuals, ols = model.residuals(y), sm.OLS(y[0], COLUMNS).fit()
    ratio = Sandwich.of(model, [np.linalg.inv(triangle)[2:]]).ratios(residuals, np.array([ols.ssr]), complete=True)
    assert ratio.item() == pytest.approx((ols.HC2_se[2] / ols.bse[2]) ** 2)


def test_multipliers_follow_the_features_that_differ():
    random = np.random.default_rng(3)
    true = np.where(np.arange(20_000) < 2000, 6, 1)
    own, rest = true * random.chisquare(30, 20_000), random.chisquare(370, 20_000)
    ratio, t = own / 30 / ((own + rest) / 400), np.full(20_000, 2.0)
    multipliers = variance_multipliers(ratio, 30, 400, t, 400)
    assert np.median(multipliers[2000:]) == pytest.approx(1, abs=0.03)
    assert np.median((multipliers * (own + rest) / 400)[:2000]) == pytest.approx(6, rel=0.1)
    assert np.all(variance_multipliers(ratio[2000:], 30, 400, t[2000:], 400) == 1)
