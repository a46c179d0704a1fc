"""Every output is written aside and then moved into place, so that a failure leaves the old one whole.

    NAME.partial/          there only while NAME is being written
        ddecon-incomplete  says which writer the folder belongs to
        new-TOKEN/NAME     the new output
        old/NAME           the old one, while the two are swapped

The outputs of a run go through the same `swap`, from the run's own working folder: see `output.py`.
"""

import posixpath
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from fsspec import AbstractFileSystem

from ddecon.errors import InputError, RunError
from ddecon.io.files import INCOMPLETE, is_whole, move, names_in, prune, remove
from ddecon.io.guard import Inputs, check_file, check_place
from ddecon.io.paths import Location, is_local, make_folder, resolve, url_of

_ALREADY_ASIDE = re.compile(r"(?:/\.ddecon|\.partial)/new-[0-9a-f]{8}/")


class NotRestoredError(RunError):
    """A swap failed, and so did putting the old outputs back. The message says where they are."""


@contextmanager
def new_file(
    path: Location, *, overwrite: bool, inputs: Inputs = (), recognise: Callable[[str], bool]
) -> Iterator[str]:
    """Like `written_aside`, for a path that the user chose.

    A file that is there is replaced only with `overwrite`, and only if `recognise`, given its first megabyte,
    says that ddecon wrote it. An input, or a part of a store or of a finished run, is never replaced.
    """

    def check() -> None:
        check_place(path, inputs)
        check_file(path, overwrite, recognise)

    with written_aside(path, check) as aside:
        yield aside


@contextmanager
def written_aside(path: Location, check: Callable[[], None] = lambda: None) -> Iterator[str]:
    """Yield the path or URL at which to write a file or a store, which is moved to `path` if the block ends well.

    `check` raises if `path` may not be replaced. It is called before the block and again after it.
    """
    fs, target = resolve(path)
    folder, name = posixpath.split(target)
    if _ALREADY_ASIDE.search(target):
        make_folder(fs, folder)
        yield url_of(fs, target)
        return
    work, token = f"{target}.partial", secrets.token_hex(4)
    marker, new = f"{work}/{INCOMPLETE}", f"{work}/new-{token}"

    def is_ours() -> bool:
        return bool(fs.exists(marker) and fs.cat_file(marker) == token.encode())

    _restore_after_crash(fs, target, work)
    check()
    _clear(fs, work)
    try:
        make_folder(fs, work)
        fs.pipe_file(marker, token.encode())
        make_folder(fs, new)
        yield url_of(fs, f"{new}/{name}")
        if not is_ours():
            raise RunError(f"Another process has started to write {path}.")
        check()
        if fs.isdir(target):
            swap(fs, folder, [name], {name: f"{new}/{name}"}, f"{work}/old")
        else:
            if is_local(fs) and fs.isfile(target):
                shutil.copymode(target, f"{new}/{name}")
            move(fs, f"{new}/{name}", target)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        # Storage that has failed must not hide the error that says so.
        with suppress(Exception):
            remove(fs, new)
            if names_in(fs, work) == {INCOMPLETE} and fs.cat_file(marker) in (token.encode(), b""):
                fs.rm_file(marker)
        prune(fs, work)


def swap(fs: AbstractFileSystem, folder: str, old: Sequence[str], new: Mapping[str, str], spare: str) -> None:
    """Replace some outputs in a folder, all or none.

    The `old` names move to the folder `spare`, and then each of `new` moves in from the path that it maps to,
    both in the order given. After a failure the new ones are removed and the old ones put back.
    """
    moved_out: list[str] = []
    moved_in: list[str] = []
    try:
        for name in old:
            if fs.lexists(f"{folder}/{name}"):
                moved_out.append(name)
                move(fs, f"{folder}/{name}", f"{spare}/{name}")
        for name, source in new.items():
            moved_in.append(name)
            move(fs, source, f"{folder}/{name}")
    except BaseException as error:
        try:
            for name in reversed(moved_in):
                remove(fs, f"{folder}/{name}")
            for name in reversed(moved_out):
                if is_whole(fs, f"{spare}/{name}"):
                    move(fs, f"{spare}/{name}", f"{folder}/{name}")
        except BaseException:
            raise NotRestoredError(
                f"Cannot replace the outputs in {url_of(fs, folder)} ({error}). Any old ones that are no longer "
                f"there are in {url_of(fs, spare)}."
            ) from error
        with suppress(OSError):
            remove(fs, spare)
        raise
    remove(fs, spare)


def _restore_after_crash(fs: AbstractFileSystem, target: str, work: str) -> None:
    """Put back an old store that a killed writer had moved out and not yet replaced."""
    old = f"{work}/old/{posixpath.basename(target)}"
    if fs.exists(f"{work}/{INCOMPLETE}") and is_whole(fs, old) and not is_whole(fs, target):
        remove(fs, target)
        move(fs, old, target)


def _clear(fs: AbstractFileSystem, work: str) -> None:
    """Delete what an earlier writer left. The marker stays, so that an interruption leaves the folder ddecon's."""
    if not fs.exists(work):
        return
    names = names_in(fs, work)
    if not fs.isdir(work) or (names and INCOMPLETE not in names):
        raise InputError(f"{url_of(fs, work)} is in the way, and is not ddecon's to delete. Move it.")
    for name in names - {INCOMPLETE}:
        remove(fs, f"{work}/{name}")
