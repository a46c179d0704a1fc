"""`ddecon fit`, `sweep`, `adjust` and `score`."""

from typing import Annotated

from typer import Option, echo

from ddecon.cli.options import Matrices, Settings, analysis, unreported
from ddecon.options.adjust import AdjustCommandOptions, ScoreOptions
from ddecon.options.fit import FitOptions, SweepOptions
from ddecon.options.read import ReadOptions

Fitted = Annotated[str, Option("--fit", metavar="DIR", help="The output folder of `ddecon fit`.")]


@analysis
def fit(data: Matrices, options: FitOptions, reading: ReadOptions, settings: Settings) -> None:
    """Test each feature, adjusted for hidden factors.

    \b
    Examples:
      ddecon fit expr.tsv.gz --samples samples.csv --primary disease --out results
      ddecon fit cohort.zarr --primary disease --reference disease=healthy \\
          --adjust 'age + C(plate)' --workers 8 --memory 4GB --out results
      ddecon fit expr.bed.gz --method pca --factors 30 --out covariates
    """
    from ddecon.workflow.analysis import open_analysis
    from ddecon.workflow.fit import run_fit

    with open_analysis("fit", settings, data, reading, options) as (run, y):
        run_fit(run, y, options)
    echo(f"{run.record['results']['summary']}\nResults are in {settings.out}.")


@unreported
def sweep(data: Matrices, options: SweepOptions, reading: ReadOptions, settings: Settings) -> None:
    """Compare the count estimators, and what each count would find.

    \b
    Example:
      ddecon sweep expr.tsv.gz --samples samples.csv --primary disease --largest 30 --out sweep
    """
    from ddecon.workflow.analysis import open_analysis, what_run_read
    from ddecon.workflow.fit import run_sweep

    with open_analysis("sweep", settings, data, reading, options) as (run, y):
        text = run_sweep(run, y, options)
    echo(f"{what_run_read(run)}\n\n{text}\nResults are in {settings.out}.")


@unreported
def adjust(
    data: Matrices, fit: Fitted, options: AdjustCommandOptions, reading: ReadOptions, settings: Settings
) -> None:
    """Write the matrix without a fit's hidden factors and known covariates, for plots, clustering and prediction.

    \b
    Examples:
      ddecon adjust cohort.zarr --fit results --out clean
      ddecon adjust cohort.zarr --fit results --keep age --equalise plate --out clean
      ddecon adjust new.tsv.gz --fit results --blind --tsv --out new
    """
    from ddecon.io.store import open_result
    from ddecon.workflow.analysis import open_analysis, what_run_read
    from ddecon.workflow.apply import run_adjust, what_was_removed

    with open_analysis("adjust", settings, data, reading, options, fit=fit) as (run, y):
        result = open_result(fit)
        clean = run_adjust(run, y, result, options)
    echo(f"{what_run_read(run)}\n{what_was_removed(result, options)}")
    echo(f"Wrote {clean.shape[0]:,} features × {clean.shape[1]:,} samples to {settings.out}.")


@unreported
def score(data: Matrices, fit: Fitted, options: ScoreOptions, reading: ReadOptions, settings: Settings) -> None:
    """Estimate a fit's factors for new samples, without their labels.

    \b
    Example:
      ddecon score new.tsv.gz --fit results --out scores
    """
    from ddecon.io.store import open_result
    from ddecon.report.words import counted
    from ddecon.workflow.analysis import open_analysis, what_run_read
    from ddecon.workflow.apply import run_score

    with open_analysis("score", settings, data, reading, options, fit=fit) as (run, y):
        scores = run_score(run, y, open_result(fit), options)
    written = f"{counted(scores.shape[1], 'factor')} for {counted(scores.shape[0], 'sample')}"
    echo(f"{what_run_read(run)}\nWrote {written} to {settings.out}.")
