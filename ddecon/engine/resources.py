"""How many tasks run at once, and how much memory each may use."""

import os
import runpy
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ddecon.engine.context import current
from ddecon.engine.remote import await_workers
from ddecon.engine.scheduler import active_client, local_threads

#: What a Python process with these libraries holds before any data.
BASELINE = 300_000_000
#: Dask pauses a worker at 80% of its limit.
_USABLE = 0.8


@dataclass(frozen=True)
class Resources:
    """Identical workers, or this process as the one worker."""

    workers: int
    threads: int
    """Per worker."""
    memory: int
    """Bytes per worker."""
    in_process: bool = False
    """Whether the one worker is this process, which can run fewer tasks at once to give each more memory."""

    @property
    def slots(self) -> int:
        """Tasks that run at once."""
        return self.workers * self.threads

    @property
    def task_bytes(self) -> int:
        """What one task may hold, its share of results that wait to be summed included."""
        return max(0, int(_USABLE * self.memory - BASELINE) // self.threads)

    def memory_for(self, task_bytes: float) -> int:
        """The memory per worker that would give each task so much."""
        return int((task_bytes * self.threads + BASELINE) / _USABLE) + 1


def resources() -> Resources:
    """The resources of the planned cluster, the active client or this process, within the budget. No job starts."""
    context = current()
    if context.cluster and not context.nested:
        return Resources(context.cluster.workers, context.cluster.threads, context.cluster.memory)
    client = active_client()
    if client is None:
        return Resources(1, local_threads(), context.memory or machine_memory(), in_process=True)
    workers: list[dict[str, int]] = []
    while not workers:
        await_workers(client)
        workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
    memory = min(worker["memory_limit"] or machine_memory() for worker in workers)
    threads = max(worker["nthreads"] for worker in workers)
    return Resources(len(workers), threads, min(memory, context.memory or memory))


def driver_memory() -> int:
    """The bytes that the calling process may hold. With workers, the budget is theirs and does not bind it."""
    context = current()
    if context.memory is None or context.cluster or active_client():
        return machine_memory()
    return context.memory


@cache
def machine_memory() -> int:
    """This machine's memory, or the smaller limit of the container, batch job or shell that we run in."""
    return min([_dask_limit(), *_slurm_limits(), *_job_cgroup_limits()])


def _dask_limit() -> int:
    """`distributed.system.memory_limit`: the least of the machine's memory, the root cgroup and RLIMIT_RSS."""
    # The module is run alone, since importing its package would lengthen a small run by a fifth.
    package = find_spec("distributed")
    assert package and package.origin
    return int(runpy.run_path(str(Path(package.origin).with_name("system.py")))["memory_limit"]())


def _slurm_limits() -> list[int]:
    """What --mem or --mem-per-cpu gave this job on this node. Slurm states it in MiB, and 0 means no limit."""
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE") or 0)
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU") or 0)
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE") or 0)
    return [mebibytes << 20 for mebibytes in (per_node, per_cpu * cpus) if mebibytes]


def _job_cgroup_limits() -> list[int]:
    """The limits of this process's cgroup and its parents. PBS and systemd set them, and Dask does not look there."""
    membership = Path("/proc/self/cgroup")
    if not membership.exists():
        return []
    texts = []
    for line in membership.read_text().splitlines():
        _, controller, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)  # cgroups v2 and v1
        if name:
            folder = Path("/sys/fs/cgroup", controller, group.lstrip("/"))
            files = [parent / name for parent in (folder, *folder.parents)]
            texts += [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]
