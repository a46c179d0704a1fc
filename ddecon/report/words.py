"""Numbers and lists as a reader would write them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def counted(count: float, noun: str) -> str:
    """Such as `no features`, `1 feature` and `1,200 features`."""
    return f"{f'{count:,.0f}' if count else 'no'} {noun}{'' if count == 1 else 's'}"


def joined(items: Iterable[object], most: int = 5) -> str:
    """Such as `a, b and c`, or `a, b and 7 more`."""
    names = list(map(str, items))
    if len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def number(value: float, digits: int = 3) -> str:
    """A few significant digits, with a power of ten where it is very small. A dash if it does not exist."""
    if not np.isfinite(value):
        return "–"
    if value and abs(value) < 1e-3:
        mantissa, power = f"{value:.1e}".split("e")
        text = f"{mantissa}×10{str(int(power)).translate(_SUPERSCRIPTS)}"
    else:
        text = f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}".rstrip(".")
    return text.replace("-", "−")


def decimals(value: float) -> str:
    """Two decimals, as for a correlation."""
    return f"{value:z.2f}".replace("-", "−") if np.isfinite(value) else "–"


def percent(share: float) -> str:
    """Such as `12%` or `−3%`."""
    return f"{round(100 * share):,}%".replace("-", "−") if np.isfinite(share) else "–"


def probability(value: float) -> str:
    """A p-value. One that underflowed is not called zero."""
    return "<10⁻³⁰⁰" if value < 1e-300 else number(value, 2)


def tallied(reasons: pd.Series) -> str:
    """Such as `constant`, or `constant: 3; too few values: 1`, from counts by reason."""
    each = (f"{reason}: {count:,}" for reason, count in reasons.items())
    return "; ".join(each) if len(reasons) > 1 else str(reasons.index[0])


def shortened(name: object, most: int = 26) -> str:
    """A name on one line, cut in the middle if it is long, since IDs often differ only at one end."""
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(name)).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def level_name(level: object) -> str:
    """A level as the sample table had it: plate 3, not 3.0."""
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def as_text(paragraphs: Sequence[Sequence[str]], attention: Sequence[str]) -> str:
    """A summary for the terminal: a line each, with a blank line between paragraphs."""
    warnings = [f"Attention: {line}" for line in attention]
    return "\n\n".join("\n".join(lines) for lines in (*paragraphs, warnings) if lines)
