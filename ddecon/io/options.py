"""What a reader is told besides the path, and the choices that all formats make alike."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ddecon.errors import InputError, RunError, listed
from ddecon.io.paths import is_storage_failure
from ddecon.io.sample_ids import likely_renaming
from ddecon.io.samples import SampleTable


@dataclass(frozen=True)
class Options:
    """See `ddecon.read` for the meaning of each."""

    samples: SampleTable | None = None
    samples_in: str | None = None
    decimal: str | None = None
    layer: str | None = None
    scratch: str | None = None
    values: str | None = None
    feature_column: str | None = None
    sample_column: str | None = None


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Report as bad input whatever a library raises on a damaged file; each has exceptions of its own."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        if is_storage_failure(error):
            raise
        raise InputError(f"Cannot read {name}, which may be truncated or damaged: {error}") from error


def choose_matrix(path: object, names: list[str], layer: str | None) -> str:
    """The name of the matrix that `layer` asks for, or of the only one."""
    if layer in names or (layer is None and len(names) == 1):
        return layer or names[0]
    if not names:
        raise InputError(f"{path} holds no matrix of numbers.")
    problem = f"has no matrix named {layer!r}" if layer else "holds several matrices"
    raise InputError(f"{path} {problem}. Choose among {listed(names, 20)} with --layer.")


def samples_are_rows(
    name: str, columns: Sequence[str], rows: Sequence[str], options: Options, *, complete: bool = True
) -> bool:
    """Settle a table's orientation by the sample table's IDs. Unless `complete`, `rows` are the first few."""
    if options.samples_in or not options.samples or options.samples.classes:
        return options.samples_in == "rows"
    table = options.samples
    across, down = table.matches(columns), table.matches(rows)
    if not across:
        # The header may hold the IDs within a pattern, while a numeric covariate happens to match numbered rows.
        within = {own for group in table.patterns(columns[:5000]).values() for own in group.values()}
        if within and within.isdisjoint(rows):
            return False
    if not across and not down:
        if table.patterns(rows[:5000]):
            return True
        # Matching will stop on the side whose IDs look misspelt. Or the table lists only rows further down.
        ids = table.best_ids(columns)
        if likely_renaming(ids, columns[1:]):
            return False
        return bool(likely_renaming(table.best_ids(rows), rows)) or (not complete and len(columns) > len(ids))
    shares = across / max(len(columns) - 1, 1), down / max(len(rows), 1)
    if min(shares) > 0.5 and max(shares) < 1.25 * min(shares) and shares[0] < 1:
        raise InputError(
            f"The sample table's IDs match both the rows and the columns of {name}. Say which are the "
            "samples with --samples-in rows or --samples-in columns."
        )
    return shares[1] > shares[0] and (down >= across or not complete)
