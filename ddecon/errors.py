"""The errors that ddecon raises on purpose."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """The data, the design or an option cannot be used. The message gives the cause and the remedy."""


class RunError(RuntimeError):
    """The input is fine, but the machines or the storage let the run down."""


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names for a message."""
    shown = [repr(str(name)) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def check_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of an option's choices."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"Unknown {option} {value!r}. Choose one of: {', '.join(allowed)}.")
