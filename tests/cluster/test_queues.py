"""The Slurm profile on a real one-node Slurm, and the PBS profile through a stand-in qsub."""

import os
import shlex
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask_jobqueue  # noqa: F401  # its defaults must be loaded before any is overridden
import pytest

from ddecon import InputError, RunError
from ddecon.engine.scheduler import started_client
from ddecon.engine.tasks import run_tasks
from ddecon.workflow.run import session
from ddecon.workflow.settings import Settings
from tests.cluster.support import (
    CONFIG,
    DDECON,
    FIT,
    ROOT,
    TABLES,
    assert_closed_to_strangers,
    assert_same,
    background,
    ddecon,
    listening,
    process,
    record,
    until,
)


@pytest.fixture(scope="module")
def slurm_folder(tmp_path_factory, need):
    need("sbatch")
    if os.geteuid():
        pytest.skip("starting Slurm needs root")
    folder, script = tmp_path_factory.mktemp("slurm"), [ROOT / "deploy/slurm/one-node.sh"]
    started = process("start", folder, program=script)
    assert started.returncode == 0, started.stderr
    yield folder
    process("stop", folder, program=script)


@pytest.fixture
def home(study, monkeypatch):
    """A home whose name a job script must quote, and loopback for every queue."""
    (home := study / "my $home's").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    for kind in ("SLURM", "PBS"):
        monkeypatch.setenv(f"DASK_JOBQUEUE__{kind}__INTERFACE", "lo")
    Path("analysis.yaml").write_text(CONFIG)
    with dask.config.set({"jobqueue.slurm.interface": "lo", "jobqueue.pbs.interface": "lo"}):
        yield home


@pytest.fixture
def slurm(slurm_folder, home, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(slurm_folder / "slurm.conf"))
    yield
    until(lambda: not jobs(), 30)
    assert not list(home.rglob("tls.key"))


def jobs():
    return process("--noheader", "--format=%i", program=["squeue"]).stdout.split()


def profile(text):
    Path("site.yaml").write_text(text)
    return "site.yaml"


def test_fit_and_sembap_from_a_batch_script_through_the_shipped_profile(slurm):
    ddecon("run", "analysis.yaml", "--out", "calm")
    words = ["run", "analysis.yaml", "--out", "out", "--cluster", "slurm", "--workers", 2]
    done = process("-o", "driver.log", ROOT / "deploy/slurm/ddecon.sbatch", *words, program=["sbatch"])
    assert done.returncode == 0, done.stderr
    until(lambda: not jobs())
    assert Path("out/run.json").exists(), Path("driver.log").read_text()
    assert_same("out", "calm", *TABLES)
    assert "start workers" in record("out")["stages"]
    logs = [log.read_text() for log in Path("ddecon-logs").glob("*.err")]
    assert any("Registered to" in log and "tls://127.0.0.1" in log for log in logs)
    assert not any("PRIVATE KEY" in log for log in logs)


def test_jobs_are_private_and_one_that_is_preempted_is_replaced(slurm, home):
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}),
        session(Settings(cluster="slurm", workers=1, wait="2m")),
    ):
        client = started_client()
        (key,) = home.rglob("tls.key")
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
        assert {address.ip for address in listening(client.run(os.getpid).values())} == {"127.0.0.1"}
        assert_closed_to_strangers(client.scheduler.address)
        first = jobs()
        assert run_tasks("ask", os.getenv, [("SLURM_JOB_ID",)]) == first
        process(*first, program=["scancel"])
        until(lambda: not client.nthreads())
        assert run_tasks("ask", os.getenv, [("SLURM_JOB_ID",)]) != first


def test_a_job_that_is_cancelled_while_it_waits_or_fails_at_first_is_submitted_again(slurm, monkeypatch):
    monkeypatch.setattr("ddecon.cluster.jobs.ASK_SECONDS", 0.1)
    monkeypatch.setattr("ddecon.cluster.jobs._REFILL_SECONDS", 0.2)
    site = profile("kind: slurm\ndirectives: [--hold]\nsetup: ['test -e tried || { touch tried; exit 1; }']")
    seen = []

    def next_job():
        until(lambda: set(jobs()) - set(seen))
        seen.extend(set(jobs()) - set(seen))
        return seen[-1]

    def operate():
        process(next_job(), program=["scancel"])
        for _ in range(2):
            process("release", next_job(), program=["scontrol"])

    with ThreadPoolExecutor(1) as pool, session(Settings(cluster=site, workers=1, wait="1m")):
        operator = pool.submit(operate)
        worked = run_tasks("ask", os.getenv, [("SLURM_JOB_ID",)])
        operator.result()
    assert worked == seen[2:]


def test_sigterm_cancels_queued_jobs(slurm):
    words = ["fit", "cohort.zarr", *FIT, "--cluster", profile("kind: slurm\ndirectives: [--hold]"), "-o", "out"]
    with background(*DDECON, *words, stderr=subprocess.PIPE) as driver:
        until(lambda: len(jobs()) == 4)
        driver.terminate()
        assert driver.wait(60) == 128 + signal.SIGTERM
        assert "Traceback" not in driver.stderr.read()
    assert not jobs()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("directives: [--hold]\nwait: 0.5s", "No worker arrived"),
        ("queue: absent", "refused a job: .*(?i:invalid partition)"),
        ("setup: [exit 1]", "Every job ended before its worker arrived.*ddecon-logs"),
    ],
)
def test_jobs_that_bring_no_worker(slurm, lines, message, monkeypatch):
    monkeypatch.setattr("ddecon.cluster.jobs._REFILL_SECONDS", 0.2)
    with pytest.raises(RunError, match=message):
        ddecon("fit", "cohort.zarr", *FIT, "--cluster", profile(f"kind: slurm\nworkers: 2\n{lines}"), "--out", "out")


def test_pbs_scripts_run(home, monkeypatch):
    Path("bin").mkdir()
    here = shlex.quote(str(Path.cwd()))
    programs = {
        "qsub": f'cp "$1" {here}/job.pbs; cd; setsid bash {here}/job.pbs >{here}/job.log 2>&1 & echo $!.pbs',
        "qdel": f"echo $1 >{here}/deleted; kill -- -$1",
    }
    for name, text in programs.items():
        Path("bin", name).write_text(f"#!/bin/bash\n{text}\n")
        Path("bin", name).chmod(0o755)
    ddecon("run", "analysis.yaml", "--out", "calm")
    Path("analysis.yaml").write_text(f"{CONFIG}out: out\ncompute: {{cluster: pbs, workers: 1}}")
    variables = {"PBS_O_WORKDIR": str(Path.cwd()), "CONFIG": "analysis.yaml"}
    variables["PATH"] = f"{Path.cwd()}/bin:{os.environ['PATH']}"
    done = process(ROOT / "deploy/pbs/ddecon.pbs", program=["bash"], env=os.environ | variables, cwd=home)
    assert done.returncode == 0, done.stderr
    assert_same("out", "calm", *TABLES)
    assert "#PBS -l select=1:ncpus=4:mem=7630MB\n#PBS -l walltime=04:00:00" in Path("job.pbs").read_text()
    assert Path("deleted").exists()


def test_a_machine_without_the_queue(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(InputError, match="There is no qsub here"):
        ddecon("fit", "cohort.zarr", *FIT, "--cluster", "pbs", "--out", "out")
