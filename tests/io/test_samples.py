import numpy as np
import pandas as pd
import pytest

from ddecon import InputError, read
from ddecon.io.text import read_list, read_rows
from tests.io.files import SAMPLES, VALUES, frame, saved

TABLE = pd.DataFrame(
    {"sample": SAMPLES, "cell type": ["T, naïve", "B", "B", "None"], "age": [45.5, 50, np.nan, 38], "n": [1, 2, 3, 4]}
).iloc[[2, 0, 3, 1]]
CSV = TABLE.to_csv(index=False)
SAVED = {
    "csv": CSV,
    "tsv": TABLE.to_csv(index=False, sep="\t", na_rep="NA"),
    "write.csv with row numbers": TABLE.to_csv(quoting=2),
    "write.csv with row names": TABLE.set_index("sample").rename_axis(None).to_csv(quoting=2),
    "write.table": TABLE.set_index("sample").to_csv(sep=" ", quoting=2, index_label=False, na_rep="NA"),
    "ids last": TABLE.iloc[:, ::-1].to_csv(index=False),
    "covariates as rows": TABLE.set_index("sample").T.to_csv(sep="\t", index_label="id"),
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "decomposed accents": CSV.replace("ï", "i\u0308"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "title and empty cells": "Cohort 2,,,,\n,,,,\n" + CSV.replace("\n", ",,\n") + ",,,,\n",
    "stray spaces": TABLE.to_csv(index=False, sep="\t").replace("\t", " \t "),
    "row of units": CSV.replace("\n", "\n,,years,count\n", 1),
}


@pytest.fixture
def path(tmp_path):
    return saved(tmp_path, frame().to_csv())


def assert_table(y):
    assert y["sample"].values.tolist() == SAMPLES
    assert set(y.coords) == {"feature", *TABLE}
    assert y["cell type"].values.tolist() == ["T, naïve", "B", "B", "None"]
    assert y["n"].values.tolist() == [1, 2, 3, 4]
    np.testing.assert_array_equal(y["age"], [45.5, 50, np.nan, 38])
    np.testing.assert_array_equal(y, VALUES)


@pytest.mark.parametrize("way", SAVED)
def test_a_shuffled_table_saved_in_any_way(way, path):
    assert_table(read(path, saved(path.parent, SAVED[way], "samples.txt")))


def test_workbooks_parquet_and_data_frames(path):
    with pd.ExcelWriter(path.parent / "samples.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="notes", index=False)
        TABLE.to_excel(book, sheet_name="samples", index=False, startrow=2, startcol=1)
    TABLE.to_parquet(path.parent / "samples.parquet")
    for table in (path.parent / "samples.xlsx", path.parent / "samples.parquet", TABLE, TABLE.set_index("sample")):
        assert_table(read(path, table))


@pytest.mark.parametrize("title", ["", "My cohort\n", "Cohort\n\n", "# note, with a comma\n"])
@pytest.mark.parametrize("header", ["sample,x\n", '"x"\n'])
def test_two_columns_under_a_title(title, header, tmp_path):
    if title and header == '"x"\n':
        header = ",x\n"
    y = read(saved(tmp_path, "id,a,b,c\ng,1,2,3\n"), saved(tmp_path, f"{title}{header}c,2\na,0\nb,1\n", "s.csv"))
    assert y["x"].values.tolist() == [0, 1, 2]


def test_subsets_use_the_samples_in_both(path, caplog):
    y = read(path, TABLE[:2])
    np.testing.assert_array_equal(y, VALUES[:, [0, 2]])
    assert y["n"].values.tolist() == [1, 3]
    assert "2 samples in" in caplog.text
    assert_table(read(path, pd.concat([TABLE, TABLE[:1].assign(sample="other")])))
    assert "1 sample in the sample table but not in" in caplog.text


@pytest.mark.parametrize(
    ("ours", "theirs"), [("X7a,p.1,q", "7a p-1 q"), ("X7a,p.1,X9", "7a p-1 9"), ("/b/7A.bam,/b/p_1.bam", "7a p-1")]
)
def test_unmatched_ids_on_both_sides(ours, theirs, tmp_path):
    path = saved(tmp_path, f"id,{ours}\ng" + ",1" * len(theirs.split()) + "\n")
    with pytest.raises(InputError, match=f"Likely renaming.* 'p-1' to '{ours.split(',')[1]}'") as error:
        read(path, pd.DataFrame({"sample": theirs.split(), "x": 1}))
    assert repr(ours.split(",")[0]) in str(error.value)
    assert "'7a'" in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,x\ns1,1\ns1,2\n007,3\n", "Duplicate sample IDs in .*: 's1'"),
        ("sample,x\n2.03E+11,1\n2.03E+11,2\n", "'2.03E.11'. A spreadsheet has rounded"),
        ("s1,a\n007,b\nNA,a\np-4,b\n", "has no header"),
        ("sample,x\ns1,1\ns1,1\n007,3\nNA,4\n", "Duplicate sample IDs in .*: 's1'"),
        ("sample,x\ns1,1\ns1,2\n007,3\n007,4\n", "Duplicate sample IDs in .*: 's1', '007'"),
        ("sample,x\ns1,1\n007,2,3\nNA,4\n", "line 3, column 3"),
        ('sample,x\ns1,"a\n007,b\nNA,c\n', "line 2: a quote is opened and never closed"),
        ("sample,x\nu,1\nv,2\nw,2\n", r"Only in .*: 's1', '007'.*Only in .*: 'u', 'v'"),
        ("sample,x,y\ns1,1,\n007,2\nNA,4,5\n", "line 3, column 3: the row has 2 cells"),
        ("sample,x\n", "no rows"),
        ("", "is empty"),
        (b"PK\x03\x04cut short", "not an .xlsx workbook"),
    ],
)
def test_bad_tables(text, message, path):
    with pytest.raises(InputError, match=message):
        read(path, saved(path.parent, text, "samples.csv"))


