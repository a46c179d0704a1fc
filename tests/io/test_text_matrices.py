import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ddecon import InputError, ingest, read
from tests.io.files import VALUES, assert_clean, frame, matrix, saved

TSV = frame().to_csv(sep="\t", na_rep="NA")
CSV = frame().to_csv()
SEMICOLONS = frame().to_csv(sep=";", decimal=",")
R_TABLE = frame().to_csv(sep=" ", quoting=2, index_label=False, na_rep="NA").replace('"NA" 6', "NA 6")

SAVED = {
    "tsv": TSV,
    "csv": CSV,
    "gzip": gzip.compress(TSV.encode()),
    "gzip in members, as bgzip writes": gzip.compress(TSV.encode()[:30]) + gzip.compress(TSV.encode()[30:]),
    "bzip2": bz2.compress(TSV.encode()),
    "xz": lzma.compress(TSV.encode()),
    "write.table": R_TABLE,
    "write.table with tabs": TSV.removeprefix("gene\t"),
    "write.csv": frame().rename_axis(None).to_csv(quoting=2),
    "every cell quoted": frame().to_csv(quoting=1),
    "bom": CSV.encode("utf-8-sig"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last newline": CSV.rstrip(),
    "utf-16": TSV.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TSV).encode("utf-16-be"),
    "windows-1252": CSV.encode("cp1252"),
    "decimal commas": SEMICOLONS,
    "decimal commas and tabs": SEMICOLONS.replace(";", "\t"),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "title": "Expression, by sample\n\n" + TSV,
    "padded title": "Table S1,,,,\n,,,,\n" + CSV,
    "comments": "# made by a script\n# on a Monday\n" + TSV + "# end\n",
    "empty rows": CSV.replace("\n1e5", "\n,,,,\n\n1e5") + ",,,,\n\n",
    "trailing columns": CSV.replace("\n", ",,\n"),
    "uneven trailing tabs": TSV.replace("\n", "\t\n", 2),
    "leading column": "," + CSV.replace("\n", "\n,"),
    "stray spaces": CSV.replace(",", " , "),
    "aligned with spaces": TSV.replace("\t", "    ").replace("\n", " \n  "),
}


@pytest.fixture(autouse=True, params=["library", "wide"])
def each_parser_alone(request, monkeypatch):
    """Wide rows never reach pyarrow.csv; rows that are not plain always do."""

    def refuse(*_):
        raise pa.ArrowInvalid("not plain")

    if request.param == "wide":
        monkeypatch.setattr("ddecon.io.delimited._WIDE", 0)
    else:
        monkeypatch.setattr("ddecon.io.delimited._read_plain", refuse)


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_result(way, tmp_path):
    y = read(saved(tmp_path, SAVED[way]))
    assert_clean(y)
    assert set(y.coords) == {"feature", "sample"}


@pytest.mark.parametrize("text", [",gene,a,b\n1,x,1,2\n2,y,3,4\n", "a,b,gene\n1,2,x\n3,4,y\n"])
def test_ids_after_row_numbers_or_in_the_last_column(text, tmp_path):
    assert read(saved(tmp_path, text)).to_pandas().to_dict() == {"a": {"x": 1, "y": 3}, "b": {"x": 2, "y": 4}}


@pytest.mark.parametrize("name", ["−x", "TNFα", "样本", "“x”", "µg"])
def test_valid_utf8_is_never_taken_for_another_encoding(name, tmp_path):
    y = read(saved(tmp_path, f"{name},a,b\n{name},1,2\n"))
    assert y["feature"].values.tolist() == [name]


@pytest.mark.parametrize("size", range(20, 26))
def test_the_encoding_is_found_wherever_its_sample_ends(size, tmp_path, monkeypatch):
    monkeypatch.setattr("ddecon.io.text._SNIFFED_BYTES", size)
    assert read(saved(tmp_path, "id,a,b\n" + "样本,1,2\n" * 4))["feature"].values.tolist() == ["样本"] * 4


def test_trailing_cells_are_missing_where_many_rows_are_short(tmp_path, small_pieces):
    text = "id\ta\tb\tc\n" + "".join(f"g{i}\t1.5\t2\t3\n" if i % 5 else f"g{i}\t{i}\n" for i in range(101))
    expected = [[1.5, 2, 3] if i % 5 else [i, np.nan, np.nan] for i in range(101)]
    np.testing.assert_array_equal(read(saved(tmp_path, text)), expected)
    with pytest.raises(InputError, match=r"line 102, after column 2.*truncated"):
        read(saved(tmp_path, text[:-1]))


