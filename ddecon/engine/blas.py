"""Keeps BLAS threads from fighting Dask's."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # SciPy brings its own BLAS, which must be loaded to be found
from threadpoolctl import ThreadpoolController

from ddecon.engine.context import current


@cache
def _controller() -> Any:
    return ThreadpoolController()


def blas_threads(count: int) -> AbstractContextManager[Any]:
    """Set the process's BLAS threads at once, and put them back if the result is used in a `with`.

    Inside a task the limit belongs to whoever runs the graph, and nothing changes.
    """
    if current().nested:
        return nullcontext()
    limiter: AbstractContextManager[Any] = _controller().limit(limits=count, user_api="blas")
    return limiter
