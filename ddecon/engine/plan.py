"""The memory plan: block sizes and the solver follow from the budget, before any data is read."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

from ddecon.engine.resources import BASELINE, Resources, driver_memory
from ddecon.errors import InputError, check_choice

SOLVERS = ("auto", "gram", "tsqr", "randomized")

#: Larger blocks are no faster.
_BLOCK_BYTES = 64 << 20
#: A block is held as stored, as read, as residuals and shuffled. Together they get a third of a task's memory.
_BLOCK_COPIES = 4
#: A sum is held as a running total, as a new term, and as finished totals that wait in the tree.
_SUM_COPIES = 5
#: Dask's tsqr takes two stacked R factors. NumPy copies them three times and forms their Q twice, while two wait.
_TSQR_COPIES = 14
#: Above this many samples, passes with a few vectors cost less than a Gram matrix even for the count.
_LARGEST_GRAM = 8000
_FEWEST_ROWS = 16
#: The features' Gram matrix can take the place of the samples' only within these sizes.
_FEWEST_SAMPLES, _MOST_FEATURES = 400, 5000


@dataclass(frozen=True)
class Plan:
    """How a matrix will be decomposed."""

    solver: str
    """Never `auto`."""
    fitting: tuple[str, ...]
    """The solvers that may take over from it, for speed or accuracy. Empty where the user chose."""
    sum_bytes: int
    """The size of what one pass may sum."""
    whole_spectra: bool = True
    """Whether a samples × samples matrix is affordable."""
    of_features: bool = False
    """Whether the Gram matrix is that of the features. The calling process then holds the residuals."""

    @property
    def sums_gram(self) -> bool:
        """Whether the solver takes the samples' Gram matrix, which any pass can sum."""
        return self.solver == "gram" and not self.of_features

    def at_once(self, term_bytes: int) -> int:
        """How many sums of this size one pass can carry."""
        return max(1, self.sum_bytes // term_bytes)


class PassPlan(NamedTuple):
    """How one pass fits in the budget."""

    rows: int
    """That the kernel can work on at once."""
    threads: int
    """Tasks that a worker runs at once."""


def block_rows(shape: tuple[int, int], itemsize: int, stored_rows: int, resources: Resources) -> int:
    """The rows in a block: as many as fit, in whole stored chunks where those are smaller."""
    features, samples = shape
    row = max(1, samples * itemsize)
    least = min(features, _FEWEST_ROWS) * row * 3 * _BLOCK_COPIES
    if least > resources.task_bytes:
        _refuse(f"Even a small block of {samples:,} samples", least, resources)
    chunk = min(stored_rows, features) * row * 2
    if chunk > resources.task_bytes:
        remedy = "Copy the matrix into small chunks with `ddecon ingest`"
        _refuse(f"Reading chunks of {stored_rows:,} features", chunk, resources, remedy)
    rows = max(1, min(_BLOCK_BYTES, resources.task_bytes // (3 * _BLOCK_COPIES)) // row)
    return rows - rows % stored_rows if rows >= stored_rows else rows


def plan_pass(label: str, block_bytes: int, row_bytes: int, sum_bytes: int, resources: Resources) -> PassPlan:
    """Fit a kernel's work beside a block (as stored and as read) and the sums of its pass."""
    held = 2 * block_bytes + _SUM_COPIES * sum_bytes
    if resources.in_process:
        fitting_threads = resources.threads * resources.task_bytes // max(1, held + row_bytes)
        resources = replace(resources, threads=max(1, min(resources.threads, fitting_threads)))
    if held + row_bytes > resources.task_bytes:
        # With more memory the blocks grow too, to a sixth of it.
        _refuse(f"The pass {label!r}", 1.2 * (_SUM_COPIES * sum_bytes + row_bytes), resources)
    room = min(resources.task_bytes - held, _BLOCK_COPIES * _BLOCK_BYTES)
    return PassPlan(max(1, room // max(1, row_bytes)), resources.threads)


def krylov_width(count: int) -> int:
    """The vectors that a randomized pass carries to find `count` of them: a few more, in a size BLAS likes."""
    return math.ceil((count + max(2, count // 4)) / 4) * 4


def plan_solver(shape: tuple[int, int], svd: str, vectors: int, resources: Resources) -> Plan:
    """Choose among the solvers that fit. `vectors` is how many a randomized pass would carry."""
    check_choice("svd", svd, SOLVERS)
    features, samples = shape
    room = resources.task_bytes * 2 // 3
    needs = {
        "gram": _SUM_COPIES * 8 * samples**2,
        "tsqr": _TSQR_COPIES * 8 * samples**2,
        "randomized": (_SUM_COPIES + 1) * 8 * samples * vectors,
    }
    fitting = tuple(solver for solver, need in needs.items() if need <= room)
    if svd == "auto" and fitting:
        few_features = 8 * features <= samples and features <= 64
        avoid_gram = "gram" not in fitting or samples > _LARGEST_GRAM or few_features
        solver = "randomized" if avoid_gram and "randomized" in fitting else "gram"
        of_features = _has_few_features(features, samples)
        return Plan("gram" if of_features else solver, fitting, room // _SUM_COPIES, solver == "gram", of_features)
    if svd not in fitting:
        solver = "randomized" if svd == "auto" else svd
        remedy = f"Use svd={fitting[-1]!r} (--svd {fitting[-1]})" if fitting else "Ask for fewer factors"
        _refuse(f"The {solver} solver on {samples:,} samples", needs[solver] * 1.5, resources, remedy)
    return Plan(svd, (), room // _SUM_COPIES, svd != "randomized")


def _has_few_features(features: int, samples: int) -> bool:
    """Whether the features' Gram matrix is much the smaller, and the caller has room for it and for the residuals."""
    held = 8 * features * (2 * samples + 3 * features)
    fits = held <= (driver_memory() - BASELINE) // 3
    return fits and samples > _FEWEST_SAMPLES and features <= min(samples // 2, _MOST_FEATURES)


def check_result(what: str, size: int, available: int) -> None:
    """Refuse a result that the calling process could not hold."""
    if size > available:
        raise InputError(
            f"{what} needs {_gigabytes(size)} in the calling process, which has {_gigabytes(available)}. "
            "Run it with more memory, or on fewer features at a time."
        )


def _refuse(what: str, task_bytes: float, resources: Resources, remedy: str = "") -> NoReturn:
    more = f"{remedy}, or give" if remedy else "Give"
    raise InputError(
        f"{what} does not fit in {_gigabytes(resources.memory)} per worker. "
        f"{more} each worker {_gigabytes(resources.memory_for(task_bytes) + 5e6)} (--memory)."
    )


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"
