"""Worker processes on this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster
from distributed.security import Security

from ddecon.cluster import forkserver
from ddecon.engine.resources import BASELINE, machine_memory
from ddecon.errors import InputError, RunError

LOOPBACK = "127.0.0.1"


def scheduler_options(dashboard: bool) -> dict[str, Any]:
    """A scheduler's HTTP server cannot be turned off, but it can be kept on loopback."""
    return {"dashboard": dashboard, "dashboard_address": f"{LOOPBACK}:{8787 if dashboard else 0}"}


def check_local_workers(workers: int) -> None:
    """Refuse more workers than this machine could start."""
    most = machine_memory() // BASELINE
    if workers > most:
        raise InputError(f"This machine has the memory for {most} workers at most, and {workers} were asked for.")


@contextmanager
def local_client(workers: int, threads: int, memory: int, *, dashboard: bool = False) -> Iterator[Client]:
    """Workers that listen on loopback only, and obey only those who hold this process's temporary keys."""
    forkserver.warm_up()
    forked = forkserver.METHOD == "forkserver"
    settings = {
        "distributed.worker.multiprocessing-method": forkserver.METHOD,
        # With a fork server these would reach only the driver, whose own BLAS should keep its threads.
        "distributed.nanny.pre-spawn-environ": {} if forked else forkserver.WORKER_ENVIRONMENT,
        "distributed.worker.http.routes": [],
    }
    with dask.config.set(settings):
        try:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=threads,
                memory_limit=memory,
                host=LOOPBACK,
                security=Security.temporary(),
                scheduler_kwargs=scheduler_options(dashboard),
                silence_logs=False,
            )
        except RuntimeError as error:
            raise RunError(
                f"The workers did not start ({error.__cause__ or error}). Run the same command again."
            ) from error
        with cluster, Client(cluster, direct_to_workers=True) as client:
            yield client