def test_spellings_of_numbers(tmp_path):
    y = read(saved(tmp_path, "id,a,b,c,d,e,f,g,h,i,j\nx,+1,1.,.5,1E+3,-Inf,inf,NaN,null,#N/A,\n"))
    np.testing.assert_array_equal(y[0], [1, 1, 0.5, 1000, -np.inf, np.inf, *[np.nan] * 4])


def test_annotations_anywhere_and_quoted_separators(tmp_path, small_pieces):
    y = matrix(60)
    table = y.to_pandas()
    notes = [f'kinase, "type {i}"' if i % 3 else f'5" end {i}' for i in range(60)]
    table.insert(0, "gene_name", [f"G{i}" for i in range(60)])
    table.insert(1, "entrez_id", range(60))
    table.insert(5, "note", notes)
    table["Length"] = range(100, 160)
    found = read(saved(tmp_path, table.to_csv()))
    np.testing.assert_array_equal(found, y)
    assert found["note"].values.tolist() == notes
    assert found["Length"].values.tolist() == list(range(100, 160))
    assert found["entrez_id"].values[7] == "7"


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_semicolon_in_every_id(separator, tmp_path):
    y = matrix(300).assign_coords(feature=[f"P{i};Q{i}" for i in range(300)]).drop_vars("group")
    assert read(saved(tmp_path, y.to_pandas().to_csv(sep=separator))).equals(y)


def test_stray_quotes_do_not_join_rows(tmp_path):
    y = read(saved(tmp_path, 'id\tnote\ta\tb\ng1\t5" end\t1\t2\ng2\t3" end\t3\t4\n'))
    assert y.values.tolist() == [[1, 2], [3, 4]]
    assert y["note"].values.tolist() == ['5" end', '3" end']


def test_duplicate_feature_ids_keep_every_row(tmp_path):
    y = read(saved(tmp_path, "id,a,b\nx,1,2\nx,3,4\n,5,6\n"))
    assert y["feature"].values.tolist() == ["x", "x", ""]
    assert y.values.tolist() == [[1, 2], [3, 4], [5, 6]]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.integers(1, 40), st.integers(2, 9), st.sampled_from("\t,; "))
def test_any_float_reads_back_exactly(tmp_path, small_pieces, data, rows, columns, separator):
    values = np.reshape(data.draw(st.lists(st.floats(), min_size=columns, max_size=columns)) * rows, (rows, -1))
    table = pd.DataFrame(values, [f"g{i}" for i in range(rows)], [f"s{i}" for i in range(columns)])
    path = saved(tmp_path, table.to_csv(sep=separator, na_rep="NA", index_label="id"))
    np.testing.assert_array_equal(read(path, decimal=".", values="*"), values)


def test_float32(tmp_path):
    y = read(saved(tmp_path, TSV), dtype="float32")
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, VALUES.astype(np.float32))


def test_samples_as_rows_are_settled_by_the_sample_table(tmp_path, small_pieces):
    y = matrix(40, 30)
    table = y.to_pandas().T.assign(site=["a", "b"] * 15, age=range(30))
    path = saved(tmp_path, table.to_csv())
    found = read(path, pd.DataFrame({"id": y["sample"].values[::-1], "age": range(29, -1, -1)}))
    np.testing.assert_array_equal(found, y)
    assert found["site"].values.tolist() == ["a", "b"] * 15
    assert found["age"].values.tolist() == list(range(30))
    assert read(path, samples_in="rows").shape == (40, 30)


def test_sample_rows_far_down_the_file(tmp_path):
    y = matrix(5, 400)
    found = read(saved(tmp_path, y.to_pandas().T.to_csv()), pd.DataFrame({"id": ["s398", "s399"], "x": [1, 2]}))
    np.testing.assert_array_equal(found, y[:, -2:])


def test_numeric_ids_on_both_axes(tmp_path):
    table = pd.DataFrame(np.arange(60.0).reshape(20, 3) + 0.5, range(1, 21), [1, 2, 3]).rename_axis("id")
    samples = saved(tmp_path, "sample,x\n3,c\n1,a\n2,b\n", "samples.csv")
    for text in table.to_csv(), table.T.to_csv(index_label="id"):
        y = read(saved(tmp_path, text), samples)
        np.testing.assert_array_equal(y, table)
        assert y["x"].values.tolist() == ["a", "b", "c"]


