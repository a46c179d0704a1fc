"""A report's parts, and the page that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib.resources import files
from itertools import count

import pandas as pd
from jinja2 import Environment, StrictUndefined, Template

from ddecon.io.aside import new_file
from ddecon.io.paths import Location
from ddecon.io.write import write_text
from ddecon.report.drawing import Panel
from ddecon.report.embed import embedded
from ddecon.report.words import as_text, number, probability, shortened


@dataclass(frozen=True)
class Panels:
    """Panels side by side, over one caption."""

    panels: Sequence[Panel]
    caption: str


@dataclass(frozen=True)
class PageTable:
    """Columns of text under their headings. The first `names` of them are names, and the rest are numbers."""

    columns: Mapping[str, Sequence[str]]
    caption: str
    names: int = 1

    @classmethod
    def of(cls, frame: pd.DataFrame, headings: Mapping[str, str], caption: str) -> "PageTable":
        """Some columns of a frame, text first."""
        columns, names = {}, 0
        for name, heading in headings.items():
            values = frame[name]
            if values.dtype.kind == "f":
                columns[heading] = list(map(probability if "pvalue" in name or "padj" in name else number, values))
            elif values.dtype.kind in "iu" and columns:  # in the first column they are IDs
                columns[heading] = [f"{value:,}" for value in values]
            else:
                columns[heading], names = ["" if pd.isna(v) else shortened(v, 40) for v in values], names + 1
        return cls(columns, caption, names)


Content = str | Panels | PageTable


@dataclass(frozen=True)
class PageSection:
    """A question, and the paragraphs, figures and tables that answer it."""

    title: str
    parts: Sequence[Content]


@dataclass(frozen=True, repr=False)
class Report:
    """What a result says and whether to trust it. It shows in a notebook, and prints as its summary."""

    title: str
    findings: Sequence[Sequence[str]]
    """Paragraphs, each of one or more lines."""
    attention: Sequence[str]
    """What should be looked into before the result is used."""
    sections: Sequence[PageSection]
    methods: str
    """A paragraph for a manuscript."""
    references: Sequence[str]
    details: Sequence[Sequence[str]] = ()
    """More paragraphs, on what was read and run."""
    notes: Sequence[str] = ()
    """What the run said as it went."""
    provenance: Mapping[str, str] = field(default_factory=dict)

    def html(self) -> str:
        """The page, which needs no other file and runs no script."""
        numbers = count()
        return _template().render(report=self, embed=lambda panel: embedded(panel, f"panel {next(numbers)}"))

    def save(self, path: Location) -> None:
        """Write the page to a path or URL. It replaces an earlier report there, but no other file."""
        with new_file(path, overwrite=True, recognise=lambda text: "· ddecon</title>" in text) as aside:
            write_text(self.html(), aside)

    def __repr__(self) -> str:
        return as_text([*self.findings, *self.details, self.notes], self.attention)

    def _repr_html_(self) -> str:
        # A frame keeps the page's style from the notebook, and the notebook's MathJax from the page.
        frame = 'sandbox title="ddecon report" style="width:100%;height:720px;border:0"'
        return f'<div><iframe {frame} srcdoc="{escape(self.html())}"></iframe></div>'


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    here = files("ddecon.report")
    helpers = {"zip": zip, "style": (here / "page.css").read_text("utf-8")}
    return environment.from_string((here / "page.html").read_text("utf-8"), helpers)
