"""Inputs past the stated limits are refused under a cap on memory and processor time."""

import gzip
import subprocess
import sys
import zipfile

import h5py
import pytest

from ddecon import InputError, read
from tests.io.files import matrix
from tests.io.test_containers import annotated

CAPPED = """
import resource, sys
from ddecon import InputError, read
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for matrix, samples in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        read(matrix, samples or None)
    except InputError as error:
        print(error)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def bomb(path, start, piece, megabytes=3000):
    """A gzip file of a few megabytes that unpacks to gigabytes."""
    path.write_bytes(gzip.compress(start) + gzip.compress(piece * (10**6 // len(piece))) * megabytes)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_bombs_are_refused(tmp_path):
    good = bomb(tmp_path / "good", b"id,a,b\n" + b"g,1,2\n" * 300, b" ", 0)
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/sharedStrings.xml", b" " * 201_000_000)
    cases = [
        (bomb(tmp_path / "line", b"id,", b"a"), "", "characters on one line"),
        (bomb(tmp_path / "late", gzip.decompress(good.read_bytes()), b","), "", "characters on one line"),
        (bomb(tmp_path / "wide", b"id", b",a", 10), "", "2,000,000 columns"),
        (bomb(tmp_path / "blank", b"", b"\n"), "", "lines above its header"),
        (bomb(tmp_path / "preamble", b"", b"!Series_x" + b"\tab" * 300_000 + b"\n"), "", "cells above"),
        (good, bomb(tmp_path / "table", b"sample,x\n", b"a,1\n"), "200,000,000 characters"),
        (good, bomb(tmp_path / "cells", b"sample,x\n", b",", 30), "20,000,000 cells"),
        (good, tmp_path / "book.xlsx", "bytes once unpacked"),
    ]
    paths = [str(path) for case in cases for path in case[:2]]
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=True)
    *messages, kilobytes = done.stdout.splitlines()
    for (*_, expected), message in zip(cases, messages, strict=True):
        assert expected in message
    assert int(kilobytes) < 1_000_000


def test_a_matrix_that_would_fill_the_disk_is_refused(tmp_path, monkeypatch, small_pieces):
    annotated(matrix()).write_h5ad(tmp_path / "x.h5ad")
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 100}))
    with pytest.raises(InputError, match="Rearranging 50 × 8 values needs"):
        read(tmp_path / "x.h5ad")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = [1]
    with pytest.raises(InputError, match="not AnnData"):
        read(tmp_path / "other.h5")
