"""The docs' code runs, and what their text says of it is true."""

import re
import runpy

from numpy.testing import assert_allclose

from tests.report.helpers import DOCS, follow


def test_the_tutorial_on_features(tmp_path):
    names = follow("tutorial-features.md", tmp_path)
    assert (tmp_path / "report.html").exists()
    assert (tmp_path / "results/factor_summary.tsv").exists()
    assert names["false_share"]["without factors"] > 0.5
    assert names["false_share"]["with factors"] < 0.09
    assert re.search("the direct effect, because.* 2 hidden factors.* tracks batch", repr(names["report"]), re.DOTALL)
    assert repr(names["report"]).startswith("batch accounts for")
    assert names["report"].sections[0].parts[0].startswith("Probably not")
    assert_allclose(names["saved"]["beta"], names["fit"]["beta"], atol=1e-4)


def test_the_readmes_figure(tmp_path):
    runpy.run_path(DOCS / "figures/readme.py")["draw"](tmp_path / "figure.png")
    assert (tmp_path / "figure.png").stat().st_size > 10_000
