"""The options of `read` and `ingest`. Every command and the config file have them too."""

from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Annotated, Any

from ddecon.options.spec import Option, Options


def _dtype_name(name: str, value: Any) -> str:
    """The name of a type that was given as text, as a NumPy type or as a dtype."""
    return str(getattr(value, "__name__", value))


@dataclass(frozen=True)
class ReadOptions(Options):
    """How a matrix is read."""

    samples: Annotated[Any, Option("A sample table, matched to the matrix by ID.", "TABLE", form="file")] = None
    _: KW_ONLY
    dtype: Annotated[
        Any,
        Option(
            "The precision; float32 halves the size. By default text is float64, and binary formats keep their own.",
            "TYPE",
            choices=("float32", "float64"),
            check=_dtype_name,
        ),
    ] = None
    samples_in: Annotated[
        str | None, Option("Where the samples are, if no sample table settles it.", "AXIS", choices=("rows", "columns"))
    ] = None
    decimal: Annotated[
        str | None, Option("The decimal mark, where it could be a thousands separator.", "MARK", choices=(".", ","))
    ] = None
    layer: Annotated[
        str | None, Option("The sheet, R object or assay, AnnData layer or Zarr variable to read.", "NAME")
    ] = None
    values: Annotated[
        str | None,
        Option(
            "The column of values in a long table or in each sample's file; or a pattern that fits the samples' "
            "columns, with * for the ID, such as 'iBAQ *'.",
            "COLUMN",
        ),
    ] = None
    feature_column: Annotated[str | None, Option("The column of feature IDs.", "COLUMN")] = None
    sample_column: Annotated[str | None, Option("The column of sample IDs, as in a long table.", "COLUMN")] = None
    scratch: Annotated[
        str | PathLike[str] | None,
        Option("A folder for temporary files. Workers must be able to read it.", "DIR", form="folder"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class IngestOptions(ReadOptions):
    """How a matrix is copied into a store."""

    overwrite: Annotated[
        bool, Option("Replace a store that ddecon wrote, and never anything else.", python_only=True)
    ] = False
