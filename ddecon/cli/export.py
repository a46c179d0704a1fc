"""`ddecon export`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option, echo

from ddecon.cli.options import Settings, shared_options
from ddecon.options.export import ExportOptions


@shared_options("overwrite")
def export(
    fit: Annotated[str, Argument(help="The output folder of `ddecon fit`.")],
    options: ExportOptions,
    out: Annotated[str, Option("--out", "-o", metavar="FILE", help="The table to write: TSV, or .csv.")],
    settings: Settings,
) -> None:
    """Write a fit's hidden factors and covariates for another tool.

    \b
    Examples:
      ddecon export results --for limma --out design.tsv
      ddecon export results --for deseq2 --out coldata.tsv
      ddecon export results --for tensorqtl --like expression.bed.gz --out covariates.txt
      ddecon export results --for plink --like genotypes.psam --out covariates.tsv
    """
    from ddecon.io.export import export as exported

    table = exported.with_options(fit, replace(options, path=out))
    echo(f"Wrote {out}: {len(table):,} rows × {len(table.columns):,} columns.")
