import pytest


@pytest.fixture
def small_pieces(monkeypatch):
    """Make a small matrix span many blocks of text, blocks of rows and stored chunks."""
    monkeypatch.setattr("ddecon.io.delimited._BLOCK_CHARACTERS", 300)
    monkeypatch.setattr("ddecon.io.stream.BLOCK_BYTES", 700)
    monkeypatch.setattr("ddecon.io.chunks.CHUNK_BYTES", 500)
    monkeypatch.setattr("ddecon.io.chunks._TEXT_ROWS", 11)
