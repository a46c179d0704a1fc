import cloudpickle
import dask
import numpy as np
import pytest

from ddecon.engine.blocks import Blocks
from ddecon.engine.context import using
from ddecon.engine.resources import Resources
from ddecon.engine.source import Source, as_dask


class Unread(Source):
    def __init__(self, features):
        self.shape, self.dtype, self.rows = (features, 50_000), np.dtype("float32"), 20

    def read(self, start, stop):
        pytest.fail("building a graph reads nothing")


@pytest.mark.parametrize(("features", "workers"), [(10**6, 10), (10**6, 1000), (10**7, 10)])
def test_a_pass_is_bounded_by_the_workers_and_not_by_the_matrix(features, workers):
    graphs, vectors = [], np.zeros((16, 50_000), np.float32)

    def record(graph, keys, **_):
        graphs.append((len(graph), len(cloudpickle.dumps(graph))))
        return [None, *[{}] * (len(keys) - 1)]

    with using(memory=4 * 10**9), dask.config.set(scheduler=record, num_workers=1):
        blocks = Blocks(as_dask(Unread(features)))
        blocks.resources = Resources(workers, 1, 4 * 10**9)
        blocks.map_reduce("pass", np.dot, vectors)
    tasks, sizes = np.array(graphs).T
    assert workers <= tasks.sum() <= 5 * min(64 * workers, max(workers, features // 3000))
    assert sizes.max() < 2 * vectors.nbytes  # what the tasks share travels once
