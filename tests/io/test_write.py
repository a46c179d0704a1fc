import numpy as np
import pandas as pd
import pytest

from ddecon.io.write import write_parquet, write_table


@pytest.mark.parametrize("name", ["t.tsv", "t.csv", "t.tsv.gz"])
def test_a_table_reads_back_exactly(name, tmp_path, monkeypatch):
    monkeypatch.setattr("ddecon.io.write._BATCH_CELLS", 1)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "p": np.r_[np.nan, np.inf, rng.normal(size=2998) * 10.0 ** rng.integers(-300, 300, 2998)],
            "n": np.arange(3000),
            "flag": np.arange(3000) > 5,
            "a, b\tc": ['x"y', "a,b", "tab\there", "two\nlines", np.nan, "é"] * 500,
        },
        pd.Index([f"g{i}" for i in range(3000)], name="feature"),
    )
    write_table([table[:2500], table[2500:]], tmp_path / name)
    separator = "," if name == "t.csv" else "\t"
    found = pd.read_csv(tmp_path / name, sep=separator, index_col=0, float_precision="round_trip")
    pd.testing.assert_frame_equal(found, table, check_exact=True)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    run = ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+HYPERLINK(A1)", " =A1"]
    inert = ["-", "-;-;-", "+/-", "-1.5", "-1e-5", "HLA-A", "a=b", "+ve"]
    write_table(pd.DataFrame({"=name": run + inert}), tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text().splitlines() == ["'" + x for x in ["=name", *run]] + inert
    write_table(pd.DataFrame({"-Dox_R1-2": run + inert}), tmp_path / "t.tsv", exact=True)
    assert (tmp_path / "t.tsv").read_text().splitlines() == ["-Dox_R1-2", *run, *inert]


def test_parquet_holds_a_table_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("ddecon.io.write._PARQUET_CELLS", 6)
    table = pd.DataFrame(
        {"note": [None, None, "=A1"], "p": [1e-300, np.nan, 1]}, pd.Index(["-a", "001", "c"], name="id")
    )
    write_parquet(table, tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet").set_index("id"), table, check_exact=True)


def test_pandas_types_are_written_batch_by_batch(tmp_path):
    columns = {
        "level": pd.Categorical([None] * 1999 + [3]),
        "count": pd.array([None] * 1999 + [4], "Int64"),
        "text": pd.array([None] * 1999 + ["a"], "string"),
        **{str(extra): 0 for extra in range(300)},
    }
    write_table(pd.DataFrame(columns), tmp_path / "t.tsv")
    lines = [line.split("\t")[:3] for line in (tmp_path / "t.tsv").read_text().splitlines()]
    assert (lines[1], lines[-1]) == (["NA"] * 3, ["3", "4", "a"])


def test_an_empty_table_keeps_its_header(tmp_path):
    write_table(pd.DataFrame({"a": [], "b": pd.Categorical([])}), tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text() == "a\tb\n"
