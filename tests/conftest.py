import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

# Tests run side by side, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
threadpool_limits(1)
settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def _absent(what):
    """Skip for want of something that `.ci/run` provides. Under its switch, fail instead."""
    (pytest.fail if os.environ.get("DDECON_NO_SKIPS") else pytest.skip)(what)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("DDECON_REFERENCE_DIR", Path(__file__).parents[2] / "shared"))
    if not (folder / "reference").is_dir():
        _absent(f"no reference data in {folder}; set DDECON_REFERENCE_DIR")
    return folder


@pytest.fixture(scope="session")
def need():
    def find(program):
        return shutil.which(program) or _absent(f"{program} is not installed")

    return find


@pytest.fixture
def client():
    """A scheduler and two workers on loopback, inside this process."""
    from distributed import Client

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", **loopback) as active:
        yield active