LONG = "id,a,b\n" + "".join(f"g{i},{i}.5,1\n" for i in range(500))
FAULTS = {
    "text": (LONG.replace("g400,400.5,1", "g400,400.5,oops"), r"line 402, column 3 \('b'\): 'oops' is not a n"),
    "text in the first row": (LONG.replace("g0,0.5", "g0,oops"), r"line 2, column 2 \('a'\): 'oops'"),
    "short row": (LONG.replace("g300,300.5,1", "g300,300.5"), "line 302, after column 2: expected 3 cells"),
    "long row": (LONG.replace("g300,300.5,1", "g300,3,1,2"), "line 302, column 4: expected 3 cells"),
    "short and long rows": (LONG.replace(",1\ng301,", "\n1,g301,"), "line 303, column 4"),
    "cut in a row": (LONG[:-4], "line 501, after column 2.*truncated"),
    "cut gzip": (gzip.compress(LONG.encode(), 0)[:-20], "truncated or damaged at line 501, column 1"),
    "header lacks a sample": ("gene,a\nx,1.5,2\ny,3,4\n", "line 1: .* name is missing"),
    "unnamed column": ("id,a,,b\nx,1,2,3\n", "line 2, column 3: '2' stands in a column that has no name"),
    "no header": ("x,1.5,2.5\ny,3,4\n", "has no header"),
    "headerless HTSeq": ("A1BG\t10\t20\nA2M\t3\t4\n__no_feature\t9\t9\n", "has no header"),
    "quoted line breaks": ("id,note,a,b\n" + 'g,"x\ny",1,2\nh,z,3,4\nk,z,3,4\n' * 5, "line 2, after column 2"),
    "a few short rows": (LONG.replace("00.5,1", "00.5"), "line 102, after column 2"),
    "thousands": ("id\ta\tb\nx\t1,234\t12\ny\t7\t10,500\n", "line 2: '1,234' may have a decimal mark or a thous"),
    "thousands points": ("id;a;b\nx;1.234;12\ny;7;10.500\n", "'1.234' may have"),
    "mixed marks": ("id;a;b\nx;1,5;2,5\ny;1.234;3\n", "line 3, column 2 .*decimal mark is ','"),
    "rounded chip numbers": ("id,2.03E+11,2.03E+11\nx,1,2\n", "Duplicate sample IDs .*'2.03E.11'.*spreadsheet"),
    "duplicate samples": ("id,a,b,a\nx,1,2,3\n", "Duplicate sample IDs .*'a'"),
    "no numbers": ("id,a,b\nx,u,v\ny,w,z\n", "no column of numbers"),
    "header only": ("id,a,b\n", "no rows"),
    "empty": ("", "is empty"),
    "binary": (bytes(range(256)), "not a text file"),
    "workbook": (b"PK\x03\x04rest", "workbook"),
    "cut GCT": ("#1.2\n3\t2\nName\tDescription\ta\tb\nx\tna\t1\t2\n", "declares 3 rows on line 2 and has 1"),
    "cut GEO": ('!Series_title\t"T"\n"ID_REF"\t"a"\t"b"\n"x"\t1\t2\n', "truncated: it ends at line 3"),
    "BED without IDs": ("#chr\tstart\tend\ta\tb\n1\t1\t2\t-0.5\t1\n", "needs feature IDs in column 4"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_leaves_no_store(fault, tmp_path, small_pieces):
    content, message = FAULTS[fault]
    with pytest.raises(InputError, match=message):
        ingest(saved(tmp_path, content), tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()


def test_an_ambiguous_mark_can_be_stated(tmp_path):
    path = saved(tmp_path, FAULTS["thousands"][0])
    assert read(path, decimal=",").values.tolist() == [[1.234, 12], [7, 10.5]]


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read(tmp_path / "nothing.tsv")


GEO = """!Series_title\t"A study"

!Sample_geo_accession\t"GSM1"\t"GSM2"\t"GSM3"
!Sample_title\t"one"\t"two"\t"three"
!Sample_characteristics_ch1\t"age: 40"\t"sex: F"\t"age: 61"
!Sample_characteristics_ch1\t"sex: M"\t""\t"time: 10:30"
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"
"a"\t1.5\tnull\t2
"b"\t2.25\t3.5\t
!series_matrix_table_end
"""


def test_geo_characteristics_are_matched_by_key(tmp_path):
    y = read(saved(tmp_path, GEO))
    np.testing.assert_array_equal(y, [[1.5, np.nan, 2], [2.25, 3.5, np.nan]])
    np.testing.assert_array_equal(y["age"], [40, np.nan, 61])
    assert y["sex"].fillna("?").values.tolist() == ["M", "F", "?"]
    assert y["time"].values[2] == "10:30"


def test_a_header_only_geo_file_serves_as_a_sample_table(tmp_path):
    series = saved(tmp_path, "".join(x for x in GEO.splitlines(True) if x[:3] not in ('"a"', '"b"')), "gse.txt")
    with pytest.raises(InputError, match=r"no values.*sample table"):
        read(series)
    y = read(saved(tmp_path, "gene,three,one,two\nx,1,2,3\n"), series)
    assert y["geo_accession"].values.tolist() == ["GSM3", "GSM1", "GSM2"]


def test_gct_annotations_and_padding(tmp_path):
    text = (
        "#1.3\t\t\n2\t3\t1\t2\t\nid\tentrez\tA\tB\tC\t\n"
        "dose\t-666\t0.5\t-666.0\t2\ncell\tNA\tx\tNA\ty\n"
        "g1\t7157\t1\t2\t3\t\ng2\t-666.0\t4\tNaN\t6\n"
    )
    y = read(saved(tmp_path, text))
    np.testing.assert_array_equal(y, [[1, 2, 3], [4, np.nan, 6]])
    np.testing.assert_array_equal(y["dose"], [0.5, np.nan, 2])
    assert y["cell"].fillna("?").values.tolist() == ["x", "?", "y"]
    assert y["entrez"].fillna("?").values.tolist() == ["7157", "?"]


def test_htseq_files_join_by_sample(tmp_path):
    paths = [
        saved(tmp_path, f"g1\t{i}\ng2\t{10 * i}\n__no_feature\t999\n__ambiguous\t9\n", f"s{i}.htseq.txt")
        for i in (1, 2, 3)
    ]
    y = read(paths)
    assert y.to_pandas().to_dict("list") == {"s1": [1, 10], "s2": [2, 20], "s3": [3, 30]}
    assert read([*paths, saved(tmp_path, "g2\t1\ng1\t2\n", "s4.txt")]).values[:, 3].tolist() == [2, 1]
    with pytest.raises(InputError, match=r"same features\. Only one has 'g2', 'g3'"):
        read([*paths, saved(tmp_path, "g1\t1\ng3\t2\n", "s4.txt")])


def test_merged_salmon(tmp_path):
    y = read(saved(tmp_path, "gene_id\tgene_name\ta\tb\nENSG1\tTP53\t10.5\t0\nENSG2\t7SK\t3.001\t12\n"))
    assert y.values.tolist() == [[10.5, 0], [3.001, 12]]
    assert y["gene_name"].values.tolist() == ["TP53", "7SK"]


def test_a_bed_file_for_each_chromosome(tmp_path, small_pieces):
    one = saved(tmp_path, "#chr\tstart\tend\tid\ta\tb\n1\t9\t10\t100\t1\t2\n1\t19\t20\t200\t3\t4\n", "1.bed")
    two = saved(tmp_path, "#chr\tstart\tend\tid\tb\ta\nX\t4\t5\t300\t6\t5\n", "X.bed")
    assert ingest([one, two], tmp_path / "all.zarr") == (3, 2)
    y = read(tmp_path / "all.zarr")
    assert y.to_pandas().to_dict("index") == {"100": {"a": 1, "b": 2}, "200": {"a": 3, "b": 4}, "300": {"a": 5, "b": 6}}
    assert y["chr"].values.tolist() == ["1", "1", "X"]
    assert y["end"].values.tolist() == [10, 20, 5]
    with pytest.raises(InputError, match=r"same samples.*'b', 'c'"):
        read([one, saved(tmp_path, "id\ta\tc\nx\t1\t2\n")])
    with pytest.raises(InputError, match="more than once"):
        read([one, one])


def test_a_column_of_the_sample_table_is_never_an_annotation(tmp_path):
    samples = pd.DataFrame({"x": [1, 2]}, ["start", "end"])
    assert read(saved(tmp_path, "id,start,end\ng,1,2\n"), samples).shape == (1, 2)
