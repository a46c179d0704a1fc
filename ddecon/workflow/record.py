"""What run.json says of a run's inputs and software."""

import hashlib
import json
import math
import platform
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from fsspec import AbstractFileSystem

import ddecon
from ddecon.io.inputs import files_read
from ddecon.io.paths import ZARR_GROUPS, is_folder, is_local, is_web, read_error, resolve
from ddecon.workflow.redact import redacted

_LIBRARIES = ("numpy", "scipy", "pandas", "xarray", "dask", "distributed", "zarr", "numba", "formulaic")
#: Hashing a larger file would slow a run noticeably.
_LARGEST_HASHED = 32 << 20
#: What back ends say of a file that can change while its content does not. `time` is SFTP's last access.
_NO_CHANGE = re.compile(r"^(?:name|key|url|time|atime)$|access|storage_?class", re.IGNORECASE)


def describe_input(place: str) -> dict[str, Any]:
    """An input's size and fingerprint, which changes whenever the input does.

    A small file is known by its content. A large file, a store, a folder or a pattern is known by the name,
    size and time of change (or ETag) of every file in it.
    """
    try:
        return _describe(place)
    except OSError as error:
        raise read_error(place, error) from error


def is_reread(place: str) -> bool:
    """Whether an input is a store, which every pass reads again."""
    fs, path = resolve(place)
    return is_folder(place) and any(fs.exists(f"{path}/{name}") for name in ZARR_GROUPS)


def _describe(place: str) -> dict[str, Any]:
    fs, path = resolve(place)
    matches = files_read(place)
    if matches != [place]:
        files = {match: fs.info(match) for match in matches}
    elif not is_folder(place):
        files = {path: fs.info(path)}
    elif is_web(fs):
        # The server need not list a store. The root of ddecon's holds the checksum of every chunk.
        roots = [f"{path}/{name}" for name in (*ZARR_GROUPS, ".zmetadata")]
        files = {root: fs.info(root) | {"content": fs.cat_file(root)} for root in roots if fs.exists(root)}
    else:
        # The folder of an earlier run, given as an input, may hold this one's output folder.
        found = fs.find(path, detail=True)
        files = {name: info for name, info in found.items() if "/.ddecon/" not in name.removeprefix(path)}
    size = sum(info["size"] or 0 for info in files.values())
    if list(files) == [path] and 0 < size <= _LARGEST_HASHED:
        kind, content = "sha256", fs.cat_file(path)
    else:
        stamps = [(name.removeprefix(path), *_stamp(fs, info)) for name, info in sorted(files.items())]
        kind, content = "listing", repr(stamps).encode()
    fingerprint = f"{kind}:{hashlib.sha256(content).hexdigest()}"
    return {"path": place, "files": len(files), "bytes": size, "fingerprint": fingerprint}


def _stamp(fs: AbstractFileSystem, info: dict[str, Any]) -> list[object]:
    """What changes when a file is rewritten.

    Back ends name it differently, so all that they say of a file counts, as in fsspec's `ukey`. That would
    cost a request for each file, and would count the time of the last access too.
    """
    if is_local(fs):
        return [info["size"], info["mtime"]]
    return [f"{key}={value}" for key, value in sorted(info.items()) if not _NO_CHANGE.search(key)]


def work_key(record: Mapping[str, Any]) -> str:
    """What a run must share with another to take over its work."""
    inputs = {name: described["fingerprint"] for name, described in record["inputs"].items()}
    facts = [ddecon.__version__, record["command"], record["options"], record["seed"], inputs]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


def versions() -> dict[str, str]:
    """The versions of ddecon, Python and the libraries that are in use."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {"ddecon": ddecon.__version__, "python": platform.python_version(), **loaded}


def plain(value: Any) -> Any:
    """A value as strict JSON can hold it, redacted."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else redacted(str(value))
