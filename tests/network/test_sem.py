import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import ddecon
from ddecon.network.indices import perturbation
from ddecon.simulate.pathway import random_dag, simulate_pathway
from tests.network.helpers import digraph, frame, matrix, noise, simulated


def ols(data, node, parents):
    return sm.OLS(data[node], sm.add_constant(data[list(parents)]), missing="drop").fit()


@pytest.mark.parametrize("share", [0, 0.1])
def test_edges_nodes_and_differences_are_regressions(share):
    y, dag = simulated(10)
    y = y.where(np.random.default_rng(0).random(y.shape) >= share)
    model = ddecon.sem(y, dag, "group")
    data = frame(ddecon.sembap(y, dag, "pc", group="group", n_factors=0).before).assign(group=y.group)
    for edge in model.edges.itertuples():
        whole = ols(data, edge.target, [*dag.pred[edge.target], "group"])
        assert [edge.beta, edge.se, edge.pvalue] == pytest.approx(
            [part[edge.source] for part in (whole.params, whole.bse, whole.pvalues)]
        )
        control, case = (ols(data[data.group == side], edge.target, dag.pred[edge.target]) for side in (0, 1))
        difference = case.params[edge.source] - control.params[edge.source]
        se = np.hypot(case.bse[edge.source], control.bse[edge.source])
        assert [edge.difference, edge.difference_se] == pytest.approx([difference, se])
    for node in model.nodes.itertuples():
        whole = ols(data, node.node, [*dag.pred[node.node], "group"])
        assert [node.beta, node.pvalue, node.n] == pytest.approx(
            [whole.params["group"], whole.pvalues["group"], whole.nobs]
        )
    assert model.indices["vcountP"] == (model.nodes.pvalue < 0.05).sum()


def test_the_deviance_of_a_chain_is_its_one_missing_edge():
    data = noise("abc").cumsum(axis=1)
    r = ddecon.dsep(matrix(data), digraph("ab bc")).r
    partial = np.linalg.inv(data.corr())
    model, s = ddecon.sem(matrix(data), digraph("ab bc")), data.corr()
    assert r[0] == pytest.approx(-partial[0, 2] / np.sqrt(partial[0, 0] * partial[2, 2]))
    assert model.indices["deviance"] == pytest.approx(-60 * np.log(1 - r[0] ** 2))
    assert model.indices["df"] == 1
    assert model.residuals.at["a", "c"] == pytest.approx(s.a.c - s.a.b * s.b.c)
    assert model.indices["srmr"] == pytest.approx(abs(s.a.c - s.a.b * s.b.c) / np.sqrt(6))


def test_the_case_level_turns_differences_round(caplog):
    y, dag = simulated()
    y = y.assign_coords(state=("sample", np.where(y.group, "ill", "well").astype(object)))
    named, coded = ddecon.sem(y, dag, "state", case="ill"), ddecon.sem(y, dag, "group")
    pd.testing.assert_frame_equal(named.edges, coded.edges)
    np.testing.assert_allclose(ddecon.sem(y, dag, "state").nodes.beta, -coded.nodes.beta)
    assert "'well' less 'ill'" in caplog.text


def test_latent_variables_stay_out_of_the_indices():
    y, dag = simulated()
    bap = ddecon.sembap(y, dag, "pc", n_factors=3)
    model = ddecon.sem(bap.data, bap.dag)
    assert list(model.nodes.node) == list(model.residuals) == list(dag)
    assert model.indices["df"] == 16 * 15 / 2 - dag.number_of_edges()
    assert model.indices["srmr"] < ddecon.sem(y, dag).indices["srmr"]
    assert np.isfinite(model.indices["deviance"])


def test_what_cannot_be_estimated_has_a_status():
    data = noise("abcdef").assign(b=lambda x: -x.a, f=lambda x: x.c + x.e)
    model = ddecon.sem(matrix(data), digraph("ad bd cd cf ef"))
    assert model.nodes.set_index("node").status[["d", "f"]].tolist() == ["collinear parents", "no residual"]
    assert model.edges.dropna().source.tolist() == ["c"]
    standard = (data - data.mean()) / data.std()
    assert model.edges.dropna().se.item() == pytest.approx(ols(standard, "d", "ac").bse["c"])


