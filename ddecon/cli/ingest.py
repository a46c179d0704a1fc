"""`ddecon ingest`."""

from typing import Annotated

from typer import Argument, Option, echo

from ddecon.cli.options import Settings, shared_options


@shared_options("overwrite", "workers", "memory", "scheduler", "cluster", "seed")
def ingest(
    matrices: Annotated[
        list[str], Argument(metavar="MATRIX", help="Files or URLs, with the same samples or the same features.")
    ],
    store: Annotated[str, Argument(metavar="STORE", help="The store to write, such as cohort.zarr or an s3:// URL.")],
    samples: Annotated[str | None, Option(metavar="TABLE", help="A sample table, matched by ID.")] = None,
    dtype: Annotated[
        str | None, Option(metavar="TYPE", help="float32 halves the store. Default: float64, or a binary file's own.")
    ] = None,
    samples_in: Annotated[
        str | None, Option(metavar="AXIS", help="rows or columns, where no sample table settles it.")
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, where it could be a thousands separator.")
    ] = None,
    layer: Annotated[str | None, Option(metavar="NAME", help="The AnnData layer or Zarr variable.")] = None,
    scratch: Annotated[str | None, Option(metavar="DIR", help="A folder for temporary files.")] = None,
    *,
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
    from ddecon.io.ingest import ingest as ingested

    features, count = ingested(
        matrices,
        store,
        samples,
        dtype=dtype,
        overwrite=settings.overwrite,
        samples_in=samples_in,
        decimal=decimal,
        layer=layer,
        scratch=scratch,
    )
    echo(f"Wrote {store}: {features:,} features × {count:,} samples.")
