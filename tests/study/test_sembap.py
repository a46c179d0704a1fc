import networkx as nx
import pandas as pd
import pytest
from typer.testing import CliRunner

from ddecon.cli.app import app
from ddecon.io.graphs import read_graph
from ddecon.simulate.pathway import random_dag
from ddecon.study import sembap


def test_the_command_writes_means_and_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sembap, "SAMPLES", (400,))
    monkeypatch.setattr(sembap, "DESIGNS", ("1LV_all", "DAG"))
    nx.write_edgelist(random_dag(12), "graph.txt", data=False)
    (tmp_path / "paper.tsv").write_text("n\tdesign\tgraph\tmethod\tf1\n400\t1LV_all\tsmall\tgLPCA\t0.5\n")
    words = "study sembap --small graph.txt --published paper.tsv --runs 2 --out out"
    assert CliRunner().invoke(app, words.split(), catch_exceptions=False).exit_code == 0
    runs, means = pd.read_table("out/runs.tsv"), pd.read_table("out/means.tsv")
    assert len(runs) == 2 * len(means) == 2 * 2 * (9 + 11)
    published = means.dropna(subset="f1_published")
    assert published[["covariance", "method"]].to_numpy().tolist() == [["paper", "glpc"]]
    assert means.query("design == 'DAG' and method == 'none'").rmse.max() < 0.08
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == {"f1", "srmr", "coefficients"}


def test_the_search_comes_near_the_published_f1(shared):
    graphs = {"small": read_graph(shared / "data/als/graph.tsv")}
    setting = ("paper", "small", 400, "HDLVS_interconnected")
    ours = pd.DataFrame(row for run in range(6) for row in sembap.one_run(graphs, 0, run, *setting))
    paper = sembap.read_published(shared / "reference/sembap/published_simulation_means.tsv")
    theirs = paper.set_index(["graph", "n", "design", "method"]).f1
    for method, name in ("cggm", "CGGM"), ("glasso", "gLASSO"), ("lrps", "LRpS"):
        assert ours[ours.method == method].f1.mean() == pytest.approx(theirs[*setting[1:], name], abs=0.12)
