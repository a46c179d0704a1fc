import fsspec
import numpy as np
import pytest
import xarray as xr
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from ddecon import InputError, RunError, ingest, read
from ddecon.io.store import write_matrix
from ddecon.io.write import write_table
from tests.io.files import matrix


@pytest.fixture
def s3(monkeypatch, tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    filesystem = fsspec.filesystem("s3")
    filesystem.mkdir("io-tests")
    yield filesystem
    S3FileSystem.clear_instance_cache()
    server.stop()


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
