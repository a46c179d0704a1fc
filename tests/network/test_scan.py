"""Many pathways at once."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import ddecon
from ddecon.cli.app import app
from ddecon.network import scan as module
from ddecon.network.indices import any_shift
from ddecon.network.scan import top_pathways
from ddecon.simulate.pathway import random_dag
from tests.network.helpers import among_others, matrix, noise


def pathways(count, size=10):
    """DAGs on disjoint runs of the features that are no part of the simulated pathway."""
    return {
        f"p{k}": nx.relabel_nodes(random_dag(size, k), {f"g{i + 1}": f"other{k * size + i}" for i in range(size)})
        for k in range(count)
    }


def shifted(y, nodes, by):
    return y + by * y.group * y.feature.isin(list(nodes))


@pytest.mark.parametrize("group", ["group", "stage"])
def test_a_row_agrees_with_sem(group):
    y, dag = among_others()
    y = shifted(y, ["g3", "g7"], 1).assign_coords(stage=("sample", np.array(list("xyz") * 40, object)))
    table = ddecon.scan(y, {"own": dag}, group, adjust="batch", hidden=0)
    row, model = table.iloc[0], ddecon.sem(y, dag, group, adjust="batch")
    assert (row.nodes, row.edges, row.perturbed) == (12, dag.number_of_edges(), model.indices["vcountP"])
    assert row.srmr == pytest.approx(ddecon.sem(y, dag, adjust=f"batch + {group}").indices["srmr"])
    marginal = ddecon.sem(y, nx.create_empty_copy(dag), group, adjust="batch").nodes.pvalue
    columns = 1 + (group == "stage")
    assert row.statistic == pytest.approx(stats.chi2.isf(marginal, columns).mean() / columns, rel=1e-3)
    pd.testing.assert_frame_equal(top_pathways(table)["own"].model.nodes, model.nodes)
    given = ddecon.sem(y, dag, adjust=f"batch + {group}").nodes
    assert row.r2 == pytest.approx(given.r2[given.parents > 0].mean())
    assert row.pvalue_edges < 1e-6


def test_the_sum_of_correlated_tests_has_the_stated_tail():
    rng = np.random.default_rng(0)
    correlation = 0.6 + 0.4 * np.eye(15)
    sums = np.square(rng.multivariate_normal(np.zeros(15), correlation, 200_000)).sum(axis=1)
    for level in 0.05, 0.001:
        assert np.exp(any_shift(np.quantile(sums, 1 - level), 1, correlation, 1e9)) == pytest.approx(level, rel=0.2)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_batch_that_follows_the_group_passes_no_pathway_and_planted_ones_come_first(missing):
    y, _ = among_others(others=1200)
    y, graphs = y.where(np.random.default_rng(0).random(y.shape) >= missing), pathways(120)
    planted = shifted(shifted(y, graphs["p7"], 0.8), graphs["p30"], -0.8)
    table = ddecon.scan(planted, graphs, "group", draws=10)
    assert dict(table[["pathway", "direction"]].values[:2]) == {"p7": "activated", "p30": "inhibited"}
    assert 0.01 < (table.pvalue[2:] < 0.05).mean() < 0.1
    assert (ddecon.scan(y, graphs, "group", hidden=0, draws=10).pvalue < 0.05).mean() > 0.9


def test_where_every_feature_responds_few_pathways_stand_out():
    rng = np.random.default_rng(0)
    data = noise([f"other{i}" for i in range(1500)], 80)
    modules = rng.normal(size=(80, 150)).repeat(10, axis=1)
    group = np.arange(80) % 2
    y = matrix(data + modules + np.outer(group, rng.normal(0, 0.7, 1500)), group=group)
    table = ddecon.scan(y, pathways(150), "group", hidden=0, draws=10)
    assert (table.pvalue < 0.05).mean() > 0.8
    assert (table.pvalue_relative < 0.05).mean() < 0.08


def test_direction_follows_the_signs():
    y = shifted(among_others()[0], ["other0"], 2)
    chain = [("other0", "other1"), ("other1", "other2")]
    graphs = {
        f"{first} {second}": nx.DiGraph([(*chain[0], {"sign": first}), (*chain[1], {"sign": second})])
        for first, second in [(1, 1), (-1, 1), (-1, -1)]
    }
    directions = ddecon.scan(y, graphs, "group").set_index("pathway").direction
    assert directions.to_dict() == {"1 1": "activated", "-1 1": "inhibited", "-1 -1": "activated"}


def test_order_and_batches_change_nothing_and_odd_pathways_keep_their_rows(monkeypatch):
    y, _ = among_others()
    graphs = pathways(6) | {"lost": nx.DiGraph(["xy"]), "string": nx.Graph([("other1", "other2")])}
    table = ddecon.scan(y, graphs, "group", adjust="batch", hidden=0)
    assert table.status[-2:].tolist() == ["fewer than two nodes in the matrix", "undirected"]
    monkeypatch.setattr(module, "_BATCH_SIZE", 30)
    again = ddecon.scan(y[::-1, ::-1].chunk(feature=50), graphs, "group", adjust="batch", hidden=0)
    pd.testing.assert_frame_equal(again, table)
    with pytest.raises(ddecon.InputError, match="needs a group"):
        ddecon.scan(y, graphs)


def test_one_pathway_has_the_same_baseline():
    y, dag = among_others()
    fit = ddecon.fit(y, "group")
    row = ddecon.scan(y, {"own": dag}, "group", hidden=fit).iloc[0]
    baseline = ddecon.sembap(y, dag, group="group", hidden=fit).summary["baseline"]
    for name in "pvalue", "pvalue_relative", "srmr", "srmr_random", "pvalue_fit":
        assert baseline[name] == pytest.approx(row[name])


def test_the_command_equals_python_and_reopens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graphs = pathways(5)
    y = shifted(among_others()[0], graphs["p3"], 1)
    y.T.to_pandas().to_csv("y.csv")
    y.group.to_pandas().rename("group").to_csv("s.csv")
    edges = pd.concat(nx.to_pandas_edgelist(graph).assign(pathway=name) for name, graph in graphs.items())
    edges.to_csv("edges.csv", index=False)
    words = "scan y.csv --samples s.csv --pathways edges.csv --group group --hidden 1 --out out --no-report"
    said = CliRunner().invoke(app, words.split(), catch_exceptions=False).output
    saved = ddecon.open_result("out")
    pd.testing.assert_frame_equal(saved, ddecon.scan(y, "edges.csv", "group", hidden=1))
    assert list(pd.read_table("out/pathways.tsv").pathway) == list(top_pathways(saved)) == list(saved.pathway)
    assert "Read 212 features" in said
    assert "p3: adjusted p" in said
