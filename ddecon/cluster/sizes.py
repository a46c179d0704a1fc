"""Memory sizes and durations as users type them."""

from dask.utils import parse_bytes, parse_timedelta

from ddecon.engine.resources import BASELINE
from ddecon.errors import InputError


def parse_memory(size: str) -> int:
    """The bytes in a size such as `4GB` or `512MiB`, which must be enough to hold Python itself."""
    try:
        count = parse_bytes(size)
    except (ValueError, OverflowError):
        count = None
    if count is None or not any(map(str.isdigit, size)):
        raise InputError(f"Cannot read the memory size {size!r}. Write it like 4GB or 1500MB.")
    if count < BASELINE:
        raise InputError(
            f"A memory size of {size!r} is {count:,} bytes, and Python with its libraries takes "
            f"{BASELINE / 1e6:.0f} MB. Give at least 500MB, with its unit."
        )
    return count


def parse_wait(duration: str) -> float:
    """The seconds in a duration such as `90s`, `30m` or `2h`."""
    try:
        return float(parse_timedelta(duration))
    except (ValueError, KeyError, IndexError):
        raise InputError(f"Cannot read the duration {duration!r}. Write it like 90s, 30m or 2h.") from None
