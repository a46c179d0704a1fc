"""Writes docs/api.md from the docstrings of the public names: `python docs/make_api.py`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ddecon
import ddecon.sklearn

PAGE = Path(__file__).with_name("api.md")
OPENING = """# Python API

Every public name, with its parameters and an example. `help(ddecon.NAME)` gives the same text, and the
[reference](reference.md) has a line for each. This page is written from the docstrings by `python docs/make_api.py`."""

_SECTION = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
#: An unindented line, and the indented ones below it.
_ENTRY = re.compile(r"^(\S.*)((?:\n +.*)*)", re.MULTILINE)
_BARE_STAR = re.compile(r"\*(?!`)")

#: For the text of each parameter, the first name under which it appears.
Seen = dict[tuple[str, str], str]


def public_names() -> dict[str, Any]:
    """The functions, then the transformer, the figures and the errors."""
    names = {name: getattr(ddecon, name) for name in ddecon.__all__}
    # `fit` goes first, since the others share its options.
    functions = {"fit": ddecon.fit} | {name: value for name, value in names.items() if inspect.isfunction(value)}
    figures = {f"plot.{name}": getattr(ddecon.plot, name) for name in ddecon.plot.__all__}
    errors = {name: value for name, value in names.items() if inspect.isclass(value)}
    return functions | {"sklearn.Deconfounder": ddecon.sklearn.Deconfounder} | figures | errors


def page() -> str:
    """The whole page, as Markdown."""
    names = public_names()
    contents = " · ".join(map(_link, names))
    paragraphs = [OPENING, contents]
    seen: Seen = {}
    for name, value in names.items():
        paragraphs += _described(name, value, seen)
    return "\n\n".join(paragraphs) + "\n"


def _link(name: str) -> str:
    return f"[`{name}`](#{name.lower().replace('.', '')})"


def _call(name: str, value: Any) -> str:
    """The parameters that may be given by position."""
    parameters = inspect.signature(value).parameters.values()
    shown = [str(one.replace(annotation=one.empty)) for one in parameters if one.kind != one.KEYWORD_ONLY]
    if len(shown) < len(parameters):
        shown += ["*", "…"]
    return f"`ddecon.{name}({', '.join(shown)})`"


def _described(name: str, value: Any, seen: Seen) -> Iterator[str]:
    summary, *parts = _SECTION.split(inspect.getdoc(value) or "")
    yield f"## `{name}`"
    if "Parameters" in parts:
        yield _call(name, value)
    yield summary.strip()
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        entries = [(head, " ".join(text.split())) for head, text in _ENTRY.findall(body)]
        if title == "Parameters":
            yield from _parameters(name, entries, seen)
        elif title == "Examples":
            for paragraph in body.strip().split("\n\n"):
                yield f"```pycon\n{paragraph}\n```" if paragraph.startswith(">>>") else paragraph
        else:
            yield from (f"**{title}:** `{head}`. {text}".rstrip() for head, text in entries)


def _parameters(name: str, entries: list[tuple[str, str]], seen: Seen) -> Iterator[str]:
    """A table of the parameters. Those that an earlier function has too are links to it."""
    rows = ["| Parameter | Type | Meaning |", "|---|---|---|"]
    shared: dict[str, list[str]] = {}
    for head, text in entries:
        parameter, _, kind = head.partition(" : ")
        first = seen.setdefault((head, text), name)
        if first == name:
            cells = (f"`{parameter}`", kind, text)
            rows.append("| " + " | ".join(_BARE_STAR.sub(r"\\*", cell).replace("|", r"\|") for cell in cells) + " |")
        else:
            shared.setdefault(first, []).append(f"`{parameter}`")
    if len(rows) > 2:
        yield "\n".join(rows)
    for first, parameters in shared.items():
        yield f"As for {_link(first)}: {', '.join(parameters)}."


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
