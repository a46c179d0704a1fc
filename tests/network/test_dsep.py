import logging
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

import ddecon
from ddecon.network import dsep as module
from ddecon.network import moments
from ddecon.simulate.pathway import random_dag, simulate_pathway
from tests.network.helpers import by_pair, digraph, frame, matrix, noise, residuals, simulated


def by_regression(data, dag, tolerance=0.05, cmax=np.inf, group=None):
    """Each test from two regressions, on the samples that have all of its nodes."""
    rows = []
    for a, b in combinations(dag, 2):
        parents = sorted({*dag.pred[a], *dag.pred[b]})
        if dag.has_edge(a, b) or dag.has_edge(b, a) or len(parents) > cmax:
            continue
        fixed = [] if group is None else [group]
        seen = data[[a, b, *parents, *fixed]].dropna()
        r = np.corrcoef(residuals(seen[[a, b]].to_numpy(), seen[parents + fixed]).T)[0, 1]
        s = np.sqrt(len(seen) - 3 - len(parents + fixed))
        z, mu = s * abs(np.arctanh(r)), s * np.arctanh(tolerance)
        rows.append((a, b, len(parents), r, stats.norm.sf(z - mu) + stats.norm.sf(z + mu), len(seen)))
    return by_pair(pd.DataFrame(rows, columns=["a", "b", "size", "r", "pvalue", "n"]))


def assert_same(tests, expected):
    tests = by_pair(tests)
    assert list(tests.index) == list(expected.index)
    columns = tests.columns.intersection(expected.columns)
    np.testing.assert_allclose(tests[columns], expected[columns].astype(float), atol=1e-10)


@given(st.integers(0, 999), st.floats(0, 0.7), st.sampled_from([None, 0, 2]), st.sampled_from([0, 0.05, 0.3]))
def test_equals_regressions_on_any_dag(seed, density, cmax, tolerance):
    drawn = nx.gnp_random_graph(9, density, seed)
    dag = nx.empty_graph("ihgfedcba", nx.DiGraph)
    dag.add_edges_from(("abcdefghi"[a], "abcdefghi"[b]) for a, b in drawn.edges)
    data = noise(dag, 30, seed).cumsum(axis=1)
    tests = ddecon.dsep(matrix(data), dag, cmax, tolerance)
    assert_same(tests, by_regression(data, dag, tolerance, np.inf if cmax is None else cmax))
    assert tests.attrs["tested"] + tests.attrs["skipped"] == 36 - dag.number_of_edges()


@pytest.mark.parametrize("group", [None, "group"])
@pytest.mark.parametrize("share", [0, 0.1])
def test_groups_and_missing_values(group, share):
    y, dag = simulated(10, 80)
    y = y.where(np.random.default_rng(0).random(y.shape) >= share * (np.arange(10) % 3 == 1)[:, None])
    tests = ddecon.dsep(y, dag, group=group)
    assert ("n" in tests) == bool(share)
    assert_same(tests, by_regression(frame(y).assign(group=y.group), dag, group=group))


@pytest.mark.parametrize(("ours", "theirs"), [("BH", "fdr_bh"), ("BY", "fdr_by"), ("holm", "holm")])
def test_corrections(ours, theirs):
    tests = ddecon.dsep(*simulated(), correction=ours)
    np.testing.assert_allclose(tests.padj, multipletests(tests.pvalue, method=theirs)[1])


def test_global_test():
    tests = ddecon.dsep(*simulated(design="DAG", effect=0), tolerance=0)
    expected = stats.combine_pvalues(tests.pvalue)
    assert [tests.attrs["statistic"], tests.attrs["pvalue"]] == pytest.approx(list(expected))
    assert tests.attrs["df"] == 2 * len(tests)


def test_global_test_outlives_underflow():
    data = noise("ab", 3000)
    data["b"] = data.a + 0.1 * data.b
    tests = ddecon.dsep(matrix(data), digraph("", "ab"), tolerance=0)
    z = np.arctanh(tests.r[0]) * np.sqrt(2997)
    assert tests.pvalue[0] == 0
    assert tests.attrs["nlog10P"] == pytest.approx(-(stats.norm.logsf(z) + np.log(2)) / np.log(10))


def test_singular_tests_are_kept_and_counted(caplog):
    data = noise("abcde").assign(c=lambda x: x.a - x.b)
    tests = ddecon.dsep(matrix(data), digraph("ac bc", "de"))
    assert set(by_pair(tests).query("r.isna()").index) == {"c d", "c e"}
    assert (tests.attrs["singular"], tests.attrs["tested"]) == (2, 6)
    assert "2 tests are singular" in caplog.text


def test_a_repeated_parent_costs_no_test():
    data, dag = noise("abcd").assign(b=lambda x: 2 * x.a), digraph("ac bc", "d")
    tests = by_pair(ddecon.dsep(matrix(data), dag))
    assert tests.r["c d"] == pytest.approx(by_regression(data, digraph("ac", "d")).r["c d"])
    assert tests.padj["a b"] < 1e-50


def test_cmax_never_passes_the_samples(caplog):
    tests = ddecon.dsep(matrix(noise("abcdefg", 7)), digraph("ae be ce de", "fg"), cmax=50)
    assert (tests.attrs["cmax"], tests.attrs["skipped"]) == (3, 2)
    assert "Skipped 2 of 17 pairs" in caplog.text


def test_a_complete_dag_has_no_tests():
    tests = ddecon.dsep(matrix(noise("abc")), digraph("ab bc ac"))
    assert list(tests) == ["a", "b", "size", "r", "pvalue", "padj"]
    assert (len(tests), tests.attrs["pvalue"]) == (0, 1)


def test_batches_chunks_and_a_cluster_change_nothing(monkeypatch, request):
    y, dag = simulated(30)
    whole, bap = ddecon.dsep(y, dag), ddecon.sembap(y, dag, "cggm")
    monkeypatch.setattr(module, "_BATCH_COST", 1e4)
    monkeypatch.setattr(moments, "_BLOCK_VALUES", 1500)
    pd.testing.assert_frame_equal(ddecon.dsep(y.chunk(feature=7, sample=50), dag), whole)
    client = request.getfixturevalue("client")
    pd.testing.assert_frame_equal(ddecon.dsep(y, dag), whole)
    np.testing.assert_allclose(ddecon.sembap(y, dag, "cggm").data, bap.data, atol=1e-9)
    prefixes = set(client.cluster.scheduler.task_prefixes)
    assert {"correlate", "test", "adjust"} <= prefixes


@pytest.mark.parametrize("tolerance", [0, 0.05])
def test_a_true_dag_rarely_yields_an_edge(tolerance, caplog):
    caplog.set_level(logging.ERROR)
    draws = (simulate_pathway(random_dag(20, s), 100, "DAG", effect=0, seed=s) for s in range(300))
    alarms = [(ddecon.dsep(sim.data, sim.dag, tolerance=tolerance).padj < 0.05).any() for sim in draws]
    assert stats.binomtest(sum(alarms), len(alarms), 0.05, "greater").pvalue > 0.01


@pytest.mark.parametrize("option", [{"cmax": -1}, {"tolerance": 1}, {"correction": "fdr"}, {"transform": "ln"}])
def test_bad_options(option):
    with pytest.raises(ddecon.InputError, match=next(iter(option))):
        ddecon.dsep(*simulated(), **option)
