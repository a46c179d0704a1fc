import json
import subprocess
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import ddecon
from ddecon.cli.app import app
from ddecon.io.graphs import read_graph
from ddecon.io.write_graph import write_graphml
from ddecon.workflow import pathway_files
from ddecon.workflow.pathway import demo_pathway
from ddecon.workflow.pathway_files import open_pathway
from ddecon.workflow.run import open_run
from ddecon.workflow.settings import Settings
from tests.network.helpers import among_others, simulated

AWKWARD = {"g1": "007", "g2": "NA", "g3": "=1+2", "g4": "<b>&"}


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """Files in the working directory, and the same in memory. The graph has a cycle and a stray node."""
    monkeypatch.chdir(tmp_path)
    y, dag = simulated()
    y = y.assign_coords(feature=[AWKWARD.get(name, name) for name in y.feature.values]).drop_vars("true_shift")
    graph = nx.relabel_nodes(dag, AWKWARD)
    graph.add_edges_from([("g16", "007"), ("g15", "NA"), ("g9", "stray")])
    y.to_pandas().to_csv("matrix.csv")
    y.group.to_pandas().rename("group").to_csv("samples.csv")
    nx.to_pandas_edgelist(graph)[["source", "target"]].to_csv("graph.csv", index=False)
    return y, read_graph("graph.csv")


