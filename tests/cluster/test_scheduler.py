"""A scheduler that the user started."""

import socket

import dask
import pytest
from distributed import Client, LocalCluster

from ddecon import RunError
from ddecon.engine.tasks import run_tasks
from tests.cluster.support import FIT, assert_same, ddecon

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}


@pytest.fixture
def empty():
    with LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster


def test_same_results_and_the_scheduler_is_left_running(study, empty):
    empty.scale(2)
    ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
    ddecon("fit", "cohort.zarr", *FIT, "--scheduler", empty.scheduler_address, "--out", "out")
    assert_same("out", "calm")
    assert empty.scheduler.n_tasks > 0
    assert len(empty.scheduler.workers) == 2


def test_workers_that_never_arrive(study, empty):
    with pytest.raises(RunError, match="No worker arrived"):
        ddecon("fit", "cohort.zarr", *FIT, "--scheduler", empty.scheduler_address, "--wait", "0.2s", "-o", "out")
    assert not (study / "out").exists()


def test_a_graph_does_not_wait_for_ever(empty):
    with Client(empty), dask.config.set({"ddecon.wait": "0.1s"}), pytest.raises(RunError, match="No worker"):
        run_tasks("lonely", abs, [(1,)])


def test_no_scheduler_at_the_address(study):
    with socket.socket() as reserved, pytest.raises(RunError, match="Cannot reach a scheduler"):
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        ddecon("fit", "cohort.zarr", *FIT, "--scheduler", address, "--wait", "0.3s", "--out", "out")
