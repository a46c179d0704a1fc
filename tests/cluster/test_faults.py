"""Each fault ends in the undisturbed run's results or in a clear error."""

import os
import signal
import sys
from pathlib import Path

import dask
import psutil
import pytest

from ddecon import InputError, RunError, read
from ddecon.engine.scheduler import started_client
from ddecon.io.write import write_table
from tests.cluster.support import (
    CONFIG,
    DDECON,
    FIT,
    ROOT,
    TABLES,
    alive,
    assert_same,
    ddecon,
    on_passes,
    process,
    record,
    until,
)


def doomed(number, label, *words):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_DDECON__CHECKPOINT_ALL": "True"}
    program = [sys.executable, "-m", "tests.cluster.doomed", number.name, label]
    return process(*words, program=program, env=environment, start_new_session=True)


@pytest.fixture
def passes(study, monkeypatch):
    """The passes of the undisturbed run of analysis.yaml, whose results are in `calm`."""
    Path("analysis.yaml").write_text(f"{CONFIG}adjust: true\nout: out")
    labels = []
    on_passes(monkeypatch, start=labels.append)
    ddecon("run", "analysis.yaml", "--out", "calm")
    assert {"regression", "permutations", "tests", "write"} <= set(labels)
    return labels


def assert_undisturbed():
    assert_same("out", "calm", *TABLES)
    ours, theirs = (read(f"{out}/adjust/adjusted.zarr").to_numpy() for out in ("out", "calm"))
    assert ours == pytest.approx(theirs, abs=1e-8)
    assert not Path("out/.ddecon").exists()


def test_workers_killed_in_every_pass(passes, monkeypatch):
    struck, killed = [], [None]

    def kill_the_workers(label, done):
        if done == 1 and (client := started_client()) and label not in struck:
            struck.append(label)
            for nanny in client.cluster.workers.values():
                until(lambda nanny=nanny: nanny.pid not in killed and nanny.process.status.name == "running", 30)
                killed.append(nanny.pid)
                os.kill(nanny.pid, signal.SIGKILL)

    on_passes(monkeypatch, step=kill_the_workers)
    ddecon("run", "analysis.yaml", "--workers", 2)
    assert set(struck) >= set(passes)
    assert_undisturbed()


def test_driver_killed_in_every_pass_repeats_nothing_that_it_finished(passes, monkeypatch):
    left = list(passes)
    for label in dict.fromkeys(passes):
        killed = doomed(signal.SIGKILL, label, "run", "analysis.yaml")
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert not Path("out/run.json").exists()
        stop = left.index(label)
        assert killed.stdout.splitlines()[:-1] == left[: stop + 1]
        left = left[stop:]
    last = []
    on_passes(monkeypatch, start=last.append)
    ddecon("run", "analysis.yaml")
    assert last == left
    assert "fit" in record("out")["resumed"]
    assert_undisturbed()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_worker_and_the_run_resumes_on_other_workers(study, number):
    stopped = doomed(number, "permutations", "fit", "cohort.zarr", *FIT, "--workers", 2, "--out", "out")
    children = [int(pid) for pid in stopped.stdout.splitlines()[-1].split()]
    assert len(children) >= 2
    until(lambda: not any(psutil.pid_exists(pid) and alive(psutil.Process(pid)) for pid in children), 20)
    if number != signal.SIGKILL:
        assert stopped.returncode == 128 + number
        assert stopped.stderr.splitlines()[-1].startswith(f"Stopped by {number.name}")
        assert "Traceback" not in stopped.stderr
    with dask.config.set(num_workers=1):
        ddecon("fit", "cohort.zarr", *FIT, "--out", "out")
    ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
    assert record("out")["resumed"] == {"regression": 1}
    assert_same("out", "calm")


class PowerCut(Exception):
    pass


