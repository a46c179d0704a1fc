"""The hidden-factor analyses, as steps of a run. Each writes its files and returns its result."""

import pandas as pd
import xarray as xr

from ddecon.engine.context import stage
from ddecon.factors.apply import adjust, score
from ddecon.factors.fit import fit
from ddecon.factors.result import factors_table, results_table
from ddecon.factors.sweep import compare_counts
from ddecon.io.store import write_matrix, write_result
from ddecon.io.write import write_parquet, write_table
from ddecon.options.adjust import AdjustCommandOptions, ScoreOptions
from ddecon.options.fit import FitOptions, SweepOptions
from ddecon.report.fit.summary import describe_factors, headline
from ddecon.report.inputs import in_words, what_was_read
from ddecon.workflow.report import write_report
from ddecon.workflow.run import Run


def run_fit(run: Run, y: xr.DataArray, options: FitOptions) -> xr.Dataset:
    """Fit, and write the results, the factors, what each factor is, and fit.zarr."""
    result = fit.with_options(y, options)
    with stage("write"):
        _write_twins(run, results_table(result), "results")
        _write_twins(run, factors_table(result["factors"]), "factors")
        write_table(describe_factors(result), run.path("factor_summary.tsv"))
        write_result(result, run.path("fit.zarr"))
    run.record["results"].update(headline(result))
    write_report(run, result, y)
    return result


def run_sweep(run: Run, y: xr.DataArray, options: SweepOptions) -> str:
    """Write counts.tsv and sweep.tsv, and return both as text."""
    estimates, swept = compare_counts(y, options)
    table = swept[["hits", "inflation", "effect"]].to_dataframe()
    overlap = swept["overlap"].to_pandas()
    write_table(estimates.to_frame(), run.path("counts.tsv"))
    write_table(table.join(overlap.add_prefix("overlap_")), run.path("sweep.tsv"))
    table["overlap with last"] = [float("nan"), *overlap.to_numpy().diagonal(1)]
    shown = table.reset_index().to_string(index=False, float_format="{:.2f}".format, na_rep="")
    return f"{estimates.reset_index().to_string(index=False)}\n\n{shown}"


def run_adjust(run: Run, y: xr.DataArray, result: xr.Dataset, options: AdjustCommandOptions) -> xr.DataArray:
    """Write the cleaned matrix block by block, as adjusted.zarr or adjusted.tsv."""
    clean = adjust.with_options(y, result, options)
    run.record["results"].update(what_was_read(clean))
    with stage("write"):
        if options.tsv:
            bands = range(0, len(clean), step := max(1, (1 << 22) // clean.shape[1]))
            write_table((clean[at : at + step].to_pandas() for at in bands), run.path("adjusted.tsv"), exact=True)
        else:
            write_matrix(clean, run.path("adjusted.zarr"))
    return clean


def run_score(run: Run, y: xr.DataArray, result: xr.Dataset, options: ScoreOptions) -> xr.DataArray:
    """Write the factors of new samples as factors.tsv."""
    scores = score.with_options(y, result, options)
    run.record["results"].update(what_was_read(y), transform=result.attrs["transform"])
    _write_twins(run, factors_table(scores), "factors")
    return scores


def what_run_read(run: Run) -> str:
    """The matrix of a run in words, so that a misread file shows at once."""
    return "\n".join(in_words(run.record["results"]))


def _write_twins(run: Run, table: pd.DataFrame, name: str) -> None:
    """A TSV for people, in which no spreadsheet finds a formula, and a Parquet file that holds the IDs exactly."""
    write_table(table, run.path(f"{name}.tsv"))
    write_parquet(table, run.path(f"{name}.parquet"))
