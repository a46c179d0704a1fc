"""How a graph and a matrix are joined, and what awkward ones get."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ddecon
from ddecon.engine.context import using
from ddecon.engine.source import InMemory, as_dask
from ddecon.network.pathway import load_pathway
from ddecon.options.pathway import DsepOptions
from tests.network.helpers import digraph, frame, matrix, noise, simulated

COMMANDS = [ddecon.dsep, ddecon.sembap, ddecon.sem]


def test_every_dropped_node_and_edge_is_reported(caplog):
    data = noise("abcde", 500).assign(b=lambda x: x.a + x.b, c=lambda x: x.b + x.c)
    bap = ddecon.sembap(matrix(data), digraph("ab bc ca dd de ed ez"))
    assert set(bap.dag.edges) == {("a", "b"), ("b", "c")}
    assert set(bap.dag) == set("abcde")
    assert bap.edits.nodes == [("z", "not in the matrix")]
    assert {a + b: why for a, b, why in bap.edits.edges} == {
        "ca": "weakest edge of a cycle",
        "dd": "self-loop",
        "de": "mutual pair",
        "ed": "mutual pair",
        "ez": "node left out",
    }
    assert "Left out 5 of the graph's edges" in caplog.text


@given(st.integers(0, 999), st.integers(5, 80))
def test_each_cut_edge_is_the_weakest_of_a_cycle(seed, size):
    graph = nx.relabel_nodes(nx.gnm_random_graph(size, 3 * size, seed, directed=True), str)
    data = noise(graph, seed=seed)
    dag = load_pathway(matrix(data), graph, DsepOptions(graph)).dag
    kept, strength = dag.to_networkx(), data.corr().abs()
    assert nx.is_directed_acyclic_graph(kept)
    assert {*kept.edges, *(edge[:2] for edge in dag.edits.edges)} == set(graph.edges)
    for a, b, why in dag.edits.edges:
        if "cycle" in why:
            stronger = nx.DiGraph(edge for edge in kept.edges if strength.at[edge] >= strength.at[a, b])
            assert nx.has_path(stronger, b, a)


@pytest.mark.parametrize(
    ("value", "reason"), [(0.1, "constant"), (np.inf, "infinite value"), (np.nan, "too few values")]
)
def test_a_bad_row_leaves_the_rest_as_without_it(value, reason):
    y, dag = simulated()
    spoiled = y.copy()
    spoiled[3, 2 * (reason != "constant") :] = value
    bap, expected = ddecon.sembap(spoiled, dag), ddecon.sembap(y.drop_isel(feature=3), dag)
    assert bap.edits.nodes == [("g4", reason)]
    xr.testing.assert_allclose(bap.data, expected.data)


def test_a_row_that_the_group_determines():
    y, dag = simulated()
    y[3] = 3.3 * y.group + 1
    assert ddecon.sem(y, dag, "group").edits.nodes == [("g4", "constant within groups")]


@pytest.mark.parametrize("command", COMMANDS)
def test_no_ids_in_common(command):
    with pytest.raises(ddecon.InputError, match=r"no IDs in common.*'x', 'y'.*'a', 'b'.*--id-map"):
        command(matrix(noise("ab")), digraph("xy"))


def test_repeated_features_matter_only_in_the_graph():
    y = matrix(noise("abcdd"))
    assert len(ddecon.dsep(y, digraph("ab bc"))) == 1
    with pytest.raises(ddecon.InputError, match="several rows for the graph's 'd'"):
        ddecon.dsep(y, digraph("ab bd"))


def test_an_id_map_splits_and_merges_nodes():
    graph = nx.DiGraph([(1, 2), (3, 4), (2, 4), (4, 5)])
    bap = ddecon.sembap(matrix(noise("abcd")), graph, id_map={1: "a", 3: "a", 2: ["b", "c"], 4: "d"})
    assert {a + b for a, b in bap.dag.edges} == {"ab", "ac", "ad", "bd", "cd"}
    assert bap.edits.nodes == [("5", "not in the matrix")]


def test_numbers_match_ids_as_text():
    y = xr.DataArray(noise("abc").to_numpy(), dims=("sample", "feature"))
    bap = ddecon.sembap(y, nx.MultiDiGraph([(0, 1), (0, 1), (1, 2)]))
    assert ddecon.sem(bap.data, bap.dag).edges.target.tolist() == ["1", "2"]


@pytest.mark.parametrize(("graph", "words"), [(nx.Graph(["ab"]), "undirected"), (["ab"], "not list")])
def test_what_is_no_pathway(graph, words):
    with pytest.raises(ddecon.InputError, match=words):
        ddecon.dsep(matrix(noise("ab")), graph)


@pytest.mark.parametrize("code", [np.nan, -9])
def test_samples_with_no_group_are_left_out(code, caplog):
    y, dag = simulated()
    incomplete = y.assign_coords(group=y.group.where(np.arange(200) % 50 > 0, code))
    model = ddecon.sem(incomplete, dag, "group", missing="-9")
    pd.testing.assert_frame_equal(model.nodes, ddecon.sem(y[:, np.arange(200) % 50 > 0], dag, "group").nodes)
    assert "Left out 4 samples" in caplog.text


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ([0, 1, -9] * 20, {}, "--missing"),
        (np.arange(60.0) ** 2, {"case": 1}, "is a number"),
        ([0] * 59 + [1], {}, "at least two samples"),
        ([0, 1] * 30, {"case": "ill"}, "no 'ill'"),
        ([0, 1] * 30, {"group": "sex"}, "no covariate 'sex'.*'g'"),
        ([0, 1] * 30, {"group": None, "case": 1}, "no group"),
    ],
)
def test_bad_groups(values, options, words):
    with pytest.raises(ddecon.InputError, match=words):
        ddecon.sem(matrix(noise("ab"), g=values), digraph("ab"), **{"group": "g"} | options)


def test_rank_normal_is_the_nonparanormal_transform():
    data = np.exp(3 * noise("abc"))
    scores = stats.norm.ppf(data.rank() / (len(data) + 1))
    bap = ddecon.sembap(matrix(data), digraph("ab bc"), transform="rank-normal")
    np.testing.assert_allclose(frame(bap.before), scores / scores.std(axis=0, ddof=1), atol=1e-12)
    assert bap.data.attrs["transform"] == "rank-normal"


def test_counts_are_normalised_on_the_whole_matrix():
    rng = np.random.default_rng(0)
    depth = np.exp(rng.normal(size=(80, 1)))
    counts = pd.DataFrame(rng.poisson(depth * rng.uniform(200, 900, 300))).rename(columns=str)
    graph = digraph("", "012")
    assert ddecon.dsep(matrix(counts), graph, transform="none").r.min() > 0.9
    assert ddecon.dsep(matrix(counts), graph).r.abs().max() < 0.35


@pytest.mark.parametrize("command", COMMANDS)
def test_unlogged_values_stop(command):
    with pytest.raises(ddecon.InputError, match="--transform"):
        command(matrix(np.exp(noise("abcdefgh") + 6)), digraph("ab bc"))


@pytest.mark.parametrize("transform", ["auto", "rank-normal"])
def test_only_the_graphs_rows_are_read(transform):
    read = []

    class Watched(InMemory):
        def reader(self, start, stop):
            read.extend(range(start, stop))
            return super().reader(start, stop)

    values = as_dask(Watched(np.random.default_rng(0).normal(8, 1, (3000, 20))))
    graph = nx.DiGraph([(700, 701), (701, 2500)])
    ddecon.sembap(xr.DataArray(values, dims=("feature", "sample")), graph, hidden=0, transform=transform)
    assert sorted(read) == [700, 701, 2500]


def test_a_graph_too_large_for_the_memory_is_refused():
    y = xr.DataArray(np.broadcast_to(0.0, (4000, 10)), dims=("feature", "sample"))
    with using(memory=10**9), pytest.raises(ddecon.InputError, match=r"4,000 nodes.*needs 1\.54 GB"):
        ddecon.dsep(y, nx.path_graph(4000, nx.DiGraph))
