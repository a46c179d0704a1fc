"""Which columns of a wide table are samples.

In order of precedence: the option `values`, a known layout, the sample table, and the columns' names and contents.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ddecon.errors import InputError, listed
from ddecon.io import layouts
from ddecon.io.layouts import Layout, first_of, is_annotation, is_detection, matching, names_ids
from ddecon.io.options import Options, samples_are_rows
from ddecon.io.samples import note_left_out
from ddecon.io.stream import Columns
from ddecon.io.table import Table

log = logging.getLogger(__name__)

_BED = re.compile(r"#?\s*chr(om(osome)?)?\t(chrom)?start\t(chrom)?end", re.IGNORECASE)
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+(\.\d+)?|X(\.\d)?|\.\.\.\d|V1|index")
#: A column's kind is judged from at least this many values that are not zero.
_EVIDENCE = 20
_REMEDY = (
    "Give a sample table with --samples, or say which columns hold the values with --values: a column's name, or a "
    "pattern with * for the sample, such as '*_tpm'. '*' takes them all."
)


def named_column(table: Table, name: str, option: str) -> int:
    """The column that an option names."""
    column = first_of([name], table.names)
    if column is None:
        raise InputError(f"{table.name} has no column {name!r} for {option}. It has {listed(table.names, 30)}.")
    return column


def id_column(table: Table, layout: Layout | None, options: Options) -> int:
    """The column of row IDs."""
    names = table.names
    if options.feature_column:
        return named_column(table, options.feature_column, "--feature-column")
    if layout and (column := first_of(layout.features, names)) is not None:
        return column
    start = _bed_start(table)
    usual = table.id_column if start is None else start + 3
    if table.leading is None and start is None:
        # Row numbers from R or pandas are not IDs when a column of text follows them.
        after = usual
        while after < len(names) - 2 and _holds_row_numbers(table, after):
            after += 1
        if after > usual and not table.is_numeric(after):
            return after

    # The usual column may hold a sample, a chromosome or a class. Then a later one is named as the IDs.
    name, is_numeric = names[usual], table.is_numeric(usual)
    repeats = len(set(table.cells(usual))) <= len(table.head) / 2
    if not name or names_ids(name) or not (repeats or (is_numeric and not is_annotation(name))):
        return usual
    if table.leading is None and start is None:
        for column, other in enumerate(names):
            if (
                names_ids(other)
                and not table.is_numeric(column)
                and len(set(table.cells(column))) > len(table.head) / 2
            ):
                return column
    if not is_numeric or is_annotation(name):
        return usual
    is_listed = options.samples and name in options.samples.best_ids(names)
    if is_listed or any(cell.startswith("-") for cell in table.cells(usual)):
        raise InputError(f"{table.name} needs feature IDs in column {usual + 1}, where it has the sample {name!r}.")
    return usual


def _holds_row_numbers(table: Table, column: int) -> bool:
    counted = [str(number) for number in range(len(table.head) + 1)]
    return bool(_ROW_NUMBERS.fullmatch(table.names[column])) and table.cells(column) in (counted[:-1], counted[1:])


def _bed_start(table: Table) -> int | None:
    """Where the columns of a BED file start: first, or after the row numbers of a data frame."""
    if len(table.names) > 3 and _BED.fullmatch("\t".join(table.names[:3])):
        return 0
    if len(table.names) > 5 and not table.names[0] and _BED.fullmatch("\t".join(table.names[1:4])):
        return None if table.is_numeric(4) or not table.is_numeric(0) else 1
    return None


def row_id_column(table: Table, usual: int, options: Options) -> int:
    """The column that holds the samples' IDs if they are the rows: the option's, or the sample table's best match."""
    if options.sample_column:
        return named_column(table, options.sample_column, "--sample-column")
    given = options.samples
    if (
        not given
        or given.matches(table.names) > 1
        or given.matches(table.cells(usual), distinct=True) > len(table.head) / 2
    ):
        return usual
    return max([usual, *table.label_columns(100)], key=lambda column: given.matches(table.cells(column), distinct=True))


