"""The hidden-factor analyses, as steps of a run. Each writes its files and returns its result."""

from typing import Any

import xarray as xr

from ddecon.engine.context import stage
from ddecon.factors.apply import adjust, score
from ddecon.factors.fit import fit
from ddecon.factors.result import factors_table, results_table
from ddecon.factors.sweep import count_and_sweep
from ddecon.io.store import write_matrix, write_result
from ddecon.io.text import read_list
from ddecon.io.write import write_table
from ddecon.options.adjust import AdjustCommandOptions, ScoreOptions
from ddecon.options.fit import FitOptions, ModelOptions, SweepOptions
from ddecon.options.spec import declared
from ddecon.report.fit.summary import headline
from ddecon.workflow.report import write_report
from ddecon.workflow.run import Run


def run_fit(run: Run, y: xr.DataArray, options: FitOptions) -> xr.Dataset:
    """Fit, and write results.tsv, factors.tsv and fit.zarr."""
    result = fit(y, **_keywords(options))
    with stage("write"):
        write_table(results_table(result), run.path("results.tsv"))
        write_table(factors_table(result["factors"]), run.path("factors.tsv"))
        write_result(result, run.path("fit.zarr"))
    run.record["results"].update(headline(result))
    write_report(run, result, y)
    return result


def run_sweep(run: Run, y: xr.DataArray, options: SweepOptions) -> str:
    """Write counts.tsv and sweep.tsv, and return both as text."""
    given: dict[str, Any] = {"primary": None, "adjust": None, "counts": None, "method": options.method} | _keywords(
        options
    )
    given.pop("largest", None)
    estimates, swept = count_and_sweep(y, **given)
    table = swept[["hits", "inflation"]].to_dataframe()
    overlap = swept["overlap"].to_pandas()
    write_table(estimates.to_frame(), run.path("counts.tsv"))
    write_table(table.join(overlap.add_prefix("overlap_")), run.path("sweep.tsv"))
    table["overlap with last"] = [float("nan"), *overlap.to_numpy().diagonal(1)]
    shown = table.reset_index().to_string(index=False, float_format="{:.2f}".format, na_rep="")
    return f"{estimates.reset_index().to_string(index=False)}\n\n{shown}"


def run_adjust(run: Run, y: xr.DataArray, result: xr.Dataset, options: AdjustCommandOptions) -> xr.DataArray:
    """Write the cleaned matrix block by block, as adjusted.zarr or adjusted.tsv."""
    clean = adjust(y, result)
    with stage("write"):
        if options.tsv:
            bands = range(0, len(clean), step := max(1, (1 << 22) // clean.shape[1]))
            write_table((clean[at : at + step].to_pandas() for at in bands), run.path("adjusted.tsv"), exact=True)
        else:
            write_matrix(clean, run.path("adjusted.zarr"))
    return clean


def run_score(run: Run, y: xr.DataArray, result: xr.Dataset, options: ScoreOptions) -> xr.DataArray:
    """Write the factors of new samples as factors.tsv."""
    scores = score(y, result)
    write_table(factors_table(scores), run.path("factors.tsv"))
    return scores


def _keywords(options: ModelOptions) -> dict[str, Any]:
    given = {f.name: value for f in declared(type(options)) if (value := getattr(options, f.name)) != f.default}
    return given | {name: read_list(path) for name, path in options.files().items()}
