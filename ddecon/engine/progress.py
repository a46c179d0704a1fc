"""Progress of long work, for whoever displays it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

from ddecon.engine.context import current, setting

#: Called with a label and a number of steps. The context that it returns yields a function that takes one step.
Display = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

_display: ContextVar[Display | None] = ContextVar("ddecon progress", default=None)


def showing(display: Display | None) -> AbstractContextManager[object]:
    """Send progress to a display, or nowhere, until the block ends."""
    return setting(_display, display)


def progress(label: str, steps: int) -> AbstractContextManager[Callable[[], None]]:
    """Report a piece of work. The context yields the function that takes one step."""
    display = _display.get()
    if display is None or current().nested:
        return nullcontext(lambda: None)
    return display(label, steps)
