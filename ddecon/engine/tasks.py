"""Builds and runs task graphs, on a cluster or in this process, with checkpoints."""

import math
import uuid
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from operator import itemgetter
from typing import Any, TypeVar

from dask import threaded
from dask.local import get_sync
from dask.task_spec import Alias, DataNode, Task, TaskRef
from dask.typing import Key

import ddecon
from ddecon.engine.blas import blas_threads, single_threaded_task
from ddecon.engine.checkpoint import Checkpoint, remembered
from ddecon.engine.context import using
from ddecon.engine.progress import progress
from ddecon.engine.remote import Batch, TaskGraph, on_cluster
from ddecon.engine.scheduler import local_scheduler, local_threads, started_client
from ddecon.errors import RunError

T = TypeVar("T")
#: The arguments that one task has to itself.
Job = tuple[Any, ...]

_THIS_PROCESS = uuid.uuid4().hex
#: A long sum is submitted in batches, so that a lost worker or driver costs only the batches under way.
_MOST_BATCHES = 16
_FEWEST_JOBS_PER_SLOT = 4
_LARGEST_SERIAL = 1500


def run_tasks(
    label: str, function: Callable[..., T], jobs: Sequence[Job], *shared: Any, needs: TaskGraph | None = None
) -> list[T]:
    """Return `function(*job, *shared)` for each job, each call a task.

    `shared` enters the graph once. A job may hold `TaskRef`s to keys of the graph `needs`. A resumed run
    skips the calls that were done, so those that write files belong inside `checkpointing(None)`.
    """

    def compute() -> list[T]:
        draft = Checkpoint("part", (function, shared, jobs), draft=True)
        done: dict[int, T] = draft.load() or {}
        left = {index: job for index, job in enumerate(jobs) if index not in done}

        def keep(index: int, value: T) -> None:
            done[index] = value
            draft.offer(done)

        if left:
            list(_compute(label, [_map(label, function, left, shared, needs)], len(left), keep))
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
    size = len(jobs)
    if slots and not needs:
        size = slots * max(_FEWEST_JOBS_PER_SLOT, math.ceil(len(jobs) / (slots * _MOST_BATCHES)))

    def batch(start: int) -> Batch:
        numbered = dict(enumerate(jobs[start : start + size], start))
        return _summed(_map(label, function, numbered, shared, needs))

    def compute() -> tuple[Any, list[T]]:
        draft = Checkpoint("part", (function, shared, jobs), draft=True)
        total, kept = draft.load() or (None, [])
        batches = map(batch, range(len(kept), len(jobs), size))
        with closing(_compute(label, batches, len(jobs) - len(kept))) as results:
            for term, *pieces in results:
                total, kept = _sum(total, term), kept + pieces
                del term
                draft.offer((total, kept))
        return total, kept

    return remembered(label, compute, function, (shared, jobs) if identity is None else identity)


def reduce_tasks(
    label: str,
    function: Callable[..., Any],
    jobs: Sequence[Job],
    *shared: Any,
    needs: TaskGraph | None,
    reduction: Callable[[TaskGraph, list[Key]], tuple[TaskGraph, Key]],
) -> Any:
    """Like `run_tasks`, but return one value that further tasks make of all the results, and keep no checkpoint.

    `reduction` takes the graph and the keys of the calls, and returns the extended graph and that value's key.
    """
    calls = _map(label, function, dict(enumerate(jobs)), shared, needs)
    extended, last = reduction(calls.graph, calls.wanted)
    graph, result = dict(extended), f"result-{uuid.uuid4().hex}"
    graph[result] = Alias(result, last)
    steps = [_add_task(graph, (f"step-{result}", index), len, key) for index, key in enumerate(calls.wanted)]
    [values] = _compute(label, [Batch(graph, [result, *steps], calls.roots)], len(jobs))
    return values[0]


