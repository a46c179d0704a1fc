import json
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ddecon import InputError, RunError, ingest, read
from ddecon.engine.context import using
from ddecon.engine.source import source_of
from ddecon.io.store import new_store, open_result, with_source, write_matrix, write_result
from tests.io.files import matrix, saved

pytestmark = pytest.mark.usefixtures("small_pieces")


@pytest.fixture
def y():
    return matrix().assign_coords(
        {
            "dose mg/kg": ("sample", np.array([0.5, np.nan] * 4)),
            "Group": ("sample", np.array(["é", np.nan, "c", "d"] * 2, object)),
            "plate": ("sample", np.array(["3", "1"] * 4, object), {"categories": ["3", "1"]}),
            "control": ("feature", np.arange(50) < 3),
        }
    )


@pytest.fixture
def store(y, tmp_path):
    write_matrix(y, tmp_path / "y.zarr")
    return tmp_path / "y.zarr"


@pytest.mark.parametrize("kind", ["eager", "chunked", "transposed", "stored", "ingested"])
def test_what_is_written_reads_back_here_and_in_plain_xarray(kind, y, store, tmp_path):
    given = {"chunked": y.chunk(feature=9, sample=3), "transposed": y.T, "stored": read(store)}.get(kind, y)
    (ingest if kind == "ingested" else write_matrix)(given.assign_attrs(transform="log2"), tmp_path / "z")
    found = read(tmp_path / "z")
    assert found.chunks
    xr.testing.assert_identical(found.compute(), y.assign_attrs(transform="log2"))
    with warnings.catch_warnings(action="error"):
        plain = xr.open_zarr(tmp_path / "z").load()
    assert plain.attrs["ddecon_format"] == 1
    assert plain["matrix"].encoding["chunks"] == (7, 8)
    np.testing.assert_array_equal(plain["matrix"], y)
    np.testing.assert_array_equal(plain["dose_mg_kg"], y["dose mg/kg"])
    assert plain["feature"].values.tolist() == y["feature"].values.tolist()
    assert plain["Group_"].isnull().sum() == 2


def test_workers_write_and_read(y, store, tmp_path, client):
    write_matrix(read(store) * 2, tmp_path / "twice.zarr")
    write_matrix(read(tmp_path / "twice.zarr"), tmp_path / "copy.zarr")
    np.testing.assert_array_equal(read(tmp_path / "copy.zarr"), 2 * y)


def test_any_run_of_rows(y, store):
    source = pickle.loads(pickle.dumps(source_of(read(store).data)))
    for start, stop in (0, 50), (3, 4), (6, 22), (49, 60), (14, 21):
        np.testing.assert_array_equal(source.read(start, stop), y[start:stop])


def test_a_sample_table_keeps_a_store_a_source(y, store):
    found = read(store, pd.DataFrame({"sample": ["s5", "s2"], "group": ["b", "a"]}))
    np.testing.assert_array_equal(source_of(found.data).read(5, 30), y[5:30, [2, 5]])
    assert found["group"].values.tolist() == ["a", "b"]
    assert found["plate"].values.tolist() == ["3", "1"]


@pytest.mark.parametrize("chunk", ["matrix/c.3.0", "feature/c.1", "group/c.0"])
@pytest.mark.parametrize("harm", ["missing", "flipped", "cut", "empty", "longer"])
def test_a_harmed_chunk_is_an_error(chunk, harm, store):
    data = (store / chunk).read_bytes()
    flipped = data[:9] + bytes([data[9] ^ 1]) + data[10:]
    (store / chunk).write_bytes({"flipped": flipped, "cut": data[:-9], "longer": data + b"x"}.get(harm, b""))
    if harm == "missing":
        (store / chunk).unlink()
    with pytest.raises(InputError, match=f"{chunk} is {'missing' if harm == 'missing' else 'damaged'}"):
        read(store).compute()


def test_a_store_replaced_under_a_lazy_array_is_an_error(y, store):
    lazy = read(store)
    write_matrix(lazy + 1, store, overwrite=True)
    np.testing.assert_array_equal(read(store), y + 1)
    with pytest.raises(InputError, match="has changed"):
        lazy.compute()


def test_an_unfinished_store_opens_nowhere_and_can_be_written_again(y, tmp_path):
    with new_store(tmp_path / "run/y.zarr", "matrix") as writer:
        writer.add_matrix(iter([y.values]), {})
        killed = shutil.copytree(tmp_path / "run", tmp_path / "killed")
    with pytest.raises(InputError, match="does not exist"):
        read(killed / "y.zarr")
    with pytest.raises(InputError, match="incomplete"):
        read(killed / "y.zarr.partial")
    write_matrix(y, killed / "y.zarr")
    np.testing.assert_array_equal(read(killed / "y.zarr"), y)
    assert [path.name for path in killed.iterdir()] == ["y.zarr"]


def test_of_two_writers_the_first_gives_way(y, tmp_path):
    with pytest.raises(RunError, match="Another process"), new_store(tmp_path / "y.zarr", "matrix"):
        write_matrix(y, tmp_path / "y.zarr")
    np.testing.assert_array_equal(read(tmp_path / "y.zarr"), y)


