"""Long tables, which have a row for each pair of a sample and a feature."""

import logging
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ddecon.arrays import Floats, Ints
from ddecon.errors import InputError, listed
from ddecon.io import layouts
from ddecon.io.columns import named_column
from ddecon.io.layouts import Layout, first_of
from ddecon.io.limits import check_memory
from ddecon.io.options import Options
from ddecon.io.rows import feature_rows, flag_columns
from ddecon.io.samples import typed
from ddecon.io.stream import Columns, Stream, array_blocks, frame_of
from ddecon.io.table import HEAD_ROWS, Table

log = logging.getLogger(__name__)

#: A table with more columns than this is not looked at as a long one, unless an option or its layout says so.
_MOST_COLUMNS = 100
#: With so many columns of numbers, repeated IDs alone do not make a table long.
_MOST_MEASURES = 10


def sample_column(table: Table, layout: Layout | None, options: Options) -> int | None:
    """The column of sample IDs if the table is long, and otherwise `None`."""
    if options.samples_in == "rows":
        return None
    if options.sample_column:
        return named_column(table, options.sample_column, "--sample-column")
    if layout and layout.samples:
        return first_of(layout.samples, table.names)
    names, given = table.names, options.samples
    is_fixed = options.samples_in or table.leading is not None or "*" in (options.values or "")
    if is_fixed or len(names) > _MOST_COLUMNS or (given and given.matches(names)):
        return None
    labels = table.label_columns()
    candidates = [column for column in labels if layouts.names_samples(names[column])]
    if given:
        hits = {column: given.matches(table.cells(column), distinct=True) for column in labels}
        candidates = sorted(filter(hits.get, labels), key=lambda column: -hits[column]) + candidates
    numbers = [name for column, name in enumerate(names) if name and column not in labels]
    repeating = [column for column in labels if len(set(table.cells(column))) <= 0.75 * len(table.head)]
    features = [column for column in labels if layouts.names_features(names[column])]
    if not candidates:
        if not options.values and len(numbers) < _MOST_MEASURES and _are_crossed(table, labels, repeating, numbers):
            _only(table, [], labels, "the samples' IDs with --sample-column")
        return None
    sample = candidates[0]
    if sample in repeating and len(labels) > 1:
        return sample if features or len(numbers) < _MOST_MEASURES else None
    # Where the rows are sorted by feature, the first may all be of different samples.
    is_sorted = len(table.head) == HEAD_ROWS and not set(features).isdisjoint(repeating)
    return sample if is_sorted and len(numbers) < _MOST_MEASURES else None


def _are_crossed(table: Table, labels: list[int], repeating: list[int], numbers: list[str]) -> bool:
    """Whether two columns tell the rows apart only together, or do so beside a lone column named `value`."""
    columns = labels if numbers == ["value"] and repeating else repeating
    pairs = (set(zip(table.cells(one), table.cells(other), strict=True)) for one, other in combinations(columns, 2))
    return any(len(pair) == len(table.head) for pair in pairs)


def open_long(table: Table, sample: int, layout: Layout | None, options: Options) -> Stream:
    """Read a long table into a matrix.

    A column that is constant within each sample becomes a covariate, and one constant within each feature an
    annotation. A pair may be on several rows if they agree.
    """
    feature = _feature_column(table, sample, layout, options)
    value = _value_column(table, sample, feature, layout, options)
    names = table.names
    log.warning(
        f"{table.name} is read as a long table: the values of {names[value]!r} by {names[feature]!r} and "
        f"{names[sample]!r}. --values, --feature-column and --sample-column choose others."
    )
    taken = {sample, feature, value, *flag_columns(table, layout)}
    others = [column for column, name in enumerate(names) if name and names.count(name) == 1 and column not in taken]
    samples = _Axis(names[sample], [names[c] for c in others if _is_constant(table, c, sample)])
    features = _Axis("feature", [names[c] for c in others if _is_constant(table, c, feature)])
    described = [column for column in others if names[column] in samples.described + features.described]

    values: Floats = np.empty((0, 0))
    conflicts: dict[int, int] = {}
    unnamed = 0
    for block in feature_rows(table, Columns(feature, [sample, *described], [value]), layout):
        is_named = pc.not_equal(block.labels["feature"], "")
        labels = block.labels.filter(is_named)
        unnamed += len(block.labels) - len(labels)
        rows, columns = features.positions(labels), samples.positions(labels)
        values = _grown(table.name, values, len(features.ids), len(samples.ids))
        new = block.values[is_named.to_numpy(), 0]
        rows, columns, new = (array[~np.isnan(new)] for array in (rows, columns, new))
        old = values[rows, columns]
        values[rows, columns] = new
        differs = (values[rows, columns] != new) | (~np.isnan(old) & (old != new))
        conflicts |= zip(columns[differs].tolist(), rows[differs].tolist(), strict=True)
    if unnamed:
        log.warning(f"Rows of {table.name} left out for want of a feature ID: {unnamed:,}.")
    if not features.ids:
        raise InputError(f"{table.name} holds no values.")
    _check_conflicts(table.name, conflicts, list(features.ids), list(samples.ids), options)

    annotations = [name for name in features.described if name not in samples.described]
    blocks = array_blocks(values[: len(features.ids), : len(samples.ids)], features.labels(annotations))
    return Stream(table.name, typed(frame_of(samples.labels(samples.described))), blocks)


