"""Local paths and fsspec URLs, opened the same way."""

import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from fsspec.compression import compr
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from ddecon.errors import InputError

Location = str | os.PathLike[str]

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ": "xz"}


def locate(path: Location) -> tuple[Any, str]:
    """The file system that holds a path, and the absolute path within it."""
    url = os.fspath(path)
    try:
        filesystem, inner = url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = 'install the s3 extra: pip install ".[s3]"' if url.startswith("s3") else error
        raise InputError(f"Cannot open {url}: {remedy}") from error
    return filesystem, inner.rstrip("/") or "/"


def is_local(filesystem: Any) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def absolute(path: Location) -> str:
    """A form of the path that means the same to a worker in another working directory."""
    filesystem, inner = locate(path)
    return inner if is_local(filesystem) else os.fspath(path).rstrip("/")


@contextmanager
def open_binary(path: Location) -> Iterator[IO[bytes]]:
    """Open a file for reading, decompressed. A missing, cut or corrupt file raises InputError."""
    filesystem, inner = locate(path)
    try:
        with filesystem.open(inner, "rb") as raw:
            start = raw.read(8)
            raw.seek(0)
            kind = next((kind for magic, kind in _COMPRESSIONS.items() if start.startswith(magic)), None)
            with compr[kind](raw, mode="rb") as file:
                yield file
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def signature(path: Location) -> bytes:
    """The first bytes of a file's content, which tell its format."""
    with open_binary(path) as file:
        return file.read(8)
