"""Open a matrix of any supported format as a labelled array."""

import atexit
import logging
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from ddecon.engine.blocks import take_columns
from ddecon.engine.context import current
from ddecon.engine.resources import machine_memory
from ddecon.io.ingest import write_stream
from ddecon.io.inputs import Matrices, Samples, feature_labels, make_options, matched_stream, open_parts
from ddecon.io.labels import axis_table, labelled
from ddecon.io.paths import Location
from ddecon.io.samples import match_samples
from ddecon.io.store import MATRIX, new_store
from ddecon.io.stream import Block, Stream, frame_of

log = logging.getLogger(__name__)

#: A file's values stay in memory up to this size, and up to an eighth of the memory budget.
_IN_MEMORY_BYTES = 1 << 30


def read(
    matrix: Matrices,
    samples: Samples = None,
    *,
    dtype: DTypeLike | None = None,
    samples_in: str | None = None,
    decimal: str | None = None,
    layer: str | None = None,
    scratch: Location | None = None,
) -> xr.DataArray:
    """Open a matrix as features × samples, with covariates and annotations as coordinates.

    A store stays lazy. A file is read into memory or, if it is large, into a scratch store that lasts until
    Python exits.

    Args:
        matrix: A path or URL, an AnnData object or a DataArray. Several, in a list, have either the same
            samples or the same features.
        samples: A sample table, as a path or a DataFrame. It is matched to the matrix by ID.
        dtype: "float32" or "float64". By default text is float64, and binary formats keep their precision.
        samples_in: "rows" or "columns", where no sample table settles it.
        decimal: "." or ",", for a text file whose decimal mark could be a thousands separator.
        layer: The AnnData layer or Zarr variable to read.
        scratch: A folder for temporary files, in place of the system's. Workers must be able to read it.
    """
    options = make_options(samples, samples_in, decimal, layer, scratch)
    parts = open_parts(matrix, options)
    name, y = parts[0]
    if len(parts) > 1 or isinstance(y, Stream) or dtype not in (None, y.dtype):
        return _collected(matched_stream(parts, options, dtype), options.scratch)
    keep, covariates = match_samples(name, axis_table(y, "sample", text_ids=True), options.samples)
    if options.samples is None:
        return y
    values = y.data if keep is None else take_columns(y.data, keep)
    return labelled(values, axis_table(y, "feature", text_ids=True), covariates, y.attrs)


def _collected(stream: Stream, scratch: str | None) -> xr.DataArray:
    budget = min(_IN_MEMORY_BYTES, (current().memory or machine_memory()) // 8)
    held: list[Block] = []
    for block in stream.blocks:
        held.append(block)
        if (budget := budget - block.values.nbytes) < 0:
            return _through_store(replace(stream, blocks=chain(_drained(held), stream.blocks)), scratch)
    features = frame_of(feature_labels([block.labels for block in held]))
    values = np.concatenate([block.values for block in held])
    return labelled(values, features, stream.columns, {"transform": stream.transform} if stream.transform else {})


def _drained(blocks: list[Block]) -> Iterator[Block]:
    while blocks:
        yield blocks.pop(0)


def _through_store(stream: Stream, scratch: str | None) -> xr.DataArray:
    folder = tempfile.mkdtemp(prefix="ddecon-", dir=scratch)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    log.warning(f"{stream.name} is large, so it goes through a scratch store; `ddecon ingest` would keep one.")
    # Inside the folder, which only this user can enter.
    with new_store(path := f"{folder}/matrix.zarr", MATRIX) as writer:
        write_stream(stream, writer)
    return read(path)
