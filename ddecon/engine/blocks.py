"""Passes over a matrix, a block of features at a time."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask.task_spec import Task, TaskRef
from numpy.typing import DTypeLike, NDArray

from ddecon.arrays import Ints
from ddecon.engine.kept import keep_if_room, kept_copy
from ddecon.engine.plan import PassPlan, block_rows, plan_pass
from ddecon.engine.remote import TaskGraph
from ddecon.engine.resources import resources
from ddecon.engine.scheduler import started_client
from ddecon.engine.source import InMemory, Mapped, Reader, Source, Subset, as_dask, even_edges, runs, source_of
from ddecon.engine.tasks import Job, run_tasks, sum_tasks

#: What a kernel makes of a block: a term of a sum over all features (or `None`), and arrays by feature.
BlockResult = tuple[Any, dict[str, NDArray[Any]]]

#: Below this many values, a second thread costs more than it saves.
_SMALLEST_TASK = 200_000
_CACHED_VALUES = 1 << 18
#: A pass with a tile reads blocks that the allocator can reuse. Fresh pages would cost as much as its kernel.
_REUSED_BYTES = 16 << 20
#: A task takes about this many blocks at most, so that progress shows and a lost worker loses little.
_BLOCKS_PER_TASK = 12
#: However large the matrix, a pass has at most this many tasks for each that can run at once.
_TASKS_PER_SLOT = 64


@dataclass(frozen=True)
class Span:
    """The consecutive features that one task of a pass works on."""

    by_feature: dict[str, Any]
    tile: int
    """The most rows that the kernel sees at a time."""
    dtype: np.dtype[Any]

    def tiles(self, readers: list[Reader]) -> Iterator[tuple[NDArray[Any], dict[str, Any]]]:
        """Read each block, and yield its rows a tile at a time with their part of `by_feature`."""
        done = 0
        for read in readers:
            block = read()
            for start, stop in pairwise(even_edges(len(block), self.tile)):
                own = {name: values[done + start : done + stop] for name, values in self.by_feature.items()}
                yield np.ascontiguousarray(block[start:stop], self.dtype), own
            done += len(block)
            del block


class Blocks:
    """A features × samples array (NumPy or Dask) cut into blocks of whole rows that fit the memory budget."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape: tuple[int, int] = array.shape
        self.dtype: np.dtype[np.floating[Any]] = np.dtype(np.float32 if array.dtype == np.float32 else np.float64)
        self.resources = resources()
        self.source = source_of(array)
        self._stored_rows: int = self.source.rows if self.source else max(array.chunks[0])
        self.rows = block_rows(self.shape, self.dtype.itemsize, self._stored_rows, self.resources)

    def keep(self) -> None:
        """Say that several passes follow. A remote store that fits in memory is then read only this once."""
        if self.source:
            keep_if_room(self.source, self.rows, self.resources)

    def map_reduce(
        self,
        label: str,
        kernel: Callable[..., BlockResult],
        *shared: Any,
        tile: int | None = None,
        row_bytes: int | None = None,
        sum_bytes: int = 0,
        **by_feature: Any,
    ) -> BlockResult:
        """Call `kernel(block, *shared, **by_feature)` on every block; sum its terms and join its arrays.

        Blocks are C-ordered, float32 or float64, and each of `by_feature` is cut to the block's rows.

        `row_bytes` is the most that the kernel allocates for each row that it is given; by default, two
        copies of the row. `sum_bytes` is the size of its term. The kernel gets as many rows at a time as then
        fit, and no more than `tile`, which keeps a cheap kernel in the processor's cache. In this
        process, fewer tasks run at once if the sums would not fit otherwise.
        """
        jobs, needs = self.spans(label, by_feature, tile=tile, row_bytes=row_bytes, sum_bytes=sum_bytes)
        identity = (kernel, shared, by_feature, self.shape)
        slots = self.resources.slots
        threads = self._plan(label, row_bytes, sum_bytes).threads
        with dask.config.set(num_workers=threads) if threads < self.resources.threads else nullcontext():
            total, pieces = sum_tasks(
                label, _reduce_span, jobs, kernel, shared, needs=needs, slots=slots, identity=identity
            )
        return total, _join(pieces)

    def fitting_rows(self, label: str, *, row_bytes: int | None = None, sum_bytes: int = 0) -> int:
        """The rows that a kernel with these needs gets at a time.

        It raises `InputError` if not even one fits. Call it ahead of the first pass to refuse a job early.
        """
        return min(self.rows, self._plan(label, row_bytes, sum_bytes).rows)

    def _plan(self, label: str, row_bytes: int | None, sum_bytes: int) -> PassPlan:
        one_row = self.shape[1] * self.dtype.itemsize
        if row_bytes is None:
            row_bytes = 2 * one_row
        block_bytes = min(self.rows, self.shape[0]) * one_row
        return plan_pass(label, block_bytes, row_bytes, sum_bytes, self.resources)

    def tile(self, vectors: int) -> int:
        """Rows for a kernel that multiplies by a few vectors: few enough for the cache, enough to pay for them."""
        return max(_CACHED_VALUES // self.shape[1], 4 * vectors, 32)

    def spans(
        self,
        label: str,
        by_feature: Mapping[str, Any],
        *,
        tile: int | None = None,
        row_bytes: int | None = None,
        sum_bytes: int = 0,
    ) -> tuple[list[Job], TaskGraph | None]:
        """The readers and the `Span` of each task of a pass, and the graph that makes the blocks if none can read."""
        at_once = self.fitting_rows(label, row_bytes=row_bytes, sum_bytes=sum_bytes)
        height = self.rows
        if tile:
            at_once = min(at_once, tile)
            height = min(height, _REUSED_BYTES // (self.shape[1] * self.dtype.itemsize))

        def job(start: int, stop: int, readers: Any) -> Job:
            own = {name: values[start:stop] for name, values in by_feature.items()}
            return readers, Span(own, at_once, self.dtype)

        array = from_kept_copy(self.array)
        source = self.source if array is self.array else source_of(array)
        if isinstance(self.source, InMemory) and started_client():
            array = self._on_workers
        elif source:
            return [job(*span) for span in self._readers(source, height)], None
        elif array is self.array:
            array = array.rechunk((self.rows, -1))
        keys, graph = graph_of(array)
        bounds = pairwise(np.cumsum([0, *array.chunks[0]]))
        return [job(*rows, Task(None, _holding, TaskRef(key))) for rows, key in zip(bounds, keys, strict=True)], graph

    @cached_property
    def _on_workers(self) -> Any:
        """Values in memory, sent once and not with every pass. The scheduler keeps them, so they outlive a worker."""
        assert self.source
        return _chunked(self.source.read(0, self.shape[0]), self.rows).persist()

    def _readers(self, source: Source, height: int) -> Iterator[tuple[int, int, list[Reader]]]:
        """The first and last row of each task, and a reader for each of its blocks."""
        features, samples = self.shape
        slots = self.resources.slots
        # A stored chunk is read whole even where it is taller than a block, and cut only to give each slot a part.
        tallest = max(self.rows, math.ceil(features / slots))
        edges = source.edges if source.rows <= tallest else even_edges(features, tallest)
        tasks_per_slot = min(math.ceil(features / (self.rows * _BLOCKS_PER_TASK * slots)), _TASKS_PER_SLOT)
        tasks = max(1, min(tasks_per_slot * slots, features * samples // _SMALLEST_TASK))
        cuts = edges[np.linspace(0, len(edges) - 1, tasks + 1).round().astype(int)]
        for start, stop in pairwise(np.unique(cuts).tolist()):
            yield start, stop, [source.reader(*run) for run in runs(edges, start, stop, height)]


def map_rows(array: Any, function: Callable[..., Any], *by_feature: Any, dtype: DTypeLike) -> Any:
    """A lazy Dask array of `function(block, *by_feature)`, which keeps the shape of a block of whole rows."""
    source = source_of(array)
    if source:
        return as_dask(Mapped(source, function, by_feature, dtype))
    import dask.array as da

    if array.numblocks[1] > 1:
        array = array.rechunk({0: "auto", 1: -1})
    columns = [_chunked(values.reshape(len(values), -1), array.chunks[0]) for values in by_feature]
    call = partial(_reshaped, function, [values.shape[1:] for values in by_feature])
    return da.map_blocks(call, array, *columns, chunks=array.chunks, meta=np.empty((0, 0), dtype))


def take_rows(array: Any, rows: Ints) -> NDArray[Any]:
    """Some rows in memory, in the order given. Only the stored chunks that hold them are read."""
    array = from_kept_copy(array)
    if isinstance(array, np.ndarray):
        return array[rows]
    source = source_of(array)
    if source is None or not len(rows):
        keys, graph = graph_of(array[rows].rechunk({1: -1}))
        return np.concatenate(run_tasks("read", np.asarray, [(TaskRef(key),) for key in keys], needs=graph))
    wanted, order = np.unique(rows, return_inverse=True)
    edges = source.edges if source.rows >= 256 else even_edges(source.shape[0], 256)
    chunk_of_row = np.searchsorted(edges, wanted, side="right")
    groups = np.split(wanted, np.flatnonzero(np.diff(chunk_of_row)) + 1)
    jobs = [(source.reader(int(group[0]), int(group[-1]) + 1), group - group[0]) for group in groups]
    return np.concatenate(run_tasks("read", _take, jobs))[order]


def take_columns(array: Any, columns: Ints) -> Any:
    """Some samples of an array. What tasks could read directly, they still can."""
    source = source_of(array)
    if isinstance(array, np.ndarray):
        return array.take(columns, axis=1)
    return as_dask(Subset(source, samples=columns)) if source else array[:, columns]


def from_kept_copy(array: Any) -> Any:
    """An array's values, computed from the copy that was kept of its store. Without one, the array itself."""
    source = source_of(array)
    copy = kept_copy(source) if source else None
    return array if source is None or copy is None else _rebuilt(source, copy)


def _rebuilt(source: Source, copy: Any) -> Any:
    if isinstance(source, Mapped):
        return map_rows(_rebuilt(source.inner, copy), source.function, *source.per_feature, dtype=source.dtype)
    if not isinstance(source, Subset):
        return copy
    array = _rebuilt(source.inner, copy)
    inner = source_of(array)
    if inner:
        return as_dask(Subset(inner, source.features, source.samples))
    if source.features is not None:
        array = array[source.features]
    return array if source.samples is None else array[:, source.samples].rechunk({1: -1})


def graph_of(array: Any) -> tuple[list[Any], TaskGraph]:
    """The keys of a Dask array's blocks of whole rows, and the optimised graph that makes them."""
    keys = array.__dask_keys__()
    return [row[0] for row in keys], dict(array.__dask_optimize__(array.__dask_graph__(), keys))


def _chunked(values: NDArray[Any], rows: Any) -> Any:
    import dask.array as da

    return da.from_array(values, (rows, -1), name=False)


def _reshaped(function: Callable[..., Any], shapes: list[tuple[int, ...]], block: Any, *columns: Any) -> Any:
    return function(block, *(c.reshape(len(c), *shape) for c, shape in zip(columns, shapes, strict=True)))


def _take(read: Reader, rows: Ints) -> NDArray[Any]:
    return read()[rows]


def _holding(block: NDArray[Any]) -> list[Reader]:
    return [partial(np.asarray, block)]


def _join(pieces: list[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    """Concatenate the arrays of each name, from the pieces that have it.

    The pieces are emptied on the way, so that only one name is held twice.
    """
    names = dict.fromkeys(name for piece in pieces for name in piece)
    return {name: np.concatenate([piece.pop(name) for piece in pieces if name in piece]) for name in names}


def _reduce_span(
    readers: list[Reader], span: Span, kernel: Callable[..., BlockResult], shared: tuple[Any, ...]
) -> BlockResult:
    total, pieces = None, []
    for block, by_feature in span.tiles(readers):
        term, piece = kernel(block, *shared, **by_feature)
        if total is None:
            total = term
        else:
            total += term
        pieces.append(dict(piece))
        del block, term
    return total, _join(pieces)
