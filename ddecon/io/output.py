"""An output folder, local or remote, that is written aside and published whole.

    OUT/run.json           written last, so it marks a finished run; it lists the outputs
    OUT/.ddecon/           there only while a run is under way or unfinished
        lease              who is writing
        new-TOKEN/         that run's outputs, until they are published
        new-TOKEN-scratch/ its temporary files
        owned.json         which outputs are ddecon's, while they are being swapped
        checkpoints/       finished work, for a rerun

Only what `run.json` or `owned.json` lists is ever replaced or deleted.
"""

import json
import os
import posixpath
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ddecon.errors import InputError, RunError, listed
from ddecon.io.lease import HeldError, Lease
from ddecon.io.paths import is_local, locate
from ddecon.io.store import move

RECORD = "run.json"
RECORD_FORMAT = {"format": "ddecon-run", "format_version": 1}
_WORK = ".ddecon"


def resolve(place: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the one path in it that all spellings and links lead to."""
    fs, path = locate(place)
    return fs, os.path.realpath(path) if is_local(fs) else path


class Output:
    """A folder that a run may write. Making one checks it and changes nothing."""

    def __init__(self, place: str, *, overwrite: bool, inputs: Iterable[str] = ()) -> None:
        if not place:
            raise InputError("The name of the output folder is empty. Give one with --out.")
        self.place, self.overwrite = place, overwrite
        self.fs, self.root = resolve(place)
        self.local = is_local(self.fs)
        self._inputs = [resolve(path)[1] for path in inputs]
        if self.root in self._inputs:
            raise InputError(f"{place} is an input of this run. Choose another --out.")
        self._work = f"{self.root}/{_WORK}"
        self._kept: list[str] = []
        self._owned = self._inspect()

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
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"Cannot write {self.place}: {error.strerror or error}.") from error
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
                self._remove(f"{self._new}-scratch")
                self._lease.release()
                self._prune(self._work, *([] if existed else [self.root]))

    def path(self, name: str) -> str:
        """Where to write the output `name`, a file or a store, so that it is published with the rest."""
        self._check_free(name)
        path = f"{self._new}/{name}"
        self._make_folder(posixpath.dirname(path))
        return self._url(path)

    def checkpoints(self, key: str) -> str:
        """The folder in which work for one input and set of options is kept, until a run is published."""
        return f"{self._work}/checkpoints/{key}"

    def scratch(self) -> str:
        """A new local folder, beside the outputs, that lasts as long as the claim."""
        self._make_folder(f"{self._new}-scratch")
        return f"{self._new}-scratch"

    def keep(self, key: str, summary: dict[str, Any]) -> None:
        """Move the outputs so far among the checkpoints, where they outlast a failure of what follows."""
        self._check_lease()
        folder = self.checkpoints(key)
        self._remove(f"{folder}/outputs")
        for name, source in self._staged(self._new).items():
            self._move(source, f"{folder}/outputs/{name}")
            self._remove(source)
        self._write_json(f"{folder}/done.json", summary)

    def kept(self, key: str) -> dict[str, Any]:
        """The summary that `keep` saved, in this run or an earlier one. Its outputs join those to publish."""
        summary = self._read_json(f"{self.checkpoints(key)}/done.json")
        self._kept += [key] if summary else []
        return summary

    def kept_path(self, key: str, name: str) -> str:
        """Where to read a kept output."""
        return self._url(f"{self.checkpoints(key)}/outputs/{name}")

    def publish(self, record: dict[str, Any]) -> None:
        """Put the new outputs in the place of the old ones, and then `record` as run.json."""
        self._check_lease()
        sources = self._staged(self._new)
        for key in self._kept:
            sources |= self._staged(f"{self.checkpoints(key)}/outputs")
        for name in sources:
            self._check_free(name)
        # Whatever needs space is written before anything is deleted.
        self._write_json(f"{self._new}/{RECORD}", RECORD_FORMAT | record | {"outputs": sorted(sources)})
        self._write_json(f"{self._new}/owned.json", {"outputs": sorted({*self._owned, *sources})})
        self._move(f"{self._new}/owned.json", f"{self._work}/owned.json")
        for key in self._kept:
            self._remove(f"{self.checkpoints(key)}/done.json")
        for name in [RECORD, *self._owned]:
            if not self._holds_input(name):
                self._remove(f"{self.root}/{name}")
        for name, source in [*sources.items(), (RECORD, f"{self._new}/{RECORD}")]:
            self._move(source, f"{self.root}/{name}")
        self._prune(*(posixpath.dirname(f"{self.root}/{name}") for name in self._owned))
        self._remove(f"{self._work}/checkpoints")
        self._remove(f"{self._work}/owned.json")

    def _check_lease(self) -> None:
        if not self._lease.held():
            raise RunError(f"Another run took over {self.place} while this one stalled. Nothing was written.")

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
            raise InputError(f"{self.place} holds finished results. Add --overwrite, or choose another --out.")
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
            raise InputError(f"This run would replace its own input, {self.place}/{name}. Choose another --out.")
        if name not in self._owned and self.fs.exists(f"{self.root}/{name}"):
            raise InputError(
                f"{self.place}/{name} is in the way, and is not an output of the last run there. "
                "Move it, or choose another --out."
            )

    def _holds_input(self, name: str) -> bool:
        return any(f"{path}/".startswith(f"{self.root}/{name}/") for path in self._inputs)

    def _staged(self, folder: str) -> dict[str, str]:
        """The paths of the outputs in a folder, by name. A Zarr store counts as one."""
        names = (path.removeprefix(f"{folder}/") for path in self.fs.find(folder))
        return {name: f"{folder}/{name}" for name in (re.sub(r"(?<=\.zarr)/.*", "", name) for name in names)}

    def _move(self, source: str, target: str) -> None:
        self._make_folder(posixpath.dirname(target))
        move(self.fs, source, target)

    def _remove(self, path: str) -> None:
        if not self.local:
            if files := self.fs.find(path):
                self.fs.rm(files)
        elif Path(path).is_dir() and not Path(path).is_symlink():
            shutil.rmtree(path)  # fsspec would take brackets in the path for a pattern
        else:
            Path(path).unlink(missing_ok=True)

    def _make_folder(self, path: str) -> None:
        """Object stores have no folders, and asking s3fs for one would create a mistyped bucket."""
        if self.local:
            try:
                self.fs.makedirs(path, exist_ok=True)
            except (PermissionError, NotADirectoryError) as error:
                raise InputError(f"Cannot write {self.place}: {error.strerror}. Choose another --out.") from error

    def _prune(self, *folders: str) -> None:
        """Remove those of the folders that are empty."""
        for folder in folders if self.local else ():
            with suppress(OSError):
                self.fs.rmdir(folder)

    def _url(self, path: str) -> str:
        return path if self.local else str(self.fs.unstrip_protocol(path))

    def _read_json(self, path: str) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError, TypeError):
            return dict(json.loads(self.fs.cat_file(path)))
        return {}

    def _write_json(self, path: str, content: dict[str, Any]) -> None:
        self._make_folder(posixpath.dirname(path))
        self.fs.pipe_file(path, f"{json.dumps(content, indent=2)}\n".encode())
