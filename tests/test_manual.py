"""The manual's links lead somewhere, and its lists of names follow the code."""

import re
import runpy
from pathlib import Path

import pytest

from ddecon.factors.result import VARIABLES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_api_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"](), "Run python docs/make_api.py"


def test_every_variable_of_a_fit_is_explained():
    names = {re.sub(r"_(direct|total|unadjusted)$", "", name) for name in VARIABLES}
    assert not names - set(re.findall(r"`(\w+)`", prose(ROOT / "docs/fit.md")))
