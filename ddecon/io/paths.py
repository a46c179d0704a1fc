"""Local paths and fsspec URLs, opened the same way."""

import atexit
import errno
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import IO, Any

from fsspec.compression import compr
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from ddecon.engine.progress import progress
from ddecon.errors import InputError, RunError

Location = str | os.PathLike[str]

_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9](?:1AY&|\x17rE8)": "bz2", rb"\xfd7zXZ": "xz"}
#: The errors that say that a path is wrong, and not that the storage failed.
_WRONG_PATH = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
#: The names under which Zarr formats 3 and 2 keep a group's metadata.
ZARR_GROUPS = ("zarr.json", ".zgroup")


def locate(path: Location) -> tuple[Any, str]:
    """The file system that holds a path, and the absolute path within it."""
    url = os.fspath(path)
    if "://" not in url:  # fsspec would take the `::` in a file's name for a chain of protocols
        return LocalFileSystem(), make_path_posix(url).rstrip("/") or "/"
    if url.startswith("s3://"):
        # Retry through an outage of about a minute. The default gives up after seconds.
        os.environ.setdefault("AWS_MAX_ATTEMPTS", "14")
        os.environ.setdefault("AWS_RETRY_MODE", "standard")  # whose pauses start at 50 ms and stop at 20 s
    try:
        filesystem, inner = url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = 'install the s3 extra: pip install ".[s3]"' if url.startswith("s3") else error
        raise InputError(f"Cannot open {url}: {remedy}") from error
    return filesystem, inner.rstrip("/") or "/"


def resolve(path: Location) -> tuple[Any, str]:
    """Like `locate`, with the one path that all spellings and links lead to."""
    filesystem, inner = locate(path)
    return filesystem, os.path.realpath(inner) if is_local(filesystem) else inner


def url_of(filesystem: Any, inner: str) -> str:
    """The inverse of `locate`."""
    return inner if is_local(filesystem) else str(filesystem.unstrip_protocol(inner))


def is_local(filesystem: Any) -> bool:
    """Whether a file system is this machine's."""
    return isinstance(filesystem, LocalFileSystem)


def is_web(filesystem: Any) -> bool:
    """Whether a file system is a web server, which need not list its folders or serve a part of a file."""
    return "http" in filesystem.protocol


def is_folder(path: Location) -> bool:
    """Whether a path is a folder. On a web server only a Zarr store counts as one."""
    filesystem, inner = locate(path)
    if is_web(filesystem):
        return "?" not in inner and any(filesystem.exists(f"{inner}/{name}") for name in ZARR_GROUPS)
    return bool(filesystem.isdir(inner))


def is_storage_failure(error: BaseException) -> bool:
    """Whether an error comes from storage that is failing, so that the same command may work later."""
    # For any answer of a web server that is not a file, fsspec raises FileNotFoundError from the real error.
    for cause in error, error.__cause__:
        if type(cause).__module__.startswith("aiohttp"):
            return bool(getattr(cause, "status", 500) >= 500)
    if isinstance(error, OSError):
        # Libraries raise OSError with no number for a file that they cannot parse.
        return not isinstance(error, _WRONG_PATH) and error.errno not in (None, errno.EINVAL, errno.ENAMETOOLONG)
    return type(error).__module__.startswith("botocore")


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
        if is_web(filesystem):
            filesystem, inner = locate(_downloaded(inner, repr(filesystem.info(inner))))
        with filesystem.open(inner, "rb") as raw:
            start = raw.read(8)
            raw.seek(0)
            kind = next((kind for magic, kind in _COMPRESSIONS.items() if re.match(magic, start)), None)
            with _progress(raw, filesystem.size(inner)) if watched else nullcontext(raw) as source:
                yield compr[kind](source, mode="rb")
    except _DAMAGE as error:
        with filesystem.open(inner, "rb") as raw:
            line, column = _breaking_point(compr[kind](raw, mode="rb"))
        raise InputError(
            f"{path} is truncated or damaged at line {line}, column {column} ({error}). Copy it again."
        ) from error
    except OSError as error:
        raise read_error(path, error) from error


def read_error(path: Location, error: OSError) -> Exception:
    """The error to raise where reading a path failed: the storage's fault, or else the input's."""
    if is_storage_failure(error):
        reason = error.strerror or error.__cause__ or error
        return RunError(f"The storage failed while {path} was read ({reason}). Run the same command again.")
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return InputError(f"{path} does not exist.")
    return InputError(f"Cannot read {path}: {error.strerror or error}.")


@cache
def _downloaded(url: str, headers: str) -> str:
    """A temporary copy of a file on a web server. It is fetched again only if the server's headers change."""
    folder = tempfile.mkdtemp(prefix="ddecon-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    locate(url)[0].get_file(url, f"{folder}/download")
    return f"{folder}/download"


def _breaking_point(file: Any) -> tuple[int, int]:
    """The line and the column up to which a damaged file decompresses."""
    line, tabs, commas = 1, 0, 0
    with suppress(*_DAMAGE):
        while piece := file.read1(1 << 16):
            _, line_ended, last = piece.rpartition(b"\n")
            if line_ended:
                tabs = commas = 0
            line += piece.count(b"\n")
            tabs += last.count(b"\t")
            commas += last.count(b",")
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
