"""Long tables, and one file for each sample."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ddecon import InputError, ingest, read
from ddecon.engine.context import using
from tests.io.files import matrix, saved

COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(200, (30, 3)), [f"t{i}" for i in range(30)], list("ABC"))


def melted(y, sample="sample", feature="gene", value="value"):
    return y.to_series().rename_axis([feature, sample]).rename(value).reset_index()


def assert_counts(y, expected=COUNTS):
    pd.testing.assert_frame_equal(y.to_pandas(), expected.astype(float), check_names=False)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(4, 40), st.integers(4, 12), st.integers(0, 99), st.sampled_from(["gene", "sample", "value"]))
def test_a_long_table_in_any_order_with_gaps_and_repeats(tmp_path, small_pieces, features, samples, seed, order):
    y = matrix(features, samples, seed)
    table = melted(y).assign(arm=lambda t: t["sample"].str[1:].astype(int) % 2, note=lambda t: t["gene"] + "!")
    table = pd.concat([table[1:], table[5:8]]).sort_values(order)
    y[0, 0] = np.nan
    found = read(saved(tmp_path, table.to_csv(index=False))).sel(feature=y["feature"].values, sample=y["sample"].values)
    np.testing.assert_array_equal(found, y)
    np.testing.assert_array_equal(found["arm"], y["group"])
    assert found["note"].values.tolist() == [f"g{i}!" for i in range(features)]


@pytest.mark.parametrize(
    ("sample", "feature", "value"),
    [
        ("SampleID", "OlinkID", "NPX"),
        ("R.FileName", "PG.ProteinGroups", "PG.Quantity"),
        ("Run", "Protein.Group", "PG.MaxLFQ"),
        ("originalRUN", "Protein", "LogIntensities"),
    ],
)
def test_known_long_layouts(sample, feature, value, tmp_path):
    y = matrix(20, 12)
    table = (
        melted(y, sample, feature, value).assign(LOD=np.arange(240) / 7, Plate="p1").sort_values(sample, kind="stable")
    )
    table = pd.concat([table, pd.DataFrame({sample: ["Total"], value: 9.5})])
    table.to_parquet(tmp_path / "long.parquet")
    for source in saved(tmp_path, table.to_csv(sep=";", index=False)), tmp_path / "long.parquet", table:
        found = read(source).sel(sample=y["sample"].values)
        np.testing.assert_array_equal(found, y)
        assert set(found.coords) == {"feature", "sample", "Plate"}


def test_the_columns_of_a_long_table_can_be_named(tmp_path):
    y = matrix(6, 4)
    table = melted(y, "tube", "thing", "conc").assign(cv=np.arange(24) / 7)
    path, samples = saved(tmp_path, table.to_csv(index=False)), pd.DataFrame({"id": y["sample"].values})
    with pytest.raises(InputError, match=r"long table.*--values.*'conc', 'cv'"):
        read(path, samples)
    np.testing.assert_array_equal(read(path, samples, values="conc"), y)
    np.testing.assert_array_equal(read(path, values="conc", sample_column="thing", feature_column="tube"), y.T)
    with pytest.raises(InputError, match="no column 'well' for --sample-column"):
        read(path, sample_column="well")


@pytest.mark.parametrize(("features", "value"), [(6, "conc"), (300, "value")])
def test_a_long_table_with_no_telling_names_stops(features, value):
    table = melted(matrix(features, 4), "Var2", "Var1", value).sort_values("Var2", kind="stable")
    with pytest.raises(InputError, match=r"long table.*--sample-column.*'Var1', 'Var2'"):
        read(table)
    np.testing.assert_array_equal(read(table, sample_column="Var2"), matrix(features, 4))


def test_a_long_table_sorted_by_feature_with_many_samples():
    np.testing.assert_array_equal(read(melted(matrix(3, 300))), matrix(3, 300))


def test_two_values_for_one_pair_stop_unless_the_sample_is_unused(tmp_path, small_pieces):
    y = matrix(20, 4)
    path = saved(tmp_path, melted(y).to_csv(index=False) + "g2,s3,9.5\n")
    with pytest.raises(InputError, match="different values for the feature 'g2' in the sample 's3'"):
        read(path)
    np.testing.assert_array_equal(read(path, pd.DataFrame({"id": ["s0", "s1", "s2"]})), y[:, :3])


def test_a_long_table_too_large_for_memory_is_refused(tmp_path):
    text = "sample,gene,value\n" + "".join(f"s{i // 2},g{i},1\n" for i in range(20_000))
    with using(memory=10**9), pytest.raises(InputError, match="read into memory"):
        read(saved(tmp_path, text))


PROGRAMS = {
    "*/abundance.tsv": "target_id length eff_length est_counts tpm",
    "*/quant.sf": "Name Length EffectiveLength TPM NumReads",
    "*.genes.results": "gene_id transcript_id(s) length effective_length expected_count TPM FPKM",
}


def write_samples(folder, pattern, header, counted=("est_counts", "NumReads", "expected_count", "count")):
    first, *names = header.split()
    for shift, (sample, counts) in enumerate(COUNTS.items()):
        columns = {
            name: counts if name in counted else np.arange(30) + (name.lower() != "length") * (shift + 0.5)
            for name in names
        }
        (path := folder / pattern.replace("*", sample)).parent.mkdir(exist_ok=True)
        pd.DataFrame(columns, COUNTS.index).to_csv(path, sep="\t", index_label=first)
    return sorted(folder.glob(pattern))


@pytest.mark.parametrize("pattern", PROGRAMS)
def test_a_file_for_each_sample(pattern, tmp_path):
    paths = write_samples(tmp_path, pattern, PROGRAMS[pattern])
    for source in paths, tmp_path / pattern, tmp_path:
        assert_counts(y := read(source))
        assert {name.lower() for name in y.coords} == {"feature", "sample", "length"}
    assert read(paths, values="tpm").values[0].tolist() == [0.5, 1.5, 2.5]
    assert ingest(paths, tmp_path / "x.zarr", pd.DataFrame({"sample": ["C", "A"]})) == (30, 2)


@pytest.mark.parametrize(
    ("ids", "values", "other"),
    [
        ("miRNA_ID", "read_count", "reads_per_million_miRNA_mapped"),
        ("Gene ID", "TPM", "Coverage"),
        ("tracking_id", "FPKM", "FPKM_conf_lo"),
        ("ID_REF", "VALUE", "DETECTION P-VALUE"),
    ],
)
def test_other_programs_files_in_any_order_of_rows(ids, values, other, tmp_path):
    for shift, (sample, counts) in enumerate(COUNTS.items()):
        table = pd.DataFrame({other: 0.5, values: counts}).iloc[np.roll(range(30), shift)]
        table.to_csv(tmp_path / f"{sample}.tsv", sep="\t", index_label=ids)
    assert_counts(read(tmp_path / "*.tsv"))


def test_the_files_of_an_unknown_program(tmp_path):
    assert_counts(read(write_samples(tmp_path, "*.txt", "gene count")))
    paths = write_samples(tmp_path, "*.tsv", "gene count depth")
    with pytest.raises(InputError, match=r"each seems to be one sample.*'count', 'depth'"):
        read(paths)
    assert_counts(read(paths, values="count"))


def test_a_folder_of_several_programs_files(tmp_path):
    for pattern, header in PROGRAMS.items():
        write_samples(tmp_path, pattern, header)
    with pytest.raises(InputError, match=r"several programs.*abundance.*quant"):
        read(tmp_path)
    with pytest.raises(InputError, match="No file fits"):
        read(tmp_path / "*.nothing")


@pytest.mark.parametrize(
    ("shares", "column", "words"),
    [
        ([0.02] * 3, 2, "reverse-stranded"),
        ([0.97] * 3, 1, "forward-stranded"),
        ([0.5] * 3, 0, "are unstranded"),
        ([0.02, 0.5, 0.02], 0, "differ in strand"),
    ],
)
def test_the_strand_of_star_counts(shares, column, words, tmp_path, caplog):
    expected = {}
    for (sample, counts), share in zip(COUNTS.items(), shares, strict=True):
        first = (counts * share).astype(int)
        table = pd.concat([counts, first, counts - first], axis=1)
        expected[sample] = table.iloc[:, column]
        unassigned = "".join(
            f"N_{kind}\t9000\t9000\t9\n" for kind in ("unmapped", "multimapping", "noFeature", "ambiguous")
        )
        saved(tmp_path, unassigned + table.to_csv(sep="\t", header=False), f"{sample}_ReadsPerGene.out.tab")
    assert_counts(read(tmp_path), pd.DataFrame(expected))
    assert words in caplog.text
    assert_counts(read(tmp_path, values="unstranded"))


def test_gdc_star_counts(tmp_path):
    for sample, counts in COUNTS.items():
        (tmp_path / sample).mkdir()
        rows = "".join(f"{gene}\tG\tlncRNA\t{n}\t{n // 2}\t{n // 2}\t1.5\n" for gene, n in counts.items())
        header = "gene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\ttpm_unstranded\n"
        text = f"# gene-model: GENCODE v36\n{header}N_unmapped\t\t\t9\t9\t9\t\n{rows}"
        saved(tmp_path / sample, text, f"{sample.lower()}.rna_seq.augmented_star_gene_counts.tsv")
    assert_counts(y := read(tmp_path, pd.DataFrame({"File ID": list("ABC")})))
    assert set(y.coords) == {"feature", "sample", "gene_name", "gene_type"}


def test_a_sample_table_may_list_whole_file_names(tmp_path):
    paths = write_samples(tmp_path, "*/quant.sf", PROGRAMS["*/quant.sf"])
    paths = [path.rename(path.with_name(f"x{number}.counts.tsv")) for number, path in enumerate(paths)]
    for ids in ["x0", "x1", "x2"], list("ABC"), [path.name for path in paths]:
        assert_counts(read(paths, pd.DataFrame({"file": ids[::-1]})), COUNTS.set_axis(ids, axis=1))
