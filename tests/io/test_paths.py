"""Odd names, compressions, and a web server on loopback that neither lists folders nor serves ranges."""

import bz2
import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from ddecon import InputError, RunError, ingest, read
from ddecon.io.store import write_matrix
from ddecon.workflow.record import describe_input
from tests.io.files import matrix

Y = matrix()
TEXT = Y.to_pandas().to_csv(sep="\t").encode()


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        return self.send_error(503) if "busy" in self.path else super().send_head()

    def list_directory(self, path):
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_two_colons_in_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a::b.tsv").write_bytes(TEXT)
    ingest("./a::b.tsv", "c::d.zarr")
    np.testing.assert_array_equal(read("c::d.zarr"), Y)


@pytest.mark.parametrize("level", [1, 5, 9])
def test_bzip2_at_any_level(level, tmp_path):
    (tmp_path / "y.bz2").write_bytes(bz2.compress(TEXT, level))
    np.testing.assert_array_equal(read(tmp_path / "y.bz2"), Y)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_files_and_stores_on_a_web_server(web, tmp_path, small_pieces, caplog):
    (tmp_path / "y.tsv.gz").write_bytes(gzip.compress(TEXT))
    write_matrix(Y, tmp_path / "y.zarr")
    Y.chunk(feature=10).to_dataset(name="y").to_zarr(tmp_path / "theirs.zarr", zarr_format=2)
    for name in "y.tsv.gz", "y.zarr", "theirs.zarr":
        np.testing.assert_array_equal(read(f"{web}/{name}"), Y)
        assert describe_input(f"{web}/{name}") == describe_input(f"{web}/{name}")
    assert "absent" not in caplog.text

    before = describe_input(f"{web}/y.zarr")
    write_matrix(Y + 1, tmp_path / "y.zarr", overwrite=True)
    assert describe_input(f"{web}/y.zarr") != before
    (tmp_path / "y.zarr/matrix/c.2.0").unlink()
    with pytest.raises(InputError, match=r"c\.2\.0 is missing"):
        read(f"{web}/y.zarr").compute()
    (tmp_path / "theirs.zarr/y/1.0").unlink()
    read(f"{web}/theirs.zarr")
    assert "1 of the 5 chunks" in caplog.text
    with pytest.raises(InputError, match="does not exist"):
        read(f"{web}/absent.tsv")
    with pytest.raises(RunError, match="503"):
        read(f"{web}/busy.tsv")


@pytest.mark.parametrize("field", ["etag", "last_modified"])
def test_a_rewritten_store_gets_a_new_fingerprint_whatever_the_back_end_calls_it(field):
    class Stamped(MemoryFileSystem):
        protocol = "stamped"
        stamp = 0

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("stamped://"))

        def glob(self, *_, **__):
            return []

        def find(self, path, detail):
            return {
                f"{path}/c.0": {"size": 8, field: Stamped.stamp, "last_accessed_on": np.random.default_rng().random()}
            }

        def isdir(self, path):
            return True

    fsspec.register_implementation("stamped", Stamped, clobber=True)
    before = describe_input("stamped://y.zarr")
    assert describe_input("stamped://y.zarr") == before
    Stamped.stamp = 1
    assert describe_input("stamped://y.zarr") != before
