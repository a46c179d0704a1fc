"""Which Dask scheduler runs the graphs: a `distributed.Client`, or one in this process."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dask
from dask import threaded
from dask.base import get_scheduler
from dask.local import get_sync
from dask.system import CPU_COUNT

from ddecon.engine.context import current

if TYPE_CHECKING:
    from distributed import Client


def active_client() -> "Client | None":
    """The client that graphs go to now, or `None`. This starts nothing."""
    configured = dask.config.get("scheduler", None)
    if current().nested or configured is None or "distributed" not in sys.modules:
        return None
    from distributed import Client

    if isinstance(configured, Client):
        return configured
    try:
        client: Client = Client.current()
    except ValueError:
        return None
    return client if get_scheduler() == client.get else None


def started_client() -> "Client | None":
    """Like `active_client`, after starting the cluster that was asked for. Call it only to submit work."""
    context = current()
    if context.cluster and not context.nested:
        context.cluster.start()
    return active_client()


def local_scheduler() -> Callable[..., Any]:
    """The function that runs a graph where there is no client."""
    if current().nested:
        return get_sync
    # Asking Dask when nothing is configured would import `distributed` for no gain.
    if dask.config.get("scheduler", None) is None:
        return threaded.get
    scheduler: Callable[..., Any] = get_scheduler()
    return scheduler


def local_threads() -> int:
    """How many tasks the in-process scheduler runs at once."""
    if current().nested:
        return 1
    return int(dask.config.get("num_workers", None) or CPU_COUNT)
