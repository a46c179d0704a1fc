import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

from ddecon import InputError, read
from ddecon.cli.app import app
from ddecon.cluster.profiles import load_profile
from ddecon.io.write import write_table
from ddecon.options.read import ReadOptions
from ddecon.workflow import config as sections
from ddecon.workflow.config import load_config
from ddecon.workflow.settings import Settings
from tests.cluster.support import CONFIG, FIT, ROOT, assert_same, ddecon, on_passes, record, study

__all__ = ["study"]


def test_the_shipped_file_gives_what_the_single_commands_give(study):
    y = read("cohort.zarr")[:400].compute()
    (folder := study / "project").mkdir()
    write_table(y.to_pandas(), folder / "expr.tsv.gz")
    samples = pd.DataFrame({"disease": y["x"].to_series().map({0: "healthy", 1: "case"})})
    write_table(samples.assign(age=range(100), plate=[1, 2, 3, 4] * 25), folder / "samples.csv")
    shutil.copy("graph.tsv", folder / "pathway.tsv")
    text = (ROOT / "configs/analysis.yaml").read_text()
    (folder / "analysis.yaml").write_text(text[: text.index("compute:")])
    assert "limma.tsv, deseq2.tsv" in ddecon("run", "project/analysis.yaml", "--no-report")

    store, results = "project/results/ingest/cohort.zarr", "project/results"
    assert read(store).dtype == "float32"
    design = ["--primary", "disease", "--adjust", "age + C(plate)", "--reference", "disease=healthy"]
    ddecon("fit", store, *design, "--no-report", "--out", "fit")
    ddecon("export", "fit", "--for", "limma", "--out", "fit/limma.tsv")
    ddecon("sembap", store, "--graph", "graph.tsv", "--group", "disease", "--no-report", "--out", "bap")
    ddecon("adjust", store, "--fit", "fit", "--out", "clean")
    assert_same(f"{results}/fit", "fit")
    assert_same(f"{results}/exports", "fit", "limma.tsv")
    assert_same(f"{results}/sembap", "bap", "edges.tsv", "tests.tsv")
    assert read(f"{results}/adjust/adjusted.zarr").equals(read("clean/adjusted.zarr"))
    assert set(record(results)["inputs"]) == {"config", "data", "samples", "sembap.graph"}


def test_mending_a_later_step_keeps_the_earlier_ones(study, monkeypatch):
    Path("a.yaml").write_text(CONFIG.replace("group: x", "group: typo"))
    with pytest.raises(InputError, match="typo"):
        ddecon("run", "a.yaml", "--out", "out")
    Path("a.yaml").write_text(CONFIG)
    with monkeypatch.context() as patch:
        patch.setattr("ddecon.workflow.config_run.run_fit", pytest.fail)
        ddecon("run", "a.yaml", "--out", "out")
    ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
    assert_same("out/fit", "calm")


