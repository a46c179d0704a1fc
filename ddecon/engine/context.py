"""What surrounds a computation: its budget, cluster and checkpoints, its progress and its stage timings."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ddecon.engine.checkpoint import Checkpoints

#: Called with a label and a number of steps; the context yields a function that takes one step.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


def _unwatched(label: str, steps: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


@dataclass(frozen=True)
class Context:
    """Settings that reach the engine without passing through every call."""

    memory: int | None = None
    """Bytes for this process's tasks, or for each worker. `None` takes what there is."""
    workers: int = 0
    """How many workers to plan for, where more are on their way than have arrived."""
    launch: Callable[[], None] | None = None
    """Starts the cluster that was asked for, the first time that it is called."""
    checkpoints: "Checkpoints | None" = None
    scratch: str | None = None
    """A folder for temporary files that workers can read, and that is removed when the run ends."""
    progress: Progress = _unwatched
    timings: dict[str, float] | None = None
    """Receives the seconds spent in each stage."""
    nested: bool = False
    """True inside a task, where further graphs run in the task's own thread."""


_current: ContextVar[Context] = ContextVar("ddecon")
_DEFAULT = Context()


def current() -> Context:
    """The context in force."""
    return _current.get(_DEFAULT)


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Change some fields of the context for a while."""
    token = _current.set(replace(current(), **changes))
    try:
        yield
    finally:
        _current.reset(token)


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


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Add the time of a block to a named stage, less that of any stages within it."""
    timings = {} if (kept := current().timings) is None else kept
    start = time.perf_counter() - sum(timings.values())
    yield
    timings[name] = timings.get(name, 0.0) + time.perf_counter() - sum(timings.values()) - start
