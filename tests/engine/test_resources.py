import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ddecon.engine import tasks
from ddecon.engine.resources import machine_memory


@pytest.mark.parametrize(
    "variables", [{"SLURM_MEM_PER_NODE": "600"}, {"SLURM_MEM_PER_CPU": "200", "SLURM_CPUS_ON_NODE": "3"}]
)
def test_slurm_limits_memory_without_a_cgroup(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert machine_memory.__wrapped__() == 600 * 2**20


def test_rlimit_rss_limits_memory():
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_RSS, (7 * 10**8,) * 2);"
        "from ddecon.engine.resources import machine_memory; print(machine_memory())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"700000000\n"


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_worker_gets_its_blas_threads_back():
    from_another_process = ("driver", tasks.ddecon.__version__, ())
    with threadpool_limits(2):
        before = blas_threads()
        assert tasks._call(blas_threads, from_another_process) == {1}
        assert blas_threads() == before == {2}
