"""The chunks of a store's arrays, read and written through zarr-python. docs/store.md gives the layout.

Zarr reads a chunk that is missing as fill values. Here it is an error, as is one that is damaged or has changed.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from numpy.typing import NDArray
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import FsspecStore, LocalStore, MemoryStore, StorePath, WrapperStore

from ddecon.engine.source import Source
from ddecon.errors import InputError
from ddecon.io.paths import Location, is_local, locate

MATRIX = "matrix"
CHUNK_BYTES = 8 << 20
_TEXT_ROWS = 1 << 20


def zarr_store(place: Location, *, read_only: bool = True) -> Store:
    """Zarr's store for a path or URL."""
    fs, path = locate(place)
    if is_local(fs):
        return LocalStore(path, read_only=read_only)
    # Given a URL, Zarr would open a session of its own for each thread, and close none.
    return FsspecStore(AsyncFileSystemWrapper(fs, asynchronous=True), read_only, path)


def chunk_rows(shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    """The height of a chunk. Chunks span every axis but the first."""
    row_bytes = max(1, math.prod(shape[1:]) * dtype.itemsize)
    most = _TEXT_ROWS if dtype.kind == "O" else CHUNK_BYTES // row_bytes
    return max(1, min([most, *shape[:1]]))


def array_metadata(shape: Sequence[int], dtype: np.dtype[Any], dims: Sequence[str], attrs: dict[str, Any]) -> Any:
    """Zarr's metadata for an array of numbers, booleans or (as objects) strings."""
    is_text = dtype.kind == "O"
    chunks = [chunk_rows(shape, dtype), *(max(size, 1) for size in shape[1:])]
    array = zarr.create_array(
        MemoryStore(),
        shape=tuple(shape),
        dtype=str if is_text else dtype,
        chunks=tuple(chunks[: len(shape)]),
        compressors=[ZstdCodec(level=1), Crc32cCodec()] if is_text else [Crc32cCodec()],
        fill_value={"O": "", "f": np.nan, "b": False}.get(dtype.kind, 0),
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=dims,
        attributes=attrs,
        zarr_format=3,
    )
    return array.metadata


def write_rows(url: str, key: str, metadata: Any, start: int, values: NDArray[Any]) -> list[bytes]:
    """Write whole chunks of an array from row `start` on, and return the checksum of each."""
    store = _Recording(zarr_store(url, read_only=False))
    rows = slice(start, start + len(values)) if values.ndim else ...
    _array(store, key, metadata)[rows] = values
    return [checksum for _, checksum in sorted(store.checksums.items())]


def read_array(store: Store, key: str, metadata: Any) -> NDArray[Any]:
    """All of a small array, with text as objects."""
    values = np.asarray(_array(_Checking(store), key, metadata)[...])
    return values.astype(object) if values.dtype.kind in "TU" else values


class StoredMatrix(Source):
    """The matrix of a store that ddecon wrote. `checksums` has the CRC-32C of each chunk, in hex, if they are known."""

    def __init__(self, place: str | FsspecStore, metadata: Any, checksums: str = "") -> None:
        self.place, self.metadata, self.checksums = place, metadata, bytes.fromhex(checksums)
        self.shape, self.dtype, self.rows = metadata.shape, metadata.data_type.to_native_dtype(), metadata.chunks[0]
        self.is_remote = not (isinstance(place, str) and is_local(locate(place)[0]))

    def read(self, start: int, stop: int) -> NDArray[Any]:
        stop = min(stop, self.shape[0])
        store = zarr_store(self.place) if isinstance(self.place, str) else self.place
        if isinstance(store, LocalStore):
            return self._read_files(store, start, stop)
        return np.asarray(_array(_Checking(store, self.checksums), MATRIX, self.metadata)[start:stop])

    def _read_files(self, store: LocalStore, start: int, stop: int) -> NDArray[Any]:
        """Read each chunk's file straight into the block, without the two copies that zarr-python makes.

        `python -m benchmarks.store` measures what that gains in a whole fit.
        """
        indices = range(start // self.rows, math.ceil(stop / self.rows))
        chunks = np.empty((len(indices), self.rows, self.shape[1]), self.dtype.newbyteorder("<"))
        for index, chunk in zip(indices, chunks, strict=True):
            key, body = f"{MATRIX}/{self.metadata.encode_chunk_key((index, 0))}", chunk.reshape(-1).view(np.uint8)
            try:
                with Path(store.root, key).open("rb") as file:
                    file.readinto(body.data)
                    _verify(store, key, body, file.read(5), self.checksums)
            except FileNotFoundError:
                raise _fault(store, key, "is missing") from None
        skipped = indices.start * self.rows
        return chunks.reshape(-1, self.shape[1])[start - skipped : stop - skipped]


class _Checking(WrapperStore[Store]):
    """A store that raises for a chunk that is missing or damaged, or that lacks its expected checksum."""

    def __init__(self, store: Store, checksums: bytes = b"") -> None:
        super().__init__(store)
        self.inner, self.checksums = store, checksums

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer:
        chunk = await super().get(key, prototype, byte_range)
        if chunk is None:
            raise _fault(self.inner, key, "is missing")
        data = chunk.as_numpy_array()
        _verify(self.inner, key, data[:-4], data[-4:].tobytes(), self.checksums)
        return chunk


class _Recording(WrapperStore[Store]):
    """A store that keeps the checksum of each chunk that is written, by the chunk's number."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.checksums: dict[int, bytes] = {}

    async def set(self, key: str, value: Buffer) -> None:
        await super().set(key, value)
        self.checksums[_number(key)] = value[-4:].to_bytes()[::-1]


def _array(store: Store, key: str, metadata: Any) -> "zarr.Array[Any]":
    # Chunks that hold only the fill value are written too, so that an absent chunk is always a lost one.
    return zarr.Array(zarr.AsyncArray(metadata, StorePath(store, key), {"write_empty_chunks": True}))


def _number(key: str) -> int:
    """Which chunk of its array a key such as `matrix/c.7.0` names. An array with no axes has only `c`."""
    _, *indices = key.rpartition("/")[2].split(".")
    return int(indices[0]) if indices else 0


def _verify(store: Store, key: str, body: NDArray[Any], trailer: bytes, checksums: bytes) -> None:
    """A chunk ends with the CRC-32C of its body, little-endian."""
    if trailer != int(google_crc32c.value(body)).to_bytes(4, "little"):
        raise _fault(store, key, "is damaged")
    at = 4 * _number(key)
    if checksums and trailer[::-1] != checksums[at : at + 4]:
        raise _fault(store, key, "has changed since the store was written or opened")


def _fault(store: Store, key: str, what: str) -> InputError:
    folder = getattr(store, "root", None) or getattr(store, "path", store)
    return InputError(f"The chunk {folder}/{key} {what}. Copy the store again, or write it anew.")