def test_digits_that_are_labels_or_ambiguous_stay_text(path, caplog):
    text = "sample;plate;reads;dose\ns1;01;1.250;1,125\n007;02;980;2,5\n"
    y = read(path, saved(path.parent, text, "samples.csv"))
    assert y["plate"].values.tolist() == ["01", "02"]
    assert y["reads"].values.tolist() == ["1.250", "980"]
    assert y["dose"].values.tolist() == [1.125, 2.5]
    assert "thousands separator" in caplog.text


def test_a_clinical_table_with_a_row_for_each_treatment(path, caplog):
    rows = [
        f"P\t{name}\t{sex}\t{age}\t{kind}\n"
        for name, sex, age in zip(SAMPLES, "fmfm", [61, "'--", 58, 70], strict=True)
        for kind in ("drug", "radiation")
    ]
    y = read(path, saved(path.parent, "project\tcase\tsex\tage\ttreatment\n" + "".join(rows[::-1]), "clinical.tsv"))
    assert y["sex"].values.tolist() == list("fmfm")
    np.testing.assert_array_equal(y["age"], [61, np.nan, 58, 70])
    assert "treatment" not in y.coords
    assert "cannot be used: 'treatment'" in caplog.text


def test_repeated_headings_are_numbered(path):
    text = "source name\tcomment[m]\tcomment[m]\tfactor value[disease]\n"
    y = read(path, saved(path.parent, text + "s1\ta\tb\tcase\n007\ta\tc\tnot available\n", "s.sdrf.tsv"))
    assert y["factor value[disease]"].fillna("?").values.tolist() == ["case", "?"]
    assert y["comment[m].2"].values.tolist() == ["b", "c"]
    assert "comment[m]" not in y.coords


def test_an_illumina_sheet(tmp_path):
    sheet = (
        "[Header],,,\nInvestigator Name,A,,\nDate,1/2/2024,,\n,,,\n[Data],,,\n"
        "Sample_Name,Group,Sentrix_ID,Sentrix_Position\n"
        "b,case,203013220097,R02C01\na,control,203013220097,R01C01\n"
    )
    for ids in "a,b", "203013220097_R01C01,203013220097_R02C01":
        y = read(saved(tmp_path, f"id,{ids}\ncg1,0.1,0.2\n"), saved(tmp_path, sheet, "sheet.csv"))
        assert y["Group"].values.tolist() == ["control", "case"]
        assert y["Sentrix_ID"].values.tolist() == ["203013220097"] * 2


def test_plink_covariates_are_matched_by_individual(tmp_path):
    table = saved(tmp_path, "#FID\tIID\tage\n1\t2\t20\n2\t1\t10\n", "samples.txt")
    y = read(saved(tmp_path, "id,1,2\ng,0.5,1.5\n"), table)
    assert y["age"].values.tolist() == [10, 20]


def test_class_files_follow_the_matrix(path):
    y = read(path, saved(path.parent, "4 2 1\n#ALL AML\n1 0 0 1\n", "classes.cls"))
    assert y["class"].values.tolist() == ["AML", "ALL", "ALL", "AML"]
    with pytest.raises(InputError, match="3 labels for 4 samples"):
        read(path, saved(path.parent, "3 2 1\n# a b\na b a\n", "classes.cls"))


def test_columns_named_like_a_dimension_or_an_annotation(tmp_path):
    table = pd.DataFrame({"id": ["a", "b"], "feature": [1, 2], "note": ["u", "v"]})
    y = read(saved(tmp_path, "id,note,a,b\ng,text,1,2\n"), table)
    assert set(y.coords) == {"feature", "sample", "sample_feature", "note", "feature_note"}


def test_small_tables_and_lists(tmp_path):
    rows = read_rows(saved(tmp_path, "from; to;\r\n\r\n007; NA ;\r\n".encode("utf-16")))
    assert rows == [(1, ["from", "to"]), (3, ["007", "NA"])]
    assert read_list(saved(tmp_path, "# controls\nspike 1\n007\n")) == ["spike 1", "007"]
    assert read_list(saved(tmp_path, "a, b, c")) == ["a", "b", "c"]
