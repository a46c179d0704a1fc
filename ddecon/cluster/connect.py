"""From the compute options to an active Dask client that has at least one worker."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask
from distributed import Client
from distributed.security import Security
from distributed.versions import VersionMismatchWarning

from ddecon.cluster import tls
from ddecon.cluster.forkserver import warm_up
from ddecon.cluster.keys import read_keys
from ddecon.cluster.local import LOOPBACK, check_local_workers, local_client
from ddecon.cluster.sizes import parse_wait
from ddecon.engine.context import PlannedCluster, stage, using
from ddecon.engine.remote import await_workers
from ddecon.engine.resources import machine_memory
from ddecon.errors import InputError, RunError

log = logging.getLogger(__name__)

#: Tasks are pickled, so these must match, Python to its minor version. A difference in the others is a note.
_ESSENTIAL = ("ddecon", "python", "dask", "distributed")
_NUMERICAL = ("numpy", "scipy", "numba", "pandas")


@contextmanager
def started(name: str | None, workers: int | None, memory: int | None, wait: str | None) -> Iterator[None]:
    """Provide the cluster of a profile or, without one, single-threaded workers on this machine.

    It starts when the first graph needs it, so bad input and a long ingest never hold an allocation.
    """
    if name is None:
        count, seconds, dashboard = workers or 1, parse_wait(wait or "1m"), False
        threads, memory = 1, memory or machine_memory() // count
        check_local_workers(count)
        launcher: partial[Any] = partial(local_client, count, threads, memory)
    else:
        from ddecon.cluster.profiles import load_profile

        profile = load_profile(name, workers=workers, memory=memory, wait=wait)
        count, seconds, dashboard = profile.workers, profile.wait, getattr(profile, "dashboard", False)
        threads, memory = profile.threads, profile.memory
        launcher = _launcher(profile)

    @cache
    def launch() -> None:
        with stage("start workers"):
            client = stack.enter_context(launcher())
            if launcher.func is not local_client:
                check_versions(client)
        if dashboard:
            log.info(f"The dashboard is at http://{LOOPBACK}:{client.scheduler_info()['services']['dashboard']}.")

    planned = PlannedCluster(count, threads, memory, launch)
    with _settings(seconds, dashboard), ExitStack() as stack, using(cluster=planned):
        yield


@contextmanager
def reached(address: str, keys: str | None, wait: str | None) -> Iterator[Client]:
    """Use a scheduler that is running."""
    security = read_keys(Path(keys).expanduser()) if keys else Security()
    if "://" not in address:
        address = f"{'tls' if keys else 'tcp'}://{address}"
    if address.startswith("tls://") and not security.get_tls_config_for_role("client")["cert"]:
        raise InputError(f"The scheduler at {address} asks for keys. Give their folder with --keys.")
    if keys and not address.startswith("tls://"):
        raise InputError(f"With --keys the scheduler's address starts with tls://, and {address} does not.")
    seconds = parse_wait(wait or "1m")
    # A wrong address should show soon, but a scheduler that starts along with the run needs the whole wait.
    connect_seconds = max(seconds, 5) if wait else 15
    with _settings(seconds):
        try:
            # As the default, a client that failed to connect would stay so, and take later graphs.
            client = Client(address, security=security, timeout=connect_seconds, set_as_default=False)
        except ValueError as error:
            raise InputError(f"Cannot read the address {address!r}. Write it like tls://HOST:8786.") from error
        except OSError as error:
            raise RunError(
                f"Cannot reach a scheduler at {address} ({error.__cause__ or error}). Check the address, and "
                "that the keys are the scheduler's."
            ) from error
        with client, client.as_current():
            with stage("start workers"):
                await_workers(client)
                check_versions(client)
            yield client


def check_versions(client: Client) -> None:
    """Name each package that differs between this process and a worker."""
    found: Any = client.get_versions(packages=["ddecon", *_NUMERICAL])
    ours = found["client"]["packages"]
    for theirs in (worker["packages"] for worker in found["workers"].values()):
        differences = {
            name: f"{name} is {ours.get(name)} here and {theirs.get(name) or 'missing'} on a worker"
            for name in _ESSENTIAL + _NUMERICAL
            if _release(name, ours) != _release(name, theirs)
        }
        if differences.keys() & set(_ESSENTIAL):
            raise RunError(f"Versions differ: {'; '.join(differences.values())}. Install the same everywhere.")
        for difference in differences.values():
            log.warning(f"{difference}.")


def _release(name: str, versions: dict[str, str | None]) -> list[str]:
    return str(versions.get(name)).split(".")[: 2 if name == "python" else None]


def _launcher(profile: Any) -> partial[Any]:
    if profile.kind == "local":
        check_local_workers(profile.workers)
        warm_up()
        return partial(local_client, profile.workers, profile.threads, profile.memory, dashboard=profile.dashboard)
    if profile.kind == "kubernetes":
        from ddecon.cluster.kubernetes import kubernetes_client

        return partial(kubernetes_client, profile)
    from ddecon.cluster.queue import queue_client

    return partial(queue_client, profile)


@contextmanager
def _settings(wait: float, dashboard: bool = False) -> Iterator[None]:
    """Dask as a command wants it: failures come as one message, and HTTP serves nothing to other users."""
    tls.dask_setup()
    settings: dict[str, Any] = {"ddecon.wait": wait}
    settings |= {key: [*dask.config.get(key), tls.__name__] for key in tls.PRELOADS}
    if not dashboard:
        settings["distributed.scheduler.http.routes"] = []
    levels = {logger: logger.level for logger in map(logging.getLogger, ("distributed", "tornado", "asyncio"))}
    with dask.config.set(settings), warnings.catch_warnings():
        warnings.simplefilter("ignore", VersionMismatchWarning)
        warnings.filterwarnings("ignore", "Sending large graph")
        for logger in levels:
            logger.setLevel(logging.CRITICAL + 1)
        try:
            yield
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)
