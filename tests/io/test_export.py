import io
import subprocess

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from ddecon import InputError, export, fit, read
from ddecon.cli.app import app
from ddecon.io.store import write_result
from ddecon.io.write import write_table
from tests.io.files import matrix, saved

LIMMA = """
paths <- commandArgs(TRUE)
design <- as.matrix(read.delim(paths[2], row.names = 1, colClasses = c(sample = "character")))
invisible(limma::makeContrasts(status_T.control, levels = design))
y <- as.matrix(read.delim(paths[1], row.names = 1, check.names = FALSE))[, rownames(design)]
write.csv(limma::lmFit(y, design)$coefficients)
"""


@pytest.fixture(scope="module")
def y():
    rng = np.random.default_rng(1)
    y = matrix(300, 40) + rng.normal(size=(300, 2)) @ rng.normal(size=(2, 40))
    return y.assign_coords(
        {
            "status": ("sample", np.array(["control", "case"] * 20, object)),
            "age (years)": ("sample", np.r_[np.nan, -9, rng.normal(0, 9, 38)]),
            "born": ("sample", rng.integers(1940, 2000, 40)),
            "plate": ("sample", np.array(["A 1", "A-1", "B", "C", "D"] * 8, object)),
        }
    )


@pytest.fixture(scope="module")
def result(y):
    return fit(y, "status", "`age (years)` + plate", method="dsva", n_factors=2)


def test_limma_reproduces_the_coefficients(y, result, need, tmp_path):
    y, result = (data.assign_coords(sample=[f"{int(s[1:]):03}" for s in data["sample"].values]) for data in (y, result))
    write_table(y.to_pandas(), tmp_path / "y.tsv")
    export(result, "limma", tmp_path / "design.tsv")
    words = [need("Rscript"), saved(tmp_path, LIMMA, "fit.R"), tmp_path / "y.tsv", tmp_path / "design.tsv"]
    theirs = pd.read_csv(io.BytesIO(subprocess.check_output(words)), index_col=0)
    np.testing.assert_allclose(theirs[["status_T.control"]], result["beta"], atol=1e-10)


@pytest.mark.filterwarnings("ignore")
def test_pydeseq2_runs(y, tmp_path):
    from pydeseq2.dds import DeseqDataSet

    counts = y.copy(data=np.random.default_rng(0).poisson(100 * np.exp(y.values / 3)))
    export(fit(counts, "status", n_factors=2), "deseq2", tmp_path / "samples.tsv")
    table = pd.read_csv(tmp_path / "samples.tsv", sep="\t", index_col=0)
    assert set(table) == {"group", "status", "age (years)", "born", "plate", "SV1", "SV2"}
    data = DeseqDataSet(
        counts=counts[:25].to_pandas().T, metadata=table, design="~ SV1 + SV2 + status", n_cpus=1, quiet=True
    )
    data.deseq2()
    assert np.isfinite(data.varm["LFC"][["SV1", "SV2", "status[T.control]"]]).all(axis=None)


@pytest.mark.parametrize("families", ["doubled", "from the .psam file"])
def test_plink2_adjusts_as_least_squares_does(families, y, need, tmp_path):
    result = fit(y, "status", "`age (years)` + plate + born", method="dsva", n_factors=2)
    ids, dosage = y["sample"].values, np.random.default_rng(2).binomial(2, 0.4, 40)
    vcf = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + " ".join(ids)
    vcf += "\n1 5 rs1 A G . . . GT " + " ".join(np.array(["0/0", "0/1", "1/1"])[dosage]) + "\n"
    saved(tmp_path, vcf.replace(" ", "\t"), "g.vcf")

    def plink(words):
        subprocess.run([need("plink2"), *words.split(), "--threads", "1", "--memory", "700"], cwd=tmp_path, check=True)

    doubled = families == "doubled"
    plink("--vcf g.vcf --make-pgen --out g" + " --double-id" * doubled)
    table = export(result, "plink", tmp_path / "covariates", like=None if doubled else tmp_path / "g.psam")
    assert table.columns[:2].tolist() == ["FID", "IID"]
    write_table(pd.DataFrame({"FID": ids if doubled else "0", "IID": ids, "y": y[0]}), tmp_path / "pheno")
    plink("--pfile g --pheno pheno --covar covariates --glm hide-covar omit-ref --out found")
    [found] = pd.read_csv(tmp_path / "found.y.glm.linear", sep="\t").itertuples()
    design = np.c_[dosage[1:], result["design"].sel(column=~result["is_primary"]), result["factors"]]
    assert found.OBS_CT == 39
    assert pytest.approx(np.linalg.lstsq(design, y.values[0, 1:])[0][0], rel=1e-4) == found.BETA


