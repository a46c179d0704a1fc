"""An output folder, local or remote, that is written aside and published whole.

    OUT/run.json           written last, so it marks a finished run; it lists the outputs
    OUT/.ddecon/           there only while a run is under way or unfinished
        lease              who is writing
        new-TOKEN/         that run's outputs, until they are published
        owned.json         which outputs are ddecon's, while they are being swapped
        checkpoints/       finished work, for a rerun

Only what `run.json` or `owned.json` lists is ever replaced or deleted.
"""

import json
import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from ddecon.errors import InputError, RunError, listed
from ddecon.io.lease import HeldError, Lease

RECORD = "run.json"
RECORD_FORMAT = {"format": "ddecon-run", "format_version": 1}
_WORK = ".ddecon"


def locate(place: str) -> tuple[AbstractFileSystem, str]:
    """The file system of a path or URL, and the absolute path in it. Listings are never cached."""
    if "://" not in place:
        return LocalFileSystem(), os.path.realpath(os.path.expanduser(place))  # noqa: PTH111
    try:
        fs, path = url_to_fs(place, use_listings_cache=False)
    except ImportError as error:
        raise InputError(f'Cannot reach {place}: {error}. For S3: pip install ".[s3]"') from error
    except ValueError as error:
        raise InputError(f"Cannot reach {place}: {error}.") from error
    return fs, path.rstrip("/")


