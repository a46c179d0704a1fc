"""Reports as the commands write them, and as Chromium shows them."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import ddecon
from tests.report.browser import LAYOUT, chromium
from tests.report.helpers import MARKUP, MATHS, Page, cohort, run, sound


@pytest.fixture(scope="module")
def tab(need, tmp_path_factory):
    with chromium(need("chromium"), tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def fit_words(tmp_path):
    y = cohort(30, 200).assign_coords(feature=[f"{MARKUP}{i}" for i in range(200)])
    y.to_pandas().to_csv(tmp_path / "y.tsv", sep="\t")
    y["x"].to_pandas().to_frame("x").assign(**{MATHS: y["batch"]}).to_csv(tmp_path / "samples.csv")
    return ["fit", tmp_path / "y.tsv", "--samples", tmp_path / "samples.csv", "--primary=x", f"--out={tmp_path}/out"]


def data_words(shared, name):
    return [shared / "data" / name / "matrix.tsv.gz", "--samples", shared / "data" / name / "samples.tsv"]


def check_in_browser(tab, path):
    for width in (1280, 375):
        tab.open(path, width)
        assert tab.requests() == [path.as_uri()]
        assert tab.console() == []
        assert tab.value(LAYOUT) == []
        assert tab.value("document.querySelectorAll('.scroll svg').length") > 0


@pytest.mark.parametrize(("name", "primary"), [("bladder", "cancer"), ("methylation", "case"), ("brca", "tumour")])
def test_real_fits_in_a_browser(tab, shared, tmp_path, name, primary):
    run("fit", *data_words(shared, name), "--primary", primary, "--out", tmp_path / "out")
    check_in_browser(tab, tmp_path / "out/report.html")
    text = tab.value("document.body.innerText")
    assert all(note in text for note in json.loads((tmp_path / "out/run.json").read_text())["notes"])


@pytest.mark.parametrize(
    ("command", "name", "group"), [("sembap", "brca", "tumour"), ("sem", "als", "als"), ("dsep", "als", "als")]
)
def test_real_pathways_in_a_browser_and_reopened(tab, shared, tmp_path, command, name, group):
    graph = shared / "data" / name / "graph.tsv"
    run(command, *data_words(shared, name), "--graph", graph, "--group", group, "--out", tmp_path / "out")
    check_in_browser(tab, tmp_path / "out/report.html")
    reopened = ddecon.open_result(tmp_path / "out")
    report = ddecon.make_report(reopened)
    assert {line for lines in report.findings for line in lines} < set(
        Page((tmp_path / "out/report.html").read_text()).texts
    )
    assert "Edits to the graph" in sound(report).text
    assert "iframe" in Page(reopened._repr_html_()).tags


def test_a_real_scan_in_a_browser_and_reopened(tab, shared, tmp_path):
    graphs = shared / "data/graphs"
    words = ["--pathways", graphs / "kegg_pathways.tsv.gz", "--id-map", graphs / "gene_ids.tsv.gz", "--group=als"]
    run("scan", *data_words(shared, "als"), *words, "--out", tmp_path / "out")
    check_in_browser(tab, tmp_path / "out/report.html")
    titles = [section.title for section in ddecon.make_report(ddecon.open_result(tmp_path / "out")).sections]
    assert tab.value("[...document.querySelectorAll('section h2')].map(title => title.textContent)")[:-1] == titles


def test_the_demo_in_a_browser(tab, tmp_path):
    run("demo", "--out", tmp_path / "demo")
    reports = list(tmp_path.rglob("report.html"))
    assert len(reports) == 2
    for path in reports:
        check_in_browser(tab, path)


def test_markup_in_files_is_text_in_a_browser(tab, fit_words, tmp_path):
    run(*fit_words)
    check_in_browser(tab, tmp_path / "out/report.html")
    assert tab.value("document.images.length") == 0
    assert MARKUP in tab.value("[...document.querySelectorAll('table')].at(-1).querySelector('td').textContent")
    assert MATHS in tab.value("[...document.querySelectorAll('text')].map(label => label.textContent)")
    assert f"{MARKUP}7" in ddecon.open_result(tmp_path / "out").indexes["feature"]


def test_a_failure_to_draw_keeps_the_results(fit_words, tmp_path, monkeypatch):
    monkeypatch.setattr("ddecon.report.fit.term_figures.volcano", lambda term, ax: 1 / 0)
    run(*fit_words)
    assert ddecon.open_result(tmp_path / "out").sizes["feature"] == 200
    assert not (tmp_path / "out/report.html").exists()
    assert "ZeroDivisionError" in json.loads((tmp_path / "out/run.json").read_text())["notes"][-1]


def test_a_check_that_needs_the_matrix_reaches_the_terminal(tmp_path, caplog):
    y = cohort(40, 400)
    y[:, 9] += np.random.default_rng(0).normal(0, 4, len(y))
    y.to_pandas().to_csv(tmp_path / "y.tsv", sep="\t")
    y["x"].to_pandas().to_frame("x").to_csv(tmp_path / "s.csv")
    words = ["--samples", tmp_path / "s.csv", "--primary=x", "--method=none", "--out", tmp_path / "out"]
    run("fit", tmp_path / "y.tsv", *words)
    assert "Outlying sample: s10" in caplog.text
    assert "inflated" not in caplog.text  # the summary has said it


def test_no_report_skips_it_and_a_report_needs_no_pyplot(fit_words, tmp_path):
    for option, absent in (("--no-report", "matplotlib|networkx"), ("--overwrite", "pyplot")):
        words = [sys.executable, "-X", "importtime", "-m", "ddecon", *fit_words, option]
        assert not re.search(absent, subprocess.run(words, capture_output=True, text=True, check=True).stderr)
        assert (tmp_path / "out/report.html").exists() == (option != "--no-report")
