"""`ddecon study`: the papers' simulation studies."""

from typing import Annotated

from typer import Option, Typer, echo

from ddecon.cli.options import Settings, shared_options

study = Typer(
    help="Run a paper's simulation study, or resume it.", no_args_is_help=True, rich_markup_mode=None
)
resumable = shared_options("out", "overwrite", "workers", "memory", "scheduler", "cluster", "seed")


@study.command()
@resumable
def sembap(
    small: Annotated[
        str | None, Option(metavar="FILE", help="The small graph. Default: a random one of 32 nodes.")
    ] = None,
    large: Annotated[
        str | None, Option(metavar="FILE", help="The large graph. Default: a random one of 190 nodes.")
    ] = None,
    runs: Annotated[int, Option(metavar="N", min=1, help="Data sets for each setting.")] = 20,
    published: Annotated[
        str | None, Option(metavar="TABLE", help="The paper's means (TSV), to set beside these.")
    ] = None,
    *,
    settings: Settings,
) -> None:
    """The study of Grassi and Tarantino (2024), and the error of each method's coefficients.

    Run it again to resume, or with more runs to add to it. Where only one graph is given, only it is used.

    \b
    Example:
      ddecon study sembap --small als.tsv --large als_190.tsv --workers 8 --out study
    """
    from ddecon.simulate.pathway import random_dag
    from ddecon.study.sembap import read_published, sembap_study
    from ddecon.workflow.run import session

    graphs = {name: path for name, path in {"small": small, "large": large}.items() if path}
    means = read_published(published) if published else None
    with session(settings):
        sembap_study(
            graphs or {"small": random_dag(32), "large": random_dag(190)},
            settings.out,
            runs=runs,
            seed=settings.seed,
            published=means,
            overwrite=settings.overwrite,
        )
    echo(f"The runs, their means and the figures are in {settings.out}.")
