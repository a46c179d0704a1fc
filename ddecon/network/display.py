"""How a pathway's results show in a notebook."""

from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd

_ROWS = 8


def as_text(title: str, facts: Mapping[str, Any]) -> str:
    """The facts as a `repr`."""
    return f"{title}({', '.join(f'{name}={value!r}' for name, value in _plain(facts).items())})"


def as_html(title: str, facts: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> str:
    """A line of facts, and the most significant rows of each table under its attribute's name."""
    plain = _plain(facts).items()
    shown = (f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}" for name, value in plain)
    parts = [f"<p><b>{title}</b>: {escape(', '.join(shown))}</p>"]
    for name, table in tables.items():
        if len(table):
            top = table.nsmallest(_ROWS, "pvalue") if "pvalue" in table else table.head(_ROWS)
            parts.append(f"<details open><summary><code>.{name}</code>: {len(top)} of {len(table):,} rows</summary>")
            parts.append(f"{top.to_html(index=False, float_format='{:.3g}'.format, border=0)}</details>")
    # The classes keep MathJax from reading dollar signs in names as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _plain(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if not isinstance(value, dict) and value != ""}
