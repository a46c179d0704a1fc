"""A matrix on its way from a file to memory or to a store, a block of rows at a time."""

import math
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ddecon.errors import InputError

A = TypeVar("A")
B = TypeVar("B")

BLOCK_BYTES = 32 << 20
_IN_FLIGHT = 6


class Block(NamedTuple):
    """Consecutive rows. The first column of `labels` holds their IDs, and the others their annotations."""

    labels: pa.Table
    values: NDArray[Any]


class Columns(NamedTuple):
    """The positions of the columns to read from a table. Those of the values ascend."""

    ids: int
    annotations: list[int]
    values: list[int]

    @property
    def labels(self) -> list[int]:
        return [self.ids, *self.annotations]


class Tile(NamedTuple):
    """A rectangle of a matrix, and where its corner lies."""

    row: int
    column: int
    values: NDArray[Any]


@dataclass
class Stream:
    """A matrix whose columns are known, and whose rows can be read once."""

    name: str
    columns: pd.DataFrame
    """Indexed by ID, with whatever else the file says about each column."""
    blocks: Iterator[Block]
    transform: str | None = None


def prefetched(pool: Executor, function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Like `map`, with the next few results computed ahead in threads."""
    pending: deque[Future[B]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) >= _IN_FLIGHT:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def labels_of(frame: pd.DataFrame) -> pa.Table:
    """The labels of a block, from a table indexed by ID."""
    columns = [arrow_column(frame.index.astype(str)), *(arrow_column(values) for _, values in frame.items())]
    return pa.table(columns, names=["feature", *map(str, frame.columns)])


def frame_of(labels: pa.Table) -> pd.DataFrame:
    """The inverse of `labels_of`."""
    ids, *others = (column.to_numpy() for column in labels.columns)
    return pd.DataFrame(dict(zip(labels.column_names[1:], others, strict=True)), pd.Index(ids, dtype=object))


def arrow_column(values: Any) -> Any:
    """A pandas column as Arrow numbers, booleans or text, with nulls where values are missing."""
    try:
        column = pa.array(values, from_pandas=True)
        plain = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        return column if plain or pa.types.is_boolean(column.type) else column.cast(pa.string())
    except pa.ArrowException:
        return pa.array(values.astype(str), pa.string(), mask=np.asarray(values.isna()))


def block_height(columns: int) -> int:
    """How many rows make a block."""
    return max(1, BLOCK_BYTES // (8 * max(columns, 1)))


def array_blocks(matrix: Any, labels: pa.Table) -> Iterator[Block]:
    """The rows of a NumPy or sparse array."""
    height = block_height(matrix.shape[1])
    for row in range(0, len(labels), height):
        values = matrix[row : row + height]
        yield Block(labels.slice(row, height), values if isinstance(values, np.ndarray) else values.toarray())


class Spill:
    """Takes a matrix as tiles in any order, and gives it back by rows. Large ones wait in a scratch file."""

    def __init__(self, folder: str | None) -> None:
        self._file = tempfile.SpooledTemporaryFile(2 * BLOCK_BYTES, dir=folder)  # noqa: SIM115
        self._tiles: list[tuple[int, int, tuple[int, ...], np.dtype[Any], int]] = []

    def add(self, tile: Tile) -> None:
        self._tiles.append((tile.row, tile.column, tile.values.shape, tile.values.dtype, self._file.tell()))
        self._file.write(np.ascontiguousarray(tile.values).data)

    def reorder(self, column: int, order: NDArray[Any]) -> None:
        """Put in another order the rows of the last tiles, which all start at this column. They are held in memory."""
        last = [tile for tile in self._tiles if tile[1] == column]
        self._tiles = self._tiles[: -len(last)]
        self._file.seek(last[0][4])
        parts = [
            np.frombuffer(self._file.read(math.prod(shape) * kind.itemsize), kind).reshape(shape)
            for _, _, shape, kind, _ in last
        ]
        self._file.seek(last[0][4])
        self.add(Tile(0, column, np.concatenate(parts)[order]))

    def blocks(self, labels: pa.Table, width: int) -> Iterator[Block]:
        """The whole matrix, after which the scratch file is gone."""
        dtype = np.result_type(*{tile[3] for tile in self._tiles}, np.int8)
        with self._file as file:
            for start in range(0, len(labels), height := block_height(width)):
                values = np.empty((min(height, len(labels) - start), width), dtype)
                for row, column, (rows, columns), kind, offset in self._tiles:
                    first, last = max(row, start), min(row + rows, start + len(values))
                    if first < last:
                        file.seek(offset + (first - row) * columns * kind.itemsize)
                        part = np.frombuffer(file.read((last - first) * columns * kind.itemsize), kind)
                        target = values[first - start : last - start, column : column + columns]
                        target[:] = part.reshape(target.shape)
                yield Block(labels.slice(start, len(values)), values)


def tiled_blocks(
    read: Callable[[slice, slice], NDArray[Any]],
    labels: pa.Table,
    width: int,
    chunks: tuple[int, int],
    scratch: str | None,
) -> Iterator[Block]:
    """The rows of an array that is stored in chunks of any shape. Each chunk is read once."""
    rows, columns = max(1, min(chunks[0], len(labels))), max(1, min(chunks[1], width))
    if rows <= 2 * block_height(width):
        rows *= max(1, block_height(width) // rows)
        for row in range(0, len(labels), rows):
            yield Block(labels.slice(row, rows), read(slice(row, row + rows), slice(0, width)))
        return
    columns *= max(1, block_height(rows) // columns)
    folder = scratch or tempfile.gettempdir()
    if (size := 4 * len(labels) * width) > shutil.disk_usage(folder).free:
        raise InputError(
            f"Rearranging {len(labels):,} × {width:,} values needs {size / 1e9:,.0f} GB or more in {folder}, "
            "which has less. Name another folder with --scratch or TMPDIR."
        )
    spill = Spill(scratch)
    for row in range(0, len(labels), rows):
        for column in range(0, width, columns):
            spill.add(Tile(row, column, read(slice(row, row + rows), slice(column, column + columns))))
    yield from spill.blocks(labels, width)


def regrouped(blocks: Iterable[NDArray[Any]], height: int) -> Iterator[NDArray[Any]]:
    """The same rows in runs of `height`. Only the last may be shorter."""
    held: list[NDArray[Any]] = []
    count = 0
    for block in blocks:
        while len(block):
            held.append(block[: height - count])
            block, count = block[height - count :], count + len(held[-1])
            if count == height:
                yield held[0] if len(held) == 1 else np.concatenate(held)
                held, count = [], 0
    if held:
        yield np.concatenate(held)


def values_of(blocks: Iterable[Block], labels: list[pa.Table]) -> Iterator[NDArray[Any]]:
    """The values of each block, while its labels are put aside in a list."""
    for block in blocks:
        labels.append(block.labels)
        yield block.values


def turned(stream: Stream, scratch: str | None) -> Stream:
    """The stream with its rows as columns. This reads all of it."""
    spill, labels, done = Spill(scratch), list[pa.Table](), 0
    for values in regrouped(values_of(stream.blocks, labels), block_height(len(stream.columns))):
        spill.add(Tile(0, done, values.T))
        done += len(values)
    rows = frame_of(pa.concat_tables(labels)) if labels else pd.DataFrame()
    return Stream(stream.name, rows, spill.blocks(labels_of(stream.columns), done), stream.transform)