def test_the_fit_with_covariances_is_the_likelihoods_maximum():
    data = noise("abcdhk", 2000)
    data["b"] += 0.7 * data.a + data.h
    data["c"] += data.b + data.k
    data["d"] += 0.5 * data.c + data.h
    data["a"] += 0.5 * data.k
    s = data[list("abcd")].corr().to_numpy()

    def loss(x):
        b, errors = np.diag(x[:3], -1), np.diag(x[3:7])
        errors[1, 3] = errors[3, 1] = x[7]
        errors[0, 2] = errors[2, 0] = x[8]
        total = np.linalg.inv(np.eye(4) - b)
        sigma = total @ errors @ total.T
        return np.linalg.slogdet(sigma)[1] + np.trace(np.linalg.solve(sigma, s))

    best = optimize.minimize(loss, [0.5] * 7 + [0, 0], method="trust-constr", jac="3-point", tol=1e-10)
    model = ddecon.sem(matrix(data), digraph("ab bc cd"), bowfree=nx.Graph(["bd", "ac"]))
    np.testing.assert_allclose(
        [*model.edges.beta, *model.covariances.covariance[::-1]], best.x[[0, 1, 2, 7, 8]], atol=1e-5
    )
    se = np.sqrt(np.diag(np.linalg.inv(approx_hess(best.x, loss) * 1000)))
    np.testing.assert_allclose(model.edges.se, se[:3], rtol=0.02)
    assert model.indices["deviance"] == pytest.approx(2000 * (best.fun - np.linalg.slogdet(s)[1] - 4), abs=1e-5)
    assert (model.indices["df"], model.summary["converged"]) == (1, True)


def test_intervals_with_the_true_covariances_cover():
    errors = []
    for seed in range(15):
        sim = simulate_pathway(random_dag(20, seed), 200, "HDLVS_sporadic", effect=0, seed=seed)
        pairs = nx.from_numpy_array(sim.confounded, nodelist=list(sim.dag))
        errors += list(ddecon.sem(sim.data, sim.dag, "group", bowfree=pairs).nodes.t)
    assert np.std(errors) == pytest.approx(1, abs=0.12)


def test_covariances_with_more_nodes_than_samples(caplog):
    y, dag = simulated(30, 28, "1LV_all")
    model = ddecon.sem(y, dag, "group", bowfree=ddecon.sembap(y, dag, "cggm").bowfree)
    assert model.summary["shrinkage"] > 0
    assert model.edges.beta.notna().all()
    assert model.edges.difference_pvalue.isna().all()
    assert "too small" in caplog.text


@pytest.mark.parametrize(("pairs", "words"), [(["ba"], "a → b"), (["xy"], "No bow-free edge")])
def test_bad_covariances(pairs, words):
    with pytest.raises(ddecon.InputError, match=words):
        ddecon.sem(matrix(noise("abc")), digraph("ab bc"), bowfree=nx.Graph(pairs))


def test_browns_method_at_its_two_ends():
    t, df = np.array([1.0, 2.5, -0.3, 1.7]), np.full(4, 50.0)
    fisher = stats.combine_pvalues(stats.t.sf(t, df)).pvalue
    assert perturbation(t, df, np.eye(4))["nlog10P"] == pytest.approx(-np.log10(2 * fisher))
    alike = perturbation(np.full(4, -3.0), np.full(4, 1e6), np.ones((4, 9)))
    assert alike["nlog10P_down"] == pytest.approx(-np.log10(stats.norm.sf(3)), rel=1e-4)


def test_browns_method_keeps_its_level_on_correlated_nodes():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(600):
        x = rng.normal(size=(12, 60)) + rng.normal(size=60)
        t = stats.ttest_ind(x[:, :30], x[:, 30:], axis=1).statistic
        within = (halves := x.reshape(12, 2, 30)) - halves.mean(axis=2, keepdims=True)
        found.append(perturbation(t, np.full(12, 58.0), within.reshape(12, 60))["nlog10P"])
    assert 0.03 < np.mean(np.array(found) > -np.log10(0.05)) < 0.075
