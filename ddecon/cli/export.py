"""`ddecon export`."""

from typing import Annotated

from typer import Argument, Option, echo


def export(
    fit: Annotated[str, Argument(help="The output folder of `ddecon fit`.")],
    tool: Annotated[
        str,
        Option(
            "--for",
            "--to",
            metavar="TOOL",
            help="limma, edger, deseq2, pydeseq2, tensorqtl, fastqtl, plink or regenie.",
        ),
    ],
    out: Annotated[str, Option("--out", "-o", metavar="FILE", help="The table to write: TSV, or .csv.")],
    like: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A phenotype BED or other matrix whose sample order to follow; for PLINK and regenie, "
            "a .fam or .psam file that gives the family IDs.",
        ),
    ] = None,
    primary: Annotated[
        bool | None,
        Option(
            "--primary/--no-primary",
            help="Keep the primary variable as a covariate. Default: yes for QTL tools, no for PLINK.",
            show_default=False,
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False,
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

    table = exported(fit, tool, out, like=like, primary=primary, overwrite=overwrite)
    echo(f"Wrote {out}: {len(table):,} rows × {len(table.columns):,} columns.")
