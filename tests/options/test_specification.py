"""One declaration gives the function, the command, the config section, the attributes and the report."""

import doctest
import inspect
import json
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import ddecon
from ddecon.cli.app import app
from ddecon.cli.options import Settings, shared_options
from ddecon.options.fit import FitOptions
from ddecon.options.methods import METHODS, Method
from ddecon.options.public import Public
from ddecon.options.read import ReadOptions
from ddecon.options.spec import Option, declared, number
from ddecon.workflow.config import Config
from ddecon.workflow.sections import section
from tests.cluster.support import ddecon as command
from tests.factors.helpers import cohort

FUNCTIONS = [name for name in ddecon.__all__ if inspect.isfunction(getattr(ddecon, name))]


@dataclass(frozen=True, kw_only=True)
class ToyOptions(FitOptions):
    trim_share: Annotated[float, Option("The share to trim.", "P", check=number(at_least=0, below=1))] = 0.1


def test_a_new_option_reaches_python_the_command_the_config_file_and_the_attributes():
    @Public(ToyOptions)
    def toy(y, options):
        """Do nothing."""
        return options

    @shared_options("seed")
    def toy_command(options: ToyOptions, settings: Settings):
        given.append(options)

    given, toy_app = [], typer.Typer()
    toy_app.command()(toy_command)
    words = "--primary x --trim-share 0.3 --factors 2 --reference stage=mid --keep-factors SV1,SV2 --seed 4"
    CliRunner().invoke(toy_app, words.split(), catch_exceptions=False)
    keys = {"primary": "x", "trim_share": "0.3", "factors": "2", "reference": {"stage": "mid"}}
    in_file = section(ToyOptions).checked(keys | {"keep_factors": ["SV1", "SV2"]}, "file").options(seed=4)
    options = toy(None, "x", trim_share=0.3, n_factors=2, reference={"stage": "mid"}, keep_factors="SV1, SV2", seed=4)
    assert options == given[0] == in_file == ToyOptions.from_attributes(options.attributes())
    assert inspect.signature(toy).parameters["trim_share"].default == 0.1
    assert "trim_share : float, default 0.1\n    The share to trim." in toy.__doc__
    with pytest.raises(ddecon.InputError, match="trim_share must be less than 1"):
        toy(None, trim_share=2)


def toy_solver(problem, count):
    return METHODS["residual-pca"].solve(problem, count)


def test_a_new_method_is_one_entry_and_gets_its_report(monkeypatch):
    reference = "Toy A (2000). A method for tests."
    entry = Method(f"{__name__}:toy_solver", "a toy", "by a toy (Toy 2000; seed {seed})", {"Toy 2000": reference})
    monkeypatch.setitem(METHODS, "toy", entry)
    y = cohort()
    fit = ddecon.fit(y, "x", method="toy", n_factors=2)
    np.testing.assert_allclose(fit["t"], ddecon.fit(y, "x", method="residual-pca", n_factors=2)["t"])
    page = ddecon.make_report(fit, y).html()
    assert "by a toy (Toy 2000; seed 0)" in page and reference in page


def test_a_mistyped_keyword_blames_the_public_function():
    with pytest.raises(TypeError, match=r"^sweep\(\) got an unexpected keyword argument 'metod'. Did you mean 'meth"):
        ddecon.sweep(cohort(), "x", metod="dsva")


def test_a_fit_records_its_reference_and_contrasts():
    fit = ddecon.fit(cohort(), "stage", reference={"stage": "mid"}, contrasts={"span": "late - early"}, n_factors=1)
    options = FitOptions.from_attributes(fit.attrs)
    assert (options.reference, options.contrasts) == ({"stage": "mid"}, {"span": "late - early"})


@pytest.mark.parametrize("name", ["ingest", "fit", "sweep", "adjust", "score", "dsep", "sembap", "sem", "scan"])
def test_every_command_and_the_config_file_have_every_reading_option(name):
    reading = {field.name for field in declared(ReadOptions) if not field.option.python_only}
    assert reading <= {parameter.name for parameter in typer.main.get_command(app).commands[name].params}
    assert reading <= set(Config.model_fields)


def test_a_reading_option_acts_and_is_recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort().to_pandas().T.to_csv("y.csv")
    command("fit", "y.csv", "--samples-in", "rows", "--method", "pca", "--factors", "1", "--no-report", "--out", "one")
    (tmp_path / "a.yaml").write_text("data: y.csv\nsamples_in: rows\nreport: no\nfit: {method: pca, factors: 1}")
    command("run", "a.yaml", "--out", "two")
    for out, folder in ("one", "one"), ("two", "two/fit"):
        assert ddecon.open_result(folder).sizes["sample"] == 48
        assert json.loads((tmp_path / out / "run.json").read_text())["options"]["samples_in"] == "rows"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_a_numpydoc_docstring_with_an_example(name):
    function = getattr(ddecon, name)
    text = inspect.getdoc(function)
    assert "\nParameters\n----------\n" in text and "\nExamples\n--------\n" in text
    entries = [line.split(" :")[0] for line in text.splitlines() if not line.startswith(" ")]
    assert set(inspect.signature(function).parameters) <= {name for entry in entries for name in entry.split(", ")}
    examples = doctest.DocTestParser().get_examples(text)
    assert any(f"{name}(" in example.source and doctest.SKIP not in example.options for example in examples)
