"""From the compute options to an active Dask client."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed import Client

from ddecon.cluster.local import local_cluster
from ddecon.cluster.sizes import parse_memory


@contextmanager
def connect(
    workers: int | None, memory: str | None, scheduler: str | None, profile: str | None
) -> Iterator[Client]:
    """Start or reach a cluster, and make it the one that graphs go to."""
    with ExitStack() as stack:
        limit = parse_memory(memory) if memory else None
        cluster = scheduler or stack.enter_context(local_cluster(workers or 1, 1, limit))
        yield stack.enter_context(Client(cluster))
