"""Local paths and fsspec URLs, opened the same way."""

import gzip
import io
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any

from fsspec.compression import compr
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from ddecon.engine.progress import progress
from ddecon.errors import InputError

Location = str | os.PathLike[str]

_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ": "xz"}


def locate(path: Location) -> tuple[Any, str]:
    """The file system that holds a path, and the absolute path within it."""
    url = os.fspath(path)
    if url.startswith("s3://"):
        # Ride out an outage of about a minute. The default gives up after seconds.
        os.environ.setdefault("AWS_MAX_ATTEMPTS", "14")
        os.environ.setdefault("AWS_RETRY_MODE", "standard")  # whose pauses start at 50 ms and stop at 20 s
    try:
        filesystem, inner = url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = 'install the s3 extra: pip install ".[s3]"' if url.startswith("s3") else error
        raise InputError(f"Cannot open {url}: {remedy}") from error
    return filesystem, inner.rstrip("/") or "/"


def is_local(filesystem: Any) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def make_folder(filesystem: Any, inner: str) -> None:
    """Make a folder, except in an object store: it needs none, and would create a mistyped bucket."""
    if not filesystem.async_impl:
        filesystem.makedirs(inner or "/", exist_ok=True)


def absolute(path: Location) -> str:
    """A form of the path that means the same to a worker in another working directory."""
    filesystem, inner = locate(path)
    return inner if is_local(filesystem) else os.fspath(path).rstrip("/")


@contextmanager
def open_binary(path: Location, *, watched: bool = False) -> Iterator[IO[bytes]]:
    """Open a file for reading, decompressed. A missing, cut or corrupt file raises InputError.

    With `watched`, the reading shows as progress.
    """
    filesystem, inner = locate(path)
    try:
        with filesystem.open(inner, "rb") as raw:
            start = raw.read(8)
            raw.seek(0)
            kind = next((kind for magic, kind in _COMPRESSIONS.items() if start.startswith(magic)), None)
            with _progress(raw, filesystem.size(inner)) if watched else nullcontext(raw) as source:
                yield compr[kind](source, mode="rb")
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except _DAMAGE as error:
        with filesystem.open(inner, "rb") as raw:
            line, column = _breaking_point(compr[kind](raw, mode="rb"))
        raise InputError(
            f"{path} is truncated or damaged at line {line}, column {column} ({error}). Copy it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _breaking_point(file: Any) -> tuple[int, int]:
    """The line and the column up to which a damaged file decompresses."""
    line, tabs, commas = 1, 0, 0
    with suppress(*_DAMAGE):
        while piece := file.read1(1 << 16):
            _, ended, last = piece.rpartition(b"\n")
            tabs, commas = (0, 0) if ended else (tabs, commas)
            line, tabs, commas = (line + piece.count(b"\n"), tabs + last.count(b"\t"), commas + last.count(b","))
    return line, (tabs or commas) + 1


@contextmanager
def _progress(raw: IO[bytes], size: int) -> Iterator[IO[bytes]]:
    """The same file, taking a step of progress for each megabyte read."""

    class Watched(io.RawIOBase):
        done = 0
        readable = seekable = staticmethod(lambda: True)

        def seek(self, offset: int, whence: int = 0) -> int:
            return raw.seek(offset, whence)

        def readinto(self, buffer: Any) -> int:
            count: int = raw.readinto(buffer)  # type: ignore[attr-defined]
            while self.done < raw.tell() // 10**6:
                self.done += 1
                advance()
            return count

    with progress("megabytes read", size // 10**6) as advance:
        yield io.BufferedReader(Watched(), 1 << 16)


def signature(path: Location) -> bytes:
    """The first bytes of a file's content, which tell its format."""
    with open_binary(path) as file:
        return file.read(8)
