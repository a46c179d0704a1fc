"""What a command prints on stderr, and how it ends."""

import errno
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from ddecon.errors import InputError, RunError
from ddecon.workflow.redact import redacted


class _Stopped(BaseException):
    """A signal arrived. Unwinding stops the workers, cancels queued jobs and frees the output folder."""


class _Notes(logging.Handler):
    """Prints the package's messages, each once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self.said:
            self.said.add(message)
            _say(f"Note: {message}" if record.levelno >= logging.WARNING else message)


def run_to_exit(command: Callable[[], object]) -> None:
    """Run a command, with notes on stderr. Bad input exits 2, a failure 1, a signal 128 plus its number."""
    logger = logging.getLogger("ddecon")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Notes())
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # A signal that is ignored, as under nohup, stays so.
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    # Imports make a million objects that are never freed. Searching them for garbage is a fifth of a small run.
    gc.set_threshold(100_000)
    try:
        command()
    except InputError as error:
        _fail(2, str(error))
    except Exception as error:
        message = _explain(error)
        if message is None:
            raise
        _fail(1, message)
    except _Stopped as stop:
        _say(f"Stopped by {signal.Signals(stop.args[0]).name}. Run the same command again to resume.")
        os._exit(128 + stop.args[0])  # without waiting for the tasks that this process's threads are in
    finally:
        gc.freeze()


def _stop(number: int, frame: object) -> None:
    # Batch systems and impatient users repeat the signal, which must not cut the clean-up short.
    for repeat in (signal.SIGINT, signal.SIGTERM):
        signal.signal(repeat, signal.SIG_IGN)
    raise _Stopped(number)


def _explain(error: Exception) -> str | None:
    """The message for a failure of machines or storage. Any other error is a bug, and keeps its traceback."""
    if isinstance(error, MemoryError):
        return "Out of memory. Give the run more, or state what it has with --memory."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        where = f" while writing {error.filename}" if error.filename else ""
        return f"The disk is full{where} ({error.strerror}). Free some space and run the same command again."
    if type(error).__module__.startswith("distributed.comm"):
        return f"The connection to the cluster was lost: {error}. Run the same command again."
    if isinstance(error, OSError) or type(error).__module__.startswith(("botocore", "aiohttp")):
        return (
            f"The storage failed: {str(error).rstrip('.')}. Check that it is there and that you may use it, "
            "and run the same command again."
        )
    return str(error) if isinstance(error, RunError) else None


def _fail(status: int, message: str) -> NoReturn:
    _say(f"Error: {message}")
    sys.exit(status)


def _say(message: str) -> None:
    print(redacted(message), file=sys.stderr, flush=True)
