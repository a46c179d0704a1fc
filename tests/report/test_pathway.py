import re
from collections import defaultdict
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import ddecon
from ddecon.options.pathway_methods import METHODS
from ddecon.report.pathway.layout import layered
from ddecon.simulate.pathway import random_dag
from tests.network.helpers import simulated
from tests.report.helpers import MARKUP, MATHS, Page, charts, mark, sound


def labels(chart):
    return [text.get_text() for text in chart.texts]


@given(st.integers(2, 40), st.integers(0, 99), st.integers(0, 9))
def test_layers_follow_the_edges_and_nothing_shares_a_place(size, seed, loose):
    dag = random_dag(size, seed)
    dag.add_nodes_from(f"loose{i}" for i in range(loose))
    layout, columns = layered(list(dag), list(dag.edges)), defaultdict(list)
    assert [(route[0], route[-1]) for route in layout.routes] == list(dag.edges)
    assert all(layout.layer[b] == layout.layer[a] + 1 for route in layout.routes for a, b in pairwise(route))
    for place, layer in layout.layer.items():
        columns[layer].append((layout.height[place], 15 * (place in dag)))
    for column in columns.values():
        assert all(low - high > (a + b) / 2 for (high, a), (low, b) in pairwise(sorted(column)))


def test_a_small_pathway_is_drawn_whole_with_its_perturbed_nodes():
    y, dag = simulated(effect=2)
    dag.add_edges_from([("g1", "absent"), ("g3", "g3")])
    bap = ddecon.sembap(y, dag, group="group", method="cggm")
    model, report = ddecon.sem(bap.data, bap.dag, "group"), ddecon.make_report(bap)
    chart, text = charts(report)["The pathway"], sound(report).text
    drawn = {label.split()[0]: label for label in labels(chart)}
    assert set(drawn) == set(y.indexes["feature"])
    for node in model.nodes.itertuples():
        assert ("▲" in drawn[node.node]) == (node.pvalue < 0.05 and node.beta > 0)
        assert ("▼" in drawn[node.node]) == (node.pvalue < 0.05 and node.beta < 0)
    assert np.isnan(mark(chart, "Bow-free").get_xdata()).sum() == min(15, len(bap.covariances)) > 0
    kinds = [lines for lines in chart.lines if re.search("^(Edge|Positive|Negative)", lines.get_label())]
    assert sum(np.isnan(lines.get_xdata()).sum() for lines in kinds) == len(model.edges)
    assert {"Before", "After", "Residual correlations"} < set(charts(report))
    for words in (f"{model.indices['srmr']:.3f}", "below 0.08", "(not in the matrix): absent", "g3 → g3"):
        assert words in text


@pytest.mark.parametrize("method", METHODS)
def test_every_method(method):
    report = ddecon.make_report(ddecon.sembap(*simulated(), method=method))
    assert "16 nodes" in repr(report)
    report.sections[0].parts[0].panels[0](ax := Figure().add_subplot())
    assert len(labels(ax)) == 16
    assert len(report.references) == len(re.findall(r" \d{4}[);]", report.methods.partition("was run with")[0]))


def test_a_large_pathway_gets_a_summary():
    report = ddecon.make_report(ddecon.sembap(*simulated(150, 100), group="group", method="cggm"))
    assert len(labels(charts(report)["The strongest part of the pathway"])) <= 32
    assert len(charts(report)["Before"].get_xticklabels()) == 28
    assert re.search("too large to draw.*A dash is an index that does not exist", sound(report).text, re.DOTALL)
    assert any("singular" in line for line in report.attention)


def test_nothing_found_and_no_edges():
    y, dag = simulated(design="DAG", effect=0)
    assert "none is more correlated" in sound(ddecon.make_report(ddecon.sembap(y, dag))).text
    for size in (2, 16):
        bare = nx.empty_graph(list(dag)[:size], nx.DiGraph)
        assert "no edges" in sound(ddecon.make_report(ddecon.sem(y, bare, "group"))).text


