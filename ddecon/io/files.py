"""Listing, moving and deleting files and stores, on disk and in object storage.

fsspec's `rm` and `copy` take brackets in a name for a pattern, and its `rm` on S3 does not report a delete that
was denied. So these functions act on one file at a time.
"""

import os
import posixpath
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from fsspec import AbstractFileSystem

from ddecon.io.paths import is_local, make_folder

#: The metadata at the top of a store. No reader opens a store without it.
ROOT = "zarr.json"
#: The file that marks a folder as one that ddecon has not finished.
INCOMPLETE = "ddecon-incomplete"
_REQUESTS_AT_ONCE = 16


def files_in(fs: AbstractFileSystem, path: str) -> list[str]:
    """Every file at or below a path. The empty objects by which the S3 console shows folders do not count."""
    return [file for file in fs.find(path) if not file.endswith("/")]


def names_in(fs: AbstractFileSystem, folder: str) -> set[str]:
    """The names of the files and folders directly in a folder, which need not exist."""
    try:
        entries = [entry.rstrip("/") for entry in fs.ls(folder, detail=False)]
    except FileNotFoundError:
        return set()
    return {posixpath.basename(entry) for entry in entries if entry != folder}


def is_whole(fs: AbstractFileSystem, path: str) -> bool:
    """Whether a file or a store is there in full. In object storage a store may be half copied or half deleted."""
    if is_local(fs):
        return os.path.lexists(path)
    return bool(fs.isfile(path) or fs.isfile(f"{path}/{ROOT}"))


def move(fs: AbstractFileSystem, source: str, target: str) -> None:
    """Rename a file or a store. At every moment, one of the two is whole."""
    make_folder(fs, posixpath.dirname(target))
    if is_local(fs):
        Path(source).replace(target)
        return
    files = files_in(fs, source)

    def copy(file: str) -> None:
        fs.cp_file(file, target + file.removeprefix(source))

    if f"{source}/{ROOT}" in files:
        fs.pipe_file(f"{target}/{INCOMPLETE}", b"")
        _for_each(copy, [file for file in files if file not in (f"{source}/{ROOT}", f"{source}/{INCOMPLETE}")])
        copy(f"{source}/{ROOT}")
        fs.rm_file(f"{target}/{INCOMPLETE}")
    else:
        _for_each(copy, files)
    remove(fs, source)


def remove(fs: AbstractFileSystem, path: str) -> None:
    """Delete a file or a folder, if it is there. A store's root goes first, so that what is left does not open."""
    if not is_local(fs):
        files = files_in(fs, path)
        if f"{path}/{ROOT}" in files:
            files.remove(f"{path}/{ROOT}")
            fs.rm_file(f"{path}/{ROOT}")
        _for_each(fs.rm_file, files)
    elif Path(path).is_dir() and not Path(path).is_symlink():
        Path(path, ROOT).unlink(missing_ok=True)
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


def prune(fs: AbstractFileSystem, *folders: str) -> None:
    """Remove those of the folders that are empty."""
    if is_local(fs):
        for folder in folders:
            with suppress(OSError):
                fs.rmdir(folder)


def _for_each(request: Callable[[str], object], files: list[str]) -> None:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        list(pool.map(request, files))