def run(words):
    result = CliRunner().invoke(app, [*words.split(), "--no-report"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


GIVEN = "matrix.csv --graph graph.csv --samples samples.csv --group group"


@pytest.mark.parametrize("method", ["joint", "cggm", "glasso", "glpc", "trim"])
def test_sembap_equals_python_and_reopens(inputs, method):
    said = run(f"sembap {GIVEN} --method {method} --out out")
    bap, saved = ddecon.sembap(*inputs, method, group="group"), open_pathway("out")
    model = ddecon.sem(bap.data, bap.dag, "group")
    xr.testing.assert_allclose(saved.bap.data, bap.data)
    assert nx.utils.graphs_equal(saved.dag, bap.dag)
    assert (saved.edits, saved.bap.options) == (bap.edits, bap.options)
    assert saved.model.indices == pytest.approx(model.indices)
    for ours, theirs in (saved.bap.tests, bap.tests), (saved.bowfree, bap.covariances):
        assert ours.to_dict("list") == {name: pytest.approx(list(theirs[name])) for name in theirs}
    for table in "edges", "nodes", "residuals":
        pd.testing.assert_frame_equal(getattr(saved.model, table), getattr(model, table), atol=1e-7)
    assert f"SRMR {model.indices['srmr']:.3f}" in said

    run("sem out --group group --out again")
    pd.testing.assert_frame_equal(open_pathway("again").model.nodes, model.nodes)


def test_the_files_that_people_open(inputs, tmp_path):
    run(f"sembap {GIVEN} --method cggm --out out")
    saved, drawn = open_pathway("out"), nx.read_graphml("out/pathway.graphml")
    kinds = pd.Series(nx.get_edge_attributes(drawn, "interaction").values()).value_counts()
    assert kinds.to_dict() == {"regulates": saved.dag.number_of_edges(), "bow-free": len(saved.bowfree)}
    edge, node = saved.model.edges.iloc[0], saved.model.nodes.iloc[0]
    assert drawn.edges[edge.source, edge.target]["beta"] == edge.beta
    assert drawn.nodes[node.node]["padj"] == node.padj
    np.testing.assert_allclose(pd.read_table("out/adjusted.tsv", index_col=0), saved.bap.data)
    assert "'=1+2" in set(pd.read_table("out/nodes.tsv").node)
    assert pd.read_table("out/tests.tsv").pvalue.is_monotonic_increasing
    assert list(pd.read_table("out/dropped.tsv").iloc[0].dropna()) == ["node", "stray", "not in the matrix"]
    assert list(pd.read_table("out/indices.tsv").data) == ["unadjusted", "adjusted"]
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert {"correlate", "test", "precision", "adjust", "fit"} <= set(record["stages"])


def test_format_1_stays_readable():
    """The folder is that of `ddecon sembap --method glpc --factors 1 --group group` in 0.1.0, less its text files."""
    saved = ddecon.open_result(Path(__file__).parent / "format1")
    assert saved.dag.nodes["LV1"]["latent"]
    assert saved.edits.nodes == [("stray", "not in the matrix")]
    assert len(saved.bowfree) == (saved.tests["padj"] < 0.05).sum() > 0
    for data, model in (saved.bap.data, saved.model), (saved.bap.before, saved.unadjusted):
        again = ddecon.sem(data, saved.dag, "group")
        assert model.indices == pytest.approx(again.indices)
        for table in "edges", "nodes", "residuals":
            np.testing.assert_allclose(
                *(getattr(fit, table).select_dtypes("number") for fit in (model, again)), atol=1e-7
            )
    assert "hidden factor" in ddecon.make_report(saved).html()


def test_graphml_keeps_names_and_types_and_opens_in_igraph(tmp_path, need):
    names = ["007", 'a "b" <c> & é', "it's"]
    nodes = pd.DataFrame({"name": names, "n": pd.array([1, None, 3], "Int64"), "latent": [False, False, True]}, names)
    edges = pd.DataFrame({"source": names[:2], "target": names[1:], "p": [1e-300, np.inf]})
    write_graphml(nodes, edges, path := tmp_path / "g.graphml")
    graph = nx.read_graphml(path)
    assert list(graph.edges(data=True)) == [(*names[:2], {"p": 1e-300}), (*names[1:], {})]
    assert [(own.get("n"), own["latent"]) for own in graph.nodes.values()] == [(1, False), (None, False), (3, True)]
    assert list(read_graph(path).nodes(data="latent")) == list(zip(names, [None, None, True], strict=True))
    script = f'g <- igraph::read_graph("{path}", "graphml"); cat(igraph::V(g)$name[1], igraph::E(g)$p[1])'
    assert subprocess.check_output([need("Rscript"), "-e", script], text=True) == "007 1e-300"


def test_large_tables_go_to_parquet(inputs, monkeypatch, tmp_path):
    monkeypatch.setattr(pathway_files, "_MOST_ROWS", 20)
    monkeypatch.setattr(pathway_files, "_MOST_DRAWN", 3)
    run("dsep matrix.csv --graph graph.csv --cmax 3 --out out")
    tests = ddecon.dsep(*inputs, cmax=3)
    pd.testing.assert_frame_equal(pd.read_parquet("out/tests.parquet"), tests)
    assert not (tmp_path / "out/tests.tsv").exists()
    saved = open_pathway("out")
    assert saved.tests.attrs["skipped"] == tests.attrs["skipped"] > 0
    assert nx.read_graphml("out/pathway.graphml").number_of_edges() == saved.dag.number_of_edges() + 3


@pytest.mark.parametrize("source", ["tests", "tests/bowfree.tsv"])
def test_sem_takes_the_bowfree_edges_of_dsep(inputs, source):
    run(f"dsep {GIVEN} --out tests")
    run(f"sem {GIVEN} --bowfree {source} --out out")
    expected = ddecon.sem(*inputs, "group", bowfree=ddecon.sembap(*inputs, "cggm", group="group").bowfree)
    saved = open_pathway("out")
    pd.testing.assert_frame_equal(saved.model.edges, expected.edges)
    assert saved.model.indices["srmr"] < saved.unadjusted.indices["srmr"]


@pytest.mark.parametrize("command", ["dsep", "sembap", "sem"])
def test_an_id_map(inputs, command):
    numbers = {name: f"id{i}" for i, name in enumerate(inputs[1])}
    nx.write_graphml(nx.relabel_nodes(inputs[1], numbers), "graph.graphml")
    pd.Series(list(numbers), list(numbers.values())).to_csv("map.csv", header=False)
    run(f"{command} matrix.csv --graph graph.graphml --id-map map.csv --out out")
    assert nx.utils.graphs_equal(open_pathway("out").dag, ddecon.sembap(*inputs).dag)


def test_what_is_no_output_folder(inputs):
    with pytest.raises(ddecon.InputError, match="--graph"):
        run("sem matrix.csv --out out")
    with pytest.raises(ddecon.InputError, match="not an output folder"):
        open_pathway(".")


def test_the_demos_inputs_give_its_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_run("demo", Settings(out="demo", report=False)) as demo:
        assert "miss the simulation" in demo_pathway(demo)
    run("sembap @matrix.tsv --graph @graph.tsv --samples @samples.tsv --group group -o out".replace("@", "demo/input/"))
    assert open_pathway("out").model.indices == pytest.approx(open_pathway("demo").model.indices, rel=1e-5)


def test_counts_with_annotations_and_latent_variables(inputs):
    y, _ = inputs
    counts = np.exp(y / y.std("sample") + 5).round().astype(int).to_pandas()
    counts.insert(0, "gene_name", [f"name{i}" for i in range(len(y))])
    counts.to_csv("matrix.csv")
    run(f"sembap {GIVEN} --method pc --factors 2 --out out")
    data = open_pathway("out").bap.data
    assert data.attrs["transform"] == "logcpm"
    assert data.gene_name.sel(feature="g5") == "name4"
    assert list(data.feature[-2:]) == ["LV1", "LV2"]


def test_covariates_a_saved_fit_symbols_and_total_effects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y, dag = among_others()
    y.T.to_pandas().to_csv("matrix.csv")
    samples = pd.DataFrame({"group": y.group, "age": np.arange(120) ** 0.5}, y.indexes["sample"])
    samples.to_csv("samples.csv")
    nx.to_pandas_edgelist(dag)[["source", "target"]].to_csv("graph.csv", index=False)
    pd.DataFrame({"id": list(dag), "note": "x", "symbol": [name.upper() for name in dag]}).to_csv(
        "ids.csv", index=False
    )
    run("fit matrix.csv --samples samples.csv --primary group --adjust age --factors 1 --out fit")
    said = run(f"sembap {GIVEN} --hidden fit --id-map ids.csv --between G1,g12 --out out")
    assert "Adjusted for age.\nHidden factors from the matrix: 1" in said
    bap = ddecon.sembap("matrix.csv", "graph.csv", group="group", samples=samples, hidden=ddecon.open_result("fit"))
    model, saved = ddecon.sem(bap.data, bap.dag, "group", between=["g1", "g12"]), open_pathway("out")
    edges = pd.read_table("out/edges.tsv")
    np.testing.assert_allclose(edges[["beta", "se"]], model.edges[["beta", "se"]])
    assert edges.source_symbol.equals(edges.source.str.upper())
    np.testing.assert_allclose(saved.model.effects.se, model.effects.se)
    pd.testing.assert_frame_equal(saved.bap.loadings, bap.loadings)
    assert saved.baseline == pytest.approx(bap.summary["baseline"])
    run("sem out --group group --out again")
    np.testing.assert_allclose(open_pathway("again").model.nodes.se, model.nodes.se)
    assert open_pathway("again").symbols["g1"] == "G1"
