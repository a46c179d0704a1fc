"""What surrounds every analysis: its output folder, cluster, checkpoints, notes and record."""

import logging
import posixpath
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from ddecon.cluster.sizes import parse_memory
from ddecon.engine.checkpoint import Checkpoints, checkpointing
from ddecon.engine.context import timing, using
from ddecon.errors import InputError, RunError
from ddecon.io.inputs import files_read
from ddecon.io.output import Output
from ddecon.io.write import write_text
from ddecon.workflow.record import describe_input, is_reread, plain, versions, work_key
from ddecon.workflow.redact import redacted
from ddecon.workflow.settings import Settings

log = logging.getLogger(__name__)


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
        """The absolute path or URL at which to write an output, which is published when the run ends."""
        return self.output.path(posixpath.join(self.folder, name))

    def write_text(self, name: str, text: str) -> None:
        """Write an output that is text."""
        write_text(text, self.path(name))

    def step(self, name: str, work: Callable[["Run"], object], options: Mapping[str, Any], inputs: list[str]) -> str:
        """Do one step of several, unless an earlier run did. Return the folder where its outputs now are.

        `work` gets a run of its own, which writes to the subfolder `name`. It depends on `options` and on
        the named `inputs` of this run.
        """
        read = {key: value for key, value in self.record["inputs"].items() if key in inputs}
        record = self.record | {"command": name, "options": plain(options), "inputs": read, "results": {}}
        key = work_key(record) + ("" if self.report else "-no-report")
        done = self.output.kept(key)
        if done:
            self.record["resumed"][name] = 1
            for note in done["notes"]:
                log.warning(note)
        else:
            notes = _Notes()
            with notes.listening(), _resuming(self.output, record):
                work(replace(self, folder=name, record=record, notes=notes.lines))
            self.output.keep(key, plain({"results": record["results"], "notes": notes.lines}))
            done = self.output.kept(key)
        self.record["results"][name] = done["results"]
        return self.output.kept_path(key, name)


@contextmanager
def session(settings: Settings) -> Iterator[None]:
    """Start or reach the cluster that the compute options ask for, and set the memory budget."""
    memory = None if settings.memory is None else parse_memory(settings.memory)
    if settings.keys and not settings.scheduler:
        raise InputError("--keys goes with --scheduler. A cluster that ddecon starts makes its own keys.")
    if settings.scheduler and (settings.workers or settings.cluster):
        raise InputError("--scheduler uses workers that are running, so leave out --workers and --cluster.")
    with ExitStack() as stack:
        stack.enter_context(using(memory=memory))
        if settings.workers or settings.scheduler or settings.cluster:
            from ddecon.cluster import connect

            if settings.scheduler:
                stack.enter_context(connect.reached(settings.scheduler, settings.keys, settings.wait))
            else:
                stack.enter_context(connect.started(settings.cluster, settings.workers, memory, settings.wait))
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
    files = [file for place in places.values() for file in (place, *files_read(place))]
    output = Output(settings.out, overwrite=settings.overwrite, inputs=files, command=command)
    described = {name: describe_input(place) for name, place in places.items()}
    notes = _Notes()
    timings: dict[str, float] = {}
    record: dict[str, Any] = {
        "command": command,
        "results": {},
        "options": plain(options or {}),
        "seed": settings.seed,
        "compute": plain({key: getattr(settings, key) for key in ("workers", "memory", "scheduler", "cluster")}),
        "inputs": plain(described),
        "versions": versions(),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "stages": timings,
        "resumed": Counter(),
        "notes": notes.lines,
    }
    with output.claimed(), notes.listening(), ExitStack() as stack:
        scratch = output.scratch() if output.local else stack.enter_context(tempfile.TemporaryDirectory())
        with timing(timings), using(scratch=scratch), session(settings), _resuming(output, record):
            yield Run(output, settings.seed, settings.report, notes.lines, record)
        for name, place in places.items():
            if is_reread(place) and describe_input(place) != described[name]:
                raise RunError(f"{place} changed during the run, so no results were written. Run it again.")
        if record["resumed"]:
            log.info(f"Resumed from checkpoints: {', '.join(record['resumed'])}.")
        record["versions"] = versions()
        record["stages"] = {name: round(seconds, 4) for name, seconds in timings.items()}
        record["seconds"] = round(time.perf_counter() - start, 4)
        output.publish(plain(record))


def _resuming(output: Output, record: Mapping[str, Any]) -> AbstractContextManager[object]:
    folder = output.checkpoints(work_key(record))
    files = {posixpath.basename(path) for path in output.fs.find(folder, maxdepth=1)}
    return checkpointing(Checkpoints(output.fs, folder, output.local, files, record["resumed"]))


class _Notes(logging.Handler):
    """Keeps the package's warnings, each once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        line = redacted(record.getMessage())
        if line not in self.lines:
            self.lines.append(line)

    @contextmanager
    def listening(self) -> Iterator[None]:
        logger = logging.getLogger("ddecon")
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
