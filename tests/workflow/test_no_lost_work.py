"""Whatever the command, its output path and the moment at which the disk fails, no work is lost."""

import errno
import os
import resource
import shutil
import sys
from contextlib import chdir, contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import current_thread, main_thread

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ddecon import InputError, RunError, simulate_cohort
from tests.cluster.support import ddecon

FIT = ["--samples", "s.csv", "--primary", "x", "--transform", "none", "--no-report"]
#: Each command without its output, and the output of an earlier, different call that it may replace.
COMMANDS = {
    "fit": (["fit", "y.tsv", *FIT, "--factors", "1", "--out"], "r"),
    "adjust": (["adjust", "y.zarr", "--fit", "r/fit.zarr", "--out"], "a"),
    "export": (["export", "r", "--for", "tensorqtl", "--like", "y.tsv", "--out"], "e.tsv"),
    "ingest": (["ingest", "y.tsv"], "y.zarr"),
}
TAKEN = ["r", "a", "e.tsv", "y.zarr", "y.tsv", "s.csv", "link.tsv", "notes.txt", "mine", ".", "noted.zarr"]
INSIDE = ["r/fit.zarr", "r/results.tsv", "r/run.json", "r/plot.png", "a/adjusted.zarr", "y.zarr/matrix/new"]
FREE = ["new", "deep/er/new", "mine/new", "r/new"]


class Disk:
    """Counts the changes to files below a folder, and fails them from one on."""

    folder, changes, failure = None, 0, None

    def audit(self, event, arguments):
        creates = event == "os.mkdir" or (event == "open" and arguments[2] & os.O_CREAT)
        changes = creates or event in ("os.rename", "os.remove", "os.rmdir")
        if self.folder and changes and str(arguments[0]).startswith(self.folder):
            self.changes += 1
            kind, first = self.failure or (None, 0)
            if (kind == "once" and self.changes == first) or (kind == "full" and creates and self.changes >= first):
                raise OSError(errno.ENOSPC if creates else errno.EIO, "injected")
            if kind == "interrupt" and self.changes >= first and current_thread() is main_thread():
                self.failure = None
                raise SystemExit(1)

    @contextmanager
    def failing(self, folder, failure):
        self.folder, self.changes, self.failure = str(folder), 0, failure
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        if failure and failure[0] == "short":  # a file is cut off in mid-write
            resource.setrlimit(resource.RLIMIT_FSIZE, (50 * failure[1], limits[1]))
        try:
            yield
        finally:
            self.folder = None
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    """Run a command in a copy of a user's folder. Return the files, whether it ended well, and its changes."""
    with chdir(home := tmp_path_factory.mktemp("home")):
        y = simulate_cohort(20, 120).compute()
        y.to_pandas().to_csv("y.tsv", sep="\t")
        y["x"].to_series().to_csv("s.csv")
        ddecon("fit", "y.tsv", *FIT, "--factors", 2, "--out", "r")
        ddecon("adjust", "y.tsv", "--samples", "s.csv", "--fit", "r", "--out", "a")
        ddecon("export", "r", "--for", "limma", "--out", "e.tsv")
        ddecon("ingest", "y.tsv", "y.zarr", "--dtype", "float32")
        shutil.copytree("y.zarr", "noted.zarr")
        Path("mine").mkdir()
        for name in "notes.txt", "mine/thesis.tex", "r/plot.png", "noted.zarr/matrix/notes.txt":
            Path(name).write_text("mine")
        Path("link.tsv").symlink_to("y.tsv")
    disk = Disk()
    sys.addaudithook(disk.audit)

    @cache
    def attempt(command=None, out=None, failure=None):
        folder, ended_well = shutil.copytree(home, tmp_path_factory.mktemp("copy") / "home", symlinks=True), False
        with chdir(folder), disk.failing(folder, failure), suppress(InputError, RunError, OSError, AssertionError):
            ended_well = command and ddecon(*COMMANDS[command][0], out, "--overwrite") is not None
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        return files, ended_well, disk.changes

    return attempt


def split(files, out):
    """The output's files, and all others but working folders. A run's record differs by its times."""
    files = {name: data for name, data in files.items() if ".ddecon/" not in name and ".partial/" not in name}
    output = {name for name in files if f"{name}/".startswith(f"{out}/") and name != "r/plot.png"}
    others = {name: data for name, data in files.items() if name not in output}
    return {name: name.endswith("run.json") or files[name] for name in output}, others


@pytest.mark.parametrize("command", COMMANDS)
def test_only_an_output_of_the_same_kind_is_replaced(attempt, command):
    for out in {*TAKEN, *INSIDE} - {COMMANDS[command][1]}:
        assert attempt(command, out)[:2] == (attempt()[0], False), out


@settings(max_examples=int(os.environ.get("DDECON_EXAMPLES", "12")))
@given(
    command=st.sampled_from(list(COMMANDS)),
    out=st.none() | st.sampled_from(FREE),
    kind=st.sampled_from(["once", "full", "interrupt", "short"]),
    before_the_end=st.integers(0, 30) | st.integers(0, 500),
)
@example(command="export", out=None, kind="short", before_the_end=5)
@example(command="export", out="new", kind="short", before_the_end=5)
def test_a_failure_leaves_the_old_output_or_the_new_one_and_changes_nothing_else(
    attempt, command, out, kind, before_the_end
):
    out = out or COMMANDS[command][1]
    files, ended_well, changes = attempt(command, out)
    (old, others), (new, others_after) = split(attempt()[0], out), split(files, out)
    assert ended_well and new != old and others_after == others
    files, ended_well, _ = attempt(command, out, (kind, changes - before_the_end % changes))
    found, others_after = split(files, out)
    assert others_after == others
    assert found == new or (found == old and not ended_well)
