"""Sample IDs that are written differently in a matrix and in its sample table."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence

_WORD = re.compile(r"[^\W_]+")
#: Only so many of a name's last words are searched for an ID.
_MOST_WORDS = 24


def by_pattern(names: Sequence[str], ids: set[str]) -> dict[str, dict[int, str]]:
    """The names that hold one of the IDs as whole words, grouped by the text around it.

    A pattern has `*` for the ID and `#` for any number, and no folder. Each maps positions among the names to IDs.
    Patterns that would give one ID to two names are left out.
    """
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for position, name in enumerate(names):
        words = list(_WORD.finditer(name))[-_MOST_WORDS:]
        runs = {name[first.start() : last.end()] for at, first in enumerate(words) for last in words[at:]}
        found = runs & ids
        for own in sorted(found):
            if len(own) == max(map(len, found)):
                before, _, after = name.rpartition(own)
                groups[re.sub(r"\d+", "#", re.sub(r"^.*[/\\]", "", before) + "*" + after)][position] = own
    return {pattern: group for pattern, group in groups.items() if len(set(group.values())) == len(group)}


def likely_renaming(theirs: Sequence[str], ours: Sequence[str]) -> list[tuple[str, str]]:
    """Pair the first few of some IDs with the ones that they resemble."""
    spelt = {spelling(name): name for name in ours}
    pairs = []
    for name in theirs[:5]:
        key = spelling(name)
        near = [key] if key in spelt else [k for k in spelt if min(len(k), len(key)) > 2 and _within(k, key)]
        if near := near or difflib.get_close_matches(key, list(spelt)[:5000], 1, 0.8):
            pairs.append((name, spelt[min(near, key=lambda other: abs(len(other) - len(key)))]))
    return pairs


def _within(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def spelling(name: str) -> str:
    """An ID without what R, spreadsheets and pipelines change: folders, case, punctuation, X and zeros."""
    key = re.sub(r"[\W_]", "", re.sub(r"^.*[/\\]|\.(0|bam|cel(\.gz)?)$", "", name[-300:].lower()))
    return re.sub(r"^x(?=\d)|(?<!\d)0+(?=\d)", "", key)
