"""The options of `export`."""

from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Annotated, Any

from ddecon.options.spec import Option, Options

TOOLS = ("limma", "edger", "deseq2", "pydeseq2", "tensorqtl", "fastqtl", "plink", "regenie", "weights")


def _lower_case(name: str, value: Any) -> str:
    return str(value).lower()


@dataclass(frozen=True)
class ExportOptions(Options):
    """Which table is made, and where it goes."""

    tool: Annotated[
        str,
        Option(
            "The tool that will read the table; weights gives the samples' weights and blocks, for limma's lmFit.",
            "TOOL",
            choices=TOOLS,
            check=_lower_case,
            flag="--for --to",
        ),
    ]
    path: Annotated[
        str | PathLike[str] | None,
        Option("Where to write the table as well: as TSV, or as CSV if the name says so.", python_only=True),
    ] = None
    _: KW_ONLY
    like: Annotated[
        str | PathLike[str] | None,
        Option(
            "A matrix, such as a phenotype BED, whose samples and order the table must have. For PLINK and regenie, "
            "a .fam or .psam file that gives the family IDs.",
            "FILE",
            form="file",
        ),
    ] = None
    primary: Annotated[
        bool | None,
        Option(
            "Whether the primary variable is among the covariates. By default it is for QTL tools, and is not for "
            "PLINK and regenie, where it is usually the phenotype."
        ),
    ] = None
    overwrite: Annotated[bool, Option("Replace an earlier export at the path.", python_only=True)] = False
