"""`ddecon scan`, `dsep`, `sembap` and `sem`."""

from dataclasses import replace

from typer import echo

from ddecon.cli.options import Matrices, Settings, analysis
from ddecon.errors import InputError
from ddecon.options.pathway import DsepOptions, PathwayOptions, ScanOptions, SembapOptions, SemOptions
from ddecon.options.read import ReadOptions


@analysis
def scan(data: Matrices, options: ScanOptions, reading: ReadOptions, settings: Settings) -> None:
    """Rank many pathways by how far a group perturbs them.

    \b
    Examples:
      ddecon scan expr.tsv.gz --samples samples.csv --pathways kegg/ --group disease --out scan
      ddecon scan cohort.zarr --pathways edges.tsv --id-map hgnc.tsv --group disease \\
          --adjust 'age + C(plate)' --out scan
    """
    _run("scan", data, options, reading, settings)


@analysis
def dsep(data: Matrices, options: DsepOptions, reading: ReadOptions, settings: Settings) -> None:
    """Test which of a pathway's missing edges the data contradicts.

    \b
    Example:
      ddecon dsep expr.tsv.gz --graph pathway.tsv --cmax 5 --out tests
    """
    _run("dsep", data, options, reading, settings)


@analysis
def sembap(data: Matrices, options: SembapOptions, reading: ReadOptions, settings: Settings) -> None:
    """Remove a pathway's hidden confounding, and fit it before and after.

    \b
    Examples:
      ddecon sembap expr.tsv.gz --graph pathway.tsv --out pathway
      ddecon sembap cohort.zarr --graph hsa05224.xml --id-map gene_ids.tsv --group disease \\
          --adjust 'age + C(plate)' --hidden results --between EGFR,MYC --out pathway
    """
    _run("sembap", data, options, reading, settings)


@analysis
def sem(data: Matrices, options: SemOptions, reading: ReadOptions, settings: Settings) -> None:
    """Fit a pathway: its edges, its fit, and where groups differ.

    DATA may also be the output folder of `ddecon sembap`, for its adjusted data and its DAG.

    \b
    Examples:
      ddecon sem expr.tsv.gz --graph pathway.tsv --samples samples.csv --group disease --out model
      ddecon sem pathway --group sex --out by-sex
      ddecon sem expr.tsv.gz --graph pathway.tsv --bowfree pathway --out model
    """
    from ddecon.io.paths import locate
    from ddecon.workflow.pathway_files import ADJUSTED, GRAPH

    filesystem, inner = locate(data[0])
    if len(data) == 1 and filesystem.exists(f"{inner}/{ADJUSTED}"):
        folder = data[0].rstrip("/")
        data, options = [f"{folder}/{ADJUSTED}"], replace(options, graph=options.graph or f"{folder}/{GRAPH}")
    elif options.graph is None:
        raise InputError("Give the pathway with --graph, or the output folder of `ddecon sembap` as the data.")
    _run("sem", data, options, reading, settings)


def _run(command: str, data: list[str], options: PathwayOptions, reading: ReadOptions, settings: Settings) -> None:
    from ddecon.workflow import pathway
    from ddecon.workflow.analysis import open_analysis

    with open_analysis(command, settings, data, reading, options) as (run, y):
        results = pathway.RUNS[command](run, y, options)
    echo(f"{pathway.summary(results)}\nResults are in {settings.out}.")
