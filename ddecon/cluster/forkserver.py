"""The process from which local workers are forked.

It imports the libraries once, while the driver imports its own, so that each worker starts, and restarts
after a crash, in milliseconds. This module imports nothing heavy, so that the two can overlap.
"""

import multiprocessing
import os
import signal

#: Dask's threads are the parallelism, so each gets one BLAS thread. And no script in the user's working
#: directory may stand in for a module of the same name.
WORKER_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS")},
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONSAFEPATH": "1",
}
METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
_PRELOAD = ["distributed", "ddecon.engine.blocks", "ddecon.io.store", "ddecon.factors.fit"]


def warm_up() -> None:
    """Start the fork server unless it is running. This does not wait for its imports."""
    if METHOD != "forkserver":
        return
    from multiprocessing import forkserver, resource_tracker

    environment = os.environ.copy()
    # Workers share the driver's terminal, and their errors reach it as exceptions.
    os.environ.update(WORKER_ENVIRONMENT, DASK_LOGGING__DISTRIBUTED="critical")
    resource_tracker.ensure_running()  # first, since starting it unblocks SIGINT
    # Ctrl-C goes to the whole process group. Workers inherit a mask that blocks it, and the driver stops them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.set_forkserver_preload(_PRELOAD)
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.environ.clear()
        os.environ.update(environment)
