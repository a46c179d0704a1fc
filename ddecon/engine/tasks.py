"""Builds and runs task graphs, on the active client or in this process, with checkpoints."""

import uuid
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from operator import itemgetter
from typing import Any, TypeVar

import dask
from dask import threaded
from dask.base import get_scheduler
from dask.local import get_sync
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

import ddecon
from ddecon.engine.blas import blas_threads
from ddecon.engine.checkpoint import Checkpoint, remembered
from ddecon.engine.context import Context, current, using
from ddecon.engine.remote import Wave, on_cluster
from ddecon.errors import RunError

T = TypeVar("T")
Job = tuple[Any, ...]
TaskGraph = Mapping[Any, Any]

_THIS_PROCESS = uuid.uuid4().hex
#: A long sum comes home in waves, so that neither a lost worker nor a lost driver takes all of it along.
_MOST_WAVES, _ROUNDS_PER_WAVE = 16, 4
_LARGEST_SERIAL = 1500


def run_tasks(
    label: str, function: Callable[..., T], jobs: Sequence[Job], *shared: Any, needs: TaskGraph | None = None
) -> list[T]:
    """Return `function(*job, *shared)` for each job, each call a task.

    `shared` enters the graph once. A job may hold `TaskRef`s to keys of the graph `needs`. A resumed run
    skips the calls that were done, so those that write files belong inside `using(checkpoints=None)`.
    """

    def compute() -> list[T]:
        draft = Checkpoint("part", (function, shared, jobs), draft=True)
        done: dict[int, T] = draft.load() or {}
        left = {index: job for index, job in enumerate(jobs) if index not in done}

        def keep(index: int, value: T) -> None:
            done[index] = value
            draft.offer(done)

        if left:
            list(_compute(label, [_map(label, function, left, shared, needs)], len(left), needs, keep))
        return [done[index] for index in range(len(jobs))]

    return remembered(label, compute, function, shared, jobs)


