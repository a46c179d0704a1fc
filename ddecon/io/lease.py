"""The right to write an output folder, held by one run at a time.

Each run that wants the folder writes a small file of its own, and then lists the others. It holds the lease if
there are none, and rewrites its file every few seconds for as long as it lives. This needs neither file locks,
which often do not reach across nodes, nor conditional writes, which some S3 servers ignore, nor equal clocks.
"""

import json
import os
import random
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from fsspec import AbstractFileSystem

from ddecon.io.files import names_in

RENEW_SECONDS = 5.0
#: A lease is taken from a holder that is watched for this long without a renewal.
EXPIRE_SECONDS = 60.0
#: The share of that time for a lease that, by its holder's clock, had expired before the watch began.
_SHORT_WATCH = 0.25
_POLL_SECONDS = 0.1


class HeldError(Exception):
    """Another run holds the lease. The message says which."""


class Lease:
    """Takes the lease of a folder when made, or raises `HeldError`."""

    def __init__(self, fs: AbstractFileSystem, folder: str) -> None:
        self.fs, self.folder = fs, folder
        self.token = secrets.token_hex(4)
        self._path = f"{folder}/lease-{self.token}"
        self._me = {
            "host": socket.gethostname(),
            "pids": _pid_namespace(),
            "pid": os.getpid(),
            "started": _started(os.getpid()),
        }
        self._mutex = threading.Lock()
        self._released = threading.Event()
        try:
            self._take()
        except BaseException:
            with suppress(Exception):
                self.release()
            raise
        threading.Thread(target=self._renew, name="ddecon-lease", daemon=True).start()

    def held(self) -> bool:
        """Whether the lease is still ours. A run that stalls for long enough can lose it to another."""
        for path in self._others():
            with suppress(FileNotFoundError):
                if _holds(self._read(path)):
                    return False
        return bool(self.fs.exists(self._path))

    def release(self) -> None:
        """Give the lease up."""
        self._released.set()
        with self._mutex, suppress(FileNotFoundError):
            self.fs.rm_file(self._path)

    def _take(self) -> None:
        while True:
            for path in self._others():
                with suppress(FileNotFoundError):
                    self._wait_until_dead(path)
                    self.fs.rm_file(path)
            self._write(held=False)
            if not self._others():
                self._write(held=True)
                return
            # Several runs asked at once. Each withdraws, and asks again after a pause of its own.
            self.fs.rm_file(self._path)
            time.sleep(random.SystemRandom().uniform(0, _POLL_SECONDS))

    def _wait_until_dead(self, path: str) -> None:
        """Return once another run is known to be dead. Raise `HeldError` once it is known to hold the lease."""
        start = time.monotonic()
        first = other = self._read(path)
        looks_expired = time.time() - first.get("renewed", 0) > EXPIRE_SECONDS
        watch = EXPIRE_SECONDS * (_SHORT_WATCH if looks_expired else 1)
        while time.monotonic() - start < watch:
            visible = (other.get("host"), other.get("pids")) == (self._me["host"], self._me["pids"])
            if visible and _started(other["pid"]) != other["started"]:
                return
            if _holds(other) and (visible or other != first):
                raise HeldError(f"process {other['pid']} on {other['host']}")
            time.sleep(_POLL_SECONDS)
            other = self._read(path)

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            # Storage that is down is the main thread's to report.
            with suppress(Exception), self._mutex:
                if not self._released.is_set() and self.fs.exists(self._path):
                    self._write(held=True)

    def _others(self) -> list[str]:
        paths = (f"{self.folder}/{name}" for name in names_in(self.fs, self.folder) if name.startswith("lease"))
        return [path for path in paths if path != self._path]

    def _read(self, path: str) -> dict[str, Any]:
        """A lease's fields, or none while it is being written."""
        try:
            return dict(json.loads(self.fs.cat_file(path)))
        except ValueError:
            return {}

    def _write(self, *, held: bool) -> None:
        self.fs.pipe_file(self._path, json.dumps(self._me | {"held": held, "renewed": time.time()}).encode())


def _holds(lease: dict[str, Any]) -> bool:
    """Whether a lease's writer holds the folder, and is not only asking for it."""
    return bool(lease and lease.get("held", True))


def _pid_namespace() -> str:
    """What two processes share if a process number means the same to both. Containers can share a host name."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        return ""


def _started(pid: int) -> int | None:
    """Seconds from boot to a live process's start, which tell it from a later one with the same number."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return round(float(process.create_time() - psutil.boot_time()))
    return None
