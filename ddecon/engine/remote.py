"""Graphs on a distributed cluster, whose workers may be late or die."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import dask
from dask.base import annotate
from dask.typing import Key
from dask.utils import format_time, parse_timedelta

from ddecon.errors import RunError

log = logging.getLogger(__name__)

TaskGraph = Mapping[Any, Any]


class Batch(NamedTuple):
    """A graph that is submitted at once."""

    graph: TaskGraph
    wanted: list[Key]
    """The keys whose values come back."""
    roots: list[Key]
    """The jobs that need only the shared arguments, and so can run on any worker."""


def longest_wait() -> float:
    """The seconds that a cluster may go without workers: --wait, or Dask's setting `ddecon.wait`."""
    return float(parse_timedelta(dask.config.get("ddecon.wait", "10m")))


def await_workers(client: Any, check: Callable[[], None] = lambda: None) -> None:
    """Return once the cluster has a worker. `check` raises where it knows that none will come."""
    start, told = time.monotonic(), False
    while not client.nthreads():
        check()
        waited = time.monotonic() - start
        if waited > longest_wait():
            raise _no_workers("arrived within", longest_wait())
        if waited > 3 and not told:
            told = True
            log.info(f"Waiting up to {format_time(longest_wait())} for workers.")
        time.sleep(min(1.0, 0.02 + waited / 20))


def on_cluster(
    client: Any, label: str, batches: Iterable[Batch], finished: Callable[[Key, Any], None]
) -> Iterator[list[Any]]:
    """Yield each batch's results. The next batch is always submitted already, so that no worker idles."""
    submitted: deque[list[Any]] = deque()
    with _guarded(client, label, submitted):
        for number, batch in enumerate(batches):
            # What the tasks share can be large, and is in the graph so that it outlives any worker.
            quiet = {"distributed.admin.large-graph-warning-threshold": "1TB"}
            with dask.config.set(quiet), _placed(client, batch.roots):
                submitted.append(client.get(batch.graph, batch.wanted, sync=False, priority=-number))
            if len(submitted) > 1:
                yield _gather_oldest(client, submitted, finished)
        if submitted:
            yield _gather_oldest(client, submitted, finished)


def _placed(client: Any, roots: list[Key]) -> AbstractContextManager[object]:
    """Suggest a worker for each of a few jobs.

    Dask queues a group of jobs for whichever worker is free only if they are more than twice its threads. It
    sends fewer to the one worker that holds their shared arguments, however busy that is.
    """
    slots = [address for address, threads in sorted(client.nthreads().items()) for _ in range(threads)]
    if not 0 < len(roots) <= 2 * len(slots):
        return nullcontext()
    workers = {key: [slots[index * len(slots) // len(roots)]] for index, key in enumerate(roots)}
    return annotate(workers=defaultdict(list, workers).__getitem__, allow_other_workers=True)


def _gather_oldest(client: Any, submitted: deque[list[Any]], finished: Callable[[Key, Any], None]) -> list[Any]:
    from distributed import as_completed

    results = {}
    for futures in as_completed(submitted[0], loop=client.loop).batches():
        for future, value in zip(futures, client.gather(futures), strict=True):
            results[future.key] = value
            finished(future.key, value)
    return [results[future.key] for future in submitted.popleft()]


@contextmanager
def _guarded(client: Any, label: str, submitted: deque[list[Any]]) -> Iterator[None]:
    """Turn the ways in which a cluster fails into messages, and its endless wait for workers too."""
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    ended, no_workers_left, limit = threading.Event(), threading.Event(), longest_wait()

    def cancel() -> None:
        if submitted and client.status == "running":
            client.cancel([future for batch in list(submitted) for future in batch])

    def watch() -> None:
        seen = time.monotonic()
        with suppress(Exception):  # a lost scheduler cancels the futures by itself
            while not ended.wait(1.0):
                if client.nthreads():
                    seen = time.monotonic()
                elif time.monotonic() - seen > limit:
                    no_workers_left.set()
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
        if no_workers_left.is_set():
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
