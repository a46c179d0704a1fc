"""Inputs and outputs on moto's S3 server, on loopback."""

import threading
from pathlib import Path

import fsspec
import pytest
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from ddecon import InputError, read
from ddecon.io.output import Output
from ddecon.io.store import open_result
from tests.cluster.support import FIT, assert_same, ddecon, on_passes, process, record

SECRET = "dummy-secret-of-some-length"


class Storage:
    """A server whose objects outlast its restarts."""

    def __init__(self):
        self.port, self.returning = 0, None
        self.start()

    def start(self):
        self.server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self.server.start()
        self.port = self.server.get_host_and_port()[1]

    def stop(self):
        if self.returning:
            self.returning.join()
        self.server.stop()
        self.server._server.server_close()

    def outage(self, seconds):
        self.stop()
        self.returning = threading.Timer(seconds, self.start)
        self.returning.start()


@pytest.fixture
def storage(study, monkeypatch):
    storage = Storage()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{storage.port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{storage.port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(study / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(study / "none"),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    storage.fs = fsspec.filesystem("s3", use_listings_cache=False)
    storage.fs.mkdir("study")
    storage.fs.put("cohort.zarr", "study/cohort.zarr", recursive=True)
    ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
    yield storage
    storage.fs.rm("study", recursive=True)
    storage.stop()
    S3FileSystem.clear_instance_cache()


def test_a_whole_analysis_on_workers(storage):
    Path("analysis.yaml").write_text(
        "data: s3://study/cohort.zarr\nout: s3://study/out\nfit: {primary: x, transform: none}\nadjust: true"
    )
    done = process("run", "analysis.yaml", "--workers", 2)
    assert done.returncode == 0, done.stderr
    assert_same("s3://study/out/fit", "calm")
    assert read("s3://study/out/adjust/adjusted.zarr").compute().shape == (4200, 100)
    files = storage.fs.cat(storage.fs.find("study/out"))
    assert not any(".ddecon" in name or SECRET.encode() in content for name, content in files.items())
    assert SECRET not in done.stdout + done.stderr


def test_outages_while_reading_and_publishing_are_survived(storage, monkeypatch):
    publish = Output.publish
    monkeypatch.setattr(Output, "publish", lambda *arguments: (storage.outage(1), publish(*arguments)))
    on_passes(monkeypatch, start=lambda label: label == "Gram matrix" and storage.outage(2))
    ddecon("fit", "s3://study/cohort.zarr", *FIT, "--out", "s3://study/out")
    assert_same("s3://study/out", "calm")
    assert open_result("s3://study/out").attrs["n_factors"] == record("calm")["results"]["n_factors"]


def test_outputs_are_guarded_as_on_disk(storage):
    words = ["fit", "cohort.zarr", *FIT, "--factors", 1, "--out"]
    with Output("s3://study/out", overwrite=False).claimed(), pytest.raises(InputError, match="Another run"):
        ddecon(*words, "s3://study/out")
    ddecon(*words, "s3://study/out")
    storage.fs.pipe_file("study/out/mine.txt", b"mine")
    with pytest.raises(InputError, match="--overwrite"):
        ddecon(*words, "s3://study/out")
    ddecon(*words, "s3://study/out/", "--overwrite", "--factors", 2)
    assert open_result("s3://study/out").attrs["n_factors"] == 2
    assert storage.fs.cat_file("study/out/mine.txt") == b"mine"
    with pytest.raises(InputError, match="did not write"):
        ddecon(*words, "s3://study/cohort.zarr", "--overwrite")
    with pytest.raises(InputError, match="Cannot write s3://mistyped/out"):
        ddecon(*words, "s3://mistyped/out")
    assert not storage.fs.exists("mistyped")


def test_a_long_outage_is_one_message(storage, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    storage.stop()
    done = process("fit", "s3://study/cohort.zarr", *FIT, "--out", "out")
    storage.start()
    assert done.returncode == 1
    assert done.stderr.startswith("Error: The storage failed: Could not connect")
    assert len(done.stderr.splitlines()) == 1
