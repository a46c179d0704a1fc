import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr

from ddecon import InputError, ingest, read
from ddecon.engine.source import source_of
from tests.io.files import assert_clean, frame, matrix

pytestmark = [pytest.mark.usefixtures("small_pieces"), pytest.mark.filterwarnings("ignore::UserWarning")]


def assert_both_ways(path, y, **options):
    ingest(path, path.parent / "ingested.zarr", **options)
    for found in read(path, **options), read(path.parent / "ingested.zarr"):
        assert found.dtype == y.dtype
        xr.testing.assert_equal(found.compute(), y)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("chunks", [(7, 8), (50, 1), (30, 3)])
def test_zarr_from_xarray(version, turned, chunks, tmp_path):
    y = matrix(dtype=np.float32)
    stored = y.chunk(dict(zip(y.dims, chunks, strict=True)))
    (stored.T if turned else stored).to_dataset(name="expr").to_zarr(tmp_path / "x.zarr", zarr_format=version)
    assert source_of(read(tmp_path / "x.zarr").data).rows == chunks[0]
    assert_both_ways(tmp_path / "x.zarr", y)


def test_zarr_with_other_names_and_several_matrices(tmp_path):
    y = matrix()
    dataset = xr.Dataset({"a": y.T, "b": y.T + 1}).rename(feature="gene", sample="donor").reset_coords()
    dataset.to_zarr(tmp_path / "x.zarr")
    with pytest.raises(InputError, match=r"several matrices.*'a', 'b'"):
        read(tmp_path / "x.zarr")
    assert_both_ways(tmp_path / "x.zarr", y + 1, layer="b", samples=pd.DataFrame({"id": y["sample"].values}))


def test_absent_chunks_of_another_programs_store_are_told(tmp_path, caplog):
    matrix().chunk(feature=10).to_dataset(name="y").to_zarr(tmp_path / "x.zarr", zarr_format=2)
    read(tmp_path / "x.zarr")
    assert not caplog.text
    (tmp_path / "x.zarr/y/2.0").unlink()
    read(tmp_path / "x.zarr")
    assert "1 of the 5 chunks" in caplog.text


def annotated(y, kind=np.asarray):
    obs = pd.DataFrame({"group": y["group"].values}, y["sample"].values)
    return anndata.AnnData(kind(y.values.T), obs, pd.DataFrame(index=y["feature"].values))


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_anndata(kind, suffix, tmp_path):
    y = matrix(dtype=np.float32).clip(min=0)
    data = annotated(y, kind)
    getattr(data, f"write_{suffix}")(tmp_path / f"x.{suffix}")
    assert_both_ways(tmp_path / f"x.{suffix}", y)
    xr.testing.assert_equal(read(data), y)


def test_anndata_layers_and_categories(tmp_path):
    y = matrix()
    data = annotated(y)
    data.layers["counts"], data.X = data.X, None
    data.obs["plate"] = pd.Categorical([2, 1] * 4, [2, 1])
    data.obs["age"] = pd.array([1, None] * 4, "Int64")
    data.var["chrom"] = pd.Categorical(["1", "X"] * 25)
    data.write_h5ad(tmp_path / "x.h5ad")
    expected = y.assign_coords(
        plate=("sample", ["2", "1"] * 4), age=("sample", [1, np.nan] * 4), chrom=("feature", ["1", "X"] * 25)
    )
    assert_both_ways(tmp_path / "x.h5ad", expected)
    assert read(tmp_path / "ingested.zarr")["plate"].attrs == {"categories": ["2", "1"]}
    with pytest.raises(InputError, match=r"no matrix named 'logs'.*'counts'"):
        read(tmp_path / "x.h5ad", layer="logs")


def test_parquet(tmp_path):
    frame().to_parquet(tmp_path / "indexed")
    frame().reset_index().assign(symbol="x").to_parquet(tmp_path / "plain", row_group_size=2)
    assert_clean(read(tmp_path / "indexed"))
    assert_clean(y := read(tmp_path / "plain"))
    assert y["symbol"].values.tolist() == ["x"] * 5
    y = matrix(dtype=np.float32)
    y.to_pandas().T.to_parquet(tmp_path / "turned")
    assert_both_ways(tmp_path / "turned", y, samples=y["group"].to_series().to_frame())


@pytest.mark.parametrize("suffix", ["parquet", "h5ad"])
def test_a_truncated_container(suffix, tmp_path):
    path = tmp_path / f"x.{suffix}"
    frame().to_parquet(path) if suffix == "parquet" else annotated(matrix()).write_h5ad(path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match="truncated or damaged"):
        read(path)


def test_a_folder_that_is_no_store(tmp_path):
    with pytest.raises(InputError, match="not a Zarr store"):
        read(tmp_path)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_zarr_2_keeps_its_zeros_and_any_other_fill_value_is_missing(dtype, tmp_path):
    counts = np.random.default_rng(0).poisson(1, (50, 8))
    group = zarr.create_group(tmp_path / "x.zarr", zarr_format=2)
    for name, values, fill in ("counts", counts, 0), ("ones", counts, 1), ("treated", np.arange(8) % 2, 0):
        dims = {"_ARRAY_DIMENSIONS": ["feature", "sample"][-values.ndim :]}
        group.create_array(name, data=values.astype(dtype), fill_value=fill, attributes=dims)
    found = read(tmp_path / "x.zarr", layer="counts")
    np.testing.assert_array_equal(found, counts)
    assert found["treated"].values.tolist() == [0, 1] * 4
    np.testing.assert_array_equal(read(tmp_path / "x.zarr", layer="ones"), np.where(counts == 1, np.nan, counts))


@pytest.mark.parametrize(("kind", "folder"), [(np.asarray, "X"), (scipy.sparse.csr_matrix, "X/data")])
def test_an_anndata_store_that_lost_a_chunk_is_told(kind, folder, tmp_path, caplog):
    annotated(matrix(), kind).write_zarr(tmp_path / "x.zarr")
    read(tmp_path / "x.zarr")
    assert not caplog.text
    next(file for file in (tmp_path / "x.zarr" / folder).rglob("0*") if file.is_file()).unlink()
    read(tmp_path / "x.zarr")
    assert "are absent" in caplog.text
