"""What run.json says of a run's inputs and software."""

import hashlib
import json
import math
import platform
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

import ddecon
from ddecon.errors import InputError
from ddecon.io.output import RECORD, resolve
from ddecon.workflow.redact import redacted

_LIBRARIES = ("numpy", "scipy", "pandas", "xarray", "dask", "distributed", "zarr", "numba", "formulaic")
#: Hashing a larger file would slow a run noticeably.
_LARGEST_HASHED = 32 << 20


def describe_input(place: str) -> dict[str, Any]:
    """An input's size and fingerprint, which changes whenever the input does.

    A small file is known by its content. A large file or a store is known by the name, size and time of
    change (or ETag) of every file in it.
    """
    try:
        return _describe(place)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{place} does not exist.") from None
    except PermissionError as error:
        raise InputError(f"Cannot read {place}: {error.strerror or error}.") from error


def is_reread(place: str) -> bool:
    """Whether an input is a store, which every pass reads again, and not a file or a run's folder."""
    fs, path = resolve(place)
    return bool(fs.isdir(path) and not fs.exists(f"{path}/{RECORD}"))


def _describe(place: str) -> dict[str, Any]:
    fs, path = resolve(place)
    info = fs.info(path)
    files = fs.find(path, detail=True) if info["type"] == "directory" else {path: info}
    # The folder of an earlier run, given as an input, may hold this one's output folder.
    files = {name: file for name, file in files.items() if "/.ddecon/" not in name.removeprefix(path)}
    size = sum(file["size"] or 0 for file in files.values())
    if info["type"] == "file" and 0 < size <= _LARGEST_HASHED:
        kind, content = "sha256", fs.cat_file(path)
    else:
        stamps = [
            (name.removeprefix(path), file["size"], file.get("ETag") or file.get("mtime"))
            for name, file in sorted(files.items())
        ]
        kind, content = "listing", repr(stamps).encode()
    fingerprint = f"{kind}:{hashlib.sha256(content).hexdigest()}"
    return {"path": place, "files": len(files), "bytes": size, "fingerprint": fingerprint}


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