@pytest.mark.parametrize("change", ["nothing", "option", "seed", "values", "samples"])
def test_changed_inputs_or_options_never_reuse_work(study, monkeypatch, change):
    def cut(label):
        if label == "permutations":
            raise PowerCut

    y = read("cohort.zarr").compute()
    y.to_dataset(name="y").to_zarr("theirs.zarr", zarr_format=2)
    write_table(y["x"].to_series().to_frame(), "samples.tsv")
    words = ["fit", "theirs.zarr", "--samples", "samples.tsv", *FIT]
    with monkeypatch.context() as patch, dask.config.set({"ddecon.checkpoint-all": True}):
        on_passes(patch, start=cut)
        with pytest.raises(PowerCut):
            ddecon(*words, "--out", "out")
    words += {"option": ["--method", "dsva"], "seed": ["--seed", 1]}.get(change, [])
    if change == "values":  # in place, so that the store's metadata stays as it was
        import zarr

        zarr.open_array("theirs.zarr/y")[17, 5] += 100
    elif change == "samples":
        write_table((1 - y["x"].to_series()).to_frame(), "samples.tsv")
    ddecon(*words, "--out", "out")
    ddecon(*words, "--out", "calm")
    assert bool(record("out")["resumed"]) == (change == "nothing")
    assert_same("out", "calm")


def test_ingest_killed_midway(study):
    y = read("cohort.zarr").compute()
    write_table(y.to_pandas(), "matrix.tsv")
    script = (
        "import os, sys; import ddecon.io.store.write as store; from ddecon.cli import main\n"
        "write = store.write_rows\n"
        "store.write_rows = lambda *arguments: (write(*arguments), os.kill(os.getpid(), 9)); main()"
    )
    killed = process("ingest", "matrix.tsv", "new.zarr", program=[sys.executable, "-c", script])
    assert killed.returncode == -signal.SIGKILL
    assert list(Path().glob("new.zarr.partial/*/new.zarr/matrix/*"))
    with pytest.raises(InputError, match="does not exist"):
        ddecon("fit", "new.zarr", *FIT, "--out", "out")
    ddecon("ingest", "matrix.tsv", "new.zarr")
    assert (read("new.zarr").to_numpy() == y.to_numpy()).all()
    assert not Path("new.zarr.partial").exists()


def test_a_full_disk_keeps_the_old_results(study, need):
    ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
    Path("disk").mkdir()
    if process("--mount", "mount", "-t", "tmpfs", "none", "disk", program=[need("unshare")]).returncode:
        pytest.skip("mounting a small file system needs root")
    size = sum(path.stat().st_size + 4096 for path in Path("calm").rglob("*"))
    script = f"""
        mount -t tmpfs -o size={size + 50_000} none disk && cp -r calm disk/out || exit
        "$@"; echo "status $?"; diff -r -x .ddecon calm disk/out && echo intact
        mount -o remount,size=100M disk && "$@" && cp -r disk/out out
    """
    words = [*DDECON, "fit", "cohort.zarr", *FIT, "--out", "disk/out", "--overwrite"]
    done = process("--mount", "sh", "-c", script, "sh", *words, program=["unshare"])
    assert done.stdout.startswith("status 1\nintact\n"), done.stderr
    assert "The disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    assert_same("out", "calm")


@pytest.mark.parametrize(
    ("harm", "message", "workers"),
    [
        (Path.unlink, "is missing", ["--workers", 1]),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "is damaged", []),
        (lambda path: path.write_bytes(b"\1" + path.read_bytes()[1:]), "is damaged", []),
    ],
)
def test_a_harmed_chunk_is_named(study, harm, message, workers):
    harm(chunk := max(Path("cohort.zarr/matrix").glob("c.*")))
    with pytest.raises(InputError, match=f"{chunk.name} {message}"):
        ddecon("fit", "cohort.zarr", *FIT, *workers, "--out", "out")
    assert not Path("out/results.tsv").exists()


def test_a_store_that_changes_during_the_run_gives_no_results(study, monkeypatch):
    on_passes(monkeypatch, start=lambda label: Path("cohort.zarr/zarr.json").touch())
    with pytest.raises(RunError, match="changed during the run"):
        ddecon("fit", "cohort.zarr", *FIT, "--out", "out")
    assert not Path("out/results.tsv").exists()
