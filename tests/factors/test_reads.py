"""How much of a store a default fit fetches, counted on an S3 server on loopback."""

import ddecon
from ddecon.engine.blocks import Blocks
from ddecon.io.store import write_matrix
from tests.s3 import count_chunk_reads, serving

CHUNKS = 30


def test_a_store_too_large_to_keep_is_read_about_three_times(monkeypatch, tmp_path):
    served = count_chunk_reads(monkeypatch)
    monkeypatch.setattr("ddecon.io.chunks.CHUNK_BYTES", 8 * 120 * 700)
    monkeypatch.setattr(Blocks, "keep", lambda blocks: None)
    with serving("fit-reads", monkeypatch, tmp_path):
        write_matrix(ddecon.simulate_cohort(120, 700 * CHUNKS, quality=0.3), "s3://fit-reads/y.zarr")
        fit = ddecon.fit(ddecon.read("s3://fit-reads/y.zarr"), "x")
    assert fit.sizes["factor"] == 2 and len(served) == CHUNKS
    assert served.total() <= 3.5 * CHUNKS
