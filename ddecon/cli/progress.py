"""Progress on stderr: a bar in a terminal, and an occasional line in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

#: A stage that ends sooner shows nothing, and so does not pay for importing Rich.
_QUIET_SECONDS = 0.5
_LOG_SECONDS = 30.0


@dataclass
class _Stage:
    label: str
    steps: int
    start: float
    ended: threading.Event
    done: int = 0

    def advance(self) -> None:
        self.done += 1

    def line(self) -> str:
        return f"{self.label}: {self.done:,} of {self.steps:,} in {time.monotonic() - self.start:,.1f} s"


@contextmanager
def progress_bar(label: str, steps: int) -> Iterator[Callable[[], None]]:
    """Show a stage's progress. The context yields the function that takes one step."""
    stage = _Stage(label, steps, time.monotonic(), threading.Event())
    display = threading.Thread(target=_show, args=[stage], daemon=True)
    display.start()
    try:
        yield stage.advance
    finally:
        stage.ended.set()
        display.join()


def _show(stage: _Stage) -> None:
    if stage.ended.wait(_QUIET_SECONDS):
        return
    if sys.stderr.isatty():
        _draw(stage)
    while not stage.ended.wait(_LOG_SECONDS):
        print(stage.line(), file=sys.stderr, flush=True)
    if stage.done and time.monotonic() - stage.start > 4 * _QUIET_SECONDS:
        print(stage.line(), file=sys.stderr, flush=True)


def _draw(stage: _Stage) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as bars:
        bar = bars.add_task(escape(stage.label), total=stage.steps or None)
        while not stage.ended.wait(0.1):
            bars.update(bar, completed=stage.done, refresh=True)
