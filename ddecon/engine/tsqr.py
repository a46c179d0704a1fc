"""The R factor of a tall matrix that a pass makes block by block, by `dask.array.linalg.tsqr`.

Each task reduces its own rows to one R factor. The R factor of the stacked R factors is that of all the rows,
and Dask computes it in a tree.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef
from dask.typing import Key
from scipy.linalg import lapack

from ddecon.arrays import Floats
from ddecon.engine.blocks import Blocks, Span
from ddecon.engine.checkpoint import remembered
from ddecon.engine.remote import TaskGraph
from ddecon.engine.tasks import reduce_tasks

#: The columns that LAPACK's QR takes at a time.
_PANEL = 64


def r_factor(
    blocks: Blocks, kernel: Callable[..., Floats], *shared: Any, row_bytes: int | None = None, **by_feature: Any
) -> Floats:
    """The upper triangular R, samples × samples, with RᵀR = MᵀM.

    `kernel(block, *shared, **by_feature)` returns a block's rows of M, and may leave rows out. The other
    arguments are those of `Blocks.map_reduce`. `plan_solver` checks that the R factors fit.
    """
    samples = blocks.shape[1]

    def compute() -> Floats:
        spans, needs = blocks.spans("tsqr", by_feature, row_bytes=row_bytes, sum_bytes=8 * samples**2)
        reduction = partial(_tsqr_graph, samples)
        return np.asarray(
            reduce_tasks("tsqr", _span_r, spans, kernel, shared, samples, needs=needs, reduction=reduction)
        )

    return remembered("tsqr", compute, kernel, shared, by_feature, blocks.shape)


def _span_r(
    readers: list[Any], span: Span, kernel: Callable[..., Floats], shared: tuple[Any, ...], samples: int
) -> Floats:
    r = np.zeros((samples, samples), order="F")
    for block, by_feature in span.tiles(readers):
        rows = kernel(block, *shared, **by_feature)
        if len(rows):
            r = lapack.dtpqrt(0, min(samples, _PANEL), r, rows, overwrite_a=True)[0]
    return r


def _tsqr_graph(samples: int, graph: TaskGraph, keys: list[Key]) -> tuple[TaskGraph, Key]:
    import dask.array as da
    from dask.tokenize import tokenize

    # Dask reduces in a tree only where a block is at least twice as tall as it is wide.
    pairs = [keys[start : start + 2] for start in range(0, len(keys), 2)]
    name = f"stacked-{tokenize(keys)}"
    stacking = {(name, i, 0): Task((name, i, 0), np.vstack, List(*map(TaskRef, pair))) for i, pair in enumerate(pairs)}
    chunks = (tuple(samples * len(pair) for pair in pairs), (samples,))
    _, r = da.linalg.tsqr(da.Array({**graph, **stacking}, name, chunks, dtype=np.float64))
    # Culling drops the tasks that would form Q. Fusing would also rename the tasks of the pass.
    [[last]] = r.__dask_keys__()
    return dict(r.__dask_graph__().cull({last})), last
