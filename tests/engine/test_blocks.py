import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import get_worker
from numpy.testing import assert_allclose, assert_array_equal

from ddecon import InputError
from ddecon.engine.blocks import Blocks, map_rows, take_rows
from ddecon.engine.context import using
from ddecon.engine.resources import Resources
from ddecon.engine.source import InMemory, Source, as_dask
from ddecon.engine.tasks import run_tasks
from ddecon.engine.tsqr import r_factor

VALUES = np.random.default_rng(0).random((5000, 100))
WEIGHTS = np.arange(5000)
KINDS = {
    "numpy": lambda: VALUES,
    "dask": lambda: da.from_array(VALUES, (700, 30)),
    "source": lambda: as_dask(InMemory(VALUES)),
}


@pytest.fixture(params=KINDS)
def array(request):
    return KINDS[request.param]()


@pytest.fixture(params=["threads", "client"])
def scheduler(request):
    return request.getfixturevalue("client") if request.param == "client" else None


def gram_and_sums(block, scale, weight):
    return scale * block.T @ block, {"sum": block.sum(axis=1) * weight}


def test_a_pass_sums_terms_and_joins_rows_in_order(array, scheduler):
    total, rows = Blocks(array).map_reduce("test", gram_and_sums, 2, weight=WEIGHTS, tile=300)
    assert_allclose(total, 2 * VALUES.T @ VALUES)
    assert_allclose(rows["sum"], VALUES.sum(axis=1) * WEIGHTS)


def test_an_array_that_only_some_blocks_give_is_joined_from_those(array):
    def rare(block, number):
        chosen = number[np.isin(number, [700, 4100])]
        return None, {"rare": chosen} if len(chosen) else {}

    assert Blocks(array).map_reduce("test", rare, tile=50, number=WEIGHTS)[1]["rare"].tolist() == [700, 4100]


def test_a_kernel_gets_only_the_rows_that_fit_beside_its_sums(array):
    def heights(block):
        return None, {"height": np.array([len(block)])}

    with using(memory=500_000_000), dask.config.set(num_workers=2):  # 50 MB a task
        blocks = Blocks(array)
        seen = blocks.map_reduce("test", heights, row_bytes=10**6, sum_bytes=4 * 10**6)[1]["height"]
        assert seen.sum() == len(VALUES) and 15 < seen.max() <= 30
        threads = blocks.map_reduce("test", thread, sum_bytes=15 * 10**6)[1]["thread"]
        assert len(set(threads)) == 1  # two such sums would not fit
        with pytest.raises(InputError, match=r"'test' does not fit in 0\.50 GB.*Give each worker 0\.68 GB"):
            blocks.fitting_rows("test", sum_bytes=4 * 10**7)
    with using(memory=680_000_000), dask.config.set(num_workers=2):
        assert Blocks(array).fitting_rows("test", sum_bytes=4 * 10**7)


def thread(block):
    time.sleep(0.01)
    return None, {"thread": np.array([threading.get_ident()])}


def weighted_rows(block, weight):
    return (block * weight[:, None])[weight > 0]


@pytest.mark.parametrize("tasks", [1, 2, 7])
def test_the_r_factor_is_that_of_all_rows(array, scheduler, tasks, monkeypatch):
    monkeypatch.setattr("ddecon.engine.blocks._SMALLEST_TASK", 1)
    weight = np.maximum(WEIGHTS - 2000, 0)
    blocks = Blocks(array)
    blocks.resources, blocks.rows = Resources(tasks, 1, 10**9), 5000 // tasks
    expected = np.linalg.qr(VALUES * weight[:, None], mode="r")
    assert_allclose(np.abs(r_factor(blocks, weighted_rows, weight=weight)), np.abs(expected), atol=1e-8)


def test_chunks_taller_than_a_block_are_not_read_for_each_block():
    class Tall(Source):
        shape, dtype, rows, reads = VALUES.shape, VALUES.dtype, len(VALUES), 0

        def read(self, start, stop):
            Tall.reads += 1
            return VALUES[start:stop]

    with using(memory=400_000_000), dask.config.set(num_workers=2):
        blocks = Blocks(as_dask(Tall()))
        total, _ = blocks.map_reduce("test", gram_and_sums, 1, weight=WEIGHTS)
    assert blocks.rows < len(VALUES) / 4 and Tall.reads == 2
    assert_allclose(total, VALUES.T @ VALUES)


def test_take_rows_keeps_order_and_repeats(array, scheduler):
    rows = np.array([4000, 3, 3, 9])
    assert_array_equal(take_rows(array, rows), VALUES[rows])


def test_map_rows_is_lazy_and_can_be_sliced(array):
    mapped = map_rows(array, lambda block, weight: block * weight[:, None], WEIGHTS, dtype=float)
    expected = VALUES * WEIGHTS[:, None]
    assert isinstance(mapped, da.Array)
    assert_array_equal(mapped.compute(), expected)
    assert_array_equal(mapped[3, 5:9].compute(), expected[3, 5:9])
    assert_array_equal(mapped[::-7, [1, 2]].compute(), expected[::-7][:, [1, 2]])


def test_as_many_tasks_as_workers_go_to_different_workers(client):
    def address(_):
        time.sleep(0.05)
        return get_worker().address

    for _ in range(5):
        assert len(set(run_tasks("test", address, [(), ()], VALUES))) == 2
