"""Workers as Slurm or PBS jobs, through dask-jobqueue."""

import shlex
import shutil
import socket
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client
from distributed.core import Status
from distributed.security import Security

from ddecon.cluster.forkserver import WORKER_ENVIRONMENT
from ddecon.cluster.jobs import Jobs
from ddecon.cluster.keys import CERTIFICATE, KEY, read_keys, write_keys
from ddecon.cluster.local import LOOPBACK, scheduler_options
from ddecon.cluster.profiles import Queue
from ddecon.cluster.tls import PRELOADS
from ddecon.engine.remote import await_workers
from ddecon.errors import InputError, RunError


@contextmanager
def queue_client(profile: Queue) -> Iterator[Client]:
    """A scheduler in this process, and a job for each worker. Leaving cancels jobs and deletes the keys."""
    launcher = _launcher(profile.kind)
    home = Path(profile.keys).expanduser().absolute()
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="keys-", dir=home, ignore_cleanup_errors=True) as name:
        keys = Path(name)
        write_keys(keys, Security.temporary())
        try:
            cluster = launcher(job_cls=_job_class(launcher.job_cls, keys), **_options(profile, keys))
        except RuntimeError as error:
            raise InputError(f"Cannot start a scheduler: {error.__cause__ or error}") from error
        with cluster, Client(cluster, direct_to_workers=True) as client:
            jobs = Jobs(cluster, profile)
            try:
                cluster.sync(jobs.submit)
            except RuntimeError as error:
                reason = " ".join(str(error).rpartition("stderr:")[2].split())
                raise RunError(f"The queue refused a job: {reason}") from error
            await_workers(client, jobs.check)
            yield client


def _launcher(kind: str) -> Any:
    try:
        from dask_jobqueue.pbs import PBSCluster
        from dask_jobqueue.slurm import SLURMCluster
    except ImportError as error:
        raise InputError('Job queues need the hpc extra: pip install ".[hpc]"') from error
    launcher: Any = {"slurm": SLURMCluster, "pbs": PBSCluster}[kind]
    submit = launcher.job_cls.submit_command
    if not shutil.which(submit):
        raise InputError(f"There is no {submit} here. Run ddecon on a node from which jobs can be submitted.")
    return launcher


def _job_class(base: Any, folder: Path) -> type:
    class Job(base):  # type: ignore[misc]
        def __init__(self, *arguments: Any, security: Security, job_script_prologue: list[str], **options: Any) -> None:
            # The job leaves this file as it ends, which shows sooner than the queue can be asked.
            self.mark = folder / f"ended.{uuid.uuid4().hex}"
            leave_mark = f"touch {shlex.quote(str(self.mark))} 2>/dev/null"
            prologue = [f"trap {shlex.quote(leave_mark)} EXIT", *job_script_prologue]
            # It would paste the keys' paths into the script unquoted, so `_options` names them instead.
            super().__init__(*arguments, job_script_prologue=prologue, **options)

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # which the cluster asserts as it closes

    return Job


def _options(profile: Queue, keys: Path) -> dict[str, Any]:
    interface = profile.interface or dask.config.get(f"jobqueue.{profile.kind}.interface", None)
    listen = {"interface": interface} if interface else {"host": socket.gethostname()}
    arguments = [
        f"--tls-ca-file={keys / CERTIFICATE}",
        f"--tls-cert={keys / CERTIFICATE}",
        f"--tls-key={keys / KEY}",
        f"--dashboard-address={LOOPBACK}:0",
        "--no-dashboard",
        *(f"{option}={module}" for setting, option in PRELOADS.items() for module in dask.config.get(setting)),
    ]
    environment = WORKER_ENVIRONMENT | {"DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]"}
    return {
        "job_name": "ddecon",
        "cores": profile.threads,
        "processes": 1,
        "memory": profile.memory,
        "walltime": profile.walltime,
        "queue": profile.queue,
        "account": profile.account,
        "interface": interface,
        "log_directory": profile.logs,
        "job_extra_directives": profile.directives,
        "job_script_prologue": [
            *profile.setup,
            *(f"export {name}={shlex.quote(value)}" for name, value in environment.items()),
        ],
        "python": shlex.quote(sys.executable),
        "security": read_keys(keys),
        "worker_extra_args": list(map(shlex.quote, arguments)),
        "scheduler_options": listen | scheduler_options(profile.dashboard),
    }
