"""Remove hidden confounding from omics matrices. Names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ddecon.errors import InputError, RunError

if TYPE_CHECKING:
    from ddecon import plot
    from ddecon.factors.apply import adjust, score
    from ddecon.factors.fit import fit
    from ddecon.factors.sweep import count_factors, sweep
    from ddecon.factors.tables import annotate, top_table
    from ddecon.io.export import export
    from ddecon.io.graphs import read_graph
    from ddecon.io.ingest import ingest
    from ddecon.io.read import read
    from ddecon.network.dsep import dsep
    from ddecon.network.scan import scan
    from ddecon.network.sem import sem
    from ddecon.network.sembap import sembap
    from ddecon.report.fit.summary import describe_factors
    from ddecon.simulate.cohort import simulate_cohort
    from ddecon.simulate.pathway import simulate_pathway
    from ddecon.workflow.reopen import open_result
    from ddecon.workflow.report import make_report

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "RunError",
    "adjust",
    "annotate",
    "count_factors",
    "describe_factors",
    "dsep",
    "export",
    "fit",
    "ingest",
    "make_report",
    "open_result",
    "plot",
    "read",
    "read_graph",
    "scan",
    "score",
    "sem",
    "sembap",
    "simulate_cohort",
    "simulate_pathway",
    "sweep",
    "top_table",
]

_HOMES = {
    "simulate_pathway": "simulate.pathway",
    "read_graph": "io.graphs",
    "simulate_cohort": "simulate.cohort",
    "open_result": "workflow.reopen",
    "make_report": "workflow.report",
    "score": "factors.apply",
    "sweep": "factors.sweep",
    "count_factors": "factors.sweep",
    "describe_factors": "report.fit.summary",
    "annotate": "factors.tables",
    "top_table": "factors.tables",
    "adjust": "factors.apply",
    "export": "io.export",
    "fit": "factors.fit",
    "ingest": "io.ingest",
    "read": "io.read",
    "dsep": "network.dsep",
    "scan": "network.scan",
    "sem": "network.sem",
    "sembap": "network.sembap",
}


def __getattr__(name: str) -> Any:
    if name in ("plot", "sklearn"):
        return import_module(f"ddecon.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ddecon' has no attribute {name!r}")
    return getattr(import_module(f"ddecon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
