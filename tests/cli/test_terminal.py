import io
import sys
import time

import pytest

import ddecon
from ddecon.cli import progress
from tests.cluster.support import FIT, process, study

__all__ = ["study"]
IMPORTS = [sys.executable, "-X", "importtime", "-m", "ddecon"]


def imported(done):
    return {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}


def test_help_has_examples_and_imports_nothing_heavy():
    done = process("--help", program=IMPORTS)
    assert "Examples:" in done.stdout
    assert "typer" in imported(done)
    assert not imported(done) & {"numpy", "rich", "dask", "pydantic", "fsspec"}
    assert process("--version").stdout == f"ddecon {ddecon.__version__}\n"


def test_a_plain_run_imports_no_cluster_and_a_second_is_refused_in_one_line(study):
    words = ["fit", "cohort.zarr", *FIT, "--factors", 1, "--out", "out"]
    done = process(*words, program=IMPORTS)
    assert done.returncode == 0
    assert not imported(done) & {"distributed", "cryptography"}
    again = process(*words)
    assert (again.returncode, again.stdout) == (2, "")
    assert again.stderr == "Error: out holds finished results. Add --overwrite, or choose another --out.\n"


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_for_slow_stages(monkeypatch, terminal):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda _: terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 60)
    with progress.progress_bar("quick", 2) as advance:
        advance()
    assert not screen.getvalue()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.01)
    with progress.progress_bar("slow [bold]", 2) as advance:
        advance()
        time.sleep(0.3)
    assert "slow [bold]: 1 of 2" in screen.getvalue()
    assert ("%" in screen.getvalue()) == terminal
