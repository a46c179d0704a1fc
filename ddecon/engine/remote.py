"""Graphs on a distributed cluster, whose workers may be late or die."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import dask
from dask.utils import format_time, parse_timedelta

from ddecon.errors import RunError

log = logging.getLogger(__name__)

#: A graph, and the keys that are wanted of it.
Wave = tuple[Mapping[Any, Any], list[Any]]


def patience() -> float:
    """The seconds that a cluster may go without workers: --wait, or Dask's setting `ddecon.wait`."""
    return float(parse_timedelta(dask.config.get("ddecon.wait", "10m")))


def await_workers(client: Any, check: Callable[[], None] = lambda: None) -> None:
    """Return once the cluster has a worker. `check` raises where it knows that none will come."""
    start, told = time.monotonic(), False
    while not client.nthreads():
        check()
        if (waited := time.monotonic() - start) > patience():
            raise _no_workers("arrived within", patience())
        if waited > 3 and not told:
            told = True
            log.info(f"Waiting up to {format_time(patience())} for workers.")
        time.sleep(min(1.0, 0.02 + waited / 20))


def on_cluster(
    client: Any, label: str, waves: Iterable[Wave], finished: Callable[[Any, Any], None]
) -> Iterator[list[Any]]:
    """Yield each wave's results. The next wave is always submitted already, so that no worker idles."""
    flying: deque[list[Any]] = deque()
    with _guarded(client, label, flying):
        for number, (graph, keys) in enumerate(waves):
            # What the tasks share can be large, and is in the graph so that it outlives any worker.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                flying.append(client.get(graph, keys, sync=False, priority=-number))
            if len(flying) > 1:
                yield _land(client, flying, finished)
        if flying:
            yield _land(client, flying, finished)


def _land(client: Any, flying: deque[list[Any]], finished: Callable[[Any, Any], None]) -> list[Any]:
    from distributed import as_completed

    results = {}
    for batch in as_completed(flying[0], loop=client.loop).batches():
        for future, value in zip(batch, client.gather(batch), strict=True):
            results[future.key] = value
            finished(future.key, value)
    return [results[future.key] for future in flying.popleft()]


@contextmanager
def _guarded(client: Any, label: str, flying: deque[list[Any]]) -> Iterator[None]:
    """Turn the ways in which a cluster fails into messages, and its endless wait for workers too."""
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    ended, deserted, limit = threading.Event(), threading.Event(), patience()

    def cancel() -> None:
        if flying and client.status == "running":
            client.cancel([future for wave in list(flying) for future in wave])

    def watch() -> None:
        seen = time.monotonic()
        with suppress(Exception):  # a lost scheduler cancels the futures by itself
            while not ended.wait(1.0):
                if client.nthreads():
                    seen = time.monotonic()
                elif time.monotonic() - seen > limit:
                    deserted.set()
                    cancel()

    threading.Thread(target=watch, name="ddecon-workers", daemon=True).start()
    try:
        yield
    except KilledWorker as error:
        raise RunError(
            f"{error.allowed_failures + 1} workers died in turn on one task of {label!r}. They probably "
            "ran out of memory or wall time: give each more (--memory), and run the same command again."
        ) from error
    except (CancelledError, CommClosedError) as error:
        if deserted.is_set():
            raise _no_workers(f"was there to run {label!r} for", limit) from None
        raise RunError(
            f"The scheduler was lost, or cancelled the work, during {label!r}. Run the same command again."
        ) from error
    finally:
        ended.set()
        # An error's traceback would keep the futures, and so their tasks, alive.
        with suppress(Exception):
            cancel()


def _no_workers(what: str, seconds: float) -> RunError:
    return RunError(
        f"No worker {what} {format_time(seconds)}. Check that they start and can reach the scheduler, "
        "or allow longer with --wait."
    )
