"""Stream matrices of any supported format into a store."""

from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from ddecon.io.inputs import Matrices, expanded, feature_labels, files_read, make_options, matched_stream, open_parts
from ddecon.io.labels import free_name
from ddecon.io.paths import Location
from ddecon.io.store import MATRIX, StoreWriter, new_store
from ddecon.io.stream import Stream, values_of
from ddecon.options.public import Public
from ddecon.options.read import IngestOptions


@Public(IngestOptions)
def ingest(matrix: Matrices, store: Location, given: IngestOptions) -> tuple[int, int]:
    """Copy a matrix, or several, into a store in bounded memory.

    The store opens only once it is complete.

    Parameters
    ----------
    matrix : path, URL, DataFrame, DataArray or AnnData, or a list of them
        Several matrices have either the same samples or the same features.
    store : path or URL
        The store to write.

    Returns
    -------
    tuple of int
        The numbers of features and of samples.

    Examples
    --------
    >>> import pathlib, ddecon
    >>> path = pathlib.Path("expr.csv")
    >>> _ = path.write_text("gene,s1,s2,s3\\nTP53,7.5,8.25,8\\nMYC,9.0,NA,9.5\\n")
    >>> ddecon.ingest(path, "cohort.zarr")
    (2, 3)
    >>> float(ddecon.read("cohort.zarr").loc["TP53", "s2"])
    8.25
    """
    written = ingested(matrix, store, given)
    return len(written.features), len(written.samples)


@dataclass(frozen=True)
class Written:
    """The labels of a matrix that is now in a store."""

    features: pa.ChunkedArray
    samples: pd.Index
    transform: str


def ingested(matrix: Matrices, store: Location, given: IngestOptions) -> Written:
    """`ingest`, with the IDs for a summary."""
    options = make_options(given)
    matrices = expanded(matrix)
    with new_store(store, MATRIX, overwrite=given.overwrite, inputs=[*files_read(matrices), given.samples]) as writer:
        return write_stream(matched_stream(open_parts(matrices, options), options, given.dtype), writer)


def write_stream(stream: Stream, writer: StoreWriter) -> Written:
    """Write a stream's values and labels."""
    pieces: list[pa.Table] = []
    attrs = {"transform": stream.transform} if stream.transform else {}
    writer.add_matrix(values_of(stream.blocks, pieces), attrs)
    labels = feature_labels(pieces)
    writer.add("feature", ["feature"], labels.column(0))
    writer.add("sample", ["sample"], stream.columns.index.to_numpy())
    taken = {"feature", "sample"}
    covariates = [("sample", str(name), values.values) for name, values in stream.columns.items()]
    annotations = [("feature", *named) for named in zip(labels.column_names, labels.columns, strict=True)]
    for dim, name, values in covariates + annotations[1:]:
        taken.add(name := free_name(name, dim, taken))
        writer.add(name, [dim], values)
    return Written(labels.column(0), stream.columns.index, stream.transform or "none")
