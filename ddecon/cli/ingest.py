"""`ddecon ingest`."""

from typing import Annotated

from typer import Argument, echo

from ddecon.cli.options import Settings, shared_options
from ddecon.options.read import IngestOptions


@shared_options("overwrite", "workers", "memory", "scheduler", "cluster", "seed")
def ingest(
    matrices: Annotated[
        list[str], Argument(metavar="MATRIX", help="Files or URLs, with the same samples or the same features.")
    ],
    store: Annotated[str, Argument(metavar="STORE", help="The store to write, such as cohort.zarr or an s3:// URL.")],
    options: IngestOptions,
    settings: Settings,
) -> None:
    """Stream matrices into a store that every command reads quickly.

    The work is done in this process, in bounded memory, so no workers are started.

    \b
    Examples:
      ddecon ingest expr.tsv.gz cohort.zarr --samples samples.csv
      ddecon ingest chr*.bed.gz cohort.zarr --samples covariates.txt --dtype float32
      ddecon ingest cells.h5ad s3://bucket/cells.zarr --layer counts
    """
    from ddecon.io.ingest import ingested
    from ddecon.report.inputs import in_words
    from ddecon.report.words import counted

    written = ingested(matrices, store, options)
    # Opening the store for `what_was_read` would import dask.array, which takes a fifth of a small run.
    read = {
        "features": len(written.features),
        "first_features": list(map(str, written.features[:3].to_pylist())),
        "samples": len(written.samples),
        "first_samples": list(map(str, written.samples[:3])),
        "transform": written.transform,
        "levels": {},
    }
    echo("\n".join(in_words(read)))
    echo(f"Wrote {store}: {counted(len(written.features), 'feature')} × {counted(len(written.samples), 'sample')}.")
