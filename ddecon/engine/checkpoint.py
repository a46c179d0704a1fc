"""Finished work kept on disk, so that a run that was cut short resumes.

A folder of checkpoints belongs to one input, one set of options and one seed. Within it, a result is known by
its label, by how many results of that label came before it, and by a digest of what it was computed from.
A checkpoint that does not match, or does not load, is ignored: the work is simply done again.
"""

import dataclasses
import io
import logging
import pickle
import re
import time
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

import dask
from dask.sizeof import sizeof
from dask.tokenize import tokenize

from ddecon.engine.context import current, setting

log = logging.getLogger(__name__)
T = TypeVar("T")

_MAGIC = b"ddecon checkpoint 1\n"
#: What saving is assumed to cost. The latencies are in seconds.
_BYTES_PER_SECOND, _DISK_LATENCY, _NETWORK_LATENCY = 500e6, 0.001, 0.05
#: A result is saved if computing it took this many times as long as saving will, or else this many seconds.
_PAYBACK, _ALWAYS_SECONDS = 20, 10.0
#: An unfinished pass is saved no more often than this.
_DRAFT_SECONDS = 5.0


@dataclasses.dataclass
class Checkpoints:
    """A folder of checkpoints on an fsspec file system."""

    fs: Any
    folder: str
    local: bool
    files: set[str]
    """The names that it holds."""
    reused: Counter[str]
    """How many results of each label this run did not have to compute."""
    scope: str = ""
    """The name of the result that is being computed, which those within it start with."""
    calls: Counter[str] = dataclasses.field(default_factory=Counter)


_checkpoints: ContextVar[Checkpoints | None] = ContextVar("ddecon checkpoints", default=None)


def checkpointing(checkpoints: Checkpoints | None) -> AbstractContextManager[object]:
    """Keep finished work in a folder, or nowhere, until the block ends."""
    return setting(_checkpoints, checkpoints)


def remembered(label: str, compute: Callable[[], T], *depends: Any) -> T:
    """The result of `compute()`, from a checkpoint where an earlier run left one.

    `compute` must have no other effect. `depends` is whatever sets this call apart beyond the run's input and
    options. A result made of arrays, built-in values, and ddecon's dataclasses and named tuples can be kept.
    """
    checkpoint = Checkpoint(label, depends)
    if checkpoint.store is None:
        return compute()
    value: T | None = checkpoint.load()
    if value is not None:
        checkpoint.store.reused[label] += 1
        return value
    with checkpointing(dataclasses.replace(checkpoint.store, scope=checkpoint.stem, calls=Counter())):
        result = compute()
    checkpoint.offer(result)
    return result


class Checkpoint:
    """The place for one result, or with `draft` for the finished part of one."""

    def __init__(self, label: str, depends: Any, *, draft: bool = False) -> None:
        self.store = store = None if current().nested else _checkpoints.get()
        self._depends, self._draft, self._since = depends, draft, time.perf_counter()
        if store is not None:
            name = re.sub(r"\W", "_", label)
            store.calls[name] += 1
            self.stem = f"{store.scope}{name}-{store.calls[name]}."

    def load(self) -> Any:
        """What an earlier run saved here, or `None`."""
        store = self.store
        # The digest is computed only where some file could match.
        if store is None or not any(file.startswith(self.stem) for file in store.files):
            return None
        with suppress(Exception):
            if self._name in store.files:
                return _unpacked(store.fs.cat_file(f"{store.folder}/{self._name}"))
        return None

    def offer(self, value: Any) -> None:
        """Save a value if it cost enough, and drop the checkpoints of its parts."""
        if self.store is None or not self._worth_saving(value, self.store):
            return
        store, spare = self.store, f"{self.store.folder}/writing"
        try:
            path, data = f"{store.folder}/{self._name}", _packed(value)
            if store.local:
                store.fs.makedirs(store.folder, exist_ok=True)
                store.fs.pipe_file(spare, data)
                store.fs.mv(spare, path)
            else:
                store.fs.pipe_file(path, data)
            for part in [file for file in store.files if file.startswith(self.stem) and file != self._name]:
                store.files.remove(part)
                store.fs.rm_file(f"{store.folder}/{part}")
            store.files.add(self._name)
        except Exception as error:
            log.info(f"Going on without a checkpoint ({getattr(error, 'strerror', None) or error}).")
            with suppress(Exception):
                store.fs.rm_file(spare)
        self._since = time.perf_counter()

    def _worth_saving(self, value: Any, store: Checkpoints) -> bool:
        seconds = time.perf_counter() - self._since
        if dask.config.get("ddecon.checkpoint-all", False) or (seconds > _ALWAYS_SECONDS and not self._draft):
            return True
        latency = _DISK_LATENCY if store.local else _NETWORK_LATENCY
        least = _DRAFT_SECONDS if self._draft else _PAYBACK * latency
        if seconds < least:
            return False
        seconds_to_save = latency + sizeof(value) / _BYTES_PER_SECOND
        return bool(seconds > _PAYBACK * seconds_to_save)

    @cached_property
    def _name(self) -> str:
        return self.stem + tokenize(self._depends)


class _Loader(pickle.Unpickler):
    """Builds data and nothing else, since others may be able to write to a shared output folder."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package == "numpy" and name in ("_frombuffer", "_reconstruct", "dtype", "ndarray", "scalar"):
            return super().find_class(module, name)
        if package == "ddecon" and name.isidentifier():
            found = super().find_class(module, name)
            record = dataclasses.is_dataclass(found) or hasattr(found, "_fields")
            if isinstance(found, type) and record and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not data")


def _packed(value: Any) -> bytes:
    body = pickle.dumps(value, protocol=5)
    return _MAGIC + zlib.crc32(body).to_bytes(4, "little") + body


def _unpacked(data: bytes) -> Any:
    file = io.BytesIO(data)
    header = file.read(len(_MAGIC) + 4)
    intact = header == _MAGIC + zlib.crc32(memoryview(data)[len(header) :]).to_bytes(4, "little")
    return _Loader(file).load() if intact else None
