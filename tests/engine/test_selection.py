import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ddecon.engine.blocks import Blocks, take_rows
from ddecon.engine.source import InMemory, as_dask, source_of

VALUES = np.arange(60.0 * 12).reshape(60, 12)


def stored():
    source = InMemory(VALUES)
    source.rows = 7
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ddecon.engine.source._CHUNK_BYTES", 1500)
        return as_dask(source)


def copied(block):
    return None, {"rows": block.copy()}


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["mask", "run", "samples", "reversed", "rechunk", "turn"]), max_size=4), st.integers(0))
def test_any_slice_of_a_source_is_read_directly(steps, seed):
    rng, lazy, expected = np.random.default_rng(seed), stored(), VALUES
    for step in steps:
        height, width = expected.shape
        index = {
            "mask": np.s_[np.r_[True, rng.random(height - 1) < rng.random()]],
            "run": np.s_[rng.integers(height) :: rng.integers(1, 3)],
            "samples": np.s_[:, rng.integers(width, size=rng.integers(1, 15))],
            "reversed": np.s_[:, ::-1],
        }.get(step, np.s_[:])
        lazy, expected = lazy[index], expected[index]
        lazy = {"rechunk": lazy.rechunk((9, 5)), "turn": lazy.T[:, :].rechunk(4).T}.get(step, lazy)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ddecon.engine.source._VALUES_AT_ONCE", 170)
        blocks = Blocks(pickle.loads(pickle.dumps(lazy)))
        blocks.rows = 10
        assert blocks.source
        assert_array_equal(blocks.map_reduce("copy", copied)[1]["rows"], expected)
        rows = rng.integers(len(expected), size=5)
        assert_array_equal(take_rows(lazy, rows), expected[rows])


def assigned(lazy):
    lazy[3, 4] = 0
    return lazy


@pytest.mark.parametrize(
    "change",
    [
        lambda lazy: lazy[5:] + 1,
        lambda lazy: lazy[::-1],
        lambda lazy: lazy[:12].T,
        lambda lazy: lazy[3][None, :],
        lambda lazy: lazy.astype(np.float32),
        lambda lazy: da.concatenate([lazy, lazy]),
        lambda lazy: lazy.map_blocks(np.negative, name="getitem-in-name-only"),
        assigned,
    ],
)
def test_other_arrays_keep_their_own_graph(change):
    lazy = change(stored())
    assert source_of(lazy) is None
    assert_array_equal(Blocks(lazy).map_reduce("copy", copied)[1]["rows"], lazy.compute())


def test_a_mask_of_features_reads_each_chunk_once():
    lazy, reads = stored(), []
    source = source_of(lazy)
    source.reader = lambda start, stop: reads.append((start, stop)) or (lambda: VALUES[start:stop])
    blocks = Blocks(lazy[np.arange(60) % 3 > 0])
    blocks.rows = 11
    blocks.map_reduce("copy", copied)
    assert [chunk for start, stop in reads for chunk in range(start // 7, (stop - 1) // 7 + 1)] == list(range(9))
