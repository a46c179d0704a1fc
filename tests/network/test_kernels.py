"""The numerical kernels, against their optimality conditions and other implementations."""

import subprocess

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from ddecon.kernels import communities, completion, precision, roots
from ddecon.kernels.lrps import split_precision
from ddecon.kernels.tails import log_chi2_tail, log_t_tail
from ddecon.network.moments import shrunk


def problem(seed, nodes, density, samples=120):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(nodes, samples)) + rng.normal(size=(nodes, 2)) @ rng.normal(size=(2, samples))
    upper = np.triu(rng.random((nodes, nodes)) < density, 1)
    return np.corrcoef(values), upper | upper.T


@given(st.integers(0, 999), st.integers(2, 30), st.floats(0, 1))
def test_both_solvers_reach_the_maximum(seed, nodes, density):
    s, pattern = problem(seed, nodes, density)
    fixed = pattern | np.eye(nodes, dtype=bool)
    for solver in precision.fit_by_sweeps, completion.fit_by_completion:
        fit = solver(s, pattern)
        assert fit.converged
        assert not fit.matrix[~fixed].any()
        np.testing.assert_allclose(np.linalg.inv(fit.matrix)[fixed], s[fixed], atol=1e-4)


def test_near_cliques_larger_than_the_sample_take_few_steps():
    rng = np.random.default_rng(0)
    block = np.repeat(range(3), 90)
    values = rng.normal(size=(270, 60)) + 2 * rng.normal(size=(3, 60))[block]
    upper = np.triu(rng.random((270, 270)) < np.where(block == block[:, None], 0.95, 0.01), 1)
    s = 0.97 * np.corrcoef(values) + 0.03 * np.eye(270)
    fit = completion.fit_by_completion(s, upper | upper.T)
    assert fit.converged and fit.iterations < 150
    np.testing.assert_allclose(np.linalg.inv(fit.matrix)[upper], s[upper], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.1, 0.01])
def test_single_precision_hands_over_where_rounding_would_stall_it(seed, noise):
    rng = np.random.default_rng(seed)
    s = np.corrcoef(noise * rng.normal(size=(60, 180)) + rng.normal(size=(60, 3)) @ rng.normal(size=(3, 180)))
    upper = np.triu(rng.random((60, 60)) < 0.7, 1)
    fit = completion.fit_by_completion(s, upper | upper.T)
    assert fit.converged and fit.iterations < 150
    scale = np.sqrt(np.outer(*[np.diag(fit.matrix)] * 2))
    np.testing.assert_allclose(
        fit.matrix / scale, precision.fit_by_sweeps(s, upper | upper.T).matrix / scale, atol=1e-3
    )


def test_a_large_or_unfinished_fit_is_still_definite_and_true_to_the_edges(monkeypatch):
    s, pattern = problem(0, 40, 0.5)
    exact = precision.fit_by_sweeps(s, pattern).matrix
    np.testing.assert_allclose(completion.fit_by_completion(s, pattern).matrix, exact, atol=1e-5)
    monkeypatch.setattr(completion, "_LARGEST_EXACT", 10)
    rough, cut = completion.fit_by_completion(s, pattern), precision.fit_by_sweeps(s, pattern, most=2)
    assert (rough.converged, cut.converged) == (True, False)
    np.testing.assert_allclose(rough.matrix, exact, atol=0.02)
    for fit in rough, cut:
        assert np.linalg.eigvalsh(fit.matrix)[0] > 0
        np.testing.assert_allclose(np.linalg.inv(fit.matrix)[pattern], s[pattern], atol=1e-3)


@given(st.integers(0, 999), st.sampled_from([15, 120]), st.floats(0.01, 0.5))
def test_graphical_lasso_is_stationary(seed, samples, penalty):
    s, held = problem(seed, 30, 0.1, samples)
    fit = precision.graphical_lasso(s, penalty, ~held & ~np.eye(30, dtype=bool))
    pull, active = np.linalg.inv(fit.matrix) - s, fit.matrix != 0
    assert fit.converged
    assert not active[held].any()
    np.testing.assert_allclose(pull[active], penalty * np.sign(fit.matrix[active]), atol=3e-4)
    assert np.abs(pull[~held]).max() < penalty + 3e-4


