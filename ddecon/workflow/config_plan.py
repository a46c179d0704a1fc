"""`ddecon run --dry-run`: what a config file would do, without starting workers or writing results."""

import dask
from dask.utils import format_bytes

from ddecon.cluster.profiles import load_profile
from ddecon.cluster.sizes import parse_memory
from ddecon.engine.context import using
from ddecon.engine.resources import Resources, machine_memory, resources
from ddecon.factors.plan import describe_plan
from ddecon.io.output import Output
from ddecon.io.read import read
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
            lines += describe_plan(y, config.fit.options())
    if config.exports:
        lines.append(("exports", ", ".join(item.tool for item in config.exports)))
    if config.adjust:
        lines.append(("adjust", "1 pass that reads the matrix and writes it adjusted"))
    for name, step in config.pathways().items():
        from ddecon.workflow.pathway import planned

        lines.append((name, planned(y, step.options())))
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
