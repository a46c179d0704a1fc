"""Matrices that a task can read for itself, so that graphs carry addresses and not data."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

Reader = Callable[[], NDArray[Any]]
_CHUNK_BYTES = 32 << 20


class Source(ABC):
    """A features × samples matrix, read by runs of rows. Instances are small and can be pickled."""

    ndim = 2
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    rows: int
    """The height of a stored chunk. Reads that start and stop at its multiples waste nothing."""

    @abstractmethod
    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Rows `start` to `stop`, for all samples. The caller does not write to them."""

    def reader(self, start: int, stop: int) -> Reader:
        """A call that does `read` later, perhaps on another machine."""
        return partial(self.read, start, stop)

    def __getitem__(self, index: tuple[Any, Any]) -> NDArray[Any]:
        rows, columns = index
        start, stop, _ = rows.indices(self.shape[0])
        return self.read(start, stop)[:, columns]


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


class Columns(Source):
    """Some samples of another source."""

    def __init__(self, inner: Source, keep: NDArray[Any]) -> None:
        self.inner, self.keep = inner, keep
        self.shape, self.dtype, self.rows = (inner.shape[0], len(keep)), inner.dtype, inner.rows

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return self.reader(start, stop)()

    def reader(self, start: int, stop: int) -> Reader:
        # A few chunks at a time, since the samples left out may be most of each row.
        step = self.rows * max(1, (1 << 20) // (self.rows * self.inner.shape[1]))
        edges = [start, *range(start - start % step + step, stop, step), stop]
        return partial(_gather, [self.inner.reader(*run) for run in pairwise(edges)], self.keep)


def _gather(readers: list[Reader], keep: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([read().take(keep, axis=1) for read in readers])


def _apply(function: Callable[..., NDArray[Any]], read: Reader, *extras: Any) -> NDArray[Any]:
    return function(read(), *extras)


_sources: WeakValueDictionary[str, Source] = WeakValueDictionary()


def as_dask(source: Source) -> Any:
    """A Dask array over a source. As long as it is used unchanged, `source_of` finds the source again."""
    import dask.array as da

    chunks = max(1, _CHUNK_BYTES // max(1, source.rows * source.shape[1] * source.dtype.itemsize))
    name = f"ddecon-{uuid.uuid4().hex}"
    _sources[name] = source
    meta = np.empty((0, 0), source.dtype)
    return da.from_array(source, (chunks * source.rows, -1), name=name, fancy=False, getitem=_get, meta=meta)


def _get(source: Source, index: tuple[Any, Any], *_: Any, **__: Any) -> NDArray[Any]:
    return source[index]


def source_of(array: Any) -> Source | None:
    """The source behind a NumPy or Dask array, if tasks can read it directly."""
    return InMemory(array) if isinstance(array, np.ndarray) else _sources.get(array.name)