class Output:
    """A folder that a run may write. Making one checks it and changes nothing."""

    def __init__(self, place: str, *, overwrite: bool, inputs: Iterable[str] = ()) -> None:
        if not place:
            raise InputError("The name of the output folder is empty. Give one with --out.")
        self.place, self.overwrite = place, overwrite
        self.fs, self.root = locate(place)
        self._local = isinstance(self.fs, LocalFileSystem)
        self._inputs = [locate(path)[1] for path in inputs]
        self._work = f"{self.root}/{_WORK}"
        self._owned = self._inspect()

    @property
    def checkpoints(self) -> str:
        """Where work is kept until the run is published."""
        return self._url(f"{self._work}/checkpoints")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder. However the block ends, nothing stays behind but outputs and checkpoints."""
        existed = self.fs.exists(self.root)
        self._make_folder(self._work)
        try:
            self._lease = Lease(self.fs, f"{self._work}/lease")
        except HeldError as holder:
            raise InputError(
                f"Another run ({holder}) is writing {self.place}. Wait for it, or choose another --out."
            ) from None
        self._new = f"{self._work}/new-{self._lease.token}"
        try:
            self._owned = self._inspect()
            for path in self.fs.ls(self._work, detail=False):
                if posixpath.basename(path).startswith("new-"):
                    self._remove(path)
            yield
        finally:
            # Storage that has failed must not hide the error that says so.
            with suppress(Exception):
                self._remove(self._new)
                self._lease.release()
                self._prune(self._work, *([] if existed else [self.root]))

    def path(self, name: str) -> str:
        """Where to write the output `name`, a file or a store, so that it is published with the rest."""
        self._check_free(name)
        path = f"{self._new}/{name}"
        self._make_folder(posixpath.dirname(path))
        return self._url(path)

    def publish(self, record: dict[str, Any]) -> None:
        """Put the new outputs in the place of the old ones, and then `record` as run.json."""
        if not self._lease.held():
            raise RunError(f"Another run took over {self.place} while this one stalled. Nothing was written.")
        names = sorted(self._staged(self._new)) if self.fs.exists(self._new) else []
        for name in names:
            self._check_free(name)
        # Whatever needs space is written before anything is deleted.
        self._write_json(RECORD, RECORD_FORMAT | record | {"outputs": names})
        self._write_json("owned.json", {"outputs": sorted({*self._owned, *names})})
        self._move("owned.json", f"{self._work}/owned.json")
        for name in [RECORD, *self._owned]:
            if not self._holds_input(name):
                self._remove(f"{self.root}/{name}")
        for name in [*names, RECORD]:
            self._move(name, f"{self.root}/{name}")
        self._prune(*(posixpath.dirname(f"{self.root}/{name}") for name in self._owned))
        self._remove(f"{self._work}/checkpoints")
        self._remove(f"{self._work}/owned.json")

    def _inspect(self) -> list[str]:
        """Refuse a folder that this run may not write. Otherwise list the outputs that ddecon left in it."""
        if not self.fs.exists(self.root):
            return []
        if not self.fs.isdir(self.root):
            raise InputError(f"{self.place} is a file, and --out names a folder. Choose another.")
        names = {posixpath.basename(path.rstrip("/")) for path in self.fs.ls(self.root, detail=False)}
        record = self._read_json(f"{self.root}/{RECORD}") if RECORD in names else {}
        finished = record.get("format") == RECORD_FORMAT["format"]
        if finished and not self.overwrite:
            raise InputError(
                f"{self.place} holds finished results. Replace them with --overwrite, or choose another --out."
            )
        visible = sorted(name for name in names if not name.startswith("."))
        if visible and not finished and (RECORD in names or _WORK not in names):
            raise InputError(
                f"{self.place} holds files that ddecon did not write ({listed(visible, 3)}), and is left "
                "alone even with --overwrite. Choose a new or empty folder for --out."
            )
        swapping = self._read_json(f"{self._work}/owned.json") if _WORK in names else {}
        owned = {*record.get("outputs", []), *swapping.get("outputs", [])}
        return sorted(name for name in owned if not {"", ".", ".."} & set(name.split("/")))

    def _check_free(self, name: str) -> None:
        if self._holds_input(name):
            raise InputError(
                f"This run would replace its own input, {self.place}/{name}. Choose another --out."
            )
        if name not in self._owned and self.fs.exists(f"{self.root}/{name}"):
            raise InputError(
                f"{self.place}/{name} is in the way, and is not an output of the last run there. "
                "Move it, or choose another --out."
            )

    def _holds_input(self, name: str) -> bool:
        return any(f"{path}/".startswith(f"{self.root}/{name}/") for path in self._inputs)

    def _staged(self, folder: str) -> Iterator[str]:
        """The names of the new outputs. A Zarr store counts as one."""
        for entry in self.fs.ls(folder, detail=True):
            if entry["type"] == "directory" and not entry["name"].endswith(".zarr"):
                yield from self._staged(entry["name"])
            else:
                yield entry["name"].removeprefix(f"{self._new}/")

    def _move(self, name: str, target: str) -> None:
        source = f"{self._new}/{name}"
        self._make_folder(posixpath.dirname(target))
        if self._local:
            os.replace(source, target)  # noqa: PTH105
        else:
            files = self.fs.find(source)
            self.fs.copy(files, [target + file.removeprefix(source) for file in files])

    def _remove(self, path: str) -> None:
        if self._local and os.path.islink(path):  # noqa: PTH114
            self.fs.rm_file(path)
        elif self.fs.exists(path):
            self.fs.rm(path if self._local else self.fs.find(path), recursive=self._local)

    def _make_folder(self, path: str) -> None:
        """Object stores have no folders, and asking s3fs for one would create a mistyped bucket."""
        if self._local:
            try:
                self.fs.makedirs(path, exist_ok=True)
            except (PermissionError, NotADirectoryError) as error:
                raise InputError(
                    f"Cannot write {self.place}: {error.strerror}. Choose another --out."
                ) from error

    def _prune(self, *folders: str) -> None:
        """Remove those of the folders that are empty."""
        for folder in folders if self._local else ():
            with suppress(OSError):
                self.fs.rmdir(folder)

    def _url(self, path: str) -> str:
        return path if self._local else str(self.fs.unstrip_protocol(path))

    def _read_json(self, path: str) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError, TypeError):
            return dict(json.loads(self.fs.cat_file(path)))
        return {}

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        self._make_folder(self._new)
        self.fs.pipe_file(f"{self._new}/{name}", f"{json.dumps(content, indent=2)}\n".encode())
