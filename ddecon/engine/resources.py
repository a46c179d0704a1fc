"""How many tasks run at once, and how much memory each may use."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from ddecon.engine.context import current
from ddecon.engine.remote import await_workers
from ddecon.engine.tasks import active_client, local_threads

#: What a Python process with these libraries holds before any data.
BASELINE = 300_000_000
#: Dask pauses a worker at 80% of its limit.
_USABLE = 0.8


@dataclass(frozen=True)
class Resources:
    """Alike workers, or this process as the one worker."""

    workers: int
    threads: int
    """Per worker."""
    memory: int
    """Bytes per worker."""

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
    """The resources of the active client, or of this process, within the context's budget."""
    budget = current().memory
    client = active_client()
    if not client:
        return Resources(1, local_threads(), budget or machine_memory())
    workers: list[Any] = []
    while not workers:
        await_workers(client)
        workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
    limits = [worker["memory_limit"] or machine_memory() for worker in workers]
    threads = max(worker["nthreads"] for worker in workers)
    return Resources(max(len(workers), current().workers), threads, min(*limits, budget or limits[0]))


@cache
def machine_memory() -> int:
    """This machine's memory, or the smaller limit of the container or batch job that we run in."""
    limits = [int(psutil.virtual_memory().total)]
    groups = Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in ("", "memory"):
            folder = Path("/sys/fs/cgroup", controller, group.lstrip("/"))
            name = "memory.limit_in_bytes" if controller else "memory.max"
            files = [parent / name for parent in (folder, *folder.parents)]
            texts = [file.read_text().strip() for file in files if file.exists()]
            limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)
