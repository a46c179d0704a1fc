import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import ddecon
from ddecon.cli.app import app
from ddecon.prepare.matrix import sample_table
from tests.factors.helpers import cohort
from tests.report.helpers import summary

Y = cohort()
FILES = "matrix.tsv --samples samples.csv"


def invoke(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def table(path, **options):
    return pd.read_csv(path, sep="\t", **options)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Y.to_pandas().to_csv("matrix.tsv", sep="\t")
    sample_table(Y)[::-1].to_csv("samples.csv")


def test_fit_writes_what_python_returns():
    output = invoke(
        f"fit {FILES} --primary stage --adjust x+age --reference stage=mid --contrast span=late-early --out out"
    )
    fit = ddecon.fit(Y, "stage", "x+age", reference={"stage": "mid"}, contrasts={"span": "late - early"})
    results = table("out/results.tsv")
    assert list(results.columns[:9]) == ["feature", "term", "beta", "se", "t", "pvalue", "padj", "n", "status"]
    assert list(results["feature"][::3]) == list(Y["feature"])
    assert list(results["term"][:3]) == ["stage[T.early]", "stage[T.late]", "span"]
    assert_allclose(results["pvalue"], fit["pvalue"].to_numpy().ravel())
    assert_allclose(results["F_padj"][::3], fit["F_padj"])
    assert_allclose(table("out/factors.tsv", index_col="sample"), fit["factors"])
    assert_allclose(xr.open_zarr("out/fit.zarr")["loadings"], fit["loadings"])
    assert summary(fit) in output


def test_run_json_records_the_solver(tmp_path):
    invoke(f"fit {FILES} --primary x --factors 3 --seed 5 --no-report --out out")
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert (record["seed"], record["results"]["svd"], record["results"]["n_factors"]) == (5, "gram", 3)
    assert sum(record["stages"].values()) <= record["seconds"]


def test_controls_from_a_file(tmp_path):
    controls = list(Y["feature"][:150].to_numpy())
    (tmp_path / "controls.txt").write_text("\r\n".join(controls))
    invoke(f"fit {FILES} --primary x --method ruv4 --controls controls.txt --out out")
    assert_allclose(table("out/results.tsv")["t"], ddecon.fit(Y, "x", method="ruv4", controls=controls)["t"][:, 0])


@pytest.mark.parametrize("data", ["part1.tsv part2.tsv", "part*.tsv"])
def test_several_files_are_one_matrix(data, tmp_path):
    Y[:, :20].to_pandas().to_csv("part1.tsv", sep="\t")
    Y[:, 20:].to_pandas().to_csv("part2.tsv", sep="\t")
    invoke(f"fit {data} --samples samples.csv --primary x --factors 2 --no-report --out out")
    assert_allclose(table("out/results.tsv")["t"], ddecon.fit(Y, "x", n_factors=2)["t"][:, 0])
    assert set(json.loads((tmp_path / "out/run.json").read_text())["inputs"]) == {"data.1", "data.2", "samples"}


def test_repeated_terms_add_up_and_a_repeated_file_is_refused():
    invoke(f"fit {FILES} --primary x --adjust age --adjust stage --factors 1 --no-report --out out")
    assert ddecon.open_result("out").attrs["adjust"] == "age + stage"
    with pytest.raises(ddecon.InputError, match="--graph takes one file"):
        invoke("dsep matrix.tsv --graph a.tsv --graph b.tsv --out tests")


def test_pca_without_a_sample_table():
    invoke("fit matrix.tsv --method pca --factors 4 --out out")
    assert table("out/factors.tsv").shape == (48, 5)


def test_adjust_score_and_sweep():
    invoke(f"fit {FILES} --primary x --no-report --out out")
    invoke("adjust matrix.tsv --fit out --out store")
    cleaned = invoke("adjust matrix.tsv --fit out --tsv --keep SV2 --out text2")
    invoke("adjust matrix.tsv --fit out --tsv --out text")
    scored = invoke("score matrix.tsv --fit out --out scores")
    swept = invoke(f"sweep {FILES} --primary x --largest 3 --out sweep")
    for printed in (cleaned, scored, swept):
        assert f"Read {len(Y):,} features ({Y['feature'].values[0]}, " in printed
    assert "Removed: SV1. Left in: x and SV2." in cleaned
    assert "x: the reference is 0" in swept
    fit = ddecon.fit(Y, "x")
    for clean in (ddecon.read("store/adjusted.zarr"), ddecon.read("text/adjusted.tsv")):
        assert_allclose(clean, ddecon.adjust(Y, fit))
    assert_allclose(table("scores/factors.tsv", index_col=0), ddecon.score(Y, fit))
    assert table("sweep/sweep.tsv")["hits"][2] == (fit["padj"] < 0.05).sum()
    assert len(table("sweep/counts.tsv")) == 5


def test_bad_input_exits_2_with_one_message(tmp_path):
    words = [sys.executable, "-m", "ddecon", *f"fit {FILES} --primary disease --out out".split()]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "no covariate 'disease'" in done.stderr
    assert not (tmp_path / "out").exists()


def test_bladder_directly_and_through_a_store_on_two_workers(shared):
    data = f"{shared}/data/bladder/matrix.tsv.gz"
    samples = f"--samples {shared}/data/bladder/samples.tsv"
    invoke(f"fit {data} {samples} --primary cancer --out direct")
    invoke(f"ingest {data} bladder.zarr {samples}")
    words = ["fit", "bladder.zarr", "--primary", "cancer", "--workers", "2", "--memory", "1GB", "--out", "workers"]
    subprocess.run([sys.executable, "-m", "ddecon", *words], check=True)
    pd.testing.assert_frame_equal(table("direct/results.tsv"), table("workers/results.tsv"), rtol=1e-7)


def test_demo_shows_the_gain(tmp_path):
    lines = {line[:21].strip(): line.split()[-2:] for line in invoke("demo").splitlines()}
    (_, false_before), (true, false) = (map(int, lines[name]) for name in ("Without adjustment", "With ddecon"))
    assert false_before > 500 and false < 0.1 * true
    assert (tmp_path / "ddecon-demo/pathway/report.html").exists()


def test_simulate_writes_the_truth():
    invoke("simulate cohort --samples 30 --features 200 --rho 0.5 --float32 --seed 4 --out cohort.zarr")
    expected = ddecon.simulate_cohort(30, 200, rho=0.5, dtype=np.float32, seed=4)
    xr.testing.assert_allclose(ddecon.read("cohort.zarr").compute(), expected)
    invoke("simulate pathway --nodes 12 --samples 50 --out pathway")
    assert ddecon.read("pathway/cohort.zarr").shape == (12, 50)
    assert len(ddecon.dsep(ddecon.read("pathway/cohort.zarr"), "pathway/graph.tsv")) > 20


def test_a_pathway_command_obeys_zeros():
    frame = Y.to_pandas()[:3].set_axis(list("ABC")) + 20
    absent = np.zeros(frame.shape, bool)
    absent[0, :4] = True
    pd.DataFrame({"source": ["A", "B"], "target": ["B", "C"]}).to_csv("graph.tsv", sep="\t", index=False)
    frame.mask(absent, 0).to_csv("zeros.tsv", sep="\t")
    frame.mask(absent).to_csv("gaps.tsv", sep="\t")
    for name, line in {"a": "zeros.tsv --zeros missing", "b": "gaps.tsv", "c": "zeros.tsv"}.items():
        invoke(f"dsep {line} --graph graph.tsv --no-report --out {name}")
    said, gaps, kept = (table(f"{name}/tests.tsv")["pvalue"] for name in "abc")
    assert_allclose(said, gaps)
    assert not np.allclose(kept, gaps)
