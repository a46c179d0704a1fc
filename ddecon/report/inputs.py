"""What an analysis read, for every command's summary, so that a misread file shows at once."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from ddecon.prepare.matrix import sample_table
from ddecon.report.words import counted, joined, level_name, shortened

_FIRST_IDS, _MOST_LEVELS = 3, 6


def what_was_read(data: xr.DataArray | xr.Dataset, references: Mapping[str, object] | None = None) -> dict[str, Any]:
    """Sizes, first IDs, transform and levels of a matrix or a fit, as plain values for run.json.

    `references` has the reference level of each categorical column in use; `None` stands for its first level.
    """
    read: dict[str, Any] = {}
    for axis in ("feature", "sample"):
        read[f"{axis}s"] = data.sizes[axis]
        read[f"first_{axis}s"] = [str(name) for name in data[axis][:_FIRST_IDS].to_numpy()]
    table = sample_table(data)
    levels = {name: _levels(table[name], reference) for name, reference in (references or {}).items()}
    return read | {"transform": data.attrs.get("transform", "none"), "levels": levels}


def in_words(read: Mapping[str, Any]) -> list[str]:
    """The same as sentences: one on the matrix, and one for each categorical column."""
    sizes = []
    for axis in ("feature", "sample"):
        count, first = read[f"{axis}s"], [shortened(name, 32) for name in read[f"first_{axis}s"]]
        sizes.append(f"{counted(count, axis)} ({', '.join(first)}{', …' if count > len(first) else ''})")
    transform = "no transform" if read["transform"] == "none" else f"the {read['transform']} transform"
    lines = [f"Read {joined(sizes)}, with {transform}."]
    for name, column in read["levels"].items():
        (reference, size), *others = column["sizes"].items()
        against = joined(f"{shortened(level)} ({count:,})" for level, count in others)
        if len(others) < column["count"] - 1:
            against = counted(column["count"] - 1, "other level")
        lines.append(f"{name}: the reference is {shortened(reference)} ({counted(size, 'sample')}), against {against}.")
    return lines


def _levels(column: pd.Series, reference: object) -> dict[str, Any]:
    """The number of levels, the reference, and the sizes of a few levels, the reference first."""
    sizes = column.dropna().astype("category").cat.remove_unused_categories().value_counts(sort=False)
    by_name = {level_name(level): int(size) for level, size in sizes.items()}
    first = next(iter(by_name)) if reference is None else level_name(reference)
    shown = {first: by_name.get(first, 0)} | (by_name if len(by_name) <= _MOST_LEVELS else {})
    return {"count": len(by_name), "reference": first, "sizes": shown}
