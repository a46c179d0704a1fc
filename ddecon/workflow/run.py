"""What surrounds every analysis: its output folder, its cluster, its notes and its record."""

import logging
import posixpath
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from ddecon.cluster.sizes import parse_memory
from ddecon.engine.context import stage, using
from ddecon.io.output import Output, locate
from ddecon.workflow.record import describe_input, plain, versions
from ddecon.workflow.redact import redacted
from ddecon.workflow.settings import Settings


@dataclass(frozen=True)
class Run:
    """A run under way, as the analysis sees it."""

    output: Output
    seed: int
    report: bool
    """False under --no-report."""
    notes: list[str]
    """What the user has been told so far."""
    record: dict[str, Any]
    """run.json so far. An analysis may add its headline figures to `record["results"]`."""
    folder: str = ""

    def path(self, name: str) -> str:
        """The absolute path or URL at which to write an output. It reaches the output folder when the run ends."""
        return self.output.path(posixpath.join(self.folder, name))

    def write_text(self, name: str, text: str) -> None:
        """Write an output that is text."""
        fs, path = locate(self.path(name))
        fs.pipe_file(path, text.encode())

    def within(self, folder: str, options: Mapping[str, Any]) -> "Run":
        """The run of one step among several, which has its own options, subfolder and results."""
        results = self.record["results"].setdefault(folder, {})
        record = self.record | {"command": folder, "options": plain(options), "results": results}
        return replace(self, folder=folder, record=record)


@contextmanager
def session(settings: Settings) -> Iterator[None]:
    """Start or reach the cluster that the compute options ask for, and set the memory budget."""
    with ExitStack() as stack:
        stack.enter_context(using(memory=parse_memory(settings.memory) if settings.memory else None))
        if settings.workers or settings.scheduler or settings.cluster:
            with stage("start workers"):
                from ddecon.cluster.connect import connect

                stack.enter_context(
                    connect(settings.workers, settings.memory, settings.scheduler, settings.cluster)
                )
        yield


@contextmanager
def open_run(
    command: str,
    settings: Settings,
    *,
    inputs: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[Run]:
    """Run a block as one analysis. Its outputs and run.json are published only if it ends well.

    `inputs` names every path or URL that the block reads, and `options` everything else that its results
    depend on. Work is resumed only where both, and the seed, are as they were.
    """
    start = time.perf_counter()
    places = {name: str(place) for name, place in (inputs or {}).items() if place is not None}
    output = Output(settings.out, overwrite=settings.overwrite, inputs=places.values())
    notes = _Notes()
    timings: dict[str, float] = {}
    record = {
        "command": command,
        "options": plain(options or {}),
        "seed": settings.seed,
        "compute": plain(
            {key: getattr(settings, key) for key in ("workers", "memory", "scheduler", "cluster")}
        ),
        "inputs": plain({name: describe_input(place) for name, place in places.items()}),
        "versions": versions(),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "stages": timings,
        "notes": notes.lines,
        "results": {},
    }
    with output.claimed(), notes.listening(), using(timings=timings):
        with session(settings):
            yield Run(output, settings.seed, settings.report, notes.lines, record)
        record["versions"] = versions()
        record["stages"] = {name: round(seconds, 4) for name, seconds in timings.items()}
        record["seconds"] = round(time.perf_counter() - start, 4)
        output.publish(plain(record))


class _Notes(logging.Handler):
    """Keeps the package's warnings, each once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (line := redacted(record.getMessage())) not in self.lines:
            self.lines.append(line)

    @contextmanager
    def listening(self) -> Iterator[None]:
        logger = logging.getLogger("ddecon")
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
