"""The joint fit, and fits with missing values, against a general optimiser and against the simulation's truth."""

import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import ddecon
from ddecon.kernels.factor_paths import Likelihood
from ddecon.network import cleaning
from ddecon.simulate.pathway import random_dag, simulate_pathway
from tests.network.helpers import digraph, frame, matrix, noise


def errors_of(model, truth):
    return model.edges.beta - [
        truth.dag.edges[edge]["beta"] for edge in zip(model.edges.source, model.edges.target, strict=True)
    ]


def joint(data, dag, **options):
    bap = ddecon.sembap(data, dag, group="group", **options)
    return bap, ddecon.sem(bap.data, bap.dag, "group")


def test_the_kernel_finds_the_posterior_mode():
    data = noise("abcdefg", 300)
    data = data[list("abcdef")].add(data.g, axis=0).assign(b=lambda x: x.b + x.a, f=lambda x: x.f - x.d + x.c)
    s, targets, sources = data.corr().to_numpy(), np.array([1, 5]), np.array([0, 3])
    likelihood = Likelihood(np.linalg.cholesky(s), 299, targets, sources)
    start = likelihood.plain.with_pairs(np.array([[2], [5]]))
    ours = likelihood.maximise(type(start)(**vars(start) | {"loadings": np.full((6, 1), 0.3)}), 1e-11)
    plain = np.ones(6)
    plain[targets] = 1 - s[targets, sources] ** 2

    def loss(x):
        total, psi = np.eye(6), np.diag(x[8:14])
        total[targets, sources], psi[2, 5], psi[5, 2] = -x[:2], x[14], x[14]
        if np.linalg.eigvalsh(psi)[0] <= 0:
            return 1e3
        errors = psi + np.outer(x[2:8], x[2:8])
        prior = 4 * x[:2] @ x[:2] + np.sum(x[2:8] ** 2 / plain)
        prior += 2 * (np.linalg.slogdet(psi)[1] + np.diag(np.linalg.inv(psi)) @ plain)
        return np.linalg.slogdet(errors)[1] + np.trace(np.linalg.solve(errors, total @ s @ total.T)) + prior / 299

    best = optimize.minimize(loss, [0.5, -0.5] + [0.6] * 12 + [0.2], method="BFGS", tol=1e-7)
    found = np.concatenate([ours.coefficients, ours.loadings[:, 0], ours.variances, ours.covariances])
    np.testing.assert_allclose(found, best.x, atol=2e-4)


@pytest.mark.parametrize(
    ("design", "factors"),
    [("1LV_all", 1), ("3LVS_over", 3), ("HDLVS_sporadic", 0), ("HDLVS_interconnected", 0), ("DAG", 0)],
)
def test_coefficients_and_intervals_are_right(design, factors):
    scores = []
    for seed in range(3):
        truth = simulate_pathway(random_dag(36, seed), 400, design, seed=seed)
        bap, model = joint(truth.data, truth.dag)
        assert bap.summary["factors"] == factors
        assert np.sqrt(np.mean(errors_of(model, truth) ** 2)) < 0.08
        scores += list(errors_of(model, truth) / model.edges.se)
        if factors:
            names = truth.data.indexes["feature"]
            hits = truth.confounded[names.get_indexer(bap.confounded.a), names.get_indexer(bap.confounded.b)].sum()
            assert 2 * hits / (len(bap.confounded) + truth.confounded.sum() / 2) > 0.9
    assert 0.85 < np.mean(np.abs(scores) < 1.96) < 0.99


@pytest.mark.parametrize("missing", [0, 0.1])
def test_any_regression_on_the_adjusted_data_gives_the_coefficients(missing):
    truth = simulate_pathway(random_dag(16), 400, "1LV_all")
    y = truth.data.where(np.random.default_rng(0).random(truth.data.shape) >= missing)
    bap, model = joint(y, truth.dag)
    data, edge = frame(bap.data).assign(group=y.group), model.edges.iloc[-1]
    fit = sm.OLS(
        data[edge.target], sm.add_constant(data[[*truth.dag.pred[edge.target], "group"]]), missing="drop"
    ).fit()
    assert edge.beta == pytest.approx(fit.params[edge.source])
    assert np.abs(errors_of(model, truth) / model.edges.se).max() < 3
    assert model.indices["srmr"] < 0.06


def test_a_hub_that_a_factor_can_stand_in_for_gets_wide_errors():
    star = nx.disjoint_union(
        nx.star_graph(11).to_directed().edge_subgraph((0, i) for i in range(1, 12)), nx.path_graph(24, nx.DiGraph)
    )
    truth = simulate_pathway(star, 400, "3LVS_cluster")
    model = joint(truth.data, truth.dag)[1]
    hub = model.edges.source == "0"
    assert model.edges.se[hub].min() > 2 * model.edges.se[~hub].max()
    assert np.abs(errors_of(model, truth) / model.edges.se)[hub].max() < 2


def test_the_errors_of_a_large_model_are_close_to_the_exact_ones(monkeypatch):
    truth = simulate_pathway(random_dag(90), 300, "1LV_all")
    exact = joint(truth.data, truth.dag)[1]
    monkeypatch.setattr(cleaning, "_MOST_PARAMETERS", 0)
    quick = joint(truth.data, truth.dag)[1]
    for table in "edges", "nodes":
        assert np.median(getattr(quick, table).se / getattr(exact, table).se) == pytest.approx(1, abs=0.1)


def test_covariances_with_missing_values_maximise_the_observed_likelihood():
    data = noise("abch", 1500)
    data["b"] += 0.7 * data.a
    data["a"] += data.h
    data["c"] += 0.5 * data.b + data.h
    data = data[list("abc")].mask(np.random.default_rng(1).random((1500, 3)) < 0.3)
    standard = (data - data.mean()) / data.std()
    patterns = [
        (np.array(seen), part.to_numpy())
        for seen, part in standard.groupby([standard[n].notna() for n in "abc"])
        if any(seen)
    ]

    def loss(x):
        total, errors = np.linalg.inv(np.eye(3) - np.diag(x[:2], -1)), np.diag(x[2:5])
        errors[0, 2] = errors[2, 0] = x[5]
        sigma = total @ errors @ total.T
        return -sum(
            stats.multivariate_normal(x[6:][seen], sigma[seen][:, seen]).logpdf(part[:, seen]).sum()
            for seen, part in patterns
        )

    best = optimize.minimize(lambda x: loss(x) / 1500, [0.5, 0.5, 1, 0.7, 0.7, 0.1, 0, 0, 0], method="BFGS").x
    model = ddecon.sem(matrix(data), digraph("ab bc"), bowfree=nx.Graph(["ac"]))
    np.testing.assert_allclose(model.edges.beta, best[:2], atol=3e-3)
    np.testing.assert_allclose(model.edges.se, np.sqrt(np.diag(np.linalg.inv(approx_hess(best, loss))))[:2], rtol=0.06)
