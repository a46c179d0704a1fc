import fsspec
import numpy as np
import pytest
import xarray as xr

from ddecon import InputError, RunError, ingest, read
from ddecon.io.store import write_matrix
from ddecon.io.write import write_table
from tests.io.files import matrix
from tests.s3 import serving


@pytest.fixture
def s3(monkeypatch, tmp_path):
    with serving("io-tests", monkeypatch, tmp_path) as storage:
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": f"http://127.0.0.1:{storage.port}"})
        yield storage.fs


def test_text_and_stores_on_s3(s3, monkeypatch):
    monkeypatch.setattr("ddecon.io.chunks.CHUNK_BYTES", 1200)
    y, store = matrix(), "s3://io-tests/y.zarr"
    write_table(y.to_pandas(), "s3://io-tests/y.tsv.gz")
    write_table(y["group"].to_series().to_frame(), "s3://io-tests/samples.csv")
    ingest("s3://io-tests/y.tsv.gz", store, "s3://io-tests/samples.csv")
    xr.testing.assert_identical(read(store).compute(), y)

    write_matrix(read(store) + 1, store, overwrite=True)
    np.testing.assert_array_equal(xr.open_zarr(store)["matrix"], y + 1)
    assert s3.ls("io-tests", refresh=True) == ["io-tests/samples.csv", "io-tests/y.tsv.gz", "io-tests/y.zarr"]

    y.to_dataset(name="y").to_zarr("s3://io-tests/theirs.zarr", zarr_format=2)
    xr.testing.assert_equal(read("s3://io-tests/theirs.zarr").compute(), y)

    s3.rm_file("io-tests/y.zarr/matrix/c.1.0")
    with pytest.raises(InputError, match=r"c\.1\.0 is missing"):
        read(store).compute()
    with pytest.raises(RunError, match="Cannot write"):
        write_matrix(y, "s3://mistyped/y.zarr")
    assert not s3.exists("mistyped")
    with pytest.raises(InputError, match="does not exist"):
        read("s3://io-tests/nothing.tsv")