def rows_are_samples(table: Table, ids: int, options: Options) -> bool:
    """Whether the samples are the rows: by the option or the sample table, or else by the header."""
    if table.leading is not None or _bed_start(table) is not None:
        return False
    if not options.samples_in and options.samples and options.samples.names == table.names:
        return True  # The file is its own sample table.
    if options.samples_in or (options.samples and not options.samples.classes):
        return samples_are_rows(table.name, table.names, table.cells(ids), options, complete=False)
    if not layouts.names_samples(table.names[ids]):
        return False
    # `sample` can also be the heading of the row of sample IDs, so a second sign is needed.
    ends = [column for column in range(len(table.names)) if not 20 <= column < len(table.names) - 20]
    classes = [table.names[column] for column in ends if column != ids and _is_class(table, column)]
    if classes:
        log.warning(
            f"The rows of {table.name} are taken as samples, by its columns {listed([table.names[ids], *classes])}. "
            "If they are features, say --samples-in columns."
        )
    elif not table.names[ids].lower().startswith("sample"):
        raise InputError(
            f"The first column of {table.name} is headed {table.names[ids]!r}, so its rows may be samples. Say which "
            "they are with --samples-in rows or --samples-in columns, or give a sample table."
        )
    return bool(classes)


def _is_class(table: Table, column: int) -> bool:
    name, cells = table.names[column], table.cells(column)
    if layouts.is_covariate(name):
        return True
    return not is_annotation(name) and not table.is_numeric(column) and 1 < len(set(cells)) <= len(cells) / 2


def feature_columns(table: Table, ids: int, options: Options) -> Columns:
    """The covariates and the features of a table whose rows are samples."""
    others = _other_columns(table, ids)
    listed_too = set(options.samples.names) if options.samples else set()
    if listed_too.issuperset(table.names[column] for column in others):
        listed_too = set()
    covariates = {
        column
        for column in others
        if table.names[column] in listed_too
        or layouts.is_covariate(table.names[column])
        or not table.is_numeric(column)
    }
    values = [column for column in others if column not in covariates]
    if numeric := [table.names[column] for column in sorted(covariates) if table.is_numeric(column)]:
        log.warning(f"Columns of {table.name} taken as covariates, not features: {listed(numeric)}.")
    if options.values:
        values = list(_fitting(table, options.values, values))
        covariates = set(others) - set(values)
    return _checked(table, Columns(ids, sorted(covariates), values))


def sample_columns(table: Table, ids: int, layout: Layout | None, options: Options) -> tuple[Columns, list[str]]:
    """The annotations and the samples of a table whose rows are features, and the samples' IDs."""
    names, others = table.names, _other_columns(table, ids)
    known = set(options.samples.best_ids(names)) if options.samples else set()
    bed = _bed_start(table)
    leading = table.leading if bed is None else bed + (6 if names[bed + 5 : bed + 6] == ["strand"] else 4)
    if leading is not None and "" in names[leading:]:
        raise InputError(f"{table.name}: column {names.index('', leading) + 1} has no sample ID in the header.")

    annotations: list[int] = []
    values: list[int] = []
    detection: list[int] = []
    for column in others:
        name = names[column]
        if leading is not None:
            (annotations if column < leading else values).append(column)
        elif name in known:
            values.append(column)
        elif is_detection(name) and not is_annotation(name) and options.values in (None, "*"):
            detection.append(column)
        elif is_annotation(name) or not table.is_numeric(column):
            annotations.append(column)
        else:
            values.append(column)
    _checked(table, Columns(ids, annotations, values))

    exact = {column for column in values if names[column] in known}
    pattern = options.values or _layout_pattern(table, layout, values, exact)
    if pattern and pattern != "*":
        samples = _fitting(table, pattern, values)
        log.warning(f"Read the {len(samples):,} columns {pattern!r} of {table.name}. --values chooses others.")
        if not exact.isdisjoint(samples):
            samples = {column: names[column] for column in samples}
        annotations = [column for column in annotations if is_annotation(names[column])]
    else:
        samples = {column: names[column] for column in values}
        if detection:
            log.warning(f"Left out as detection p-values or calls: {listed(names[column] for column in detection)}.")
        among = [names[c] for c in annotations if c > values[0] or (leading is None and table.is_numeric(c))]
        if among:
            log.warning(f"Columns of {table.name} taken as annotations, not samples: {listed(among)}.")

    is_settled = leading is not None or bool(options.values)
    if options.samples and (found := options.samples.find(list(samples.values()))):
        is_settled = True
        unlisted = [name for place, name in enumerate(samples.values()) if place not in found]
        is_complete = len(set(found.values())) == len(set(options.samples.best_ids(found.values())) - {""})
        # The other columns then need not even hold numbers. A table that starts with a sample has no header.
        if is_complete and set(unlisted).isdisjoint(options.samples.names):
            note_left_out(unlisted, table.name, options.samples.name)
            samples = {column: name for place, (column, name) in enumerate(samples.items()) if place in found}
    if not is_settled:
        _check_one_kind(table, samples)
    return Columns(ids, annotations, list(samples)), list(samples.values())


def _other_columns(table: Table, ids: int) -> list[int]:
    return [column for column, name in enumerate(table.names) if name and column != ids]


