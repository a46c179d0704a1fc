"""The right to write an output folder, held by one run at a time.

A lease is a small file that is created exclusively and renewed while its holder lives. Unlike a file lock, it
works on object storage and on cluster file systems whose locks do not reach across nodes.
"""

import json
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from typing import Any

import psutil
from fsspec import AbstractFileSystem

RENEW_SECONDS = 5.0
EXPIRE_SECONDS = 60.0


class HeldError(Exception):
    """Another run holds the lease. The message says which."""


class Lease:
    """Takes the lease at `path` when made, or raises `HeldError`."""

    def __init__(self, fs: AbstractFileSystem, path: str) -> None:
        self.fs, self.path = fs, path
        self.token = secrets.token_hex(4)
        self._me = {
            "token": self.token,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "started": _started(os.getpid()),
        }
        self._mutex = threading.Lock()
        self._released = threading.Event()
        self._take()
        threading.Thread(target=self._renew, name="ddecon-lease", daemon=True).start()

    def held(self) -> bool:
        """Whether the lease is still ours. A run that stalls for long enough can lose it to another."""
        with self._mutex:
            return self._ours()

    def release(self) -> None:
        """Give the lease up."""
        self._released.set()
        if self.held():
            self.fs.rm_file(self.path)

    def _take(self) -> None:
        while True:
            with suppress(FileExistsError):
                return self._write("xb")
            if self._ours():  # the request was sent again because its answer was lost
                return None
            with suppress(FileNotFoundError):
                self._outlast_holder()
                self.fs.rm_file(self.path)

    def _outlast_holder(self) -> None:
        """Return once the holder is known to be dead, and raise `HeldError` once it is known to be alive."""
        first: dict[str, Any] = {}
        deadline = time.time() + RENEW_SECONDS  # for a file that stays empty
        while True:
            if holder := self._read():
                first = first or holder
                deadline = holder["renewed"] + EXPIRE_SECONDS
                here = holder["host"] == self._me["host"]
                if _started(holder["pid"]) == holder["started"] if here else holder != first:
                    raise HeldError(f"process {holder['pid']} on {holder['host']}")
                if here:
                    return
            if time.time() > deadline:
                return
            time.sleep(0.2)

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            # Storage that is down is the main thread's to report.
            with suppress(Exception), self._mutex:
                if not self._released.is_set() and self._ours():
                    self._write("wb")

    def _ours(self) -> bool:
        with suppress(FileNotFoundError):
            return self._read().get("token") == self.token
        return False

    def _read(self) -> dict[str, Any]:
        """The file's fields, or none in the instant between its creation and its writing."""
        return dict(json.loads(self.fs.cat_file(self.path) or "{}"))

    def _write(self, mode: str) -> None:
        with self.fs.open(self.path, mode) as file:
            file.write(json.dumps(self._me | {"renewed": time.time()}).encode())


def _started(pid: int) -> int | None:
    """Seconds from boot to a live process's start, which tell it from a later one with the same number."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return round(float(process.create_time() - psutil.boot_time()))
    return None
