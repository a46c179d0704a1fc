"""`ddecon dsep`, `sembap` and `sem`."""

from typing import Annotated, Any

from typer import Option, echo

from ddecon.cli.fit import Data, Missing, Samples, Transform
from ddecon.cli.options import Settings, analysis
from ddecon.errors import InputError

_GRAPH = Option(metavar="FILE", help="The pathway: an edge list, SIF, GraphML or KGML.")
IdMap = Annotated[str | None, Option(metavar="TABLE", help="Two columns: the graph's IDs and the matrix's.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="A covariate with two levels.")]
Case = Annotated[str | None, Option(metavar="LEVEL", help="The group's level whose shift is reported.")]
Alpha = Annotated[float, Option(metavar="P", help="An adjusted p-value below this makes a bow-free edge.")]
Cmax = Annotated[int | None, Option(metavar="N", help="Skip pairs with more parents than this.")]
Tolerance = Annotated[float, Option(metavar="R", help="The largest partial correlation that counts as none.")]
Correction = Annotated[str, Option(metavar="C", help="BH, BY, holm, hochberg, bonferroni or none.")]


@analysis
def dsep(
    data: Data,
    graph: Annotated[str, _GRAPH],
    samples: Samples = None,
    group: Group = None,
    alpha: Alpha = 0.05,
    cmax: Cmax = None,
    tolerance: Tolerance = 0.05,
    correction: Correction = "BH",
    id_map: IdMap = None,
    missing: Missing = None,
    transform: Transform = "auto",
    *,
    settings: Settings,
) -> None:
    """Test which of a pathway's missing edges the data contradicts.

    \b
    Example:
      ddecon dsep expr.tsv.gz --graph pathway.tsv --cmax 5 --out tests
    """
    _run("dsep", **locals())


@analysis
def sembap(
    data: Data,
    graph: Annotated[str, _GRAPH],
    samples: Samples = None,
    group: Group = None,
    case: Case = None,
    method: Annotated[str, Option(metavar="M", help="cggm, glasso, glpc, pc, pcss, trim, lava or lrps.")] = "cggm",
    alpha: Alpha = 0.05,
    cmax: Cmax = None,
    tolerance: Tolerance = 0.05,
    correction: Correction = "BH",
    n_factors: Annotated[
        int | None, Option("--factors", metavar="K", help="For glpc, pc and pcss. Default: estimated.")
    ] = None,
    penalty: Annotated[
        float | None, Option(metavar="X", help="For glasso and lrps. Default: sqrt(log(nodes) / samples).")
    ] = None,
    gamma: Annotated[float, Option(metavar="X", help="For lrps: the sparse part's share of the penalty.")] = 0.15,
    id_map: IdMap = None,
    missing: Missing = None,
    transform: Transform = "auto",
    *,
    settings: Settings,
) -> None:
    """Remove a pathway's hidden confounding, and fit it before and after.

    \b
    Examples:
      ddecon sembap expr.tsv.gz --graph pathway.tsv --out pathway
      ddecon sembap cohort.zarr --graph hsa05224.xml --id-map entrez_to_symbol.tsv \\
          --group disease --method glpc --transform rank-normal --out pathway
    """
    _run("sembap", **locals())


@analysis
def sem(
    data: Data,
    graph: Annotated[str | None, _GRAPH] = None,
    samples: Samples = None,
    group: Group = None,
    case: Case = None,
    bowfree: Annotated[
        str | None, Option(metavar="FILE", help="Pairs whose errors may covary, or a dsep or sembap folder.")
    ] = None,
    correction: Correction = "BH",
    id_map: IdMap = None,
    missing: Missing = None,
    transform: Transform = "auto",
    *,
    settings: Settings,
) -> None:
    """Fit a pathway: its edges, its fit, and where two groups differ.

    DATA may also be the output folder of `ddecon sembap`, for its adjusted data and its DAG.

    \b
    Examples:
      ddecon sem expr.tsv.gz --graph pathway.tsv --samples samples.csv --group disease --out model
      ddecon sem pathway --group sex --out by-sex
      ddecon sem expr.tsv.gz --graph pathway.tsv --bowfree pathway --out model
    """
    options = dict(locals())
    from ddecon.io.paths import locate
    from ddecon.workflow.pathway_files import ADJUSTED, GRAPH

    filesystem, inner = locate(data)
    if filesystem.exists(f"{inner}/{ADJUSTED}"):
        options |= {"data": f"{data.rstrip('/')}/{ADJUSTED}", "graph": graph or f"{data.rstrip('/')}/{GRAPH}"}
    elif graph is None:
        raise InputError("Give the pathway with --graph, or the output folder of `ddecon sembap` as the data.")
    _run("sem", **options)


def _run(command: str, settings: Settings, data: str, samples: str | None, **options: Any) -> None:
    from ddecon.io.read import read
    from ddecon.workflow import pathway
    from ddecon.workflow.run import open_run

    inputs = {"data": data, "samples": samples} | {name: options.get(name) for name in ("graph", "id_map", "bowfree")}
    with open_run(command, settings, inputs=inputs, options=options) as run:
        results = pathway.RUNS[command](run, read(data, samples), **options)
    echo(f"{pathway.summary(results)}\nResults are in {settings.out}.")
