"""`ddecon run --dry-run`: what a config file would do, without starting workers or writing results."""

from collections.abc import Iterator

import dask
import xarray as xr
from dask.utils import format_bytes

from ddecon.cluster.profiles import load_profile
from ddecon.cluster.sizes import parse_memory
from ddecon.engine.context import using
from ddecon.engine.resources import Resources, machine_memory, resources
from ddecon.engine.svd import COUNT_PASSES, MOST_PASSES
from ddecon.factors.cohort import Cohort
from ddecon.factors.permutation import FEWEST_NULLS, null_passes
from ddecon.factors.setup import open_cohort
from ddecon.io.output import Output
from ddecon.io.read import read
from ddecon.options.fit import FitOptions
from ddecon.options.methods import METHODS
from ddecon.workflow.config import Config
from ddecon.workflow.config_run import step_inputs
from ddecon.workflow.record import describe_input
from ddecon.workflow.run import session
from ddecon.workflow.settings import Settings


def plan_config(config: Config, settings: Settings) -> str:
    """The plan as text. What the run would refuse before its first pass is refused here too."""
    places = {place for files in step_inputs(config).values() for place in files.values()}
    Output(settings.out, overwrite=settings.overwrite, inputs=places, command="run")
    for place in places:
        describe_input(place)
    where, given = _resources(settings)
    y = read(config.data, **vars(config.reading()))
    lines = [
        ("data", f"{len(y):,} features × {y.shape[1]:,} samples, {y.dtype}, {format_bytes(y.nbytes)}"),
        ("workers", f"{given.workers:,} × {given.threads} threads, {where}"),
        ("memory", f"{format_bytes(given.memory)} per worker, {format_bytes(given.task_bytes)} for each task"),
    ]
    if config.ingest:
        lines.append(("ingest", "1 pass, in this process"))
    if config.fit:
        with using(memory=given.memory), dask.config.set(num_workers=given.threads):
            lines += _fit(config.fit.options(), y)
    if config.exports:
        lines.append(("exports", ", ".join(item.tool for item in config.exports)))
    if config.adjust:
        lines.append(("adjust", "1 pass that reads the matrix and writes it adjusted"))
    lines += [(name, _pathway(step.graph, step.id_map, y)) for name, step in config.pathways().items()]
    return "\n".join(f"{name:<9}{text}" for name, text in [*lines, ("out", settings.out)])


def _resources(settings: Settings) -> tuple[str, Resources]:
    memory = parse_memory(settings.memory) if settings.memory else None
    if settings.cluster and not settings.scheduler:
        profile = load_profile(settings.cluster, workers=settings.workers, memory=memory)
        return f"started by the {profile.kind} profile", Resources(profile.workers, profile.threads, profile.memory)
    if settings.workers and not settings.scheduler:
        return "on this machine", Resources(settings.workers, 1, memory or machine_memory() // settings.workers)
    with session(settings):
        return f"at {settings.scheduler}" if settings.scheduler else "in this process", resources()


def _fit(step: FitOptions, y: xr.DataArray) -> Iterator[tuple[str, str]]:
    method = step.method or "robust"
    count = 0 if method == "none" else step.n_factors
    cohort = open_cohort(
        y,
        step.primary,
        step.adjust,
        factors=count if isinstance(count, int) else None,
        reference=step.reference,
        contrasts=step.contrasts,
        missing=step.missing,
        transform="none",
        svd=step.svd or "auto",
    )
    blocks = cohort.blocks
    rows = min(blocks.rows, blocks.shape[0])
    size = format_bytes(rows * blocks.shape[1] * blocks.dtype.itemsize)
    yield "fit", f"{method}, on {blocks.shape[1]:,} samples; terms: {', '.join(cohort.design.terms.index) or 'none'}"
    yield "  blocks", f"{-(-blocks.shape[0] // rows):,} of up to {rows:,} features ({size})"
    yield "  solver", cohort.plan.solver if count else "none"
    for index, text in enumerate(_passes(cohort, method, count)):
        yield "" if index else "  passes", text


def _passes(cohort: Cohort, method: str, count: int | str) -> Iterator[str]:
    """How often the matrix is read. A range is settled by the data."""
    samples, solver = cohort.blocks.shape[1], cohort.plan.solver
    yield "regression: 1"
    if not count:
        return
    iterations = f"{COUNT_PASSES} to {COUNT_PASSES + MOST_PASSES}, until the factors are accurate"
    yield f"decomposition: {iterations if solver == 'randomized' else '1 or 2'}"
    if count == "permutation" and solver == "randomized":
        yield f"permutations: {COUNT_PASSES} for each batch of nulls, most often 1 batch"
    elif count == "permutation":
        passes = list(null_passes(cohort.plan.at_once(4 * samples**2)))
        fewest = sum(nulls.start < FEWEST_NULLS for nulls in passes)
        yield f"permutations: {fewest} to {len(passes)}, until the count is settled"
    yield "projection: 1" + (f", and more for each round of {method}" if METHODS[method].iterative else "")


def _pathway(graph: str, id_map: str | None, y: xr.DataArray) -> str:
    from ddecon.network.dag import as_graph

    pathway = as_graph(graph, id_map)
    found = y.indexes["feature"].isin(list(pathway)).sum()
    return f"{len(pathway):,} nodes and {pathway.number_of_edges():,} edges; reads the {found:,} rows that match"
