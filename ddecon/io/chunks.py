"""The arrays of a store: Zarr format 3, in the one layout that ddecon writes. docs/store.md specifies it.

Chunks are written and read here, and not through the zarr package, for two reasons: a chunk of numbers goes
from the file straight into its block, and a chunk that is missing is an error instead of fill values.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from ddecon.engine.source import Source
from ddecon.errors import InputError
from ddecon.io.paths import is_local, locate

Document = dict[str, Any]
CHUNK_BYTES = 8 << 20
_TEXT_ROWS = 1 << 20


def chunk_rows(shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    """The height of a chunk. Chunks span every axis but the first."""
    most = _TEXT_ROWS if dtype.kind == "O" else CHUNK_BYTES // max(1, math.prod(shape[1:]) * dtype.itemsize)
    return max(1, min(most, shape[0] if shape else 1))


def describe(shape: Sequence[int], dtype: np.dtype[Any], dims: Sequence[str], attrs: Document) -> Document:
    """The metadata of an array of numbers, booleans or (as objects) strings."""
    codecs: list[Document] = [{"name": "bytes", "configuration": {"endian": "little"}}]
    if dtype.kind == "O":
        zstd = {"name": "zstd", "configuration": {"level": 1, "checksum": False}}
        codecs = [{"name": "vlen-utf8", "configuration": {}}, zstd]
    chunk = [chunk_rows(shape, dtype), *(max(size, 1) for size in shape[1:])][: len(shape)]
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": "string" if dtype.kind == "O" else dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": {"O": "", "f": "NaN", "b": False}.get(dtype.kind, 0),
        "codecs": [*codecs, {"name": "crc32c"}],
        "attributes": attrs,
        "dimension_names": list(dims),
    }


def write_chunk(array: str, index: int, values: NDArray[Any], height: int) -> int:
    """Write one chunk of the array at a URL, and return its checksum."""
    if values.ndim and len(values) < height:
        padding = np.full((height - len(values), *values.shape[1:]), "" if values.dtype == object else 0)
        values = np.concatenate([values, padding.astype(values.dtype)])
    if values.dtype == object:
        from numcodecs import VLenUTF8, Zstd

        data: Any = Zstd(1).encode(VLenUTF8().encode(values.reshape(-1)))
    else:
        data = _bytes(np.ascontiguousarray(values, values.dtype.newbyteorder("<")))
    checksum = int(google_crc32c.value(data))
    filesystem, folder = locate(array)
    with filesystem.open(f"{folder}/{_key(index, values.ndim)}", "wb") as file:
        file.write(memoryview(data))
        file.write(checksum.to_bytes(4, "little"))
    return checksum


def read_array(array: str, document: Document) -> NDArray[Any]:
    """All of a small array."""
    shape, chunk = document["shape"], document["chunk_grid"]["configuration"]["chunk_shape"]
    dtype = np.dtype(object if document["data_type"] == "string" else document["data_type"])
    if not math.prod(shape):
        return np.empty(shape, dtype)
    filesystem, folder = locate(array)
    parts = []
    for index in range(-(-shape[0] // chunk[0]) if shape else 1):
        key = _key(index, len(shape))
        try:
            data = filesystem.cat_file(f"{folder}/{key}")
        except FileNotFoundError:
            raise _fault(array, key, "is missing") from None
        body = _verified(array, key, data[:-4], data[-4:])
        if dtype.kind == "O":
            from numcodecs import VLenUTF8, Zstd

            parts.append(VLenUTF8().decode(Zstd().decode(body)))
        else:
            parts.append(np.frombuffer(body, dtype.newbyteorder("<")))
    return np.concatenate(parts)[: math.prod(shape)].reshape(shape)


class StoredMatrix(Source):
    """The matrix of a store that ddecon wrote."""

    def __init__(self, array: str, document: Document, checksums: str) -> None:
        self.array, self.checksums = array, bytes.fromhex(checksums)
        self.shape, self.dtype = tuple(document["shape"]), np.dtype(document["data_type"])
        self.rows = document["chunk_grid"]["configuration"]["chunk_shape"][0]

    def read(self, start: int, stop: int) -> NDArray[Any]:
        stop = min(stop, self.shape[0])
        indices = range(start // self.rows, -(-stop // self.rows))
        chunks = np.empty((len(indices), self.rows, self.shape[1]), self.dtype.newbyteorder("<"))
        filesystem, folder = locate(self.array)
        paths = [f"{folder}/{_key(index, 2)}" for index in indices]
        # An object store answers several requests in the time of one.
        local = is_local(filesystem)
        fetched = [None] * len(paths) if local else filesystem.cat_ranges(paths, None, None, on_error="return")
        for index, path, chunk, data in zip(indices, paths, chunks, fetched, strict=True):
            key, body = _key(index, 2), _bytes(chunk)
            try:
                trailer = _read_into(path, body) if data is None else _copy_into(data, body)
            except FileNotFoundError:
                raise _fault(self.array, key, "is missing") from None
            _verified(self.array, key, body, trailer)
            if trailer[::-1] != self.checksums[4 * index : 4 * index + 4]:
                raise _fault(self.array, key, "has changed since the store was written or opened")
        skipped = indices.start * self.rows
        return chunks.reshape(-1, self.shape[1])[start - skipped : stop - skipped]


def _read_into(path: str, body: NDArray[np.uint8]) -> bytes:
    with Path(path).open("rb") as file:
        file.readinto(body.data)
        return file.read(5)


def _copy_into(data: bytes | Exception, body: NDArray[np.uint8]) -> bytes:
    if isinstance(data, Exception):
        raise data
    body[: len(data)] = np.frombuffer(data, np.uint8)[: len(body)]
    return data[len(body) :]


def _verified(array: str, key: str, body: Any, trailer: bytes) -> Any:
    if trailer != int(google_crc32c.value(body)).to_bytes(4, "little"):
        raise _fault(array, key, "is damaged")
    return body


def _fault(array: str, key: str, what: str) -> InputError:
    return InputError(f"The chunk {array}/{key} {what}. Copy the store again, or write it anew.")


def _bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    return values.reshape(-1).view(np.uint8)


def _key(index: int, ndim: int) -> str:
    return f"c.{index}" + ".0" * (ndim - 1) if ndim else "c"
