"""A table of any format, before it is known which of its columns are samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ddecon.errors import InputError
from ddecon.io.layouts import names_ids
from ddecon.io.stream import Block, Columns, arrow_column, block_height
from ddecon.io.text import MISSING_VALUES, Row, is_number

HEAD_ROWS = 200
_HEAD_CELLS = 200_000


@dataclass
class Table:
    """A header, the first rows as text, and a way to read any of the columns in full."""

    name: str
    names: list[str]
    head: list[Row]
    read: Callable[[Columns], Iterator[Block]]
    id_column: int = 0
    """Where the format puts the IDs."""
    leading: int | None = None
    """How many columns of labels come first, where the format fixes that."""
    covariates: dict[str, list[str]] = field(default_factory=dict)
    """What the file says about each column, as a cell for each."""
    headerless: bool = False
    """Whether this is one sample's file, with no header."""

    def cells(self, column: int) -> list[str]:
        """A column's first cells."""
        return [cells[column] if column < len(cells) else "" for _, cells in self.head]

    def is_numeric(self, column: int) -> bool:
        return is_numeric(self.head, column)

    def label_columns(self, most: int | None = None) -> list[int]:
        """Those of the first `most` columns that hold text or are named as IDs."""
        named = [(column, name) for column, name in enumerate(self.names[:most]) if name]
        return [column for column, name in named if names_ids(name) or not self.is_numeric(column)]


def is_numeric(rows: Sequence[Row], column: int) -> bool:
    """Whether a column is meant to hold numbers. A few words among them are faults, reported later."""
    numbers_less_words = 0
    for _, cells in rows:
        if column < len(cells) and cells[column] not in MISSING_VALUES:
            numbers_less_words += 1 if is_number(cells[column]) else -1
            if numbers_less_words > 5:
                break
    return numbers_less_words >= 0


def head_height(columns: int) -> int:
    """How many rows make the head of a table that is not text."""
    return int(np.clip(_HEAD_CELLS // max(columns, 1), 4, HEAD_ROWS))


def head_of(frame: pd.DataFrame) -> list[Row]:
    """A data frame's first rows as text."""
    rows = frame.iloc[: head_height(frame.shape[1])].to_numpy(object)
    return [Row(line, list(map(str, cells))) for line, cells in enumerate(np.where(pd.isna(rows), "", rows), 1)]


def frame_table(name: str, frame: pd.DataFrame) -> Table:
    """A data frame, with its index as the first column. The levels of a MultiIndex are joined by colons."""
    if not frame.size:
        raise InputError(f"{name} holds no values.")
    ids = pd.Series(_flat(frame.index))
    names = [str(frame.index.name or ""), *_flat(frame.columns)]
    head = [Row(line, [ids.iloc[line - 1], *cells]) for line, cells in head_of(frame)]

    def read(columns: Columns) -> Iterator[Block]:
        labels = [arrow_column(frame.iloc[:, column - 1] if column else ids) for column in columns.labels]
        labels[0] = labels[0].cast(pa.string()).fill_null("")
        table = pa.table(labels, names=["feature", *(names[column] for column in columns.annotations)])
        chosen = np.subtract(columns.values, 1)
        height = block_height(len(chosen))
        for row in range(0, len(frame), height):
            yield Block(table.slice(row, height), _numbers(name, frame.iloc[row : row + height].iloc[:, chosen]))

    return Table(name, names, head, read)


def _flat(index: pd.Index) -> list[str]:
    return [":".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in index]


def _numbers(name: str, frame: pd.DataFrame) -> NDArray[Any]:
    types = set(frame.dtypes)
    if not all(kind.kind in "fiub" for kind in types):
        frame = frame.astype(object).mask(frame.isin(MISSING_VALUES))
    try:
        return np.asarray(frame.to_numpy(np.float32 if types == {np.dtype("f4")} else np.float64, na_value=np.nan))
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} has a cell that is not a number in a column of values: {error}.") from error
