import hashlib
import logging
from pathlib import Path

import numpy as np
import pytest

import ddecon
from ddecon.engine.context import stage
from ddecon.workflow.record import describe_input
from ddecon.workflow.redact import redacted
from ddecon.workflow.run import open_run
from ddecon.workflow.settings import Settings
from tests.cluster.support import record


def test_the_record(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-secret-of-some-length")
    (data := tmp_path / "y.tsv").write_text("values")
    settings, options = (Settings(str(tmp_path / "out"), seed=7), {"graph": "https://me:pw@host.invalid/g?sig=1"})
    with open_run("try", settings, inputs={"data": data, "samples": None}, options=options) as run:
        with stage("work"):
            for _ in range(2):
                logging.getLogger("ddecon.anywhere").warning("Refused: a-secret-of-some-length.")
        run.write_text("a.txt", "é")
        run.record["results"] |= {"count": np.int64(3), "deviance": np.nan}
        assert not Path(settings.out, "a.txt").exists()
    saved = record(settings.out)
    assert Path(settings.out, "a.txt").read_bytes() == "é".encode()
    assert saved["inputs"]["data"]["fingerprint"] == f"sha256:{hashlib.sha256(b'values').hexdigest()}"
    assert saved["options"] == {"graph": "https://***@host.invalid/g?***"}
    assert saved["notes"] == ["Refused: ***."]
    assert saved["results"] == {"count": 3, "deviance": None}
    assert (saved["seed"], list(saved["stages"]), saved["outputs"]) == (7, ["work"], ["a.txt"])
    assert (saved["versions"]["ddecon"], saved["versions"]["numpy"]) == (ddecon.__version__, np.__version__)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Cannot read s3://key:se/cr+et@bucket/y.zarr now", "Cannot read s3://***@bucket/y.zarr now"),
        ("https://token@host/y", "https://***@host/y"),
        ("'https://host/y?X-Amz-Signature=1&a=b' failed", "'https://host/y?***' failed"),
        ("tls://host:8786/a@b and /data/me@lab/y? Yes", "tls://host:8786/a@b and /data/me@lab/y? Yes"),
    ],
)
def test_credentials_in_urls_are_hidden(text, shown):
    assert redacted(text) == shown


@pytest.mark.parametrize(
    ("given", "changed"), [("q/*/quant.sf", "q/b/quant.sf"), ("q", "q/b/quant.sf"), ("m/matrix.mtx", "m/barcodes.tsv")]
)
def test_every_file_behind_an_input_is_in_its_fingerprint(tmp_path, given, changed):
    for name in "q/a/quant.sf", "q/b/quant.sf", "m/matrix.mtx", "m/barcodes.tsv":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("before")
    before = describe_input(f"{tmp_path}/{given}")
    (tmp_path / "q/slurm.out").write_text("no input")
    assert describe_input(f"{tmp_path}/{given}") == before
    (tmp_path / changed).write_text("after")
    assert describe_input(f"{tmp_path}/{given}") != before
