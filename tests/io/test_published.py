"""Files as they were published, against pandas."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from ddecon import InputError, fit, read

EXACT = {"sep": "\t", "float_precision": "round_trip"}


@pytest.fixture
def formats(shared):
    return shared / "data/formats"


def assert_same(y, table, shape):
    assert y.shape == shape
    assert y["feature"].values.tolist() == table.index.astype(str).tolist()
    assert y["sample"].values.tolist() == table.columns.tolist()
    np.testing.assert_array_equal(y, table.astype(float))


def assert_fits(y, primary, adjust=None, **options):
    result = fit(y, primary, adjust, n_factors=2, **options)
    assert result["pvalue"].notnull().mean() > 0.95
    assert set(y.coords) <= set(result.coords)


@pytest.mark.parametrize(
    "study", ["als", "bladder", "brca", "gender", "hapmap24", "methylation", "sachs", "airway", "prostate", "bottomly"]
)
def test_studies(study, shared):
    folder = shared / "data" / study
    y = read(folder / "matrix.tsv.gz", folder / "samples.tsv")
    table = pd.read_csv(folder / "matrix.tsv.gz", index_col=0, **EXACT)
    assert_same(y, table, table.shape)
    assert_same(read(folder / "matrix.tsv.gz"), table, table.shape)
    for name, column in pd.read_csv(folder / "samples.tsv", index_col=0, **EXACT).loc[table.columns].items():
        np.testing.assert_array_equal(y[name], column)


def test_geo(formats):
    y = read(path := formats / "GSE19161_series_matrix.txt.gz")
    assert_same(y, pd.read_csv(path, comment="!", index_col=0, **EXACT), (658, 61))
    assert y["survival in months"].values[:3].tolist() == [66, 12, 55]
    assert y["event indicator"].values[:3].tolist() == ["censored", "censored", "event"]
    assert_fits(y, "event indicator")


def test_gct_12_with_its_classes(formats):
    y = read(path := formats / "Leukemia_hgu95av2.trim.gct.gz", formats / "Leukemia.cls")
    table = pd.read_csv(path, skiprows=2, index_col=0, keep_default_na=False, **EXACT)
    assert_same(y, table.iloc[:, 1:], (9020, 48))
    assert y["class"].values.tolist() == [name[:3] for name in table.columns[1:]]
    with pytest.raises(InputError, match="do not look log-transformed"):
        fit(y, "class")
    assert_fits(y, "class", transform="rank-normal")


def test_gct_13(formats):
    y = read(path := formats / "test_p100.gct")
    table = pd.read_csv(path, skiprows=2, index_col=0, dtype=str, sep="\t")
    assert_same(y, table.iloc[19:, 11:], (96, 96))
    assert y["pert_iname"].values.tolist() == table.loc["pert_iname"].iloc[11:].tolist()
    assert y["pert_dose"].values.tolist() == table.loc["pert_dose"].iloc[11:].astype(float).tolist()
    assert y["pr_gene_symbol"].values.tolist() == table["pr_gene_symbol"].iloc[19:].tolist()
    assert_fits(y, "pert_type", "(1|pubchem_cid)")


def test_featurecounts(formats):
    y = read(path := formats / "featureCounts.txt")
    table = pd.read_csv(path, skiprows=1, index_col=0, **EXACT)
    assert_same(y, table.iloc[:, 5:], (1378, 6))
    assert y["Length"].values.tolist() == table["Length"].tolist()


def test_phenotype_bed_with_covariates_as_rows(formats):
    y = read(path := formats / "phenotypes.bed.gz", formats / "covariates.txt.gz")
    table = pd.read_csv(path, index_col=3, **EXACT)
    assert_same(y, table.iloc[:, 3:], (364, 373))
    assert y["start"].values.tolist() == table["start"].tolist()
    for name, row in pd.read_csv(formats / "covariates.txt.gz", index_col=0, **EXACT).iterrows():
        np.testing.assert_array_equal(y[name], row[y["sample"].values])
    assert_fits(y, "PHASE1", "PC1 + PC2 + PC3")


def test_pasilla_spells_its_samples_in_two_ways(formats):
    path = formats / "pasilla_gene_counts.tsv"
    assert_same(read(path), pd.read_csv(path, index_col=0, **EXACT), (14599, 7))
    with pytest.raises(InputError, match=r"'treated1fb' to 'treated1'.*'untreated1fb' to 'untreated1'"):
        read(path, formats / "pasilla_sample_annotation.csv")


def test_maxquant(formats):
    table = pd.read_csv(path := formats / "proteinGroups.txt.gz", index_col=0, **EXACT)
    kept = table[(table["Reverse"] != "+") & (table["Potential contaminant"] != "+")]
    expected = kept.filter(like="LFQ intensity ").rename(columns=lambda name: name.split()[-1])
    assert len(kept) < len(table)
    assert_same(read(path), expected, (len(kept), 14))
    assert_same(y := read(path, formats / "proteinGroups_samples.txt"), expected, (len(kept), 14))
    assert y["condition"].values.tolist() == list("AAAAAAABBBBBBB")


def test_methylation_with_detection_p_values(formats):
    table = pd.read_csv(path := formats / "GSE111165_detection.csv.gz", index_col=2, float_precision="round_trip")
    assert_same(read(path), table.filter(regex=r"C01$"), (200, 101))


def test_a_long_spectronaut_report(formats):
    table = pd.read_csv(path := formats / "spectronaut_long.tsv.gz", **EXACT)
    expected = table.pivot_table("PG.Quantity", "PG.ProteinGroups", "R.FileName", "first", sort=False)
    assert_same(read(path), expected, (table["PG.ProteinGroups"].nunique(), 1))


def test_star(formats):
    table = pd.read_csv(path := formats / "ReadsPerGene.out.tab.gz", header=None, index_col=0, skiprows=4, **EXACT)
    share = table[2].sum() / (table[2] + table[3]).sum()
    column = 2 if share > 0.8 else 3 if share < 0.2 else 1
    assert_same(read(path), table[[column]].set_axis(["formats"], axis=1), (len(table), 1))


def test_an_expression_set_against_r(formats, need, tmp_path):
    script = f"""suppressMessages(library(Biobase)); load("{formats}/bottomly_eset.RData"); e <- bottomly.eset
    write.csv(exprs(e), "exprs.csv"); write.csv(pData(e), "pheno.csv")"""
    subprocess.run([need("Rscript"), "-e", script], cwd=tmp_path, check=True)
    y = read(formats / "bottomly_eset.RData")
    assert_same(y, pd.read_csv(tmp_path / "exprs.csv", index_col=0), (10228, 21))
    assert read(formats / "bottomly_eset.RData", layer="bottomly.2reps").shape == (10228, 4)
    for name, column in pd.read_csv(tmp_path / "pheno.csv", index_col=0).items():
        assert y[name].values.astype(column.dtype).tolist() == column.tolist()
