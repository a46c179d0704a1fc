"""Limits on BLAS threads, so that they and Dask's threads together do not exceed the cores."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

from ddecon.engine.context import current

_lock = threading.Lock()
_running_tasks = 0
_worker_limit = ExitStack()


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # SciPy brings its own BLAS, which must be loaded to be found

    return ThreadpoolController()


def blas_threads(count: int) -> AbstractContextManager[object]:
    """Set the process's BLAS threads at once, and put them back if the result is used in a `with`.

    Inside a task the limit belongs to whoever runs the graph, and nothing changes.
    """
    if current().nested:
        return nullcontext()
    limiter: AbstractContextManager[object] = _controller().limit(limits=count, user_api="blas")
    return limiter


@contextmanager
def single_threaded_task() -> Iterator[None]:
    """Keep a worker at one BLAS thread while any task is in such a block. The last to leave restores its threads."""
    global _running_tasks
    with _lock:
        if _running_tasks == 0:
            _worker_limit.enter_context(blas_threads(1))
        _running_tasks += 1
    try:
        yield
    finally:
        with _lock:
            _running_tasks -= 1
            if _running_tasks == 0:
                _worker_limit.close()