def test_a_model_that_misfits_says_so():
    report = ddecon.make_report(ddecon.sem(*simulated()))
    assert "ddecon sembap" in report.attention[0]
    assert "Before" not in sound(report).text


def test_names_stay_text_in_reports_and_notebooks():
    y, dag = simulated()
    names = {"g1": "<img src=x>", "g2": MATHS}
    y = y.assign_coords(feature=[names.get(name, name) for name in y.indexes["feature"]])
    y = y.assign_coords({MARKUP: ("sample", np.where(y["group"], "<script>", "$b$"))})
    dag = nx.relabel_nodes(dag, names)
    dag.add_edge("g3", "<script>")
    bap = ddecon.sembap(y, dag, group=MARKUP)
    model = ddecon.sem(bap.data, bap.dag, MARKUP)
    page = sound(ddecon.make_report(bap))
    assert {"<img src=x>", MATHS} < set(page.texts)
    for shown in (page, Page(model._repr_html_()), Page(bap._repr_html_())):
        assert not shown.tags & {"img", "script"}
        assert "table" in shown.tags
    assert MARKUP in Page(model._repr_html_()).text


@pytest.fixture(scope="module")
def chains():
    """Thirty chains of ten features, which have symbols. The group shifts the nodes of chain 7."""
    values = np.random.default_rng(0).normal(size=(300, 90))
    values[70:80, 45:] += 1.2
    covariates = {
        "ill": np.arange(90) // 45,
        "stage": np.array(list("abc"), object).repeat(30),
        "dose": np.arange(90.0),
    }
    coords = {name: ("sample", column) for name, column in covariates.items()}
    coords |= {"feature": [f"id{i}" for i in range(300)], "symbol": ("feature", [f"GENE{i}" for i in range(300)])}
    graphs = {f"{MARKUP}{MATHS}{i}": nx.path_graph(coords["feature"][10 * i :][:10], nx.DiGraph) for i in range(30)}
    return xr.DataArray(values, coords, ("feature", "sample")), graphs


def test_a_scan_ranks_the_pathways_and_draws_the_top_ones(chains):
    y, graphs = chains
    table = ddecon.scan(y, graphs | {"absent": nx.DiGraph([("a", "b")])}, group="ill")
    report = ddecon.make_report(table)
    drawn, page = charts(report), sound(report)
    assert f"At the top: {MARKUP}{MATHS}7." in repr(report)
    assert "left out 1 pathway (fewer than two" in repr(report)
    assert [section.title for section in report.sections[1:]] == list(table["pathway"][:6])
    assert tuple(mark(drawn["The leading pathways"], "Pathway, activated").get_xydata()[0]) == (
        table["statistic"][0],
        0,
    )
    assert {label.split()[0] for label in labels(drawn["The pathway"])} == {f"GENE{i}" for i in range(70, 80)}
    assert "are more perturbed than random" in report.sections[1].parts[0]
    assert "not clearly more perturbed" in report.sections[2].parts[0]
    assert not page.tags & {"img", "script"}


@pytest.mark.parametrize(
    ("group", "words"), [("ill", "ill = 1 against 0"), ("stage", "all levels"), ("dose", "per unit")]
)
def test_one_pathway_has_symbols_and_baselines_for_any_kind_of_group(chains, group, words):
    y, graphs = chains
    report = ddecon.make_report(ddecon.sembap(y, list(graphs.values())[7], group=group))
    page = sound(report)
    assert "are more perturbed than random features" in repr(report)
    assert "dense factors" in report.methods
    assert words in page.text
    assert "GENE70" in page.texts
    assert "id70" not in page.texts


def test_total_effects_get_a_table(chains):
    y, graphs = chains
    model = ddecon.sem(y, next(iter(graphs.values())), "ill", adjust="dose", between=["id0", "id2"])
    report = ddecon.make_report(model)
    table = next(section for section in report.sections if section.title.startswith("Total")).parts[0]
    assert table.columns["To"] == ["GENE2"] * 3
    assert float(table.columns["Effect"][0].replace("−", "-")) == pytest.approx(model.effects["effect"][0], rel=0.01)
    assert "adjusted for dose" in report.methods
