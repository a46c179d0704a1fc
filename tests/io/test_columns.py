"""Which columns are samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddecon import InputError, read
from tests.io.files import saved

IDS = ["a-1", "a-10", "b 2", "c"]
SAMPLES = pd.DataFrame({"sample": IDS[::-1], "group": list("vvuu")})
GENES = [f"P{i}" for i in range(40)]


def measured(pattern="*", seed=0, scale=1000, digits=2):
    values = np.round(np.random.default_rng(seed).random((len(GENES), len(IDS))) * scale, digits)
    return pd.DataFrame(values, GENES, [pattern.replace("*", name) for name in IDS])


def written(folder, corner, *parts):
    return saved(folder, pd.concat(parts, axis=1).to_csv(sep="\t", index_label=corner))


def described(**columns):
    return pd.DataFrame({name.replace("_", " "): cells for name, cells in columns.items()}, GENES)


def assert_values(y, expected, ids=IDS):
    assert y["sample"].values.tolist() == list(ids)
    assert y["feature"].values.tolist() == expected.index.tolist()
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("space", [" ", "."])
def test_maxquant(space, tmp_path, caplog):
    lfq, raw = measured(f"LFQ{space}intensity{space}*"), measured(f"Intensity{space}*", 1)
    others = described(Peptide_counts=["4"] * 39 + ["5;3"], Gene_names=GENES, Score=1.5, Intensity=7)
    flags = described(Reverse=["+"] + [""] * 39, Potential_contaminant=["", "+", "+"] + [""] * 37)
    path = written(tmp_path, f"Protein{space}IDs", others, raw, measured("iBAQ *", 2), lfq, flags)
    assert_values(y := read(path), lfq[3:])
    assert set(y.coords) == {"feature", "sample", "Gene names"}
    assert "decoys or contaminants: 3" in caplog.text
    assert_values(y := read(path, SAMPLES), lfq[3:])
    assert y["group"].values.tolist() == list("uuvv")
    for chosen in lfq, raw:
        assert_values(read(path, pd.DataFrame({"sample": chosen.columns})), chosen[3:], chosen.columns)
    assert_values(read(path, values="iBAQ *"), measured(seed=2)[3:])


@pytest.mark.parametrize(
    ("corner", "wanted", "others"),
    [
        ("ID_REF", "*", ["* Detection Pval"]),
        ("probe", "*", ["*_Detection_P_value"]),
        ("Protein", "* MaxLFQ Intensity", ["* Spectral Count", "* Intensity"]),
        ("PG.ProteinGroups", "[1] *.PG.Quantity", ["[1] *.PG.Qvalue"]),
        ("Accession", "Abundances (Normalized): *", ["Abundance: *"]),
        ("TargetID", "*.AVG_Beta", ["*.Signal_A", "*.Detection Pval"]),
    ],
)
def test_known_layouts_need_no_sample_table(corner, wanted, others, tmp_path):
    parts = [measured(pattern, seed) for seed, pattern in enumerate([wanted, *others])]
    path = written(tmp_path, corner, described(Protein_Length=range(100, 140)), *parts[::-1])
    for table in None, SAMPLES:
        assert_values(read(path, table), parts[0])


def test_dia_nn_matrices_with_empty_annotations_and_short_rows(tmp_path):
    values = measured("D:\\raw\\*.raw")
    values.iloc[::4, 2:] = np.nan
    notes = described(**{"Genes": "", "First.Protein.Description": "", "N.Sequences": range(40)})
    text = written(tmp_path, "Protein.Group", notes, values).read_text().replace("\t\t\n", "\n")
    assert_values(read(path := saved(tmp_path, text)), values, values.columns)
    assert_values(read(path, SAMPLES), values)


def test_pcl(tmp_path):
    lines = pd.concat([described(NAME="x y", GWEIGHT=1), measured()], axis=1).to_csv(sep="\t", index_label="YORF")
    assert_values(read(saved(tmp_path, lines.replace("\n", "\nEWEIGHT\t\t\t1\t1\t1\t1\n", 1))), measured())


@given(st.sampled_from(["", "LFQ ", "/data/*/", "D:\\raw\\", "x."]), st.sampled_from([".bam", "_S7_L001", " (tpm)"]))
def test_the_sample_table_settles_a_shared_prefix_or_suffix(prefix, suffix):
    y = read(pd.concat([described(Score=1.5), measured(f"{prefix}*{suffix}")], axis=1), SAMPLES)
    assert_values(y, measured())
    assert y["group"].values.tolist() == list("uuvv")


def test_row_numbers_never_match_through_a_prefix():
    table = pd.DataFrame({"n": [1, 2, 3], "name": ["x3", "x1", "x2"]})
    with pytest.raises(InputError, match="do not match"):
        read(pd.DataFrame(np.eye(3), list("uvw"), ["S_1", "S_2", "S_3"]), table)


def test_two_measures_stop_until_one_is_chosen(tmp_path):
    path = written(tmp_path, "gene", measured("*_tpm"), measured("*_fpkm", 1))
    with pytest.raises(InputError, match=r"different kinds.*tpm: 'a-1_tpm'.*fpkm: 'a-1_fpkm'.*--values"):
        read(path)
    with pytest.raises(InputError, match=r"several sets of columns: '\*_tpm', '\*_fpkm'"):
        read(path, SAMPLES)
    assert_values(read(path, SAMPLES, values="*_fpkm"), measured(seed=1))
    assert read(path, values="*").shape == (40, 8)
    with pytest.raises(InputError, match=r"No column of numbers .* fits '\*_count'"):
        read(path, values="*_count")


@pytest.mark.parametrize(("scale", "digits"), [(1, 4), (500, 0)])
def test_columns_with_different_kinds_of_numbers_stop(scale, digits, tmp_path):
    path = written(tmp_path, "gene", measured(), measured("* q", 1, scale, digits))
    with pytest.raises(InputError, match=r"different kinds.*'a-1 q'.*other decimals: 'a-1'"):
        read(path)
    assert_values(read(path, SAMPLES), measured())


def test_p_values_under_any_name_stop(tmp_path):
    with pytest.raises(InputError, match=r"different kinds.*mostly below 0.05: 'a-1.p'"):
        read(written(tmp_path, "cpg", measured(scale=1, digits=4), measured("*.p", 1, 0.01, 6)))


def test_maxquant_reporter_channels_leave_out_their_totals(tmp_path):
    totals = described(Reporter_intensity_corrected_1=5.5)
    path = written(tmp_path, "Protein IDs", totals, measured("Reporter intensity corrected 1 *"))
    assert_values(read(path), measured(), [f"1 {name}" for name in IDS])


def test_group_means_beside_samples_stop(tmp_path):
    with pytest.raises(InputError, match=r"different kinds.*statistics: 'case mean'"):
        read(written(tmp_path, "gene", measured(), described(case_mean=measured().mean(axis=1))))
    assert read(written(tmp_path, "gene", measured("* mean"))).shape == (40, 4)


@pytest.mark.parametrize("first", [{"CodeClass": "Endogenous"}, {"chr": 1}])
def test_ids_after_a_class_or_a_chromosome(first, tmp_path):
    table = pd.concat([described(**first, Name=GENES), measured()], axis=1)
    assert_values(read(saved(tmp_path, table.to_csv(index=False))), measured())


def test_numbered_features_are_not_matched_to_a_covariate(tmp_path):
    table = measured("*.mzML Peak area").set_axis([str(number) for number in range(1, 41)])
    assert_values(read(written(tmp_path, "row ID", table), SAMPLES.assign(order=[1, 2, 3, 4])), table)


def test_conditions_are_not_kinds(tmp_path):
    parts = [measured(f"*_{condition}", seed) for seed, condition in enumerate(["tumor", "normal", "alpha", "beta"])]
    assert read(written(tmp_path, "gene", *parts)).shape == (40, 16)


def test_a_column_that_the_table_does_not_list_need_not_hold_numbers(tmp_path):
    assert_values(read(written(tmp_path, "gene", described(n=[1] * 39 + ["1;2"]), measured()), SAMPLES), measured())


def test_samples_in_rows_with_a_column_of_classes(tmp_path):
    table = measured().T
    with pytest.raises(InputError, match="its rows may be samples"):
        read(saved(tmp_path, table.to_csv(index_label="Patient ID")))
    table.insert(0, "weight loss", list("uuvv"))
    path = saved(tmp_path, table.to_csv(index_label="Patient ID"))
    for samples in None, path, SAMPLES:
        assert_values(y := read(path, samples), measured())
        assert y["weight loss"].values.tolist() == list("uuvv")
    assert_values(read(written(tmp_path, "sample", measured())), measured())


def test_sample_ids_in_a_later_column(tmp_path):
    table = measured().T.rename_axis("tube").reset_index()
    table.insert(0, "compound", list("xxxy"))
    path = saved(tmp_path, table.to_csv(index=False))
    for y in read(path, SAMPLES), read(path, samples_in="rows", sample_column="tube"):
        assert_values(y, measured())
        assert y["compound"].values.tolist() == list("xxxy")


def test_a_second_set_of_columns_is_never_dropped_for_being_smaller():
    with pytest.raises(InputError, match="several sets of columns"):
        read(pd.concat([measured("*_T"), measured("*_N").iloc[:, :2]], axis=1), SAMPLES)


def test_a_row_of_classes_and_a_row_of_totals(tmp_path):
    text = measured().to_csv(index_label="Sample").replace("\n", "\nLabel,u,u,v,v\n", 1) + "Total,1,2,3,4\n"
    assert_values(y := read(saved(tmp_path, text)), measured())
    assert y["Label"].values.tolist() == list("uuvv")


def test_data_frames_in_either_orientation():
    for frame in measured(), measured().T, measured().rename_axis("gene").reset_index(), measured().astype("Float64"):
        assert_values(y := read(frame, SAMPLES), measured())
        assert y["group"].values.tolist() == list("uuvv")
    assert read(measured().astype("float32")).dtype == np.float32
    assert read(pd.DataFrame(np.eye(3) + 0.5))["feature"].values.tolist() == ["0", "1", "2"]


def test_ids_in_parquet(tmp_path):
    bed = pd.concat([described(**{"#chr": "chr1"}, start=5, end=6, id=GENES), measured()], axis=1)
    for index in range(40), np.arange(40)[::-1].tolist():
        bed.set_axis(index).to_parquet(tmp_path / "x.bed.parquet")
        assert_values(y := read(tmp_path / "x.bed.parquet"), measured())
        assert y["chr"].values.tolist() == ["chr1"] * 40
    numbered = measured().assign(note="x").set_axis(pd.RangeIndex(7, 87, 2, name="entrez"))
    numbered.to_parquet(tmp_path / "x.parquet", row_group_size=15)
    assert_values(read(tmp_path / "x.parquet"), measured().set_axis(numbered.index.astype(str)))