def test_nothing_is_lost_by_writing(y, store, tmp_path):
    bad = saved(tmp_path, "id,a,b\ng,1,2\nh,3\n")
    with pytest.raises(InputError, match="--overwrite"):
        write_matrix(y, store)
    with pytest.raises(InputError, match="line 3"):
        ingest(bad, store, overwrite=True)
    xr.open_zarr(store).drop_encoding()[["matrix"]].reset_coords(drop=True).to_zarr(
        tmp_path / "theirs", consolidated=False
    )
    for path in tmp_path, bad, tmp_path / "theirs":
        with pytest.raises(InputError, match="not a store that ddecon wrote"):
            write_matrix(y, path, overwrite=True)
    saved(store, "mine", "notes.txt")
    with pytest.raises(InputError, match=r"also holds 'notes\.txt'"):
        write_matrix(y, store, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"y.zarr", "matrix.txt", "theirs"}
    np.testing.assert_array_equal(read(store), y)
    np.testing.assert_array_equal(read(tmp_path / "theirs"), y)


@pytest.mark.parametrize("mine", ["matrix/notes.txt", "matrix/c.0.0.bak", "plots/c.0", "sample/more/c.0"])
def test_a_users_file_deep_in_a_store_is_kept(y, store, mine):
    (store / mine).parent.mkdir(exist_ok=True)
    (store / mine).write_text("mine")
    with pytest.raises(InputError, match=f"also holds '{mine}'"):
        write_matrix(y, store, overwrite=True)


def test_a_store_replaces_no_input_and_no_other_kind(y, store, tmp_path):
    with pytest.raises(InputError, match="an input"), new_store(store, "matrix", overwrite=True, inputs=[None, store]):
        pytest.fail("written")
    with pytest.raises(InputError, match="holds a matrix, which a result does not replace"):
        write_result(xr.Dataset({"a": 1}), store, overwrite=True)
    with pytest.raises(InputError, match="inside the store"):
        write_matrix(y, store / "matrix/inner.zarr")
    saved(tmp_path, "mine", "y.zarr.partial")
    with pytest.raises(InputError, match="not ddecon's to delete"):
        write_matrix(y, store, overwrite=True)


def test_an_old_store_that_a_crash_left_aside_is_put_back(y, store, monkeypatch):
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"are in .*y\.zarr\.partial/old"):
        patch.setattr(Path, "replace", lambda old, new: 1 / 0 if new == str(store) else replace(old, new))
        write_matrix(y + 1, store, overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        write_matrix(y + 1, store)
    np.testing.assert_array_equal(read(store), y)


def test_a_later_format_is_refused(store):
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"]["ddecon_format"] = 2
    (store / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        read(store)


def test_format_1_stays_readable():
    folder = Path(__file__).parent / "format1"
    y = read(folder / "matrix.zarr")
    np.testing.assert_array_equal(y, np.float32([[1.5, 2.5], [3.5, np.nan], [5.5, 6.5]]))
    assert y["feature"].values.tolist() == ["007", "NA", "é"]
    assert y["cell type"].fillna("?").values.tolist() == ["T", "?"]
    assert y["plate"].attrs["categories"] == ["b", "a"]
    assert y.attrs == {"transform": "log2"}
    result = open_result(folder / "result.zarr")
    assert result["beta"].sel(feature="NA").values.tolist() == [-2.0]
    assert result.attrs == {"method": "dsva"}


def test_results_keep_their_variables_and_names(y, tmp_path):
    result = xr.Dataset(
        {
            "status": ("feature", np.array(["ok", "constant"] * 25), {"description": "why"}),
            "factors": (("sample", "factor"), np.zeros((8, 0))),
            "cube": (("feature", "a", "b"), np.arange(300).reshape(50, 2, 3)),
            "count": 3,
        },
        {**y.coords.variables, "Status": ("sample", np.arange(8))},
        {"seed": np.int64(1), "terms": ["x"]},
    )
    write_result(result, tmp_path / "fit.zarr")
    xr.testing.assert_identical(open_result(tmp_path), result)
    assert list(open_result(tmp_path).data_vars) == list(result.data_vars)
    plain = xr.open_zarr(tmp_path / "fit.zarr")
    assert plain["status"].values[1] == "constant"
    np.testing.assert_array_equal(plain["cube"], result["cube"])
    with using(memory=1000), pytest.raises(InputError, match="in the calling process"):
        open_result(tmp_path)
    with pytest.raises(InputError, match="not a matrix"):
        read(tmp_path / "fit.zarr")
    with pytest.raises(InputError, match="not a result"):
        open_result(tmp_path / "elsewhere")


def test_text_too_large_for_the_budget_goes_through_a_private_scratch_store(y, tmp_path):
    path = saved(tmp_path, y.to_pandas().to_csv())
    with using(memory=8000):
        found = read(path, scratch=tmp_path)
    assert source_of(found.data).rows == 7
    np.testing.assert_array_equal(found, y)
    [folder] = tmp_path.glob("ddecon-*")
    assert folder.stat().st_mode & 0o077 == 0


def test_a_lost_chunk_is_an_error_in_a_store_that_xarray_opened(store):
    (store / "matrix/c.3.0").unlink()
    with pytest.raises(InputError, match=r"matrix/c\.3\.0 is missing"):
        with_source(xr.open_zarr(store)["matrix"][2:]).compute()
