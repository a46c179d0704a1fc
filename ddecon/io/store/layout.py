"""How a store that ddecon wrote is told from any other folder. docs/store.md specifies the format."""

import hashlib
import json
import re
from typing import Any

from ddecon.errors import InputError, listed
from ddecon.io.files import INCOMPLETE, ROOT, files_in
from ddecon.io.guard import read_json
from ddecon.io.paths import Location, locate

FORMAT = 1
DIMS = ("feature", "sample")
#: A JSON mapping, such as a store's root metadata.
Document = dict[str, Any]

_ARRAY_FILE = re.compile(r"([\w-]+)/(?:zarr\.json|c(?:\.\d+)*)")
#: What file browsers leave in any folder that they show.
_LITTER = (".DS_Store", "Thumbs.db")


def read_root(path: Location) -> Document | None:
    """The root metadata of a store that has ddecon's version attribute, or `None` for any other path."""
    fs, inner = locate(path)
    root = read_json(fs, f"{inner}/{ROOT}")
    version = root.get("attributes", {}).get("ddecon_format")
    if version is None:
        if not root and fs.exists(f"{inner}/{INCOMPLETE}"):
            raise InputError(f"{path} is incomplete: its writing has not finished. Write it again.")
        return None
    if version != FORMAT:
        raise InputError(f"{path} has store format {version}, and this ddecon reads {FORMAT}. Upgrade ddecon.")
    return root


def layout_digest(root: Document) -> str:
    """A digest of every array's metadata as the root holds it, whichever version of Zarr wrote it."""
    arrays = (root.get("consolidated_metadata") or {}).get("metadata")
    return hashlib.sha256(json.dumps(arrays, sort_keys=True).encode()).hexdigest()[:32]


def is_intact(root: Document) -> bool:
    """Whether the arrays are those that ddecon wrote. A copy by another program keeps only the attributes."""
    return bool(root["attributes"].get("ddecon_layout") == layout_digest(root))


def check_only_ours(path: Location) -> str | None:
    """Refuse a folder that holds anything but a store of ddecon's, finished or not. Return a finished one's kind."""
    fs, inner = locate(path)
    files = [file.removeprefix(f"{inner}/") for file in files_in(fs, inner) if not file.endswith(_LITTER)]
    if fs.isdir(inner) and not files:
        return None
    unfinished = INCOMPLETE in files and ROOT not in files
    root = None if unfinished else read_root(path)
    if not unfinished and not (root and is_intact(root)):
        raise InputError(f"{path} exists and is not a store that ddecon wrote. Move it, or choose another path.")

    def is_ours(file: str) -> bool:
        match = _ARRAY_FILE.fullmatch(file)
        if match is None:
            return file in (ROOT, INCOMPLETE)
        return root is None or match[1] in root["consolidated_metadata"]["metadata"]

    others = sorted(file for file in files if not is_ours(file))
    if others:
        raise InputError(
            f"{path} also holds {listed(others)}, so it is not replaced. Move that, or choose another path."
        )
    return str(root["attributes"]["ddecon_kind"]) if root else None
