"""The sizes past which input is refused. docs/inputs.md states them."""

from ddecon.errors import InputError

LINE_CHARACTERS = 64_000_000
COLUMNS = 2_000_000
ROWS = 100_000_000
PREAMBLE_LINES = 10_000
PREAMBLE_CHARACTERS = 256_000_000
TABLE_CHARACTERS = 200_000_000
TABLE_CELLS = 20_000_000
TABLE_LINES = 5_000_000


def check_limit(name: str, amount: int, limit: int, what: str) -> None:
    """Refuse an input that has more of something than ddecon takes."""
    if amount > limit:
        raise InputError(f"{name} has more than {limit:,} {what}, which is ddecon's limit.")
