"""The sizes past which input is refused. docs/inputs.md states them."""

from ddecon.engine.context import current
from ddecon.engine.resources import machine_memory
from ddecon.errors import InputError

LINE_CHARACTERS = 64_000_000
COLUMNS = 2_000_000
ROWS = 100_000_000
PREAMBLE_LINES = 10_000
PREAMBLE_CHARACTERS = 256_000_000
TABLE_CHARACTERS = 200_000_000
TABLE_CELLS = 20_000_000
TABLE_LINES = 5_000_000
WORKBOOK_BYTES = 1_000_000_000
WORKBOOK_CELLS = 50_000_000
R_BYTES = 2_000_000_000
SPARSE_VALUES = 10_000_000_000


def check_limit(name: str, amount: int, limit: int, what: str) -> None:
    """Refuse an input that has more of something than ddecon takes."""
    if amount > limit:
        raise InputError(f"{name} has more than {limit:,} {what}, which is ddecon's limit.")


def memory_budget() -> int:
    """The bytes that this process may use."""
    return current().memory or machine_memory()


def check_memory(name: str, size: int) -> None:
    """Refuse an input that must be held whole, and would take more than half the memory budget."""
    if 2 * size > memory_budget():
        raise InputError(
            f"{name} is read into memory, where it needs {size / 1e9:,.2f} GB or more. The limit is half of the "
            f"{memory_budget() / 1e9:,.2f} GB available. Allow more with --memory, or save the matrix "
            "as text or Parquet with a column for each sample, which is streamed."
        )