def threads_for(size: int) -> AbstractContextManager[object]:
    """BLAS threads for this process's own work on a square matrix. On a small one, several are slower than one."""
    return blas_threads(local_threads() if size > _LARGEST_SERIAL else 1)


def _sum(first: Any, second: Any = None) -> Any:
    if first is None:
        return second
    if second is None:
        return first
    return first + second


def _sum_firsts(*pairs: tuple[Any, Any]) -> Any:
    return _sum(*(first for first, _ in pairs))


def _call(function: Callable[..., T], common: tuple[str, str, Job], *job: Any) -> T:
    driver, version, shared = common
    if version != ddecon.__version__:
        raise RunError(f"A worker has ddecon {ddecon.__version__}, and the client {version}. Install the same.")
    on_a_worker = driver != _THIS_PROCESS
    with single_threaded_task() if on_a_worker else nullcontext(), using(nested=True):
        return function(*job, *shared)


def _add_task(graph: dict[Key, Any], key: Key, function: Callable[..., Any], *inputs: Key) -> Key:
    graph[key] = Task(key, function, *map(TaskRef, inputs))
    return key


def _map(
    label: str, function: Callable[..., Any], jobs: Mapping[int, Job], shared: Job, needs: TaskGraph | None
) -> Batch:
    """A task for each job, whose key is a name and the job's number."""
    name = f"{label.replace(' ', '_')}-{uuid.uuid4().hex}"
    common = f"shared-{name}"
    graph = {**(needs or {}), common: DataNode(common, (_THIS_PROCESS, ddecon.__version__, shared))}
    for index, job in jobs.items():
        graph[name, index] = Task((name, index), _call, function, TaskRef(common), *job)
    keys: list[Key] = [(name, index) for index in jobs]
    return Batch(graph, keys, roots=[] if needs else keys)


def _summed(pairs: Batch) -> Batch:
    """Extend a batch of pairs to give the sum of their firsts, and then each second."""
    graph, keys = dict(pairs.graph), pairs.wanted
    name = uuid.uuid4().hex
    seconds = [_add_task(graph, (f"keep-{name}", i), itemgetter(1), key) for i, key in enumerate(keys)]
    level = [_add_task(graph, f"terms-{name}-{i}", _sum_firsts, *keys[i : i + 2]) for i in range(0, len(keys), 2)]
    while len(level) > 1:
        starts = range(0, len(level), 2)
        level = [_add_task(graph, f"sum-{name}-{len(graph)}", _sum, *level[i : i + 2]) for i in starts]
    return Batch(graph, [*level, *seconds], pairs.roots)


def _compute(
    label: str, batches: Iterable[Batch], steps: int, keep: Callable[[int, Any], None] | None = None
) -> Generator[list[Any], None, None]:
    """Yield the results of each batch.

    A wanted key that is a name and a number is one step of progress, and `keep` gets its number and its value.
    """
    client = started_client()
    with progress(label, steps) as advance:

        def finished(key: Any, value: Any) -> None:
            if isinstance(key, tuple):
                advance()
                if keep:
                    keep(key[1], value)

        if client is not None:
            with blas_threads(1):
                yield from on_cluster(client, label, batches, finished)
        else:
            for batch in batches:
                yield _in_process(batch, finished, alone=steps == 1 and bool(batch.roots))


def _in_process(batch: Batch, finished: Callable[[Key, Any], None], *, alone: bool) -> list[Any]:
    """A job that is `alone`, with no graph behind it, runs in the caller's thread with the caller's BLAS threads."""
    wanted = set(batch.wanted)

    def after_task(key: Key, value: Any, *_: Any) -> None:
        if key in wanted:
            finished(key, value)

    scheduler = local_scheduler()
    if alone and scheduler is threaded.get:
        scheduler = get_sync
    threads = max(1, local_threads() // (len(batch.graph) - 1))  # one node is the shared data
    with nullcontext() if alone else blas_threads(threads):
        return list(scheduler(batch.graph, batch.wanted, callbacks=[(None, None, None, after_task, None)]))