class _Axis:
    """The IDs along one side of the matrix in order of appearance, and the columns that describe them."""

    def __init__(self, column: str, described: list[str]) -> None:
        self.column = column
        self.described = described
        """The columns that have so far been constant within each ID."""
        self.ids: dict[str, int] = {}
        self._first_rows: Any = None

    def positions(self, labels: pa.Table) -> Ints:
        """The position of each row's ID."""
        encoded = labels[self.column].cast(pa.string()).fill_null("NA").combine_chunks().dictionary_encode()
        before = len(self.ids)
        places = [self.ids.setdefault(name, len(self.ids)) for name in encoded.dictionary.to_pylist()]
        positions: Ints = np.array(places, np.int64)[encoded.indices.to_numpy()]
        if self.described:
            seen, first = np.unique(positions, return_index=True)
            new = labels.select(self.described).take(first[seen >= before])
            held = [] if self._first_rows is None else [self._first_rows.select(self.described)]
            self._first_rows = pa.concat_tables([*held, new]).combine_chunks()
            expected = self._first_rows.take(positions)
            self.described = [name for name in self.described if expected[name].equals(labels[name])]
        return positions

    def labels(self, columns: list[str]) -> pa.Table:
        """The IDs, and some of the columns that describe them."""
        cells = [self._first_rows[name] for name in columns]
        kept = {name: column for name, column in zip(columns, cells, strict=True) if pc.count(column).as_py()}
        return pa.table([pa.array(list(self.ids), pa.string()), *kept.values()], names=["feature", *kept])


def _grown(name: str, values: Floats, rows: int, columns: int) -> Floats:
    """The matrix with room for so many rows and columns. New cells are missing."""
    shape = [
        held if held >= need else need + need // 2 for held, need in zip(values.shape, (rows, columns), strict=True)
    ]
    if tuple(shape) == values.shape:
        return values
    check_memory(
        f"{name}, as {rows:,} features × {columns:,} samples or more,", 8 * shape[0] * shape[1] + values.nbytes
    )
    grown = np.full(shape, np.nan)
    grown[: len(values), : values.shape[1]] = values
    return grown


def _is_constant(table: Table, column: int, within: int) -> bool:
    """Whether, in the first rows, one column never differs where another is the same."""
    groups = table.cells(within)
    return len(set(zip(groups, table.cells(column), strict=True))) == len(set(groups))


def _feature_column(table: Table, sample: int, layout: Layout | None, options: Options) -> int:
    if options.feature_column:
        return named_column(table, options.feature_column, "--feature-column")
    if layout and (column := first_of(layout.features, table.names)) is not None:
        return column
    labels = [column for column in table.label_columns() if column != sample]
    samples = table.cells(sample)
    distinct = [c for c in labels if len(set(zip(samples, table.cells(c), strict=True))) == len(samples)]
    named = [column for column in labels if layouts.names_features(table.names[column])]
    candidates = [column for column in named if column in distinct][:1] or named[:1] or distinct
    return _only(table, candidates, labels, "the features' IDs with --feature-column")


def _value_column(table: Table, sample: int, feature: int, layout: Layout | None, options: Options) -> int:
    if options.values:
        return named_column(table, options.values, "--values")
    if layout and layout.samples and (column := first_of(layout.values, table.names)) is not None:
        return column
    labels = {sample, feature, *table.label_columns()}
    numbers = [c for c, name in enumerate(table.names) if name and c not in labels and not layouts.is_annotation(name)]
    candidates = numbers
    for ids in sample, feature:
        if len(numbers) > 1 and len(set(table.cells(ids))) < len(table.head):
            candidates = [column for column in candidates if not _is_constant(table, column, ids)]
    return _only(table, candidates, numbers, "the values with --values")


def _only(table: Table, candidates: list[int], possible: list[int], what: str) -> int:
    if len(candidates) == 1:
        return candidates[0]
    raise InputError(
        f"{table.name} looks like a long table, with a row for each sample and feature. Name the column of {what}. "
        f"It has {listed((table.names[column] for column in candidates or possible), 20)}. If each row is a whole "
        "sample or a whole feature, say --samples-in rows or --samples-in columns."
    )


def _check_conflicts(
    name: str, conflicts: dict[int, int], features: list[str], samples: list[str], options: Options
) -> None:
    """Stop if a sample that will be used has two values for one feature."""
    used = options.samples.find(samples) if options.samples else {}
    faulty = [column for column in conflicts if column in used or not used]
    if faulty:
        raise InputError(
            f"{name} has different values for the feature {features[conflicts[faulty[0]]]!r} in the sample "
            f"{samples[faulty[0]]!r}. Name a column that tells its rows apart with --feature-column or "
            f"--sample-column, or give a sample table without {listed(samples[column] for column in faulty)}."
        )