def sum_tasks(
    label: str,
    function: Callable[..., tuple[Any, T]],
    jobs: Sequence[Job],
    *shared: Any,
    needs: TaskGraph | None = None,
    slots: int = 0,
    identity: Any = None,
) -> tuple[Any, list[T]]:
    """Like `run_tasks` for a function that returns a pair: sum the firsts in a tree, and list the seconds.

    `slots` is how many tasks run at once. `identity` is what the result depends on however the jobs are cut,
    which lets a run resume on another number of workers.
    """

    def compute() -> tuple[Any, list[T]]:
        draft = Checkpoint("part", (function, shared, jobs), draft=True)
        total, kept = draft.load() or (None, [])
        size = len(jobs)
        if slots and not needs:
            size = slots * max(_ROUNDS_PER_WAVE, -(-len(jobs) // (slots * _MOST_WAVES)))
        waves = (
            _summed(*_map(label, function, dict(enumerate(jobs[start : start + size], start)), shared, needs))
            for start in range(len(kept), len(jobs), size)
        )
        with closing(_compute(label, waves, len(jobs) - len(kept), needs)) as results:
            for term, *pieces in results:
                total, kept = _sum(total, term), kept + pieces
                del term
                draft.offer((total, kept))
        return total, kept

    return remembered(label, compute, function, (shared, jobs) if identity is None else identity)


def active_client() -> Any:
    """The `distributed.Client` that graphs go to, or `None`."""
    if (launch := current().launch) and not current().nested:
        launch()
    return getattr(_scheduler(), "__self__", None)


def local_threads() -> int:
    """How many tasks the in-process scheduler runs at once."""
    return 1 if current().nested else int(dask.config.get("num_workers", None) or CPU_COUNT)


def threads_for(size: int) -> AbstractContextManager[Any]:
    """BLAS threads for this process's own work on a square matrix. On a small one they only get in the way."""
    return blas_threads(local_threads() if size > _LARGEST_SERIAL else 1)


def _scheduler() -> Any:
    if current().nested:
        return get_sync
    # Asking Dask when nothing is configured would import `distributed` for no gain.
    return get_scheduler() if dask.config.get("scheduler", None) else threaded.get


def _sum(first: Any, second: Any = None) -> Any:
    return first if second is None else second if first is None else first + second


def _sum_firsts(*pairs: tuple[Any, Any]) -> Any:
    return _sum(*(first for first, _ in pairs))


def _call(function: Callable[..., T], common: tuple[str, str, Job], *job: Any) -> T:
    driver, version, shared = common
    if version != ddecon.__version__:
        raise RunError(f"A worker has ddecon {ddecon.__version__}, and the client {version}. Install the same.")
    if driver != _THIS_PROCESS:
        blas_threads(1)
    with using(nested=True):
        return function(*job, *shared)


def _map(
    label: str, function: Callable[..., Any], jobs: Mapping[int, Job], shared: Job, needs: TaskGraph | None
) -> Wave:
    """A task for each job. Of a wave's keys, those that are a name and a job's number are its steps."""
    name = f"{label.replace(' ', '_')}-{uuid.uuid4().hex}"
    common = f"shared-{name}"
    graph = {**(needs or {}), common: DataNode(common, (_THIS_PROCESS, ddecon.__version__, shared))}
    for index, job in jobs.items():
        # Unless it is marked as a producer, Dask sends a task to the worker that has `common`, however busy.
        arguments = (function, TaskRef(common), *job)
        graph[name, index] = Task((name, index), _call, *arguments, _data_producer=not needs)
    return graph, [(name, index) for index in jobs]


def _summed(pairs: TaskGraph, keys: list[Any]) -> Wave:
    """Extend a graph of pairs to give the sum of their firsts, and then each second."""
    graph, name = dict(pairs), keys[0][0]

    def add(key: Any, call: Callable[..., Any], *inputs: Any) -> Any:
        graph[key] = Task(key, call, *map(TaskRef, inputs))
        return key

    pieces = [add((f"keep-{name}", key[1]), itemgetter(1), key) for key in keys]
    level = [add(f"terms-{name}-{i}", _sum_firsts, *keys[i : i + 2]) for i in range(0, len(keys), 2)]
    while len(level) > 1:
        level = [add(f"sum-{name}-{len(graph)}", _sum, *level[i : i + 2]) for i in range(0, len(level), 2)]
    return graph, [*level, *pieces]


def _compute(
    label: str,
    waves: Iterable[Wave],
    steps: int,
    needs: TaskGraph | None,
    keep: Callable[[int, Any], None] | None = None,
) -> Generator[list[Any], None, None]:
    """Yield the results of each wave. `keep` hears of each job's as soon as it is there."""
    client = active_client()
    watcher = Context().progress if current().nested else current().progress
    with watcher(label, steps) as advance:

        def finished(key: Any, value: Any) -> None:
            if isinstance(key, tuple):
                advance()
                if keep:
                    keep(key[1], value)

        if client is not None:
            with blas_threads(1):
                yield from on_cluster(client, label, waves, finished)
        else:
            yield from (_in_process(wave, finished, lone=steps == 1 and not needs) for wave in waves)


def _in_process(wave: Wave, finished: Callable[[Any, Any], None], *, lone: bool) -> list[Any]:
    """A `lone` job, with no graph behind it, gains nothing from a pool, and keeps the caller's BLAS threads."""
    graph, keys = wave
    wanted = set(keys)

    def after_task(key: Any, value: Any, *_: Any) -> None:
        if key in wanted:
            finished(key, value)

    scheduler = get_sync if lone and _scheduler() is threaded.get else _scheduler()
    threads = max(1, local_threads() // (len(graph) - 1))  # one node is the shared data
    with nullcontext() if lone else blas_threads(threads):
        return list(scheduler(graph, keys, callbacks=[(None, None, None, after_task, None)]))
