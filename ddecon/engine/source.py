"""Matrices that a task can read for itself, so that graphs carry addresses and not data."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ddecon.arrays import Ints
from ddecon.engine.selection import Selection, origin_of, selection_of

Reader = Callable[[], NDArray[Any]]
#: A selection is cut from about this many stored values at a time, since it may leave most of them out.
_VALUES_AT_ONCE = 1 << 20
#: The size of a Dask chunk over a source.
_CHUNK_BYTES = 32 << 20


class Source(ABC):
    """A features × samples matrix, read by runs of rows. Instances can be pickled."""

    ndim = 2
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    rows: int
    """The height of the tallest stored chunk."""
    is_remote = False
    """Whether reading goes over a network, with no cache of the operating system's in between."""

    @abstractmethod
    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Rows `start` to `stop`, for all samples. The caller does not write to them."""

    def reader(self, start: int, stop: int) -> Reader:
        """A call that does `read` later, perhaps on another machine."""
        return partial(self.read, start, stop)

    @property
    def edges(self) -> Ints:
        """The first row of each stored chunk, and then the number of rows. Reads between edges waste nothing."""
        return even_edges(self.shape[0], self.rows)

    def __getitem__(self, index: tuple[Any, Any]) -> NDArray[Any]:
        rows, columns = index
        start, stop, _ = rows.indices(self.shape[0])
        return self.read(start, stop)[:, columns]


def even_edges(rows: int, height: int) -> Ints:
    """The edges of chunks of one height."""
    return np.append(np.arange(0, rows, height), rows)


def runs(edges: Ints, start: int, stop: int, height: int) -> Iterator[tuple[int, int]]:
    """Cut the rows from `start` to `stop` at edges: into runs of at most `height`, or of one chunk that is taller."""
    while start < stop:
        after_start, after_height = np.searchsorted(edges, [start, start + height], side="right")
        end = min(int(edges[max(after_start, after_height - 1)]), stop)
        yield start, end
        start = end


class InMemory(Source):
    """A NumPy array. Its readers carry their own rows only."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.rows = 1

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return self.values[start:stop]

    def reader(self, start: int, stop: int) -> Reader:
        return partial(np.asarray, self.read(start, stop))


class Mapped(Source):
    """Another source with `function(rows, *per_feature)` applied as it is read."""

    def __init__(
        self, inner: Source, function: Callable[..., Any], per_feature: tuple[Any, ...], dtype: DTypeLike
    ) -> None:
        self.inner, self.function, self.per_feature = inner, function, per_feature
        self.shape, self.dtype = inner.shape, np.dtype(dtype)
        self.rows = inner.rows

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return self.reader(start, stop)()

    def reader(self, start: int, stop: int) -> Reader:
        extras = [values[start:stop] for values in self.per_feature]
        return partial(_apply, self.function, self.inner.reader(start, stop), *extras)

    @property
    def edges(self) -> Ints:
        return self.inner.edges


class Subset(Source):
    """Some features of another source, in its order, and some samples, in any order. `None` keeps all."""

    def __init__(self, inner: Source, features: Ints | None = None, samples: Ints | None = None) -> None:
        self.inner, self.features, self.samples = inner, features, samples
        height = inner.shape[0] if features is None else len(features)
        width = inner.shape[1] if samples is None else len(samples)
        self.shape, self.dtype = (height, width), inner.dtype
        self._inner_edges = inner.edges
        self.rows = int(np.diff(self.edges).max(initial=1))

    @cached_property
    def edges(self) -> Ints:
        if self.features is None:
            return self._inner_edges
        return np.unique(np.searchsorted(self.features, self._inner_edges))

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return self.reader(start, stop)()

    def reader(self, start: int, stop: int) -> Reader:
        stop = max(start, min(stop, self.shape[0]))
        wanted = np.arange(start, stop) if self.features is None else self.features[start:stop]
        height = _VALUES_AT_ONCE // self.inner.shape[1]
        pieces: list[tuple[Reader, Ints | None]] = []
        done = 0
        while done < len(wanted):
            first, end = next(runs(self._inner_edges, int(wanted[done]), int(wanted[-1]) + 1, height))
            rows = wanted[done : np.searchsorted(wanted, end)] - first
            consecutive = bool((np.diff(rows) == 1).all())
            pieces.append((self.inner.reader(first, first + int(rows[-1]) + 1), None if consecutive else rows))
            done += len(rows)
        return partial(_gather, pieces, self.samples, (len(wanted), self.shape[1]), self.dtype)


def _gather(
    pieces: list[tuple[Reader, Ints | None]], samples: Ints | None, shape: tuple[int, int], dtype: np.dtype[Any]
) -> NDArray[Any]:
    block, done = np.empty(shape, dtype), 0
    for read, rows in pieces:
        values = read().astype(dtype, copy=False)
        target = block[done : done + len(values if rows is None else rows)]
        # The indices are valid, and in its default mode `take` would copy through a buffer.
        if samples is not None:
            values = values if rows is None else values[rows]
            values.take(samples, axis=1, out=target, mode="wrap")
        elif rows is not None:
            values.take(rows, axis=0, out=target, mode="wrap")
        else:
            target[:] = values
        done += len(target)
    return block


def _apply(function: Callable[..., NDArray[Any]], read: Reader, *extras: Any) -> NDArray[Any]:
    return function(read(), *extras)


def as_dask(source: Source, height: int | None = None) -> Any:
    """A Dask array over a source, in which `source_of` finds the source again."""
    import dask.array as da

    chunks = max(1, _CHUNK_BYTES // max(1, source.rows * source.shape[1] * source.dtype.itemsize))
    name, meta = f"ddecon-{uuid.uuid4().hex}", np.empty((0, 0), source.dtype)
    return da.from_array(source, (height or chunks * source.rows, -1), name=name, fancy=False, getitem=_get, meta=meta)


def _get(source: Source, index: tuple[Any, Any], *_: Any, **__: Any) -> NDArray[Any]:
    return source[index]


def source_of(array: Any) -> Source | None:
    """The source behind a NumPy or Dask array, or behind a slice of one, if tasks can read it directly."""
    if isinstance(array, np.ndarray):
        return InMemory(array)
    name, source = origin_of(array) or ("", None)
    if not isinstance(source, Source):
        return None
    if array.name == name:
        return source
    selection = selection_of(array, name, source)
    if selection is None or selection.turned:
        return None
    return selected(source, selection)


def selected(source: Source, selection: Selection) -> Source | None:
    """A part of a source. `None` if its features are in another order, where every block would read every chunk."""
    features, samples = selection.rows, selection.columns
    if not len(features) or not len(samples) or (np.diff(features) <= 0).any():
        return None
    all_features = len(features) == source.shape[0]
    all_samples = np.array_equal(samples, np.arange(source.shape[1]))
    if all_features and all_samples:
        return source
    return Subset(source, None if all_features else features, None if all_samples else samples)
