"""Open a matrix of any supported format as a labelled array."""

import atexit
import logging
import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.engine.blocks import take_columns
from ddecon.io.ingest import write_stream
from ddecon.io.inputs import Matrices, feature_labels, make_options, matched_stream, open_parts
from ddecon.io.labels import axis_table, labelled
from ddecon.io.limits import memory_budget
from ddecon.io.samples import match_samples
from ddecon.io.store import MATRIX, new_store
from ddecon.io.stream import Block, Stream, frame_of
from ddecon.options.public import Public
from ddecon.options.read import ReadOptions

log = logging.getLogger(__name__)

#: A file's values stay in memory up to this size, and up to an eighth of the memory budget.
_IN_MEMORY_BYTES = 1 << 30


@Public(ReadOptions)
def read(matrix: Matrices, given: ReadOptions) -> xr.DataArray:
    """Open a matrix as features × samples, with covariates and annotations as coordinates.

    A store stays lazy. A file is read into memory or, if it is large, into a scratch store that lasts until
    Python exits.

    Parameters
    ----------
    matrix : path, URL, DataFrame, DataArray or AnnData, or a list of them
        Several matrices have either the same samples or the same features. A path may be a pattern with `*`.

    Returns
    -------
    xarray.DataArray
        The values, with the dimensions `feature` and `sample` in the matrix's order.

    Examples
    --------
    >>> import pathlib, ddecon, pandas as pd
    >>> path = pathlib.Path("expr.csv")
    >>> _ = path.write_text("gene,s1,s2\\nTP53,7.5,8.25\\nMYC,9.0,NA\\n")
    >>> y = ddecon.read(path, pd.DataFrame({"sample": ["s2", "s1"], "group": ["case", "control"]}))
    >>> y.values.tolist()
    [[7.5, 8.25], [9.0, nan]]
    >>> y["group"].values.tolist()
    ['control', 'case']
    """
    options = make_options(given)
    parts = open_parts(matrix, options)
    name, y = parts[0]
    if len(parts) > 1 or isinstance(y, Stream) or given.dtype not in (None, y.dtype.name):
        # What the caller already holds in memory stays there.
        is_held = isinstance(matrix, pd.DataFrame) or (isinstance(matrix, xr.DataArray) and matrix.chunks is None)
        budget = math.inf if is_held else min(_IN_MEMORY_BYTES, memory_budget() // 8)
        return _collected(matched_stream(parts, options, given.dtype), budget, options.scratch)
    keep, covariates = match_samples(name, axis_table(y, "sample", text_ids=True), options.samples)
    if options.samples is None:
        return y
    values = y.data if keep is None else take_columns(y.data, keep)
    return labelled(values, axis_table(y, "feature", text_ids=True), covariates, y.attrs)


def _collected(stream: Stream, budget: float, scratch: str | None) -> xr.DataArray:
    held: list[Block] = []
    for block in stream.blocks:
        held.append(block)
        if (budget := budget - block.values.nbytes) < 0:
            return _through_store(replace(stream, blocks=chain(_drained(held), stream.blocks)), scratch)
    features = frame_of(feature_labels([block.labels for block in held]))
    # Each block is freed once it is copied, so the matrix is never held twice.
    values = np.empty((len(features), len(stream.columns)), held[0].values.dtype)
    row = 0
    for block in _drained(held):
        values[row : row + len(block.values)] = block.values
        row += len(block.values)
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
