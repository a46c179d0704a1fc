import pickle
from functools import partial

import fsspec
import numpy as np
import pytest
import xarray as xr
from botocore.exceptions import ClientError
from moto.s3.exceptions import AccessDeniedByLock
from moto.s3.models import S3Backend
from s3fs.errors import translate_boto_error

from ddecon import InputError, RunError, adjust, fit, ingest, read, simulate_cohort
from ddecon.io.files import names_in, remove
from ddecon.io.output import Output
from ddecon.io.store import with_source, write_matrix
from ddecon.io.write import write_table, write_text
from ddecon.workflow.record import describe_input
from tests.io.files import matrix
from tests.s3 import count_chunk_reads, serving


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
    opened = with_source(xr.open_zarr(store)["matrix"][3:, 1:])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(opened)), y[3:, 1:] + 1)
    assert s3.ls("io-tests", refresh=True) == ["io-tests/samples.csv", "io-tests/y.tsv.gz", "io-tests/y.zarr"]

    y.to_dataset(name="y").to_zarr("s3://io-tests/theirs.zarr", zarr_format=2)
    xr.testing.assert_equal(read("s3://io-tests/theirs.zarr").compute(), y)

    s3.rm_file("io-tests/y.zarr/matrix/c.1.0")
    with pytest.raises(InputError, match=r"c\.1\.0 is missing"):
        read(store).compute()
    with pytest.raises(InputError, match=r"c\.1\.0 is missing"):
        with_source(xr.open_zarr(store)["matrix"]).compute()
    with pytest.raises(RunError, match="Cannot write"):
        write_matrix(y, "s3://mistyped/y.zarr")
    assert not s3.exists("mistyped")
    with pytest.raises(InputError, match="does not exist"):
        read("s3://io-tests/nothing.tsv")


def run(out, names, overwrite=False):
    output = Output(out, overwrite=overwrite)
    with output.claimed():
        for name in names:
            write_text(name, output.path(name))
        write_matrix(matrix() + len(names), output.path("y.zarr"))
        output.publish({})


def test_brackets_in_a_name_and_a_folder_from_the_console(s3):
    s3.call_s3("put_object", Bucket="io-tests", Key="run[1]/")
    s3.pipe_file("io-tests/run1/a", b"mine")
    run("s3://io-tests/run[1]", ["a", "b"])
    run("s3://io-tests/run[1]", ["a"], overwrite=True)
    assert names_in(s3, "io-tests/run[1]") == {"a", "run.json", "y.zarr"}
    np.testing.assert_array_equal(read("s3://io-tests/run[1]/y.zarr"), matrix() + 1)
    assert s3.cat_file("io-tests/run1/a") == b"mine"
    remove(s3, "io-tests/run[1]")
    s3.call_s3("delete_object", Bucket="io-tests", Key="run[1]/")


@pytest.mark.parametrize("denied", ["out/b", "out/y.zarr/matrix/c.0.0"])
def test_a_denied_delete_is_an_error_and_the_old_results_stay_whole(s3, monkeypatch, denied):
    run("s3://io-tests/out", ["a", "b"])
    before, delete = s3.cat(s3.find("io-tests/out")), S3Backend.delete_object

    def guarded(backend, bucket, key, *arguments, **options):
        if key == denied:
            raise AccessDeniedByLock
        return delete(backend, bucket, key, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(S3Backend, "delete_object", guarded)
        run("s3://io-tests/out", ["a"], overwrite=True)
    assert s3.cat(s3.find("io-tests/out")) == before


def test_a_server_that_is_too_busy_is_no_fault_of_the_input(s3, monkeypatch):
    write_table(matrix().to_pandas(), "s3://io-tests/y.tsv")
    write_matrix(matrix(), "s3://io-tests/y.zarr")
    matrix().to_dataset(name="y").to_zarr("s3://io-tests/theirs.zarr", zarr_format=2)
    stores = [read(f"s3://io-tests/{name}.zarr") for name in ("y", "theirs")]

    async def busy(*_, **__):
        answer = {"Error": {"Code": "SlowDown", "Message": "Reduce your request rate"}}
        raise translate_boto_error(ClientError(answer, "GetObject"))

    with monkeypatch.context() as patch:
        patch.setattr("s3fs.core._error_wrapper", busy)
        opening = [partial(read, f"s3://io-tests/{name}") for name in ("y.tsv", "y.zarr", "theirs.zarr")]
        for call in *opening, *(y.compute for y in stores), partial(describe_input, "s3://io-tests/y.zarr"):
            with pytest.raises((RunError, OSError), match="Reduce your request rate"):
                call()


@pytest.mark.parametrize("where", ["here", "client"])
def test_a_store_that_fits_in_memory_is_read_once(s3, monkeypatch, request, tmp_path, where):
    monkeypatch.setattr("ddecon.io.chunks.CHUNK_BYTES", 8 * 30 * 100)
    counts = np.exp(4 + simulate_cohort(30, 500).compute() / 4).round().drop_attrs()
    counts["x"].values[3] = np.nan  # so that a sample is left out
    write_matrix(counts, "s3://io-tests/counts.zarr")
    options = {"transform": "logcpm", "n_factors": 2}
    expected = fit(counts, "x", **options)
    cleaned = adjust(counts, expected).compute()
    if where == "client":
        request.getfixturevalue("client")
    served = count_chunk_reads(monkeypatch)
    y = read("s3://io-tests/counts.zarr")
    found = fit(y, "x", **options)
    write_matrix(adjust(y, found), tmp_path / "adjusted.zarr")
    assert list(served.values()) == [1] * 5
    np.testing.assert_allclose(found["t"], expected["t"], atol=1e-6)
    np.testing.assert_allclose(read(tmp_path / "adjusted.zarr"), cleaned)