def test_tensorqtl_covariates_follow_the_bed_file(y, result, tmp_path):
    ids = y["sample"].values[:0:-1].tolist()
    bed = "#chr\tstart\tend\tid\t" + "\t".join(ids) + "\n1\t1\t2\tg" + "\t0.5" * 39 + "\n"
    export(result, "tensorQTL", tmp_path / "covariates.txt", like=saved(tmp_path, bed))
    table = pd.read_csv(tmp_path / "covariates.txt", sep="\t", index_col=0).T
    assert table.index.tolist() == ids
    assert table.columns.is_unique
    assert not table.columns.str.contains(" ").any()
    assert np.linalg.matrix_rank(np.c_[np.ones(39), table]) == table.shape[1] + 1 == 9
    np.testing.assert_allclose(table["SV2"], result["factors"][::-1, 1])
    assert len(export(result, "tensorqtl", primary=False)) == 7
    with pytest.raises(InputError, match="1 samples that the fit lacks: 's0'"):
        export(result, "tensorqtl", like=saved(tmp_path, bed.replace("s39", "s0")))


def test_collinear_covariates_are_left_out(result, caplog):
    few = result.sel(sample=result["plate"] != "B")
    assert len(export(few, "tensorqtl")) == 7
    assert "Left out" in caplog.text


def test_no_factors(y):
    result = fit(y, "status", method="none")
    assert export(result, "limma").shape == (40, 2)
    with pytest.raises(InputError, match="no factors and no covariates"):
        export(result, "plink")


def test_the_commands(y, result, tmp_path):
    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)))

    write_table(y.to_pandas(), tmp_path / "y.csv")
    assert "300 features × 40 samples" in run("ingest", tmp_path / "y.csv", tmp_path / "y.zarr").output
    np.testing.assert_array_equal(read(tmp_path / "y.zarr"), y)

    write_result(result, tmp_path / "results/fit.zarr")
    words = "export", tmp_path / "results", "--for", "deseq2", "--out", tmp_path / "table.csv"
    assert run(*words).exit_code == 0
    assert pd.read_csv(tmp_path / "table.csv")["status"].tolist() == y["status"].values[1:].tolist()
    assert "--overwrite" in str(run(*words).exception)
    assert run(*words, "--overwrite").exit_code == 0


def test_ids_are_written_exactly(result, tmp_path):
    ids = ["-Dox_R1-2", "=A1", *result["sample"].values[2:]]
    export(result.assign_coords(sample=ids), "plink", tmp_path / "covariates.tsv")
    assert pd.read_csv(tmp_path / "covariates.tsv", sep="\t")["IID"].tolist() == ids


def test_a_qtl_export_names_the_columns_that_it_lacks(y, caplog):
    assert export(fit(y, method="pca", n_factors=2), "tensorqtl").index.tolist() == ["SV1", "SV2"]
    assert "'born'" in caplog.text


def test_only_the_removed_factors_are_exported(result):
    table = export(result.assign_coords(removed=("factor", [False, True])), "limma")
    assert "SV2" in table and "SV1" not in table


def test_an_export_replaces_only_an_export(y, result, tmp_path):
    write_table(y[:, 1:].to_pandas(), matrix := tmp_path / "y.tsv")
    before = matrix.read_bytes()
    for like in (matrix, None):
        with pytest.raises(InputError):
            export(result, "tensorqtl", matrix, like=like, overwrite=True)
    assert matrix.read_bytes() == before


WEIGHTED = """
paths <- commandArgs(TRUE)
design <- as.matrix(read.delim(paths[2], row.names = 1))
w <- read.delim(paths[3])
y <- as.matrix(read.delim(paths[1], row.names = 1))
write.csv(limma::lmFit(y, design, weights = w$weight, block = w$block, correlation = w$correlation[1])$coefficients)
"""


def test_limma_gets_the_weights_and_the_random_intercept(need, tmp_path, caplog):
    rng, donor = np.random.default_rng(2), np.arange(60) // 3
    noise = rng.normal(size=(300, 60)) * np.where(np.arange(60) % 7, 1, 3) + rng.normal(size=(300, 20))[:, donor]
    y = matrix(300, 60).copy(data=noise).assign_coords(donor=("sample", donor), arm=("sample", donor % 2))
    result = fit(y, "arm", "(1|donor)", n_factors=0)
    write_table(y.to_pandas(), tmp_path / "y.tsv")
    export(result, "limma", tmp_path / "design.tsv")
    assert "weights = w$weight, block = w$block" in caplog.text
    for _ in range(2):
        weights = export(result, "weights", tmp_path / "w.tsv", overwrite=True)
    assert weights["block"].tolist() == list(donor + 1)
    files = [tmp_path / name for name in ("y.tsv", "design.tsv", "w.tsv")]
    done = subprocess.run(
        [need("Rscript"), saved(tmp_path, WEIGHTED, "fit.R"), *files], capture_output=True, check=True
    )
    beta = result["beta"][:, 0].to_numpy()
    in_limma = pd.read_csv(io.BytesIO(done.stdout))["arm"]
    ordinary = y[:, donor % 2 == 1].mean("sample") - y[:, donor % 2 == 0].mean("sample")
    assert np.std(in_limma - beta) < np.std(ordinary.to_numpy() - beta) / 2
