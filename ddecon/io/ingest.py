"""Stream matrices of any supported format into a store."""

import pyarrow as pa
from numpy.typing import DTypeLike

from ddecon.io.inputs import Matrices, Samples, feature_labels, make_options, matched_stream, open_parts
from ddecon.io.labels import free_name
from ddecon.io.paths import Location
from ddecon.io.store import MATRIX, StoreWriter, new_store
from ddecon.io.stream import Stream, values_of


def ingest(
    matrix: Matrices,
    store: Location,
    samples: Samples = None,
    *,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    samples_in: str | None = None,
    decimal: str | None = None,
    layer: str | None = None,
    scratch: Location | None = None,
) -> tuple[int, int]:
    """Copy a matrix, or several, into a store in bounded memory, and return its features and samples.

    The store opens only once it is complete. `overwrite` replaces a store that ddecon wrote, and never
    anything else. The other arguments are those of `ddecon.read`.
    """
    options = make_options(samples, samples_in, decimal, layer, scratch)
    with new_store(store, MATRIX, overwrite=overwrite) as writer:
        return write_stream(matched_stream(open_parts(matrix, options), options, dtype), writer)


def write_stream(stream: Stream, writer: StoreWriter) -> tuple[int, int]:
    """Write a stream's values and labels, and return its shape."""
    pieces: list[pa.Table] = []
    attrs = {"transform": stream.transform} if stream.transform else {}
    shape = writer.add_matrix(values_of(stream.blocks, pieces), attrs)
    labels = feature_labels(pieces)
    writer.add("feature", ["feature"], labels.column(0))
    writer.add("sample", ["sample"], stream.columns.index.to_numpy())
    taken = {"feature", "sample"}
    covariates = [("sample", str(name), values.values) for name, values in stream.columns.items()]
    annotations = [("feature", *named) for named in zip(labels.column_names, labels.columns, strict=True)]
    for dim, name, values in covariates + annotations[1:]:
        taken.add(name := free_name(name, dim, taken))
        writer.add(name, [dim], values)
    return shape
