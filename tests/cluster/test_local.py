import os
import sys
import urllib.error
import urllib.request
from pathlib import Path

import dask
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import ddecon as package
from ddecon import InputError, RunError
from ddecon.cluster.connect import check_versions
from ddecon.engine.blocks import Blocks
from ddecon.engine.resources import Resources, resources
from ddecon.engine.scheduler import active_client, started_client
from ddecon.engine.tasks import run_tasks
from ddecon.workflow.run import session
from ddecon.workflow.settings import Settings
from tests.cluster.support import FIT, assert_closed_to_strangers, assert_same, ddecon, listening, process


@pytest.fixture
def workers(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with session(Settings(workers=2, memory="1GB")):
        yield started_client()


def test_workers_are_private_and_single_threaded(workers):
    ports = listening([os.getpid(), *workers.run(os.getpid).values()])
    assert len(ports) >= 8  # the scheduler, its nannies and its workers, and their HTTP servers
    assert {address.ip for address in ports} == {"127.0.0.1"}
    with pytest.raises(urllib.error.HTTPError, match="404"):
        dashboard = workers.scheduler_info()["services"]["dashboard"]
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{dashboard}/info/main/workers.html"
        )
    for address in (workers.scheduler.address, next(iter(workers.nthreads()))):
        assert_closed_to_strangers(address)

    assert {pool["num_threads"] for pools in workers.run(threadpool_info).values() for pool in pools} == {1}
    assert os.environ["OPENBLAS_NUM_THREADS"] == "2"
    assert (resources().workers, resources().threads, resources().memory) == (2, 1, 10**9)


def test_a_task_that_kills_its_workers_and_a_version_mismatch_are_named(workers, tmp_path):
    with pytest.raises(RunError, match=r"4 workers died in turn on one task of 'poison'.*--memory"):
        run_tasks("poison", os._exit, [(1,)])
    workers.wait_for_workers(2)
    (installed := tmp_path / "ddecon-0.0.1.dist-info").mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: ddecon\nVersion: 0.0.1\n")
    workers.run(exec, f"import sys, ddecon; ddecon.__version__ = '0.0.1'; sys.path.insert(0, {str(tmp_path)!r})")
    with pytest.raises(RunError, match=f"ddecon is {package.__version__} here and 0.0.1 on a worker"):
        check_versions(workers)
    with pytest.raises(RunError, match=r"A worker has ddecon 0\.0\.1"):
        run_tasks("late", abs, [(1,)])


def test_the_laptop_profile_is_quiet_and_gives_the_same_results(study):
    ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
    (study / "numpy.py").write_text("raise SystemExit('a script of the user')")
    words = ["fit", "cohort.zarr", *FIT, "--cluster", "laptop", "--workers", 2, "--out", "out"]
    done = process(*words, program=[Path(sys.executable).with_name("ddecon")])
    assert done.returncode == 0
    assert [line for line in done.stderr.splitlines() if not line.endswith(" s")] == []
    assert_same("out", "calm")


def test_a_worker_that_dies_as_it_starts():
    with (
        dask.config.set({"distributed.worker.preload": ["import os; os._exit(1)"]}),
        pytest.raises(RunError, match="The workers did not start"),
        session(Settings(workers=1)),
    ):
        started_client()


def test_planning_starts_no_workers(monkeypatch):
    monkeypatch.setattr("ddecon.cluster.connect.local_client", lambda *_: pytest.fail("started"))
    with session(Settings(workers=2, memory="1GB")):
        assert active_client() is None
        assert Blocks(np.zeros((10, 10))).resources == Resources(2, 1, 10**9)


def test_bad_input_starts_no_workers(study, monkeypatch):
    monkeypatch.setattr("ddecon.cluster.connect.local_client", lambda *_: pytest.fail("started"))
    with pytest.raises(InputError, match="no covariate 'typo'"):
        ddecon("fit", "cohort.zarr", "--primary", "typo", "--workers", 2, "--out", "out")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": "4"}, "with its unit"),
        ({"memory": "lots"}, "Write it like 4GB"),
        ({"memory": "GB"}, "Write it like 4GB"),
        ({"workers": 1, "wait": "soon"}, "Write it like 90s"),
        ({"workers": 2, "scheduler": "127.0.0.1:1"}, "leave out --workers"),
        ({"workers": 100_000}, "workers at most"),
        ({"keys": "keys"}, "goes with --scheduler"),
        ({"scheduler": "tls://127.0.0.1:1"}, "--keys"),
        ({"scheduler": "127.0.0.1:1", "keys": "nowhere"}, "ddecon keys"),
        ({"scheduler": "ftp://127.0.0.1:1"}, "Cannot read the address"),
        ({"cluster": "slrum"}, "laptop, slurm, pbs, kubernetes"),
    ],
)
def test_bad_compute_options(settings, message):
    with pytest.raises(InputError, match=message), session(Settings(**settings)):
        started_client()
