"""What an output may not replace: an input of its run, another result, or anything that ddecon did not write."""

import json
import os
import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from fsspec import AbstractFileSystem

from ddecon.errors import InputError
from ddecon.io.paths import ZARR_GROUPS, Location, open_binary, resolve

#: What a run reads. Only the paths and URLs among them count.
Inputs = Iterable[object]

#: The record of a finished run, which lists its outputs.
RECORD = "run.json"
RECORD_FORMAT = {"format": "ddecon-run", "format_version": 1}
#: A chunk lies four folders below the folder of a run with steps.
_DEEPEST = 4
_RECOGNISED_BYTES = 1 << 20


def input_paths(inputs: Inputs) -> list[str]:
    """The resolved path of each input that is a path or URL."""
    return [resolve(item)[1] for item in inputs if isinstance(item, str | os.PathLike)]


def is_within(path: str, folder: str) -> bool:
    """Whether a resolved path is the folder or lies below it."""
    return f"{path}/".startswith(f"{folder}/")


def check_place(path: Location, inputs: Inputs) -> None:
    """Refuse an output that would replace an input, or change a store or a finished run."""
    target = resolve(path)[1]
    if any(is_within(source, target) for source in input_paths(inputs)):
        raise InputError(f"{path} is, or holds, an input of this command. Choose another path for the output.")
    check_parents(path)


def check_parents(path: Location) -> None:
    """Refuse a path inside a store, or among the outputs of a finished run."""
    fs, target = resolve(path)
    folder = target
    for _ in range(_DEEPEST):
        folder = posixpath.dirname(folder)
        if folder in ("", "/"):
            return
        # The rights to a bucket often end at a prefix.
        with suppress(PermissionError):
            if any(fs.exists(f"{folder}/{name}") for name in ZARR_GROUPS):
                raise InputError(f"{path} lies inside the store {folder}. Choose another path.")
            record = read_record(fs, folder)
            if any(is_within(target, f"{folder}/{name}") for name in record.get("outputs", [])):
                raise InputError(f"{path} is among the results in {folder}, and is not replaced. Choose another path.")
            if record and target == f"{folder}/{RECORD}":
                raise InputError(f"{path} is the record of a run, and is not replaced. Choose another path.")


def check_file(path: Location, overwrite: bool, recognise: Callable[[str], bool]) -> None:
    """Refuse to write a file over a folder, over one that ddecon did not write, or without `overwrite`."""
    fs, target = resolve(path)
    if not fs.exists(target):
        return
    if not fs.isfile(target):
        raise InputError(f"{path} is a folder or a device. Give the name of the file to write.")
    if not overwrite:
        raise InputError(f"{path} exists. Replace it with --overwrite (overwrite=True), or choose another path.")
    with open_binary(path) as file:
        start = file.read(_RECOGNISED_BYTES).decode(errors="replace")
    if start and not recognise(start):
        raise InputError(
            f"{path} is not a file of this kind that ddecon wrote, and is left alone even with --overwrite. "
            "Delete it, or choose another path."
        )


def read_record(fs: AbstractFileSystem, folder: str) -> dict[str, Any]:
    """The run.json of a finished run, or nothing for any other folder."""
    record = read_json(fs, f"{folder}/{RECORD}")
    return record if record.get("format") == RECORD_FORMAT["format"] else {}


def read_json(fs: AbstractFileSystem, path: str) -> dict[str, Any]:
    """The mapping in a JSON file, or nothing if the file is absent or holds anything else."""
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError):
        return dict(json.loads(fs.cat_file(path)))
    return {}
