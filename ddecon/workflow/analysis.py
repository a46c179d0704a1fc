"""The start of every command that analyses a matrix."""

from collections.abc import Iterator
from contextlib import contextmanager

import xarray as xr

from ddecon.io.inputs import expanded
from ddecon.io.read import read
from ddecon.options.read import ReadOptions
from ddecon.options.spec import Options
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
        yield run, read(data, **vars(reading))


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
