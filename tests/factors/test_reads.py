"""How much of a store a default fit fetches, counted on an S3 server on loopback."""

from collections import Counter

from moto.moto_server.werkzeug_app import DomainDispatcherApplication

import ddecon
from ddecon.engine.blocks import Blocks
from ddecon.io.store import write_matrix
from tests.s3 import serving

CHUNKS = 30


def test_a_store_too_large_to_keep_is_read_about_three_times(monkeypatch, tmp_path):
    served, serve = Counter(), DomainDispatcherApplication.__call__

    def counting(server, environ, start_response):
        if environ["REQUEST_METHOD"] == "GET" and "/matrix/c." in environ["PATH_INFO"]:
            served[environ["PATH_INFO"]] += 1
        return serve(server, environ, start_response)

    monkeypatch.setattr(DomainDispatcherApplication, "__call__", counting)
    monkeypatch.setattr("ddecon.io.chunks.CHUNK_BYTES", 8 * 120 * 700)
    monkeypatch.setattr(Blocks, "keep", lambda blocks: None)
    with serving("fit-reads", monkeypatch, tmp_path):
        write_matrix(ddecon.simulate_cohort(120, 700 * CHUNKS, quality=0.3), "s3://fit-reads/y.zarr")
        fit = ddecon.fit(ddecon.read("s3://fit-reads/y.zarr"), "x")
    assert fit.sizes["factor"] == 2 and len(served) == CHUNKS
    assert served.total() <= 3.5 * CHUNKS
