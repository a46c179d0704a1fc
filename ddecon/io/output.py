"""An output folder, local or remote, that is written aside and published whole.

    OUT/run.json           written last, so it marks a finished run; it lists the outputs
    OUT/.ddecon/           there only while a run is under way or unfinished
        lease-TOKEN        who is writing
        new-TOKEN/         that run's outputs, until they are published
        new-TOKEN-scratch/ its temporary files
        old-TOKEN/         the last run's outputs, while they are being swapped
        owned.json         which outputs are ddecon's, while they are being swapped
        checkpoints/       finished work, for a rerun

Only what `run.json` or `owned.json` lists is ever replaced or deleted.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ddecon.errors import InputError, RunError, listed
from ddecon.io.aside import NotRestoredError, swap
from ddecon.io.files import files_in, move, names_in, prune, remove
from ddecon.io.guard import RECORD, RECORD_FORMAT, Inputs, check_parents, input_paths, is_within, read_json, read_record
from ddecon.io.lease import HeldError, Lease
from ddecon.io.paths import is_local, make_folder, resolve, url_of
from ddecon.io.store.layout import check_only_ours

_WORK = ".ddecon"


class Output:
    """A folder that a run may write. Making one checks it and changes nothing.

    The finished results of another `command` are never replaced.
    """

    def __init__(self, place: str, *, overwrite: bool, inputs: Inputs = (), command: str | None = None) -> None:
        if not place:
            raise InputError("The name of the output folder is empty. Give one with --out.")
        self.place, self.overwrite, self.command = place, overwrite, command
        self.fs, self.root = resolve(place)
        self.local = is_local(self.fs)
        self._inputs = input_paths(inputs)
        if self.root in self._inputs:
            raise InputError(f"{place} is an input of this run. Choose another --out.")
        self._work = f"{self.root}/{_WORK}"
        self._kept: list[str] = []
        self._owned = self._inspect()
        check_parents(place)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder. However the block ends, nothing stays behind but outputs and checkpoints."""
        created = [self._work] if self.fs.exists(self.root) else [self._work, self.root]
        try:
            self._lease = self._take_lease()
        except BaseException:
            prune(self.fs, *created)
            raise
        self._new = f"{self._work}/new-{self._lease.token}"
        try:
            self._owned = self._inspect()
            self._clear("new-")
            yield
        finally:
            # Storage that has failed must not hide the error that says so.
            for path in self._new, f"{self._new}-scratch":
                with suppress(Exception):
                    remove(self.fs, path)
            with suppress(Exception):
                self._lease.release()
            prune(self.fs, *created)

    def path(self, name: str) -> str:
        """Where to write the output `name`, a file or a store, so that it is published with the rest."""
        self._check_free(name)
        path = f"{self._new}/{name}"
        make_folder(self.fs, posixpath.dirname(path))
        return url_of(self.fs, path)

    def checkpoints(self, key: str) -> str:
        """The folder in which work for one input and set of options is kept, until a run is published."""
        return f"{self._work}/checkpoints/{key}"

    def scratch(self) -> str:
        """A new local folder, beside the outputs, that lasts as long as the claim."""
        make_folder(self.fs, f"{self._new}-scratch")
        return f"{self._new}-scratch"

    def keep(self, key: str, summary: dict[str, Any]) -> None:
        """Move the outputs so far among the checkpoints, where they outlast a failure of what follows."""
        self._check_lease()
        folder = self.checkpoints(key)
        remove(self.fs, f"{folder}/outputs")
        for name, source in self._staged(self._new).items():
            move(self.fs, source, f"{folder}/outputs/{name}")
        self._write_json(f"{folder}/done.json", summary)

    def kept(self, key: str) -> dict[str, Any]:
        """The summary that `keep` saved, in this run or an earlier one. Its outputs join those to publish."""
        summary = read_json(self.fs, f"{self.checkpoints(key)}/done.json")
        if summary:
            self._kept.append(key)
        return summary

    def kept_path(self, key: str, name: str) -> str:
        """Where to read a kept output."""
        return url_of(self.fs, f"{self.checkpoints(key)}/outputs/{name}")

    def publish(self, record: dict[str, Any]) -> None:
        """Put the new outputs in the place of the old ones, and then `record` as run.json."""
        self._check_lease()
        self._owned = self._inspect()
        new = self._staged(self._new)
        for key in self._kept:
            new |= self._staged(f"{self.checkpoints(key)}/outputs")
        for name in new:
            self._check_free(name)
        old = [name for name in self._owned if not self._holds_input(name)]
        # Whatever needs space is written before anything is moved.
        self._write_json(f"{self._new}/{RECORD}", RECORD_FORMAT | record | {"outputs": sorted(new)})
        self._write_json(f"{self._new}/owned.json", {"outputs": sorted({*self._owned, *new})})
        with self._swapping():
            for key in self._kept:
                remove(self.fs, f"{self.checkpoints(key)}/done.json")
            new[RECORD] = f"{self._new}/{RECORD}"
            swap(self.fs, self.root, [RECORD, *old], new, f"{self._work}/old-{self._lease.token}")
        prune(self.fs, *(posixpath.dirname(f"{self.root}/{name}") for name in old))
        self._clear("old-", "checkpoints")

    @contextmanager
    def _swapping(self) -> Iterator[None]:
        """Keep owned.json in place for as long as the folder may hold outputs that no run.json lists."""
        owned = f"{self._work}/owned.json"
        left_by_a_crash = self.fs.exists(owned)
        move(self.fs, f"{self._new}/owned.json", owned)
        try:
            yield
        except BaseException as error:
            if not left_by_a_crash and not isinstance(error, NotRestoredError):
                with suppress(OSError):
                    remove(self.fs, owned)
            raise
        remove(self.fs, owned)

    def _take_lease(self) -> Lease:
        try:
            make_folder(self.fs, self._work)
            return Lease(self.fs, self._work)
        except HeldError as holder:
            raise InputError(
                f"Another run ({holder}) is writing {self.place}. Wait for it, or choose another --out."
            ) from None
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            raise InputError(f"Cannot write {self.place}: {error.strerror or error}. Choose another --out.") from error

    def _check_lease(self) -> None:
        if not self._lease.held():
            raise RunError(f"Another run took over {self.place} while this one stalled. Nothing was written.")

    def _inspect(self) -> list[str]:
        """Refuse a folder that this run may not write. Otherwise list the outputs that ddecon left in it."""
        if not self.fs.exists(self.root):
            return []
        if not self.fs.isdir(self.root):
            raise InputError(f"{self.place} is a file, and --out names a folder. Choose another.")
        names = names_in(self.fs, self.root)
        record = read_record(self.fs, self.root)
        if record and self.command and record.get("command") != self.command:
            raise InputError(
                f"{self.place} holds the results of `ddecon {record.get('command')}`, which `ddecon {self.command}` "
                "does not replace, even with --overwrite. Choose another --out."
            )
        if record and not self.overwrite:
            raise InputError(f"{self.place} holds finished results. Add --overwrite, or choose another --out.")
        visible = sorted(name for name in names if not name.startswith("."))
        if visible and not record and (RECORD in names or _WORK not in names):
            raise InputError(
                f"{self.place} holds files that ddecon did not write ({listed(visible, 3)}), and is left "
                "alone even with --overwrite. Choose a new or empty folder for --out."
            )
        swapping = read_json(self.fs, f"{self._work}/owned.json") if _WORK in names else {}
        listed_names = {*record.get("outputs", []), *swapping.get("outputs", [])}
        owned = sorted(name for name in listed_names if not {"", ".", ".."} & set(name.split("/")))
        for name in owned:
            if self.fs.isdir(f"{self.root}/{name}") and not self._holds_input(name):
                check_only_ours(url_of(self.fs, f"{self.root}/{name}"))
        return owned

    def _check_free(self, name: str) -> None:
        if self._holds_input(name):
            raise InputError(f"This run would replace its own input, {self.place}/{name}. Choose another --out.")
        if name not in self._owned and self.fs.lexists(f"{self.root}/{name}"):
            raise InputError(
                f"{self.place}/{name} is in the way, and is not an output of the last run there. "
                "Move it, or choose another --out."
            )

    def _holds_input(self, name: str) -> bool:
        return any(is_within(path, f"{self.root}/{name}") for path in self._inputs)

    def _staged(self, folder: str) -> dict[str, str]:
        """The paths of the outputs in a folder, by name. A Zarr store counts as one."""
        files = (path.removeprefix(f"{folder}/") for path in files_in(self.fs, folder))
        names = (re.sub(r"(?<=\.zarr)/.*", "", file) for file in files)
        return {name: f"{folder}/{name}" for name in names}

    def _clear(self, *prefixes: str) -> None:
        """Delete those entries of the working folder whose names start so."""
        for name in names_in(self.fs, self._work):
            if name.startswith(prefixes):
                remove(self.fs, f"{self._work}/{name}")

    def _write_json(self, path: str, content: dict[str, Any]) -> None:
        make_folder(self.fs, posixpath.dirname(path))
        self.fs.pipe_file(path, f"{json.dumps(content, indent=2)}\n".encode())