@pytest.mark.parametrize("samples", [12, 200])
@pytest.mark.parametrize("descents", [2, 2000])
def test_low_rank_plus_sparse_is_stationary(samples, descents, monkeypatch):
    monkeypatch.setattr("ddecon.kernels.lrps._MOST_DESCENTS", descents)
    s, _ = problem(0, 20, 0, samples)
    sparse, lowrank, _, converged = split_precision(s, 0.03, 0.15)
    pull, active = np.linalg.inv(sparse - lowrank) - s, sparse != 0
    assert converged
    assert lowrank.any()
    np.testing.assert_allclose(pull[active], 0.03 * np.sign(sparse[active]), atol=1e-4)
    assert np.linalg.eigvalsh(pull)[0] > -0.15 - 1e-4
    np.testing.assert_allclose(pull @ lowrank, -0.15 * lowrank, atol=1e-4)


@pytest.mark.parametrize(("ridge", "kind"), [(0.2, roots.Series), (1e-5, roots.Stretch)])
def test_a_sparse_square_root_is_a_series_where_that_is_short(ridge, kind):
    matrix = nx.laplacian_matrix(nx.random_regular_graph(3, 500, seed=0)).toarray() + ridge * np.eye(500)
    values = np.random.default_rng(0).normal(size=(500, 40))
    root = roots.square_root(np.arange(500), matrix, 40)
    assert isinstance(root, kind)
    np.testing.assert_allclose(root.apply(root.apply(values)), matrix @ values, atol=1e-7)
    assert np.linalg.eigvalsh(values.T @ root.apply(values))[0] > 0


def test_shrinkage_is_schaefer_and_strimmers():
    values = stats.zscore(np.random.default_rng(0).normal(size=(6, 9)).cumsum(axis=0), axis=1, ddof=1)
    s, used = np.corrcoef(values), np.abs(np.subtract.outer(range(6), range(6))) == 1
    variances = (values[:, None] * values).var(axis=2) * 9**2 / 8**3
    assert shrunk(s, values, used)[1] == pytest.approx(variances[used].sum() / np.sum(s[used] ** 2))


@pytest.mark.parametrize("largest_dense", [300, 5])
def test_communities_agree_with_igraph(need, monkeypatch, largest_dense):
    monkeypatch.setattr(communities, "_LARGEST_DENSE", largest_dense)
    graph = nx.disjoint_union(nx.planted_partition_graph(5, 12, 0.7, 0.05, seed=1), nx.karate_club_graph())
    ends = ",".join(str(node + 1) for edge in graph.edges for node in edge)
    script = f"cat(length(igraph::cluster_leading_eigen(igraph::make_graph(c({ends}), directed=FALSE))))"
    theirs = subprocess.run([need("Rscript"), "-"], input=script, capture_output=True, text=True, check=True)
    graph.add_node("alone")
    assert communities.count_communities(nx.to_numpy_array(graph) > 0) == int(theirs.stdout)


def log_tail(distribution, x):
    """By integrating the density, scaled so that it does not underflow."""
    here = distribution.logpdf(x)
    return here + np.log(integrate.quad(lambda u: np.exp(distribution.logpdf(x + u) - here), 0, np.inf)[0])


@pytest.mark.parametrize(("t", "df"), [(2, 5), (30, 1000), (60, 1000), (45, 50_000), (900, 300)])
def test_t_tails(t, df):
    assert log_t_tail(np.array([t]), np.array([df]))[0] == pytest.approx(log_tail(stats.t(df), t), abs=2e-3)


@pytest.mark.parametrize(("x", "df"), [(9, 4), (2000, 3), (9000, 4000), (2.53e7, 2.5e7)])
def test_chi2_tails(x, df):
    assert log_chi2_tail(x, df) == pytest.approx(log_tail(stats.chi2(df), x), abs=1e-3)
