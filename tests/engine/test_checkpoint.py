import time
from collections import Counter
from contextlib import contextmanager
from fractions import Fraction

import dask
import fsspec
import numpy as np
import pytest

from ddecon.engine.checkpoint import Checkpoints, checkpointing, remembered
from ddecon.engine.tasks import run_tasks, sum_tasks

ran = []
failing = set()


def job(index, scale):
    if index in failing:
        raise ZeroDivisionError
    ran.append(index)
    return np.full(3, index * scale), index


@pytest.fixture
def run(tmp_path):
    @contextmanager
    def run(everything=True):
        ran.clear()
        files = {path.name for path in tmp_path.iterdir()}
        store = Checkpoints(fsspec.filesystem("file"), str(tmp_path), True, files, Counter())
        with checkpointing(store), dask.config.set({"ddecon.checkpoint-all": everything, "num_workers": 1}):
            yield store
        failing.clear()

    return run


@pytest.mark.parametrize("where", ["here", "client"])
def test_a_sum_resumes_from_its_last_batch(run, request, tmp_path, where):
    if where == "client":
        request.getfixturevalue("client")
    jobs = [(index,) for index in range(14)]
    with run(), pytest.raises(ZeroDivisionError):
        failing.add(9)
        sum_tasks("sum", job, jobs, 2.0, slots=1)
    time.sleep(0.1)  # for the tasks of the cancelled batch
    for expected in (range(8, 14), []):
        with run():
            total, kept = sum_tasks("sum", job, jobs, 2.0, slots=1)
        assert set(ran) == set(expected)
        assert (total.tolist(), kept) == ([182.0] * 3, list(range(14)))
        assert len(list(tmp_path.iterdir())) == 1


def test_finished_tasks_are_not_run_again(run):
    jobs = [(index,) for index in range(10)]
    with run(), pytest.raises(ZeroDivisionError):
        failing.add(5)
        run_tasks("map", job, jobs, 1.0)
    first = list(ran)
    with run():
        assert [index for _, index in run_tasks("map", job, jobs, 1.0)] == list(range(10))
    assert first
    assert sorted(first + ran) == list(range(10))


def test_only_the_same_call_in_the_same_place_is_reused(run):
    def calls(*arguments):
        with run():
            return [remembered("step", lambda: ran.append(0) or len(ran), argument) for argument in arguments]

    values = np.arange(6.0).reshape(2, 3)
    assert calls(values, values) == [1, 2]
    assert (calls(np.repeat(values, 2, axis=0)[::2], values.copy()), ran) == ([1, 2], [])
    assert (calls(values, values + np.eye(2, 3) * 1e-15), ran) == ([1, 1], [0])


def test_a_result_replaces_the_checkpoints_of_its_parts(run, tmp_path):
    with run():
        remembered("outer", lambda: [remembered("inner", lambda: np.ones(1000)).sum() for _ in range(3)])
    assert [path.name.split(".")[0] for path in tmp_path.iterdir()] == ["outer-1"]


@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: data[:-400] + b"\1" + data[-399:]])
def test_a_damaged_checkpoint_is_computed_again(run, tmp_path, harm):
    with run():
        remembered("step", lambda: np.zeros(1000))
    (path,) = tmp_path.iterdir()
    path.write_bytes(harm(path.read_bytes()))
    with run() as store:
        assert not remembered("step", lambda: np.zeros(1000)).any()
    assert not store.reused


def test_a_checkpoint_can_hold_only_data(run):
    for _ in range(2):
        with run() as store:
            assert remembered("step", lambda: Fraction(1, 3)) == Fraction(1, 3)
        assert not store.reused


def test_only_what_cost_more_than_its_saving_is_saved(run, tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("ddecon.engine.checkpoint.time", type("Clock", (), {"perf_counter": lambda: clock[0]}))

    def work(seconds, size):
        clock[0] += seconds
        return np.zeros(size, np.uint8)

    with run(everything=False):
        remembered("quick", lambda: work(0.005, 10))
        remembered("bulky", lambda: work(0.1, 10**7))
        remembered("costly", lambda: work(0.1, 10**5))
    assert [path.name.split("-")[0] for path in tmp_path.iterdir()] == ["costly"]


def test_storage_that_fails_costs_only_the_checkpoint(run, tmp_path):
    with run() as store:
        (tmp_path / "file").touch()
        store.folder = str(tmp_path / "file/below")
        assert remembered("step", lambda: 7) == 7