def _checked(table: Table, columns: Columns) -> Columns:
    if not columns.values:
        raise InputError(
            f"{table.name} has no column of numbers. Its header, on or above line {table.head[0].line}, reads "
            f"{listed(name[:40] for name in table.names)}."
        )
    return columns


def _fitting(table: Table, pattern: str, columns: Sequence[int]) -> dict[int, str]:
    """Those of the columns that fit a pattern, each with its sample ID."""
    found = matching(pattern, [table.names[column] for column in columns])
    if not found:
        names = [table.names[column] for column in columns]
        raise InputError(f"No column of numbers in {table.name} fits {pattern!r}. They are {listed(names, 30)}.")
    return {columns[place]: sample for place, sample in found.items()}


def _layout_pattern(table: Table, layout: Layout | None, values: list[int], listed_columns: set[int]) -> str | None:
    """The layout's best pattern that takes in all the columns that the sample table lists."""
    for pattern in layout.values if layout else ():
        found = set(matching(pattern, table.names)).intersection(values)
        if "*" in pattern and found and found >= listed_columns:
            return pattern
    return None


def _check_one_kind(table: Table, samples: dict[int, str]) -> None:
    """Stop where the columns plainly hold different quantities, by their names or by their first values."""
    kinds = _kinds_by_name(table, samples) or _kinds_by_value(table, list(samples))
    if kinds:
        shown = "; ".join(f"{kind}: {listed(names, 3)}" for kind, names in list(kinds.items())[:6])
        raise InputError(
            f"The columns of {table.name} are of different kinds, so not all are samples ({shown}). {_REMEDY}"
        )


def _kinds_by_name(table: Table, samples: dict[int, str]) -> dict[str, list[str]]:
    """The columns by their measure, if two differ in nothing else, as `a_count` and `a_tpm` do.

    Statistics such as `a_mean` are a kind too, where other columns are none.
    """
    names = [table.names[column] for column in samples]
    statistics = [name for name in names if layouts.STATISTIC.search(name)]
    if 0 < len(statistics) < len(names):
        return {"statistics": statistics, "others": [name for name in names if not layouts.STATISTIC.search(name)]}
    kinds = defaultdict(list)
    measures_of_stem = defaultdict(set)
    for column, sample in samples.items():
        measure = " ".join(match[0].lower() for match in layouts.MEASURE.finditer(sample))
        kinds[measure or "no measure named"].append(table.names[column])
        measures_of_stem[layouts.MEASURE.sub("", sample).strip(" _.-:")].add(measure)
    return kinds if any(len(measures) > 1 for measures in measures_of_stem.values()) else {}


def _kinds_by_value(table: Table, columns: list[int]) -> dict[str, list[str]]:
    """The columns by their kind of number, if there is more than one kind. A doubtful column has none."""
    if len(table.head) < _EVIDENCE:
        return {}
    cells = [cell.replace(",", ".") for column in columns for cell in table.cells(column)]
    numbers = pd.to_numeric(cells, errors="coerce").astype(float).reshape(len(columns), -1)
    names = np.array([table.names[column] for column in columns], object)
    present = np.isfinite(numbers).sum(axis=1)
    numbers = np.where(np.isfinite(numbers), numbers, 0)

    # Detection p-values under any name: many columns hold little but tiny values, and many others do not.
    is_judged = (present >= _EVIDENCE) & (numbers.min(axis=1) >= 0)
    tiny = is_judged & (numbers.max(axis=1) <= 1) & ((numbers > 0.05).sum(axis=1) <= 0.1 * present)
    larger = (np.abs(numbers) > 0.2).sum(axis=1) > 0.4 * present
    if min(tiny.mean(), larger.mean()) >= 0.25:
        return {"mostly below 0.05": names[tiny].tolist(), "larger": names[larger].tolist()}

    count = np.count_nonzero(numbers, axis=1)
    fractional = (numbers % 1 != 0).sum(axis=1)
    outside = ((numbers < 0) | (numbers > 1)).sum(axis=1)
    distinct = np.count_nonzero(np.diff(np.sort(numbers, axis=1), axis=1), axis=1) + 1
    are_decimals = fractional >= 0.8 * count
    tests = {
        "whole numbers": (fractional == 0) & (numbers.max(axis=1) > 2),
        "decimals between 0 and 1": are_decimals & (outside == 0),
        "other decimals": are_decimals & (outside >= 0.6 * count),
    }
    kinds = {kind: names[holds & (count >= _EVIDENCE) & (distinct >= 5)].tolist() for kind, holds in tests.items()}
    kinds = {kind: members for kind, members in kinds.items() if members}
    return kinds if len(kinds) > 1 else {}
