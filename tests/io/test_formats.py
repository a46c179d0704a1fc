"""Workbooks, MatrixMarket and R files."""

import gzip
import subprocess

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from ddecon import InputError, ingest, read
from ddecon.engine.context import using
from ddecon.io.inputs import files_read
from tests.io.files import SAMPLES, frame, saved

pytestmark = pytest.mark.usefixtures("small_pieces")


def test_a_workbook(tmp_path):
    table = frame().assign(**{"p-4": [1.5, np.nan, 2, np.nan, 3]}).round(6)
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"sample": SAMPLES, "group": list("uuvv")}).to_excel(book, sheet_name="samples", index=False)
        table.to_excel(book, sheet_name="expression", startrow=2, startcol=1)
        book.sheets["expression"]["A1"] = "Table S1. Expression"
    y = read(path, path)
    pd.testing.assert_frame_equal(y.to_pandas(), table, check_names=False)
    assert y["group"].values.tolist() == list("uuvv")

    with pd.ExcelWriter(path, mode="a") as book:
        table.astype(object).mask(table == 8, "oops").to_excel(book, sheet_name="twice")
    with pytest.raises(InputError, match=r"several sheets of numbers. Choose among 'expression', 'twice'"):
        read(path)
    np.testing.assert_array_equal(read(path, layer="expression"), table)
    with pytest.raises(InputError, match=r"book.xlsx, line 4, column 3 \('007'\): 'oops'"):
        read(path, layer="twice")


COUNTS = np.random.default_rng(0).poisson(0.7, (25, 6))


@pytest.mark.parametrize(
    ("name", "features", "samples", "turned"),
    [
        ("matrix.mtx.gz", "features.tsv.gz", "barcodes.tsv.gz", False),
        ("GSM1_matrix.mtx", "GSM1_genes.tsv", "GSM1_barcodes.tsv", False),
        ("cells.mtx", "cells.genes.txt", "cells.barcodes.txt", True),
    ],
)
def test_matrix_market(name, features, samples, turned, tmp_path):
    scipy.io.mmwrite(tmp_path / "plain.mtx", scipy.sparse.coo_array(COUNTS.T if turned else COUNTS))
    (folder := tmp_path / "counts").mkdir()
    texts = {
        name: (tmp_path / "plain.mtx").read_text(),
        features: "".join(f"ENSG{i}\tG{i}\tGene Expression\n" for i in range(25)),
        samples: "".join(f"{base}-1\n" for base in "ACGTUN"),
    }
    for file, text in texts.items():
        saved(folder, gzip.compress(text.encode()) if file.endswith("gz") else text, file)
    assert sorted(files_read(folder)) == sorted(str(folder / file) for file in texts)
    assert ingest(folder / name, tmp_path / "x.zarr") == (25, 6)
    for y in read(tmp_path / "x.zarr"), read(folder):
        np.testing.assert_array_equal(y, COUNTS)
        assert (y["feature"].values[3], y["gene_name"].values[3], y["sample"].values[1]) == ("ENSG3", "G3", "C-1")


def test_matrix_market_with_no_lists_or_the_wrong_ones(tmp_path):
    banner = "%%MatrixMarket matrix coordinate integer general\n%\n"
    path = saved(tmp_path, banner + "3 2 3\n1 1 4\n2 2 7\n3 1 1\n", "matrix.mtx")
    assert read(path).to_pandas().to_dict("list") == {"1": [4, 0, 1], "2": [0, 7, 0]}
    saved(tmp_path, "a\nb\nc\nd\n", "barcodes.tsv")
    for text, words in [
        ("3 2 1\n1 1 4\n", "has 2 samples, and the list beside it has 4"),
        ("3 4 3\n1 1 4\n", "truncated or damaged"),
        ("3 4 1\n9 1 4\n", "truncated or damaged"),
        ("9000000 9000000 1\n1 1 4\n", "10,000,000,000 values"),
        ("90000 90000 2000000000\n1 1 4\n", "read into memory"),
        ("", "does not give its numbers"),
    ]:
        with using(memory=10**9), pytest.raises(InputError, match=words):
            read(saved(tmp_path, banner + text, "matrix.mtx"))


