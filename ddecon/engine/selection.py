"""Which rows and columns of a stored matrix a Dask array holds, where it was only sliced, turned or rechunked.

The array's own graph is run with the stored matrix replaced by an object that holds positions and no values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from dask.local import get_sync
from dask.task_spec import DataNode, Task, TaskRef

from ddecon.arrays import Ints

#: How Dask names the layers that move values and change none.
_MOVES = ("getitem-", "transpose-", "rechunk-merge-")
#: How `dask.array.from_array` names the layer that holds what it was given.
_ORIGINAL = "original-"


@dataclass(frozen=True)
class Selection:
    """Positions along a matrix's two axes. It is indexed, turned and joined as an array would be."""

    rows: Ints
    columns: Ints
    dtype: np.dtype[Any]
    turned: bool = False
    """Whether `rows` counts the matrix's columns, and `columns` its rows."""
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def __getitem__(self, index: tuple[Any, Any]) -> "Selection":
        rows, columns = index
        lists = [part for part in index if not isinstance(part, slice)]
        if [np.ndim(part) for part in lists] not in ([], [1]):
            raise TypeError("Only slices, with at most one list, keep both axes.")
        return replace(self, rows=self.rows[rows], columns=self.columns[columns])

    def __array_function__(self, function: Callable[..., Any], types: Any, arguments: Any, options: Any) -> Any:
        implementation = _FUNCTIONS.get(function)
        return implementation(*arguments, **options) if implementation else NotImplemented


def _take(part: Selection, indices: Ints, axis: int) -> Selection:
    return part[:, indices] if axis else part[indices, :]


def _transpose(part: Selection, axes: Sequence[int] = (1, 0)) -> Selection:
    if tuple(axes) == (0, 1):
        return part
    return Selection(part.columns, part.rows, part.dtype, not part.turned)


def _concatenate(parts: Sequence[Selection], axis: int = 0) -> Selection:
    if axis:
        return replace(parts[0], columns=np.concatenate([part.columns for part in parts]))
    return replace(parts[0], rows=np.concatenate([part.rows for part in parts]))


_FUNCTIONS: dict[Any, Callable[..., Selection]] = {
    np.take: _take,
    np.transpose: _transpose,
    np.concatenate: _concatenate,
}


def origin_of(array: Any) -> tuple[str, Any] | None:
    """The name and the matrix that `from_array` had, if the array holds nothing but some of that one's values."""
    layers = array.__dask_graph__().layers
    originals = [name for name in layers if str(name).startswith(_ORIGINAL)]
    if len(originals) != 1 or array.ndim != 2:
        return None
    [key] = originals
    name = key.removeprefix(_ORIGINAL)
    if not all(str(layer).startswith(_MOVES) for layer in layers.keys() - {key, name}):
        return None
    matrix = layers[key].get(key)
    return (name, matrix) if getattr(matrix, "ndim", None) == 2 else None


def selection_of(array: Any, name: str, matrix: Any) -> Selection | None:
    """The positions in `matrix` of an array's values, given its `origin_of`. `None` if they cannot be followed."""
    whole = Selection(np.arange(matrix.shape[0]), np.arange(matrix.shape[1]), matrix.dtype)
    if array.name == name:
        return whole
    graph = dict(array.__dask_graph__())
    graph[_ORIGINAL + name] = DataNode(_ORIGINAL + name, whole)
    blocks = array.__dask_keys__()
    # The first column of blocks gives all rows, and the first row of blocks all columns.
    row_keys = [("rows", index) for index in range(len(blocks))]
    for key, (block, *_) in zip(row_keys, blocks, strict=True):
        graph[key] = Task(key, attrgetter("rows"), TaskRef(block))
    wanted: list[Any] = [row_keys, blocks[0]]
    try:
        rows, top = get_sync(graph, wanted, callbacks=[])
        found = replace(_concatenate(top, axis=1), rows=np.concatenate(rows))
    except (TypeError, AttributeError, IndexError, ValueError):
        return None
    return found if found.shape == array.shape else None
