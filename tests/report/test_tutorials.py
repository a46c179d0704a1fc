"""The docs' code runs, and what their text says of it is true."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib as mpl
import pytest
from numpy.testing import assert_allclose

from tests.report.helpers import run

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    def blocks(name):
        names = {}
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / name).read_text("utf-8"), re.DOTALL):
            exec(code, names) if language == "python" else run(*shlex.split(code)[1:])
        assert Path("report.html").exists()
        assert Path("results/report.html").exists()
        names["plt"].close("all")
        return names

    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    return blocks


def test_the_tutorial_on_features(follow):
    names = follow("tutorial-features.md")
    assert names["false_share"]["without factors"] > 0.5
    assert names["false_share"]["with factors"] < 0.09
    assert re.search("the direct effect, because.* 2 hidden factors.* tracks batch", repr(names["report"]), re.DOTALL)
    assert_allclose(names["saved"]["beta"], names["fit"]["beta"], atol=1e-4)


def test_the_tutorial_on_pathways(follow):
    names = follow("tutorial-pathways.md")
    assert names["before"].indices["srmr"] > names["model"].indices["srmr"] > 0.08 > names["second"].indices["srmr"]
    assert "misses the usual cut-off" in repr(names["report"])
    assert len(names["agreed"]) > 1
    assert names["y"]["true_shift"].sel(feature=list(names["agreed"])).all()
    assert names["saved"].model.indices["srmr"] == pytest.approx(names["model"].indices["srmr"], abs=1e-4)


def test_the_readmes_figure(tmp_path):
    runpy.run_path(DOCS / "figures/readme.py")["draw"](tmp_path / "figure.png")
    assert (tmp_path / "figure.png").stat().st_size > 10_000
