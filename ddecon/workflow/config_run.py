"""`ddecon run`: the steps of a config file, each into its own subfolder, each resumable."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import xarray as xr

from ddecon.engine.context import stage
from ddecon.io.export import export
from ddecon.io.ingest import ingest
from ddecon.io.read import read
from ddecon.io.store import open_result
from ddecon.options.adjust import AdjustCommandOptions
from ddecon.options.fit import FitOptions
from ddecon.options.read import ReadOptions
from ddecon.options.spec import Options
from ddecon.prepare.matrix import with_zeros_option
from ddecon.workflow.analysis import data_files, reading_record
from ddecon.workflow.apply import run_adjust
from ddecon.workflow.config import Config
from ddecon.workflow.fit import run_fit
from ddecon.workflow.run import Run, open_run
from ddecon.workflow.settings import Settings

_STORE = "cohort.zarr"
Matrix = Callable[[], xr.DataArray]


def step_inputs(config: Config) -> dict[str, dict[str, str]]:
    """The files that each step depends on, by their names in run.json."""
    matrix = data_files(config.data) | config.reading().files()
    fit = matrix | (config.fit.options().files() if config.fit else {})
    steps: dict[str, dict[str, Any]] = {"ingest": matrix, "fit": fit, "adjust": fit}
    steps["exports"] = fit | {f"exports.{item.tool}.like": item.like for item in config.exports}
    for name, step in config.pathways().items():
        steps[name] = matrix | {f"{name}.{key}": place for key, place in step.options().files().items()}
    return {step: {name: place for name, place in files.items() if place} for step, files in steps.items()}


def run_config(path: str, config: Config, settings: Settings) -> str:
    """Run every step that the file asks for, and return a summary."""
    inputs = step_inputs(config)
    everything = {"config": path} | {name: place for files in inputs.values() for name, place in files.items()}
    options = config.model_dump(exclude_none=True, exclude={"out", "seed", "report", "compute"}, warnings=False)
    reading = config.reading()
    with open_run("run", settings, inputs=everything, options=options) as run:

        def step(name: str, work: Callable[[Run], str], **options: Any) -> str:
            def summarised(own: Run) -> None:
                own.record["results"]["summary"] = work(own)

            return run.step(name, summarised, {**options, "reading": reading_record(reading)}, list(inputs[name]))

        matrix: Matrix = cache(partial(read, config.data, **vars(reading)))
        if config.ingest:
            store = step("ingest", partial(_ingest, config.data, reading))
            matrix = cache(partial(read, f"{store}/{_STORE}"))
        if config.fit:
            fit_options = config.fit.options(seed=run.seed)
            fit = fit_options.recorded()
            fitted = step("fit", partial(_fit, matrix, fit_options), **fit)
            if config.exports:
                step("exports", partial(_export, config, fitted), fit=fit, exports=options["exports"])
            if config.adjust:
                cleaning = config.adjust.options()
                step("adjust", partial(_adjust, matrix, fitted, cleaning), fit=fit, **cleaning.recorded())
        for name, section in config.pathways().items():
            chosen = section.options(seed=run.seed)
            step(name, partial(_pathway, name, matrix, chosen), **chosen.recorded())
    texts = {name: results["summary"].replace("\n", "\n  ") for name, results in run.record["results"].items()}
    return "\n".join(f"{name}:\n  {text}" for name, text in texts.items())


def _ingest(data: list[str], reading: ReadOptions, run: Run) -> str:
    with stage("ingest"):
        features, samples = ingest(data, run.path(_STORE), **vars(reading))
    return f"{_STORE} holds {features:,} features × {samples:,} samples."


def _fit(matrix: Matrix, options: FitOptions, run: Run) -> str:
    run_fit(run, matrix(), options)
    return str(run.record["results"]["summary"])


def _export(config: Config, fitted: str, run: Run) -> str:
    result = open_result(fitted)
    for item in config.exports:
        export.with_options(result, item.options(path=run.path(f"{item.tool}.tsv")))
    return ", ".join(f"{item.tool}.tsv" for item in config.exports)


def _adjust(matrix: Matrix, fitted: str, options: AdjustCommandOptions, run: Run) -> str:
    features, samples = run_adjust(run, matrix(), open_result(fitted), options).shape
    return f"The adjusted matrix has {features:,} features × {samples:,} samples."


def _pathway(command: str, matrix: Matrix, options: Options, run: Run) -> str:
    from ddecon.workflow import pathway

    return pathway.summary(pathway.RUNS[command](run, with_zeros_option(matrix(), options), options))
