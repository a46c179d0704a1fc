"""The tutorial's code runs, and what its text says of it is true."""

import pytest

import ddecon
from tests.report.helpers import follow


def test_the_tutorial_on_pathways(tmp_path):
    names = follow("tutorial-pathways.md", tmp_path)
    table, model, before = names["table"], names["model"], names["before"]
    assert list(table.query("padj < 0.05").pathway) == ["cascade"]
    assert max(table.padj_relative[0], table.padj_edges[0]) < 0.05
    assert table.direction[0] == "activated"
    assert (names["naive"].padj < 0.05).all()
    assert list(model.nodes.query("padj < 0.001").node) == ["KRAS"]
    assert (before.nodes.padj < 0.001).mean() > 0.5
    assert names["saved"].model.indices == pytest.approx(model.indices, rel=1e-4)
    assert ddecon.open_result(tmp_path / "scan").pathway[0] == "cascade"
    assert (tmp_path / "scan/report.html").exists()