R_FILES = """
suppressMessages({library(Biobase); library(S4Vectors); library(Matrix)})
x <- matrix(c(1:11, NA), 4, dimnames = list(c("007", "caf\\u00e9", "g3", "g4"), c("a", "b", "c")))
samples <- data.frame(arm = factor(c("t", "c", NA), c("t", "c")), age = c(30L, NA, 50L), row.names = colnames(x))
genes <- data.frame(symbol = c("A", "B", NA, "D"), row.names = rownames(x))
saveRDS(x, "matrix.rds")
saveRDS(t(x) + 0, "turned.rds", compress = "xz", version = 2)
saveRDS(Matrix(x, sparse = TRUE), "sparse.rds", compress = FALSE)
saveRDS(as.data.frame(x), "frame.rds")
saveRDS(data.frame(gene = rownames(x), x, row.names = NULL), "tibble.rds")
saveRDS(samples, "samples.rds")
code <- list(mean, lm, as.raw(1:3))
part <- x[1:2, -1]
save(code, part, x, samples, file = "workspace.RData")
twice <- 2 * x
save(x, twice, file = "two.RData")
saveRDS(list(abundance = twice, counts = x, countsFromAbundance = "no"), "tximport.rds")
saveRDS(ExpressionSet(x, AnnotatedDataFrame(samples), AnnotatedDataFrame(genes)), "eset.rds")
saveRDS(structure(list(counts = x, samples = samples, genes = genes), class = "DGEList"), "dge.rds")
# The slots of a SummarizedExperiment, whose package need not be installed.
setClass("SimpleAssays", representation(data = "ANY"))
setClass("SummarizedExperiment", representation(colData = "ANY", assays = "ANY", NAMES = "ANY",
                                                elementMetadata = "ANY"))
assays <- new("SimpleAssays", data = SimpleList(raw = unname(x), twice = unname(twice)))
saveRDS(new("SummarizedExperiment", colData = DataFrame(samples), assays = assays, NAMES = rownames(x),
            elementMetadata = DataFrame(symbol = genes$symbol)), "se.rds")
old <- readRDS("se.rds")
old@assays <- setRefClass("ShallowSimpleListAssays", fields = list(data = "SimpleList"))(data = assays@data)
saveRDS(old, "old-se.rds")
saveRDS(mean, "function.rds")
"""
R_VALUES = pd.DataFrame(np.r_[1:12, np.nan].reshape(3, 4).T, ["007", "café", "g3", "g4"], list("abc"))


@pytest.fixture(scope="module")
def r_files(need, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("r")).joinpath("make.R").write_text(R_FILES)
    subprocess.run([need("Rscript"), "make.R"], cwd=folder, check=True)
    return folder


def assert_r_values(y, times=1):
    pd.testing.assert_frame_equal(y.to_pandas(), times * R_VALUES, check_names=False)


def assert_r_samples(y):
    assert y["arm"].fillna("?").values.tolist() == ["t", "c", "?"]
    assert y["arm"].attrs == {"categories": ["t", "c"]}
    np.testing.assert_array_equal(y["age"], [30, np.nan, 50])


@pytest.mark.parametrize(
    "name", ["matrix.rds", "turned.rds", "sparse.rds", "frame.rds", "tibble.rds", "tximport.rds", "workspace.RData"]
)
def test_r_matrices_and_data_frames(name, r_files):
    assert_r_values(y := read(r_files / name, r_files / "samples.rds"))
    assert_r_samples(y)


@pytest.mark.parametrize("name", ["eset.rds", "se.rds", "old-se.rds", "dge.rds"])
def test_bioconductor_containers(name, r_files, tmp_path):
    ingest(r_files / name, tmp_path / "x.zarr")
    for y in read(r_files / name), read(tmp_path / "x.zarr"):
        assert_r_values(y)
        assert_r_samples(y)
        assert y["symbol"].fillna("?").values.tolist() == ["A", "B", "?", "D"]


def test_choosing_among_r_objects(r_files):
    with pytest.raises(InputError, match=r"several matrices. Choose among 'x', 'twice'"):
        read(r_files / "two.RData")
    for name in "two.RData", "se.rds":
        assert_r_values(read(r_files / name, layer="twice"), 2)
    with pytest.raises(InputError, match=r"no matrix named 'logs'.*'raw', 'twice'"):
        read(r_files / "se.rds", layer="logs")


def test_r_files_that_cannot_be_read(r_files, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"holds no matrix"):
        read(r_files / "function.rds")
    for name in "matrix.rds", "sparse.rds":
        content = (r_files / name).read_bytes()
        for end in range(40, len(content), 13):
            with pytest.raises(InputError, match="truncated"):
                read(saved(tmp_path, content[:end], "cut.rds"))
    monkeypatch.setattr("ddecon.io.limits.R_BYTES", 100)
    with pytest.raises(InputError, match="100 bytes once unpacked"):
        read(r_files / "matrix.rds")
