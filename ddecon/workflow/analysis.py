"""What every command that analyses a matrix shares: how it starts, and how it writes a table."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import xarray as xr

from ddecon.io.inputs import expanded
from ddecon.io.read import read
from ddecon.io.write import write_parquet, write_table
from ddecon.options.read import ReadOptions
from ddecon.options.spec import Options
from ddecon.prepare.matrix import with_zeros_option
from ddecon.report.inputs import in_words
from ddecon.workflow.run import Run, open_run
from ddecon.workflow.settings import Settings


@contextmanager
def open_analysis(
    command: str,
    settings: Settings,
    data: str | list[str],
    reading: ReadOptions,
    options: Options,
    **others: str | None,
) -> Iterator[tuple[Run, xr.DataArray]]:
    """Open a run and read its matrix. run.json gets the options, the files that they name, and the `others`."""
    inputs = {**data_files(data), **reading.files(), **options.files(), **others}
    with open_run(command, settings, inputs=inputs, options=options.recorded() | reading_record(reading)) as run:
        yield run, with_zeros_option(read(data, **vars(reading)), options)


def data_files(data: str | list[str]) -> dict[str, str]:
    """The matrix's files by their names in run.json. A pattern or a folder stands for the files in it."""
    files = [str(file) for item in ([data] if isinstance(data, str) else data) for file in expanded(item)]
    if len(files) == 1:
        return {"data": files[0]}
    return {f"data.{number}": file for number, file in enumerate(files, 1)}


def reading_record(reading: ReadOptions) -> dict[str, object]:
    """The reading options that were given and that bear on the results. Their files are among the inputs."""
    skipped = {"scratch", *reading.files()}
    return {name: value for name, value in reading.recorded().items() if value is not None and name not in skipped}


def what_run_read(run: Run) -> str:
    """The matrix of a run in words, so that a misread file shows at once."""
    return "\n".join(in_words(run.record["results"]))


def write_twins(run: Run, table: pd.DataFrame, name: str) -> None:
    """A TSV for people, in which no spreadsheet finds a formula, and a Parquet file that holds the IDs exactly."""
    write_table(table, run.path(f"{name}.tsv"))
    write_parquet(table, run.path(f"{name}.parquet"))
