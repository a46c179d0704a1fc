"""A copy of a remote store that is kept between passes, so that its bytes cross the network once.

The copy is on the workers, or without any in this process. There is at most one, and it lasts until its matrix
is dropped or another store takes its place.
"""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ddecon.engine.context import current
from ddecon.engine.resources import Resources
from ddecon.engine.scheduler import active_client, started_client
from ddecon.engine.source import Mapped, Source, Subset, as_dask

#: The share of the workers' memory that a copy may take. Dask spills it to disk if a pass needs the room.
_SHARE = 1 / 3


class _Copy(NamedTuple):
    values: Any
    """A NumPy array, or a Dask array that the workers hold."""
    client: object


_copies: WeakKeyDictionary[Source, _Copy] = WeakKeyDictionary()


def keep_if_room(source: Source, block_rows: int, resources: Resources) -> None:
    """Copy the remote store behind a source, if it fits and the source has most of its rows."""
    store = _stored(source)
    features, samples = store.shape
    fits = features * samples * store.dtype.itemsize <= _SHARE * resources.workers * resources.memory
    if not store.is_remote or not fits or 2 * source.shape[0] < features or current().nested:
        return
    client = started_client()
    if kept_copy(source) is not None:
        return
    _copies.clear()
    # Whole stored chunks, few enough for a block and for each slot to get some.
    chunks = max(1, min(block_rows // store.rows, math.ceil(features / store.rows / resources.slots)))
    lazy = as_dask(store, chunks * store.rows)
    if client:
        values = lazy.persist()
    else:
        values = np.empty(store.shape, store.dtype)
        lazy.store(values, lock=False, scheduler="threads")
    _copies[store] = _Copy(values, client)


def kept_copy(source: Source) -> Any:
    """The copy of the store behind a source, or `None` if there is none where the graphs now run."""
    copy = _copies.get(_stored(source))
    return copy.values if copy and copy.client is active_client() else None


def _stored(source: Source) -> Source:
    while isinstance(source, Mapped | Subset):
        source = source.inner
    return source
