import cloudpickle
import dask
import numpy as np
import pytest
import xarray as xr

from ddecon import read
from ddecon.engine.blocks import Blocks
from ddecon.engine.context import using
from ddecon.engine.resources import Resources
from ddecon.engine.source import Source, as_dask
from ddecon.io.store import with_source, write_matrix


class Unread(Source):
    def __init__(self, features):
        self.shape, self.dtype, self.rows = (features, 50_000), np.dtype("float32"), 20

    def read(self, start, stop):
        pytest.fail("building a graph reads nothing")


def graphs_of_a_pass(array, workers, *shared):
    """The tasks and the pickled bytes of each graph."""
    graphs = []

    def record(graph, keys, **_):
        graphs.append((len(graph), len(cloudpickle.dumps(graph))))
        return [None, *[{}] * (len(keys) - 1)]

    with using(memory=4 * 10**9), dask.config.set(scheduler=record, num_workers=1):
        blocks = Blocks(array)
        blocks.resources = Resources(workers, 1, 4 * 10**9)
        blocks.map_reduce("pass", np.dot, *shared)
    return np.array(graphs).T


PARTS = {
    "whole": lambda y: y,
    "samples": lambda y: y.isel(sample=np.arange(y.sizes["sample"]) % 10 > 0),
    "features": lambda y: y.isel(feature=np.arange(y.sizes["feature"]) % 10 > 0),
}


@pytest.mark.parametrize(
    ("features", "workers", "part"),
    [(10**6, 10, "whole"), (10**6, 1000, "whole"), (10**7, 10, "whole"), (10**5, 2, "samples"), (10**5, 2, "features")],
)
def test_a_pass_is_bounded_by_the_workers_and_not_by_the_matrix(features, workers, part):
    vectors = np.zeros((16, 50_000), np.float32)
    y = PARTS[part](xr.DataArray(as_dask(Unread(features)), dims=("feature", "sample")))
    tasks, sizes = graphs_of_a_pass(y.data, workers, vectors)
    assert workers <= tasks.sum() <= 5 * min(64 * workers, max(workers, features // 3000))
    assert sizes.max() < 2 * vectors.nbytes  # what the tasks share travels once


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("opened", ["read", "open_zarr", "theirs", "theirs, turned"])
def test_a_store_keeps_its_few_tasks_however_it_is_opened_and_cut(opened, part, tmp_path, monkeypatch):
    monkeypatch.setattr("ddecon.io.chunks.CHUNK_BYTES", 3200)
    monkeypatch.setattr("ddecon.engine.plan._BLOCK_BYTES", 6400)
    labels = {"feature": np.arange(400), "sample": np.arange(20)}
    y, path = xr.DataArray(np.random.default_rng(0).random((400, 20)), labels), tmp_path / "y.zarr"
    if opened.startswith("theirs"):
        stored = (y.T if "turned" in opened else y).chunk(feature=20)
        stored.to_dataset(name="matrix").to_zarr(path, zarr_format=2)
    else:
        write_matrix(y, path)
    lazy = read(path) if opened == "read" else xr.open_zarr(path)["matrix"]
    lazy = with_source(PARTS[part](lazy).transpose("feature", "sample"))
    tasks, _ = graphs_of_a_pass(lazy.data, 1)
    assert tasks.sum() <= 5
    np.testing.assert_array_equal(lazy, PARTS[part](y))
