"""Builds and runs task graphs, on the active client or in this process."""

import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import dask
from dask import threaded
from dask.base import get_scheduler
from dask.local import get_sync
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from ddecon.engine.blas import blas_threads
from ddecon.engine.context import current, using

T = TypeVar("T")
Job = tuple[Any, ...]
Graph = Mapping[Any, Any]


def run_tasks(
    label: str, function: Callable[..., T], jobs: Sequence[Job], *shared: Any, needs: Graph | None = None
) -> list[T]:
    """Return `function(*job, *shared)` for each job, each call a task.

    `shared` enters the graph once. A job may hold `TaskRef`s to keys of the graph `needs`.
    """
    graph, keys = _map(label, function, jobs, shared, needs)
    return _compute(label, graph, keys, keys)


def sum_tasks(
    label: str,
    function: Callable[..., tuple[Any, T]],
    jobs: Sequence[Job],
    *shared: Any,
    needs: Graph | None = None,
) -> tuple[Any, list[T]]:
    """Like `run_tasks` for a function that returns a pair: sum the firsts in a tree, and list the seconds."""
    graph, keys = _map(label, function, jobs, shared, needs)

    def add(kind: str, call: Callable[..., Any], *inputs: Any) -> Any:
        key = (f"{kind}-{keys[0][0]}", len(graph))
        graph[key] = Task(key, call, *map(TaskRef, inputs))
        return key

    pieces = [add("keep", itemgetter(1), key) for key in keys]
    level = [add("term", itemgetter(0), key) for key in keys]
    while len(level) > 1:
        level = [add("sum", _sum, *level[i : i + 2]) for i in range(0, len(level), 2)]
    total, *kept = _compute(label, graph, [*level, *pieces], pieces)
    return total, kept


def active_client() -> Any:
    """The `distributed.Client` that graphs go to, or `None`."""
    return getattr(_scheduler(), "__self__", None)


def local_threads() -> int:
    """How many tasks the in-process scheduler runs at once."""
    return 1 if current().nested else int(dask.config.get("num_workers", None) or CPU_COUNT)


def _scheduler() -> Any:
    if current().nested:
        return get_sync
    # Asking Dask when nothing is configured would import `distributed` for no gain.
    return get_scheduler() if dask.config.get("scheduler", None) else threaded.get


def _sum(first: Any, second: Any = None) -> Any:
    return first if second is None else first + second


def _call(function: Callable[..., T], driver: int, shared: Job, *job: Any) -> T:
    if os.getpid() != driver:
        blas_threads(1)
    with using(nested=True):
        return function(*job, *shared)


def _map(
    label: str, function: Callable[..., Any], jobs: Sequence[Job], shared: Job, needs: Graph | None
) -> tuple[dict[Any, Any], list[Any]]:
    name = f"{label.replace(' ', '_')}-{uuid.uuid4().hex}"
    common = f"shared-{name}"
    graph = {**(needs or {}), common: DataNode(common, shared)}
    keys = [(name, index) for index in range(len(jobs))]
    for key, job in zip(keys, jobs, strict=True):
        graph[key] = Task(key, _call, function, os.getpid(), TaskRef(common), *job)
    return graph, keys


def _compute(label: str, graph: Graph, keys: list[Any], steps: list[Any]) -> list[Any]:
    """Compute `keys`, and take a step of progress as each of `steps` ends."""
    if not keys:
        return []
    client = active_client()
    with current().progress(label, len(steps)) as advance:
        if client is None:
            watched = set(steps)

            def finished(key: Any, *_: Any) -> None:
                if key in watched:
                    advance()

            with blas_threads(max(1, local_threads() // len(steps))):
                return list(_scheduler()(graph, keys, callbacks=[(None, None, None, finished, None)]))
        from distributed import as_completed

        with blas_threads(1):
            futures = dict(zip(keys, client.get(graph, keys, sync=False), strict=True))
            for future in as_completed([futures[key] for key in steps]):
                if future.status == "error":
                    future.result()
                advance()
            return list(client.gather(list(futures.values())))
