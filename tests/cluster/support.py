"""A small study on disk, and ways to run commands on it."""

import json
import socket
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import fsspec
import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

from ddecon.cli.app import app
from ddecon.io.store import write_matrix
from ddecon.simulate.cohort import simulate_cohort

ROOT = Path(__file__).parents[2]
DDECON = [sys.executable, "-m", "ddecon"]
FIT = ["--primary", "x", "--transform", "none", "--no-report"]
CONFIG = """
data: cohort.zarr
report: false
fit: {primary: x, transform: none}
sembap: {graph: graph.tsv, group: x, transform: none, alpha: 0.5}
"""
TABLES = ("fit/results.tsv", "fit/factors.tsv", "sembap/tests.tsv", "sembap/edges.tsv", "sembap/adjusted.tsv")


@cache
def _cohort():
    return simulate_cohort(100, 4200, seed=3).compute()


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The working directory, with cohort.zarr (enough for two tasks a pass) and graph.tsv."""
    monkeypatch.chdir(tmp_path)
    write_matrix(_cohort(), "cohort.zarr")
    names = _cohort().indexes["feature"][:12]
    pd.DataFrame({"from": names[:-1], "to": names[1:]}).to_csv("graph.tsv", sep="\t", index=False)
    return tmp_path


def ddecon(*words):
    """Run a command in this process, and return what it printed. Its errors are raised."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def process(*words, program=DDECON, **options):
    """Run a command as a user would."""
    command = [*program, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, check=False, **options)


@contextmanager
def background(*command, **options):
    """A process that is ended, with its descendants, when the block is left."""
    with psutil.Popen(list(map(str, command)), text=True, **options) as child:
        try:
            yield child
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*child.children(recursive=True), child]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def until(condition, seconds=120):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def alive(member):
    with suppress(psutil.NoSuchProcess):
        return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    return False


def record(out):
    with fsspec.open(f"{out}/run.json") as file:
        return json.load(file)


def assert_same(out, expected, *tables):
    """Two runs agree but for the order of their sums."""
    for name in tables or ("results.tsv", "factors.tsv"):
        ours, theirs = (pd.read_csv(f"{folder}/{name}", sep="\t") for folder in (out, expected))
        assert len(ours)
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6, atol=1e-9)


def on_passes(monkeypatch, *, start=lambda label: None, step=lambda label, done: None):
    """Have commands call `start` as each graph begins, and `step` as each of its tasks ends."""

    @contextmanager
    def progress(label, steps):
        done = iter(range(1, steps + 1))
        start(label)
        yield lambda: step(label, next(done))

    monkeypatch.setattr("ddecon.cli.options.progress_bar", progress)


def assert_closed_to_strangers(address):
    """A client with no keys, and one with keys of its own, cannot submit work."""
    from distributed import Client, Security

    with pytest.raises(OSError, match=r"Timed out|(?i:closed)"):
        Client(address.replace("tls://", "tcp://"), timeout=0.3, set_as_default=False)
    with pytest.raises(Exception, match=r"(?i)certificate"):
        Client(address, security=Security.temporary(), timeout=30, set_as_default=False)
    # One that trusts anyone, so that the refusal is the server's own.
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    host, port = address.removeprefix("tls://").split(":")
    with pytest.raises((ssl.SSLError, ConnectionError)), socket.create_connection((host, port), 10) as raw:
        if not trusting.wrap_socket(raw).recv(1):
            raise ConnectionResetError


def listening(pids):
    connections = [found for pid in pids for found in psutil.Process(pid).net_connections()]
    return {found.laddr for found in connections if found.status == psutil.CONN_LISTEN}
