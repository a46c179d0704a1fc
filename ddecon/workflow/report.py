"""A report on any result, from Python or as a step of a run. Each kind is imported only when it is made."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import xarray as xr

from ddecon.engine.blas import blas_threads
from ddecon.engine.context import stage
from ddecon.errors import InputError
from ddecon.workflow.record import versions
from ddecon.workflow.run import Run

if TYPE_CHECKING:
    from ddecon.report.page import Report

log = logging.getLogger(__name__)


def make_report(result: Any, y: xr.DataArray | None = None) -> "Report":
    """The report that the commands write as report.html.

    Args:
        result: What `fit`, `sembap`, `sem` or `open_result` returned.
        y: For a fit, its matrix. The samples' components, outliers and hits against the count need it.

    Returns:
        A report that shows in a notebook and prints as its summary, with `save(path)` and `methods`.
    """
    with blas_threads(1):
        if isinstance(result, xr.Dataset):
            from ddecon.report.fit.sections import fit_report

            return fit_report(result, y, _versions(result))
        return _pathway_report(result)


def write_report(run: Run, result: Any, y: xr.DataArray | None = None) -> None:
    """Write report.html, unless the run is to have none. A failure here must not cost the results."""
    if not run.report:
        return
    try:
        with stage("report"):
            report = replace(make_report(result, y), notes=run.notes, provenance=_provenance(run.record))
            run.write_text("report.html", report.html())
    except Exception as error:
        log.warning(f"The results are complete, but report.html could not be made: {error!r}.")


def _versions(fit: xr.Dataset) -> dict[str, str]:
    """The software in use, unless the fit was made by another release."""
    own = versions()
    made_by = fit.attrs.get("version", own["ddecon"])
    return own if made_by == own["ddecon"] else {"ddecon": made_by}


def _pathway_report(result: Any) -> "Report":
    from ddecon.network.sem import Model
    from ddecon.network.sembap import Bap
    from ddecon.report.pathway.analysis import Analysis
    from ddecon.report.pathway.sections import pathway_report
    from ddecon.workflow.pathway import with_models
    from ddecon.workflow.pathway_files import PathwayResults

    if isinstance(result, Model):
        return pathway_report(Analysis(result.edits, result.covariances, model=result), versions())
    result = with_models(result) if isinstance(result, Bap) else result
    if not isinstance(result, PathwayResults):
        raise InputError(f"Expected a result of fit, sembap, sem or open_result, not {type(result).__name__}.")
    return pathway_report(Analysis(**vars(result)), versions())


def _provenance(record: Mapping[str, Any]) -> dict[str, str]:
    options = {**record["options"], "seed": record["seed"]}
    return {
        "Command": f"ddecon {record['command']}",
        "Started": record["started"],
        **{name.replace("_", " ").capitalize(): place["path"] for name, place in record["inputs"].items()},
        "Options": "; ".join(f"{name} = {value}" for name, value in options.items() if value not in (None, {})),
        "Versions": ", ".join(f"{name} {version}" for name, version in versions().items()),
    }
