"""`ddecon study`: the papers' simulation studies."""

from typing import Annotated

from typer import Option, Typer, echo

from ddecon.cli.options import Settings, unreported

study = Typer(help="Run a paper's simulation study, or resume it.", no_args_is_help=True, rich_markup_mode=None)


@study.command()
@unreported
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


@study.command()
@unreported
def dsva(
    runs: Annotated[int, Option(metavar="N", min=1, help="Data sets for each setting.")] = 10,
    features: Annotated[int, Option(metavar="M", min=200, help="Features in a data set.")] = 5000,
    *,
    settings: Settings,
) -> None:
    """The study of Lee, Sun, Wright and Zou (2017): 864 settings, every method.

    Run it again to resume, or with more runs to add to it.

    \b
    Example:
      ddecon study dsva --runs 10 --workers 8 --out study
    """
    from ddecon.study.dsva import dsva_study
    from ddecon.workflow.run import session

    with session(settings):
        summary = dsva_study(
            settings.out, runs=runs, features=features, seed=settings.seed, overwrite=settings.overwrite
        )
    echo(summary.to_string(float_format="{:.3f}".format))
    echo(f"The runs, their means and the figures are in {settings.out}.")
