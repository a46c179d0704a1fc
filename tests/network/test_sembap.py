import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import xarray as xr

import ddecon
from ddecon.network.sembap import METHODS
from tests.network.helpers import digraph, frame, matrix, noise, simulated


@pytest.mark.parametrize("group", [None, "group"])
@pytest.mark.parametrize("method", METHODS)
def test_units_and_order_change_nothing(method, group):
    y, dag = simulated()
    dag.add_edges_from([("g16", "g1"), ("g15", "g2")])
    rng = np.random.default_rng(1)
    other = (y * 10 ** rng.uniform(-6, 6, (16, 1)))[rng.permutation(16), rng.permutation(200)].T
    first, second = (ddecon.sembap(data.drop_attrs(), dag, method, group=group) for data in (y, other))
    assert second.data.sample.equals(other.sample)
    assert nx.utils.edges_equal(first.bowfree.edges, second.bowfree.edges)
    np.testing.assert_allclose(second.data.reindex_like(first.data), first.data, atol=1e-6)


@pytest.mark.parametrize(("nodes", "samples"), [(16, 200), (60, 50)])
def test_cggm_is_the_likelihoods_maximum(nodes, samples):
    y, dag = simulated(nodes, samples, "1LV_all")
    bap = ddecon.sembap(y, dag, "cggm")
    omega, x, amount = bap.precision.to_numpy(), frame(bap.before), bap.summary["shrinkage"]
    edges = nx.to_numpy_array(nx.compose(nx.empty_graph(dag), bap.bowfree), weight=None) + np.eye(nodes) > 0
    s = (1 - amount) * x.corr().to_numpy() + amount * np.eye(nodes)
    assert bap.summary["converged"]
    assert (0 < amount < 0.5) if nodes > samples else amount == 0
    assert not omega[~edges].any()
    np.testing.assert_allclose(np.linalg.inv(omega)[edges], s[edges], atol=1e-3 if amount else 1e-5)
    np.testing.assert_allclose(frame(bap.data), x @ scipy.linalg.sqrtm(omega), atol=1e-9)


def test_a_sparse_graph_needs_no_shrinkage_with_more_nodes_than_samples():
    data = noise([f"n{i}" for i in range(50)], 40).T.rolling(2, min_periods=1).sum().T
    bap = ddecon.sembap(matrix(data), nx.empty_graph(data.columns, nx.DiGraph), "cggm", alpha=0.3)
    assert bap.summary["largest_component"] > 40
    assert (bap.summary["shrinkage"], bap.summary["converged"]) == (0, True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["wide", "singular", "twins", "missing"])
def test_awkward_data(method, kind):
    y, dag = simulated(30, 24) if kind == "wide" else simulated(covariance="paper" if kind == "singular" else "valid")
    if kind == "twins":
        y[1] = y[0].values
    if kind == "missing":
        y = y.where(np.random.default_rng(0).random(y.shape) > 0.05)
    bap = ddecon.sembap(y, dag, method, group="group")
    assert bap.summary.get("converged", True)
    assert (np.isfinite(bap.data[: len(y)].values) == np.isfinite(y.values)).all()
    assert 0 < ddecon.sem(bap.data, bap.dag, "group").indices["srmr"] < 0.5


@pytest.mark.parametrize("method", ["joint", "cggm", "glpc", "pc", "pcss"])
def test_nothing_found_gives_the_standardised_data(method):
    data = noise("abcdef", 300)
    bap = ddecon.sembap(matrix(7 * data + 3), digraph("ab", "cdef"), method)
    assert not bap.bowfree
    assert list(bap.dag.edges) == [("a", "b")]
    np.testing.assert_allclose(frame(bap.data), (data - data.mean()) / data.std(), atol=1e-12)


@pytest.mark.parametrize("method", [method for method in METHODS if method != "joint"])
def test_a_group_gets_one_map_that_its_shift_does_not_move(method):
    y, dag = simulated()
    shifted = y + 3 * y.group * (y.feature == "g5")
    maps = []
    for data in y, shifted:
        bap = ddecon.sembap(data, dag, method, group="group")
        x, z = frame(data) - frame(data).mean(), frame(bap.data)
        maps.append(np.linalg.lstsq(x, z)[0])
        np.testing.assert_allclose(x @ maps[-1], z, atol=1e-9)
    first, second = (found / np.linalg.norm(found, axis=0) for found in maps)
    np.testing.assert_allclose(first, second, atol=1e-6)
    assert ddecon.sem(bap.data, bap.dag, "group").nodes.set_index("node").padj["g5"] < 1e-6


@pytest.mark.parametrize("method", ["joint", "cggm", "glpc", "pc"])
def test_node_tests_keep_their_level(method):
    """With 40 nodes and 80 samples, de-correlation alone would reject nearly twice as many."""
    rejected = []
    for seed in range(30):
        y, dag = simulated(40, 80, "1LV_all", seed, effect=0)
        bap = ddecon.sembap(y, dag, method, group="group", n_factors=2 if method == "pc" else None)
        rejected.append(ddecon.sem(bap.data, bap.dag, "group").indices["vcountP"] / 40)
    assert 0.03 < np.mean(rejected) < 0.07


def test_latent_variables_are_parents_of_every_node():
    y, dag = simulated()
    names = {"g1": "LV1"}
    y = y.assign_coords(feature=[names.get(name, name) for name in y.feature.values])
    bap = ddecon.sembap(y, nx.relabel_nodes(dag, names), "pc", n_factors=2)
    assert list(bap.data.feature[-2:]) == ["_LV1", "_LV2"]
    assert set(bap.dag["_LV2"]) == set(y.feature.values)
    np.testing.assert_allclose(bap.data[-2:].std("sample", ddof=1), 1)
    xr.testing.assert_allclose(bap.data[:-2], bap.before)


def test_with_many_communities_glpc_leaves_out_lone_nodes():
    data = noise("abcdefghxy", 400)
    for first, second in "ab", "cd", "ef", "gh":
        data[second] += data[first]
    bap = ddecon.sembap(matrix(data), digraph("", data.columns), "glpc")
    assert (bap.summary["factors"], bap.summary["beta"]) == (4, 1)
    weights = np.linalg.lstsq(frame(bap.before), frame(bap.data[-4:]))[0]
    np.testing.assert_allclose(weights[-2:], 0, atol=1e-12)


def test_glasso_never_joins_the_ends_of_an_edge():
    y, dag = simulated()
    bap = ddecon.sembap(y, dag, "glasso")
    assert bap.bowfree.number_of_edges() == (np.count_nonzero(bap.precision) - 16) / 2 > 0
    assert not any(bap.bowfree.has_edge(*edge) for edge in dag.edges)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "svd"}, "Choose one of: joint"),
        ({"alpha": 5}, "alpha"),
        ({"method": "cggm", "n_factors": 2}, "cggm has no use"),
        ({"method": "pc", "n_factors": 1.5}, "whole number"),
        ({"method": "pcss", "n_factors": 16}, "The most is 15"),
        ({"method": "glasso", "penalty": 0}, "greater than 0"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ddecon.InputError, match=words):
        ddecon.sembap(*simulated(), **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("nodes", "samples"), [("ab", 40), ("abc", 40), ("abcdefgh", 6)])
def test_the_smallest_inputs(method, nodes, samples):
    data = noise(nodes, samples).cumsum(axis=1)
    bap = ddecon.sembap(matrix(data, g=np.arange(samples) % 2), digraph("", nodes), method, group="g")
    assert np.isfinite(bap.data).all()
    assert list(ddecon.sem(bap.data, bap.dag, "g").nodes.node) == list(nodes)
