"""`fit` and `sweep`, as steps of a run. Each writes its files and returns its result."""

from typing import Any

import numpy as np
import xarray as xr

from ddecon.engine.context import stage
from ddecon.factors.fit import fit
from ddecon.factors.result import factors_table, results_table
from ddecon.factors.setup import plan_cohort
from ddecon.factors.sweep import compare_counts
from ddecon.io.store import write_result
from ddecon.io.write import write_table
from ddecon.options.fit import FitOptions, SweepOptions
from ddecon.report.fit.covariates import references
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.factors import factor_table
from ddecon.report.fit.summary import headline
from ddecon.report.inputs import what_was_read
from ddecon.workflow.analysis import write_twins
from ddecon.workflow.report import write_report
from ddecon.workflow.run import Run


def run_fit(run: Run, y: xr.DataArray, options: FitOptions) -> xr.Dataset:
    """Fit, and write the results, the factors, what each factor is, and fit.zarr."""
    result = fit.with_options(y, options)
    evidence = Evidence(result)
    with stage("write"):
        write_twins(run, results_table(result), "results")
        write_twins(run, factors_table(result["factors"]), "factors")
        write_table(factor_table(evidence), run.path("factor_summary.tsv"))
        write_result(result, run.path("fit.zarr"))
    run.record["results"].update(headline(evidence))
    write_report(run, evidence.with_matrix(y))
    return result


def run_sweep(run: Run, y: xr.DataArray, options: SweepOptions) -> str:
    """Write counts.tsv and sweep.tsv, and return both as text."""
    estimates, swept = compare_counts(y, options)
    run.record["results"].update(_what_sweep_read(y, options), transform=swept.attrs["transform"])
    table = swept[["hits", "inflation", "effect"]].to_dataframe()
    overlap = swept["overlap"].to_pandas()
    write_table(estimates.to_frame(), run.path("counts.tsv"))
    write_table(table.join(overlap.add_prefix("overlap_")), run.path("sweep.tsv"))
    table["overlap with last"] = [float("nan"), *overlap.to_numpy().diagonal(1)]
    shown = table.reset_index().to_string(index=False, float_format="{:.2f}".format, na_rep="")
    return (
        f"The number of hidden factors, by each estimator:\n{estimates.reset_index().to_string(index=False)}\n\n"
        f"What each number finds at an FDR of {options.alpha * 100:g}%. Inflation is 1 where no feature responds."
        f"\n{shown}"
    )


def _what_sweep_read(y: xr.DataArray, options: SweepOptions) -> dict[str, Any]:
    """The samples and the reference levels of the design, as a fit's summary gives them."""
    cohort = plan_cohort(y, options, None)
    design = cohort.design.matrix
    is_primary = np.arange(design.shape[1]) >= design.shape[1] - cohort.design.primary
    described = xr.Dataset({"design": (("sample", "column"), design.to_numpy())}, cohort.y.coords, options.attributes())
    described = described.assign_coords(column=design.columns.to_numpy(object), is_primary=("column", is_primary))
    return what_was_read(described, references(described))
