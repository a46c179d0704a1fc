import json
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import xarray as xr

from ddecon import InputError, RunError
from ddecon.io import lease
from ddecon.io.output import Output
from ddecon.io.store import open_result, write_result


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my [results]*"


def write(out, files, *, overwrite=False, inputs=(), before_publishing=lambda: None):
    output = Output(str(out), overwrite=overwrite, inputs=map(str, inputs))
    with output.claimed():
        for name, text in files.items():
            if name.endswith(".zarr"):
                write_result(xr.Dataset({text: 1}), output.path(name))
            else:
                Path(output.path(name)).write_text(text)
        before_publishing()
        output.publish({})


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "run.json")
    return {str(path.relative_to(folder)): path.read_text() for path in files if ".zarr" not in str(path)}


def test_overwriting_replaces_the_outputs_and_keeps_everything_else(out):
    write(out, {"a.tsv": "1", "stale.html": "1", "fit.zarr": "old", "step/b.tsv": "1", "in.zarr": "data"})
    (out / "notes.txt").write_text("mine")
    (out / "step/plot.png").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        write(out, {"a.tsv": "2"})
    write(out, {"a.tsv": "2", "fit.zarr": "new"}, overwrite=True, inputs=[out / "in.zarr"])
    assert contents(out) == {"a.tsv": "2", "notes.txt": "mine", "step/plot.png": "mine"}
    assert (list(open_result(out)), list(open_result(out / "in.zarr"))) == (["new"], ["data"])
    assert json.loads((out / "run.json").read_text())["outputs"] == ["a.tsv", "fit.zarr"]
    assert not (out / ".ddecon").exists()
    (out / "fit.zarr/new/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"also holds 'new/notes\.txt'"):
        write(out, {"a.tsv": "3"}, overwrite=True)


@pytest.mark.parametrize(
    "files", [{"thesis.tex": "x"}, {"run.json": '{"outputs": ["a"]}', "a": "x"}, {"run.json": "["}]
)
def test_a_folder_that_ddecon_did_not_write_is_left_alone(out, files):
    out.mkdir()
    for name, text in files.items():
        (out / name).write_text(text)
    with pytest.raises(InputError, match="did not write"):
        write(out, {"a": "1"}, overwrite=True)
    assert {path.name: path.read_text() for path in out.iterdir()} == files


def test_neither_an_input_nor_a_users_file_is_replaced(out, tmp_path):
    write(out, {"data.tsv": "1"})
    (tmp_path / "link.tsv").symlink_to(out / "data.tsv")
    (out / "mine.tsv").write_text("mine")
    with pytest.raises(InputError, match="its own input"):
        write(out, {"data.tsv": "2"}, overwrite=True, inputs=[tmp_path / "link.tsv"])
    with pytest.raises(InputError, match=r"mine\.tsv is in the way"):
        write(out, {"mine.tsv": "2"}, overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        write(out, {"other.tsv": "2"}, overwrite=True, inputs=[out])
    with pytest.raises(InputError, match="is a file"):
        write(out / "mine.tsv", {"a": "2"}, overwrite=True)
    with pytest.raises(InputError, match="Cannot write"):
        write(out / "mine.tsv/below", {"a": "2"})
    assert contents(out) == {"data.tsv": "1", "mine.tsv": "mine"}


def test_a_failed_run_changes_nothing(out):
    with pytest.raises(ZeroDivisionError):
        write(out, {"a": "1"}, before_publishing=lambda: 1 / 0)
    assert not out.exists()
    write(out, {"a": "1"})
    with pytest.raises(ZeroDivisionError):
        write(out, {"a": "2"}, overwrite=True, before_publishing=lambda: 1 / 0)
    assert contents(out) == {"a": "1"}


@pytest.mark.parametrize("moves", range(7))
def test_a_run_that_dies_while_publishing_is_never_taken_for_a_finished_one(out, monkeypatch, moves):
    write(out, {"a": "1", "b": "1"})
    replace, allowed = Path.replace, iter(range(moves))
    with monkeypatch.context() as patch, pytest.raises((ZeroDivisionError, RunError)):
        patch.setattr(Path, "replace", lambda *paths: replace(*paths) if next(allowed, -1) >= 0 else 1 / 0)
        write(out, {"a": "2", "b": "2"}, overwrite=True)
    assert not (out / "run.json").exists() or contents(out) == {"a": "1", "b": "1"}
    write(out, {"a": "3"}, overwrite=True)
    assert contents(out) == {"a": "3"}


def test_of_runs_that_start_together_one_wins(out):
    together = threading.Barrier(6)

    def attempt(number):
        together.wait()
        try:
            write(out, {"a": str(number), "b": str(number)}, before_publishing=lambda: time.sleep(0.1))
        except InputError:
            return None
        return str(number)

    with ThreadPoolExecutor(6) as pool:
        (winner,) = filter(None, pool.map(attempt, range(6)))
    assert contents(out) == {"a": winner, "b": winner}


def plant(out, **holder):
    (out / ".ddecon").mkdir(parents=True, exist_ok=True)
    holder = {"token": "other", "host": "node7", "pid": 1, "started": 5, "renewed": time.time()} | holder
    (out / ".ddecon/lease").write_text(json.dumps(holder))


def test_a_lease_is_taken_from_the_dead_and_not_from_the_living(out, monkeypatch):
    plant(out)
    (renewal := threading.Timer(0.3, plant, [out])).start()
    with pytest.raises(InputError, match="process 1 on node7"):
        write(out, {"a": "1"})
    renewal.join()
    monkeypatch.setattr(lease, "EXPIRE_SECONDS", 0.5)
    write(out, {"a": "1"})
    monkeypatch.setattr(lease, "EXPIRE_SECONDS", 1000)
    here = {"host": socket.gethostname(), "pids": lease._pid_namespace()}
    plant(out, **here, pid=os.getpid(), started=-100)  # its number is now another's
    write(out, {"a": "2"}, overwrite=True)
    assert contents(out) == {"a": "2"}


@pytest.mark.parametrize("holder", [{"clock": -90}, {"host": socket.gethostname(), "pids": "another", "pid": 2**22}])
def test_a_lease_that_looks_dead_is_watched_for_a_renewal(out, holder):
    def renew():
        plant(out, **holder, renewed=time.time() + holder.get("clock", 0))

    renew()
    (out / ".ddecon/new-01234567").write_text("the first run's")
    (renewal := threading.Timer(0.3, renew)).start()
    with pytest.raises(InputError, match="Another run"):
        write(out, {"a": "1"})
    renewal.join()
    assert sorted(contents(out)) == [".ddecon/lease", ".ddecon/new-01234567"]


def test_a_run_goes_on_after_a_renewal_that_emptied_its_lease(out):
    write(out, {"a": "1"}, before_publishing=lambda: next(out.glob(".ddecon/lease*")).write_text(""))
    assert contents(out) == {"a": "1"}


def test_a_run_that_lost_its_lease_publishes_nothing(out):
    with pytest.raises(RunError, match="took over"):
        write(out, {"a": "1"}, before_publishing=lambda: plant(out))
    assert list(contents(out)) == [".ddecon/lease"]
