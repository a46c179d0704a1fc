"""Inputs and outputs on moto's S3 server, on loopback."""

from pathlib import Path

import pytest

from ddecon import InputError, read
from ddecon.io.output import Output
from ddecon.io.store import open_result
from tests.cluster.support import FIT, assert_same, ddecon, on_passes, process, record
from tests.s3 import SECRET, serving


@pytest.fixture
def storage(study, monkeypatch):
    with serving("study", monkeypatch, study) as storage:
        storage.fs.put("cohort.zarr", "study/cohort.zarr", recursive=True)
        ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
        yield storage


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
