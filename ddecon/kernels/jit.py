"""The one way that kernels are compiled, and the inner product that they share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from ddecon.arrays import Floats

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    """Compile on first use, cache on disk and release the GIL.

    Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
    """
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
    return cast(F, compiler(function))


@jit
def dot(first: Floats, second: Floats) -> float:
    """The inner product. For short vectors a loop is quicker than a call of BLAS."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
