"""Where a computation runs, and how long its stages take."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class PlannedCluster:
    """A cluster that was asked for. Its size is known before any of its jobs is submitted."""

    workers: int
    threads: int
    """Per worker."""
    memory: int
    """Bytes per worker."""
    start: Callable[[], None]
    """Starts the cluster. Later calls do nothing."""


@dataclass(frozen=True)
class Context:
    """The compute options, which reach the engine without passing through every call."""

    memory: int | None = None
    """Bytes for this process's tasks, or for each worker. `None` takes what there is."""
    cluster: PlannedCluster | None = None
    scratch: str | None = None
    """A folder for temporary files that workers can read, and that is removed when the run ends."""
    nested: bool = False
    """True inside a task. Further graphs run in its thread, with no checkpoints, progress or timings."""


_context: ContextVar[Context | None] = ContextVar("ddecon context", default=None)
_timings: ContextVar[dict[str, float] | None] = ContextVar("ddecon timings", default=None)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[T]:
    """Give a context variable a value until the block ends."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def current() -> Context:
    """The context in force."""
    return _context.get() or Context()


def using(**changes: Any) -> AbstractContextManager[object]:
    """Change some fields of the context until the block ends."""
    return setting(_context, replace(current(), **changes))


@contextmanager
def quietly() -> Iterator[None]:
    """Drop the package's notes, for work on data that is not the user's own matrix."""
    logger = logging.getLogger("ddecon")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def timing(seconds: dict[str, float]) -> AbstractContextManager[object]:
    """Collect the seconds of each stage in a dictionary until the block ends."""
    return setting(_timings, seconds)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Add the time of a block to a named stage, less that of any stages within it."""
    seconds = _timings.get()
    if seconds is None or current().nested:
        yield
        return
    start, counted_before = time.perf_counter(), sum(seconds.values())
    yield
    in_inner_stages = sum(seconds.values()) - counted_before
    seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - start - in_inner_stages
