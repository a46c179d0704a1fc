"""Worker processes on this machine."""

from collections.abc import Iterator
from contextlib import contextmanager

import dask
from distributed import LocalCluster
from distributed.security import Security

from ddecon.cluster import forkserver
from ddecon.engine.resources import machine_memory

LOOPBACK = "127.0.0.1"


@contextmanager
def local_cluster(workers: int, threads: int, memory: int | None) -> Iterator[LocalCluster]:
    """Workers that listen on loopback only, and obey only holders of keys that never leave our memory."""
    forkserver.warm_up()
    settings = {"distributed.worker.multiprocessing-method": forkserver.METHOD}
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            memory_limit=memory or machine_memory() // workers,
            host=LOOPBACK,
            security=Security.temporary(),
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=100,
        ) as cluster,
    ):
        yield cluster
