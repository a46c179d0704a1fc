"""Reads a report as a browser's parser would."""

import re
import shlex
from contextlib import chdir
from html.parser import HTMLParser
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from typer.testing import CliRunner

import ddecon
from ddecon.cli.app import app
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.summary import headline
from ddecon.report.page import Panels

DOCS = Path(__file__).parents[2] / "docs"
MARKUP = "<img src=x>&amp;"
MATHS = r"$\x_{$ and $"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.values = set(), [], []
        self.feed(html)
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.values += [value for name, value in attrs if name in ("d", "x", "y", "viewbox", "transform")]

    def handle_data(self, data):
        self.texts.append(data)


def sound(report):
    """The page, checked for numbers that do not exist."""
    page = Page(report.html())
    assert not [value[:80] for value in page.values if "nan" in value or "inf" in value]
    assert not {"nan", "inf", "None", "nan%"} & set(page.text.replace("None of", "").replace("None is", "").split())
    return page


def charts(report):
    """Each panel's axes, by title; the first of those that share one."""
    parts = [part for section in report.sections for part in section.parts if isinstance(part, Panels)]
    found = {}
    for panel in (panel for part in parts for panel in part.panels):
        panel(ax := Figure().add_subplot())
        found.setdefault(ax.get_title("left"), ax)
    return found


def mark(ax, label):
    return next(artist for artist in ax.get_legend_handles_labels()[0] if artist.get_label().startswith(label))


def curve(ax, label):
    """The heights of some labelled points, by x."""
    return dict(mark(ax, label).get_xydata())


def cohort(samples=60, features=600, **options):
    """A simulated cohort whose second factor is a recorded batch, numbered so that it has no linear trend."""
    y = ddecon.simulate_cohort(samples, features, **options)
    batch = np.where(y["z2"] > 0, 2, np.arange(samples) % 2 * 2 + 1) if "z2" in y.coords else 1
    age = np.random.default_rng(1).normal(50, 10, samples)
    y = y.drop_vars(["z1", "z2", "z3"], errors="ignore")
    return y.assign_coords(batch=("sample", np.broadcast_to(batch, samples)), age=("sample", age))


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def follow(page, folder):
    """Run a page's Python and shell blocks in a folder, and return the names that they define."""
    mpl.use("agg")
    names = {}
    with chdir(folder):
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
            exec(code, names) if language == "python" else run(*shlex.split(code)[1:])
    if "plt" in names:
        names["plt"].close("all")
    return names


def summary(fit):
    """What the terminal says of a fit."""
    return headline(Evidence(fit))["summary"]
