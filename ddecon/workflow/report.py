"""A report on any result, from Python or as a step of a run. Each kind is imported only when it is made."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from ddecon.engine.blas import blas_threads
from ddecon.engine.context import stage
from ddecon.report.fit.evidence import Evidence
from ddecon.workflow.record import versions
from ddecon.workflow.run import Run

if TYPE_CHECKING:
    from ddecon.report.page import Report

log = logging.getLogger(__name__)


def make_report(result: Any, y: Any = None) -> "Report":
    """The report that the commands write as report.html.

    Parameters
    ----------
    result : Dataset, DataFrame or a pathway's result
        What `fit`, `sembap`, `sem`, `scan` or `open_result` returned.
    y : DataArray, DataFrame, AnnData or path, optional
        For a fit, its matrix. The samples' components, outliers and hits against the count need it.

    Returns
    -------
    Report
        It shows in a notebook and prints as its summary, and has `save(path)`, `methods` and `references`.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(40, 300)
    >>> report = ddecon.make_report(ddecon.fit(y, "x"), y)
    >>> report.title
    'Features that respond to x'
    """
    return _report(Evidence(result, y) if isinstance(result, xr.Dataset) else result)


def _report(result: Any) -> "Report":
    with blas_threads(1):
        if isinstance(result, Evidence):
            from ddecon.report.fit.sections import fit_report

            return fit_report(result, _versions(result.fit))
        if isinstance(result, pd.DataFrame) and result.attrs.get("analysis") == "scan":
            from ddecon.report.pathway.scan import scan_report

            return scan_report(result, versions())
        from ddecon.network.results import as_results
        from ddecon.report.pathway.sections import pathway_report

        return pathway_report(as_results(result), versions())


def write_report(run: Run, result: Any) -> None:
    """Write report.html for a fit's `Evidence` or a pathway's result. A failure here must not cost the results."""
    if not run.report:
        return
    try:
        with stage("report"):
            report = replace(_report(result), notes=run.notes, provenance=_provenance(run.record))
            run.write_text("report.html", report.html())
        for line in report.attention:
            if line not in run.record["results"].get("attention", []):  # the summary has the others
                log.warning(line)
    except Exception as error:
        log.warning(f"The results are complete, but report.html could not be made: {error!r}.")


def _versions(fit: xr.Dataset) -> dict[str, str]:
    """The software in use, unless the fit was made by another release."""
    own = versions()
    made_by = fit.attrs.get("version", own["ddecon"])
    return own if made_by == own["ddecon"] else {"ddecon": made_by}


def _provenance(record: Mapping[str, Any]) -> dict[str, str]:
    options = {**record["options"], "seed": record["seed"]}
    return {
        "Command": f"ddecon {record['command']}",
        "Started": record["started"],
        **{name.replace("_", " ").capitalize(): place["path"] for name, place in record["inputs"].items()},
        "Options": "; ".join(f"{name} = {value}" for name, value in options.items() if value not in (None, {})),
        "Versions": ", ".join(f"{name} {version}" for name, version in versions().items()),
    }
