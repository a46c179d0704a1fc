"""The `ddecon` command and its subcommands."""

from collections.abc import Callable
from typing import Annotated

import typer

from ddecon import __version__
from ddecon.cli.export import export
from ddecon.cli.fit import adjust, fit, score, sweep
from ddecon.cli.ingest import ingest
from ddecon.cli.pathway import dsep, scan, sem, sembap
from ddecon.cli.run import keys, run
from ddecon.cli.simulate import demo, simulate
from ddecon.cli.study import study

COMMANDS: list[Callable[..., None]] = [
    demo,
    fit,
    sweep,
    adjust,
    score,
    dsep,
    sembap,
    sem,
    scan,
    ingest,
    export,
    run,
    keys,
]

# Plain help, since importing Rich to draw it would double the time that it takes.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ddecon {__version__}")
        raise typer.Exit


@app.callback()
def ddecon(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Remove hidden confounding from omics matrices, at any scale.

    \b
    Examples:
      ddecon demo
      ddecon fit expr.tsv.gz --samples samples.csv --primary disease --out results
      ddecon ingest expr.tsv.gz cohort.zarr --samples samples.csv
      ddecon fit cohort.zarr --primary disease --workers 8 --memory 4GB --out results
      ddecon sembap cohort.zarr --graph pathway.tsv --group disease --out pathway
      ddecon run analysis.yaml --cluster slurm

    `ddecon COMMAND --help` gives a command's options.
    """


for command in COMMANDS:
    app.command()(command)
app.add_typer(simulate, name="simulate")
app.add_typer(study, name="study")
