"""Passes over a matrix, a block of features at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef
from numpy.typing import DTypeLike, NDArray

from ddecon.arrays import Ints
from ddecon.engine.plan import block_rows
from ddecon.engine.resources import resources
from ddecon.engine.source import Columns, InMemory, Mapped, Reader, as_dask, source_of
from ddecon.engine.tasks import TaskGraph, active_client, run_tasks, sum_tasks

#: What a kernel makes of a block: a term of a sum over all features (or `None`), and arrays by feature.
BlockResult = tuple[Any, dict[str, NDArray[Any]]]

#: Below this many values, a second thread costs more than it saves.
_SMALLEST_TASK = 200_000
_CACHED_VALUES = 1 << 18
#: Light work reads blocks that the allocator can reuse. Fresh pages would cost as much as the work.
_LIGHT_BYTES = 16 << 20
#: A task takes about this many blocks at most, so that progress shows and a lost worker loses little.
_BLOCKS_PER_TASK = 12
#: However large the matrix, a pass has at most this many tasks for each that can run at once.
_TASKS_PER_SLOT = 64


class Blocks:
    """A features × samples array (NumPy or Dask) cut into blocks of whole rows that fit the memory budget."""

    def __init__(self, array: Any) -> None:
        self.shape: tuple[int, int] = array.shape
        self.dtype: np.dtype[np.floating[Any]] = np.dtype(np.float32 if array.dtype == np.float32 else np.float64)
        self.resources = resources()
        self.source = source_of(array)
        stored = self.source.rows if self.source else max(array.chunks[0])
        self.rows = block_rows(self.shape, self.dtype.itemsize, stored, self.resources)
        light = max(1, _LIGHT_BYTES // (stored * self.shape[1] * self.dtype.itemsize)) * stored
        self._light_rows = min(self.rows, light)
        if isinstance(self.source, InMemory) and active_client():
            # Send the values once, not with every pass. The scheduler keeps them, so they outlive a worker.
            array, self.source = _chunked(self.source.values, self.rows).persist(), None
        self.array = array

    def map_reduce(
        self, label: str, kernel: Callable[..., BlockResult], *shared: Any, tile: int | None = None, **by_feature: Any
    ) -> BlockResult:
        """Call `kernel(block, *shared, **by_feature)` on every block; sum its terms and join its arrays.

        Each of `by_feature` is cut to the block's rows. With `tile`, the kernel sees at most that many rows at
        a time, which keeps light work in the processor's cache. Blocks are C-ordered, float32 or float64.
        """
        spans, needs = self._spans(self._light_rows if tile else self.rows)
        jobs = [
            (readers, {name: values[start:stop] for name, values in by_feature.items()})
            for start, stop, readers in spans
        ]
        common = (kernel, shared, tile or self.rows, self.dtype)
        resume: dict[str, Any] = {"slots": self.resources.slots, "identity": (kernel, shared, by_feature, self.shape)}
        total, pieces = sum_tasks(label, _reduce_span, jobs, *common, needs=needs, **resume)
        return total, _join(pieces)

    def tile(self, vectors: int) -> int:
        """Rows for a kernel that multiplies by a few vectors: few enough for the cache, enough to pay for them."""
        return max(_CACHED_VALUES // self.shape[1], 4 * vectors, 32)

    def _spans(self, height: int) -> tuple[list[tuple[int, int, Any]], TaskGraph | None]:
        """The rows of each task, how it gets its blocks, and the graph that makes them if it cannot read."""
        if self.source is None:
            array = self.array.rechunk((self.rows, -1))
            keys, graph = graph_of(array)
            bounds = pairwise(np.cumsum([0, *array.chunks[0]]))
            held = (Task(None, _holding, TaskRef(key)) for key in keys)
            return [(*bound, readers) for bound, readers in zip(bounds, held, strict=True)], graph
        features, samples = self.shape
        # A stored chunk is read whole even where it is taller than a block, and cut only to give each slot a part.
        slots = self.resources.slots
        stored = min(self.source.rows, max(self.rows, -(-features // slots)))
        rounds = min(-(-features // (self.rows * _BLOCKS_PER_TASK * slots)), _TASKS_PER_SLOT)
        count = max(1, min(rounds * slots, features * samples // _SMALLEST_TASK))
        cuts = np.linspace(0, -(-features // stored), count + 1).round().astype(int) * stored
        return [
            (start, stop, [self.source.reader(a, b) for a, b in _runs(start, stop, max(height, stored))])
            for start, stop in pairwise(np.unique(cuts.clip(max=features)).tolist())
        ], None


def map_rows(array: Any, function: Callable[..., Any], *by_feature: Any, dtype: DTypeLike) -> Any:
    """A lazy Dask array of `function(block, *by_feature)`, which keeps the shape of a block of whole rows."""
    if source := source_of(array):
        return as_dask(Mapped(source, function, by_feature, dtype))
    import dask.array as da

    array = array.rechunk({0: "auto", 1: -1})
    columns = [_chunked(values.reshape(len(values), -1), array.chunks[0]) for values in by_feature]
    call = partial(_reshaped, function, [values.shape[1:] for values in by_feature])
    return da.map_blocks(call, array, *columns, chunks=array.chunks, meta=np.empty((0, 0), dtype))


def take_rows(array: Any, rows: Ints) -> NDArray[Any]:
    """Some rows in memory, in the order given. Only the stored chunks that hold them are read."""
    if isinstance(array, np.ndarray):
        return array[rows]
    source = source_of(array)
    if source is None or not len(rows):
        keys, graph = graph_of(array[rows].rechunk({1: -1}))
        return np.concatenate(run_tasks("read", np.asarray, [(TaskRef(key),) for key in keys], needs=graph))
    wanted, order = np.unique(rows, return_inverse=True)
    groups = np.split(wanted, np.flatnonzero(np.diff(wanted // max(source.rows, 256))) + 1)
    jobs = [(source.reader(int(group[0]), int(group[-1]) + 1), group - group[0]) for group in groups]
    return np.concatenate(run_tasks("read", _take, jobs))[order]


def take_columns(array: Any, columns: Ints) -> Any:
    """Some samples of an array. What tasks could read directly, they still can."""
    source = source_of(array)
    if isinstance(array, np.ndarray):
        return array.take(columns, axis=1)
    return as_dask(Columns(source, columns)) if source else array[:, columns]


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


def _runs(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    return pairwise([*range(start, stop, step), stop])


def _join(pieces: Sequence[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _reduce_span(
    readers: list[Reader],
    by_feature: dict[str, Any],
    kernel: Callable[..., BlockResult],
    shared: tuple[Any, ...],
    tile: int,
    dtype: np.dtype[Any],
) -> BlockResult:
    total, pieces, done = None, [], 0
    for read in readers:
        block = read()
        for start, stop in _runs(0, len(block), tile):
            own = {name: values[done + start : done + stop] for name, values in by_feature.items()}
            term, piece = kernel(np.ascontiguousarray(block[start:stop], dtype), *shared, **own)
            if total is None:
                total = term
            else:
                total += term
            pieces.append(piece)
            del term
        done += len(block)
        del block
    return total, _join(pieces)