def test_a_dry_run_plans_for_the_cluster_and_does_nothing(study, monkeypatch):
    Path("a.yaml").write_text(f"{CONFIG}out: out\ncompute: {{cluster: slurm, workers: 50}}")
    on_passes(monkeypatch, start=pytest.fail)
    plan = " ".join(ddecon("run", "a.yaml", "--dry-run", "--memory", "2GiB").split())
    for line in ("50 × 4 threads", "2.00 GiB per worker", "blocks 1 of", "solver gram", "passes regression: 1"):
        assert line in plan
    assert not Path("out").exists()
    with pytest.raises(InputError, match="does not fit"):
        ddecon("run", "a.yaml", "--dry-run", "--memory", "350MB")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: y\nfit: {primry: x}", "fit: Unknown key 'primry'. Did you mean 'primary'"),
        ("data: y\nzzz: 1", "Unknown key 'zzz'. The keys are samples, .* data, out"),
        ("data: y\nfit: {method: dsvaa}", "fit.method: Unknown method 'dsvaa'"),
        ("data: y\nfit: {factors: -1}", "fit.factors: Unknown factor count"),
        ("data: y\nsembap: {graph: g, alpha: 5}", "sembap.alpha: The alpha must be less than 1"),
        ("data: y\nsembap: {method: cggm}", "'sembap.graph' is missing"),
        ("data: y\nfit: x", "fit: The value should be keys and values"),
        ("data: y\nfit: {}\nfit: {}", "line 3: the key 'fit' is given twice"),
        ("data: y\nfit:\n\tprimary: x", "line 3"),
        ("data: y\nexports: limma", "need a 'fit' section"),
        ("data: y", "nothing to do"),
        ("", "key: value"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(str(tmp_path / "a.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_values_stay_as_typed(tmp_path, encoding):
    text = "data:\xa0007\nfit: {adjust: [âge, sex], factors: 0, missing: -9, reference: {smoker: no, lot: 010}}"
    (tmp_path / "a.yaml").write_text(text, encoding, newline="\r\n")
    config = load_config(str(tmp_path / "a.yaml"))
    assert config.data == [str(tmp_path / "007")]
    reference = {"smoker": "no", "lot": "010"}
    assert config.fit.given() == {"adjust": "âge + sex", "n_factors": 0, "missing": "-9", "reference": reference}


@pytest.mark.parametrize(("typed", "meant"), [("auto", "auto"), ("3", 3), ("results", "{folder}/results")])
def test_only_a_path_starts_from_the_folder_of_the_file(tmp_path, typed, meant):
    (tmp_path / "a.yaml").write_text(f"data: y\nsembap: {{graph: g.tsv, hidden: {typed}}}")
    options = load_config(str(tmp_path / "a.yaml")).sembap.options()
    assert (options.graph, str(options.hidden)) == (f"{tmp_path}/g.tsv", str(meant).format(folder=tmp_path))


def test_the_command_line_wins(tmp_path):
    (tmp_path / "a.yaml").write_text("data: y\nout: s3://b/o\nseed: 4\ningest:\ncompute: {cluster: slurm, workers: 9}")
    config = load_config(str(tmp_path / "a.yaml"))
    assert config.settings({"workers": 2, "seed": 0}) == Settings("s3://b/o", workers=2, cluster="slurm")
    assert config.settings({"scheduler": "host:1"}) == Settings("s3://b/o", scheduler="host:1", seed=4)


@pytest.mark.parametrize("command", ["fit", "dsep", "sembap", "sem", "scan"])
def test_sections_have_the_options_of_their_commands(command):
    options = {parameter.name for parameter in get_command(app).commands[command].params}
    options -= {"data", "samples", *vars(Settings()), *vars(ReadOptions())}
    renamed = {"contrast": "contrasts", "n_factors": "factors"}
    assert set(getattr(sections, command.title()).model_fields) == {renamed.get(name, name) for name in options}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: slurm\nwaltime: 1:00:00", "Did you mean 'walltime'"),
        ('kind: slurm\nqueue: "long\\nrm x"', "must be one word"),
        ("kind: pbs\nlogs: my logs", "must be one word"),
        ("kind: pbs\nmemory: 16", "with its unit"),
        ("kind: local\nqueue: long", "Unknown key 'queue'"),
        ("workers: 3", "'kind' must be one of"),
    ],
)
def test_faults_in_profiles_are_named(tmp_path, text, message):
    (tmp_path / "site.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_profile(str(tmp_path / "site.yaml"))


def test_a_profile_adds_to_the_shipped_one(tmp_path):
    (tmp_path / "site.yaml").write_text("kind: slurm\nwalltime: 4:00:00\naccount: 0123\nworkers: 3")
    profile = load_profile(str(tmp_path / "site.yaml"), workers=5, memory=None)
    assert (profile.walltime, profile.account, profile.workers) == ("4:00:00", "0123", 5)
    assert profile.memory == load_profile("slurm").memory
