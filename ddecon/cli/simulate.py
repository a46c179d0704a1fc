"""`ddecon demo` and `ddecon simulate`."""

from typing import Annotated

from typer import Option, Typer, echo

from ddecon.cli.options import Settings, shared_options, unreported

simulate = Typer(
    help="Write a store of simulated data, with the truth attached.", no_args_is_help=True, rich_markup_mode=None
)
Size = Annotated[int, Option(metavar="N", min=1)]


@shared_options(out="ddecon-demo")
def demo(*, settings: Settings) -> None:
    """Simulate a confounded cohort and a pathway, analyse them, and compare with the truth.

    \b
    Example:
      ddecon demo --out ddecon-demo
    """
    from ddecon.workflow.demo import run_demo
    from ddecon.workflow.run import open_run

    with open_run("demo", settings) as run:
        text = run_demo(run)
    echo(f"{text}\n\nThe inputs, the results and the reports are in {settings.out}.")


@simulate.command()
@unreported
def cohort(
    samples: Size = 100,
    features: Size = 5000,
    factors: Annotated[int, Option(metavar="K", min=0, help="Hidden factors.")] = 2,
    confounding: Annotated[float, Option(help="How far the first factor's mean moves with x.")] = 1.0,
    responding: Annotated[float, Option(help="The share of features that respond to x.")] = 0.1,
    affected: Annotated[float, Option(help="The share of features that each factor touches.")] = 0.4,
    rho: Annotated[float, Option(help="The correlation of effects with the first factor's loadings.")] = 0.0,
    overlap: Annotated[bool, Option(help="All factors touch the same features.")] = True,
    binary: Annotated[bool, Option("--binary/--continuous", help="The type of x.")] = True,
    float32: Annotated[bool, Option("--float32", help="Halve the store.")] = False,
    *,
    settings: Settings,
) -> None:
    """The dSVA paper's design, at any size. The truth is in the coordinates z1, z2, … and true_beta.

    \b
    Example:
      ddecon simulate cohort --samples 2000 --features 850000 --float32 --out big.zarr
      ddecon fit big.zarr --primary x --out results
    """
    from ddecon.io.store import write_matrix
    from ddecon.simulate.cohort import simulate_cohort
    from ddecon.workflow.run import session

    y = simulate_cohort(
        samples,
        features,
        factors=factors,
        confounding=confounding,
        responding=responding,
        affected=affected,
        rho=rho,
        overlap=overlap,
        binary=binary,
        dtype="float32" if float32 else "float64",
        seed=settings.seed,
    )
    with session(settings):
        write_matrix(y, settings.out, overwrite=settings.overwrite)
    echo(f"Wrote {settings.out}: {features:,} features × {samples:,} samples.")


@simulate.command()
@unreported
def pathway(
    graph: Annotated[str | None, Option(metavar="FILE", help="The graph. Default: a random one.")] = None,
    nodes: Annotated[int, Option(metavar="N", min=2, help="Nodes of the random graph.")] = 32,
    samples: Size = 400,
    design: Annotated[
        str, Option(metavar="D", help="1LV_all, 3LVS_cluster, 3LVS_over, HDLVS_sporadic, HDLVS_interconnected or DAG.")
    ] = "3LVS_cluster",
    covariance: Annotated[str, Option(metavar="C", help="valid, or the paper's singular one: paper.")] = "valid",
    *,
    settings: Settings,
) -> None:
    """The SEMbap paper's design: cohort.zarr, graph.tsv with the true weights, and confounded.tsv.

    \b
    Example:
      ddecon simulate pathway --nodes 190 --design 1LV_all --out sim
      ddecon sembap sim/cohort.zarr --graph sim/graph.tsv --group group --out results
    """
    from ddecon.workflow.run import open_run
    from ddecon.workflow.simulate import run_simulate_pathway

    options = {"nodes": nodes, "samples": samples, "design": design, "covariance": covariance}
    with open_run("simulate", settings, inputs={"graph": graph}, options=options) as run:
        run_simulate_pathway(run, graph, nodes, samples, design, covariance)
    echo(f"The data and the truth are in {settings.out}.")
