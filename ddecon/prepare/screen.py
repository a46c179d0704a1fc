"""Which features can be tested, and why the others cannot."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddecon.arrays import Bools, Floats, Ints


class Status(IntEnum):
    """Results spell these in lower case."""

    OK = 0
    CONSTANT = 1
    EXACT_FIT = 2
    INFINITE = 3
    TOO_FEW_SAMPLES = 4
    NOT_ESTIMABLE = 5
    LOW_COUNT = 6


def screen(
    mean: Floats, variation: Floats, rss: Floats, n: Ints, df: Ints, dtype: np.dtype[Any], low_count: Bools | None
) -> Ints:
    """The status of each feature, from its sums of squares about its mean (`variation`) and about its fit (`rss`)."""
    rounding = (4 * np.finfo(dtype).eps) ** 2 * (variation + n * mean**2)
    causes = {
        Status.INFINITE: df < 0,
        Status.LOW_COUNT: np.zeros(len(n), bool) if low_count is None else low_count,
        Status.TOO_FEW_SAMPLES: df == 0,
        Status.CONSTANT: variation <= rounding,
        Status.EXACT_FIT: rss <= np.maximum(rounding, 1e-20 * variation),
    }
    status = np.full(len(n), Status.OK, np.int8)
    for cause, applies in reversed(causes.items()):  # the first cause that applies stands
        status[applies] = cause
    return status


def status_names(codes: Ints) -> NDArray[np.object_]:
    """Codes as words."""
    return np.array([status.name.lower() for status in Status], object)[codes]
