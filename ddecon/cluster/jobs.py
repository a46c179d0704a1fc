"""Keeps a job in the queue for each worker.

dask-jobqueue forgets a job once its worker has registered and left. It never learns of one that ends before.
"""

import asyncio
import getpass
import re
import subprocess
import time
from collections import Counter
from typing import Any

from distributed.core import Status
from tornado.ioloop import PeriodicCallback

from ddecon.cluster.profiles import Queue
from ddecon.errors import RunError

#: A job is submitted this many times in a row without bringing its worker, and then given up.
_ATTEMPTS = 3
_REFILL_SECONDS = 2.0
#: The queue's server is shared, so it is asked no more often than this, and only while a worker is awaited.
ASK_SECONDS = 30.0
#: The commands that list a user's unfinished jobs.
_LISTINGS = {"slurm": ["squeue", "--all", "--noheader", "--format=%i", "--user"], "pbs": ["qselect", "-u"]}


class Jobs:
    """The jobs of a dask-jobqueue cluster."""

    def __init__(self, cluster: Any, profile: Queue) -> None:
        self.cluster, self.profile = cluster, profile
        self._arrived: set[str] = set()
        self._failed: set[str] = set()
        self._failures: Counter[str] = Counter()
        self._asked = time.monotonic()

    async def submit(self) -> None:
        """Submit the jobs, and from then on another for each that ends."""
        self.cluster.scale(jobs=self.profile.workers)
        await self.cluster
        self.cluster.periodic_callbacks["refill"] = PeriodicCallback(self._refill, 1000 * _REFILL_SECONDS)
        self.cluster.periodic_callbacks["refill"].start()

    def check(self) -> None:
        """Raise if every job has been given up."""
        if sum(count >= _ATTEMPTS for count in list(self._failures.values())) >= self.profile.workers:
            raise RunError(
                f"Every job ended before its worker arrived, {_ATTEMPTS} times over. "
                f"Their output is in {self.profile.logs}."
            )

    async def _refill(self) -> None:
        for name, job in (await self._ended_early()).items():
            self._failed.add(job.job_id)
            self._failures[name] += 1
            if self._failures[name] < _ATTEMPTS and self.cluster.workers.get(name) is job:
                del self.cluster.workers[name]
                await job.close()
        if self.cluster.status == Status.running:
            self.cluster.scale(jobs=self.profile.workers)

    async def _ended_early(self) -> dict[str, Any]:
        """The jobs, by their workers' names, that have newly ended without a worker having registered."""
        registered = {str(worker["name"]) for worker in self.cluster.scheduler_info["workers"].values()}
        awaited = {}
        for name, job in self.cluster.workers.items():
            if str(name) in registered:
                self._arrived.add(job.job_id)
                del self._failures[name]
            elif job.job_id and job.job_id not in self._arrived and job.job_id not in self._failed:
                awaited[name] = job
        queued = None
        if awaited and time.monotonic() - self._asked > ASK_SECONDS:
            self._asked = time.monotonic()
            queued = await asyncio.to_thread(_queued_ids, self.profile.kind)
        # A job that is cancelled while it waits, or whose node fails, leaves no mark.
        return {
            name: job
            for name, job in awaited.items()
            if job.mark.exists() or (queued is not None and job.job_id not in queued)
        }


def _queued_ids(kind: str) -> set[str] | None:
    """The numbers of this user's unfinished jobs, or `None` if the queue does not answer."""
    try:
        command = [*_LISTINGS[kind], getpass.getuser()]
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=ASK_SECONDS + 30)
    except (OSError, KeyError, subprocess.SubprocessError):
        return None
    return set(re.findall(r"^\s*(\d+)", listing.stdout, re.MULTILINE))
