import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ddecon import InputError
from ddecon.prepare.design import build_design

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": np.arange(24) % 2,
        "age": RANDOM.normal(50, 10, 24),
        "plate": np.arange(24) // 6 + 1,
        "cell-type": np.array(["B", "T", "NK cell"])[np.arange(24) % 3],
        "body mass": RANDOM.normal(70, 5, 24),
        "treatment": np.array(["a", "b"])[np.arange(24) // 12],
        "class": RANDOM.random(24) > 0.5,
        "C": RANDOM.random(24),
    },
    index=[f"s{i}" for i in range(24)],
)


@pytest.mark.parametrize(
    ("primary", "adjust", "terms"),
    [
        ("x", "age + C(plate)", ["x"]),
        ("~ x", ["age", "C"], ["x"]),
        ("C(plate)", None, ["plate[T.2]", "plate[T.3]", "plate[T.4]"]),
        ("cell-type", "body mass", ["cell-type[T.NK cell]", "cell-type[T.T]"]),
        ("`body mass`", "`cell-type`", ["body mass"]),
        ("C(treatment, contr.treatment('b'))", None, ["treatment[T.a]"]),
        ("C(treatment, Treatment(reference='b'))", None, ["treatment[T.a]"]),
        ("C(x, contr.treatment(1))", None, ["x[T.0]"]),
        ("x:treatment", "x + treatment", ["x:treatment[T.b]"]),
        ("x * age", "class", ["x", "age", "x:age"]),
        ("np.log(age)", "poly(body mass, 2) + I(C**2)", ["np.log(age)"]),
        ("I(age > 50)", "bs(C, df=4)", ["I(age > 50)"]),
    ],
)
def test_terms(primary, adjust, terms):
    design = build_design(TABLE, primary, adjust)
    assert list(design.terms.index) == terms == list(design.matrix.columns[-len(terms) :])
    y = RANDOM.normal(size=24)
    expected = np.linalg.lstsq(design.matrix, y)[0][design.nuisance :]
    assert_allclose(design.terms @ (y @ design.basis)[design.nuisance :], expected)


def test_reference_levels_and_contrasts():
    contrasts = {"lymphoid": "(B + T) / 2 - NK cell"}
    design = build_design(TABLE, "cell-type", reference={"cell-type": "T"}, contrasts=contrasts)
    means = TABLE.groupby("cell-type")["age"].mean()
    expected = [
        means["B"] - means["T"],
        means["NK cell"] - means["T"],
        (means["B"] + means["T"]) / 2 - means["NK cell"],
    ]
    assert_allclose(design.terms @ (TABLE["age"] @ design.basis)[1:], expected)
    numbered = build_design(TABLE, "plate", reference={"plate": "3"}, contrasts={"ends": "`4` - `1`"})
    assert list(numbered.terms.index) == ["plate[T.1]", "plate[T.2]", "plate[T.4]", "ends"]


@pytest.mark.parametrize(
    ("primary", "options", "message"),
    [
        ("Age", {}, "Did you mean 'age'"),
        ("age-group", {}, "hyphen"),
        ("x +", {}, "Cannot read"),
        ("x, age", {}, "Cannot read|no covariate"),
        ("0 + x", {}, "intercept"),
        ("x", {"adjust": "x + age"}, "'x' is both"),
        ("x", {"adjust": "age + I(age * 12)"}, r"'I\(age \* 12\)'.*determined by 'age'"),
        ("treatment", {"adjust": "C(plate)"}, "primary term 'treatment'.*determined by 'plate'"),
        ("treatment * C(plate)", {}, "empty cell: no sample has treatment = a and plate = 3"),
        ("C(age)", {}, "24 levels for 24 samples"),
        ("log(x)", {}, "not a finite number for 's0'"),
        ("x", {"adjust": "bs(age, df=22)"}, "24 columns"),
        ("treatment", {"reference": {"treatment": "c"}}, "no level 'c'"),
        ("x", {"reference": {"treatment": "a"}}, "does not use"),
        ("x + age", {"contrasts": {"c": "a - b"}}, "single categorical"),
        ("treatment", {"contrasts": {"c": "a - z"}}, "no level of 'treatment' called 'z'"),
        ("treatment", {"contrasts": {"c": "a + b"}}, "sum to zero"),
    ],
)
def test_bad_designs(primary, options, message):
    with pytest.raises(InputError, match=message):
        build_design(TABLE, primary, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "{open('MARK', 'w')}",
        "I(open('MARK', 'w'))",
        "I(age.to_csv('MARK'))",
        "np.save('MARK', age)",
        "I(__import__('os').mkdir('MARK'))",
        "I([age.to_csv('MARK') for _ in 'a'])",
        "I((lambda: age)())",
        "I(age.__class__)",
        "I(f'{age.to_csv(\"MARK\")}')",
        "I(age + 9**9**9)",
        "I(treatment * 1000000000000)",
        "poly(age, 100000000)",
        "(x + age + C + plate)**40",
        "x + " * 20_000 + "x",
    ],
    ids=lambda formula: formula[:30],
)
def test_formulas_run_no_code_and_are_bounded(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        build_design(TABLE, formula)
    assert not list(tmp_path.iterdir())


def test_a_missing_code_must_be_named(caplog):
    table = TABLE.assign(x=TABLE["x"].mask(np.arange(24) < 2, -9))
    with pytest.raises(InputError, match="--missing -9"):
        build_design(table, "x")
    for code in (-9, "-9"):
        assert list(build_design(table, "x", missing=code).matrix.index) == list(TABLE.index[2:])
    assert len(build_design(table, "x", missing="NA").matrix) == 24


def test_words_among_numbers():
    table = TABLE.assign(age=["unknown", *TABLE["age"][1:].astype(str)])
    with pytest.raises(InputError, match="'unknown'"):
        build_design(table, "x", "age")
    assert_allclose(build_design(table, "x", "age", missing="unknown").matrix["age"], TABLE["age"][1:])


def test_numbers_that_a_reader_left_ambiguous():
    with pytest.raises(InputError, match="thousands separator"):
        build_design(TABLE.assign(x=["1,250", "980"] * 12), "x")


@pytest.mark.parametrize("dtype", [object, "string"])
def test_blank_text_is_missing(dtype):
    table = TABLE.assign(x=pd.array([" ", None, *"ab" * 11], dtype))
    assert build_design(table, "x").matrix.shape == (22, 2)


def test_a_level_in_two_spellings():
    with pytest.raises(InputError, match="'case' and 'Case'"):
        build_design(TABLE.assign(x=["case", "Case", "control"] * 8), "x")
    assert build_design(TABLE.assign(x=["AA", "Aa", "aa"] * 8), "x").primary == 2


def test_a_numbered_plate_gets_a_note(caplog):
    build_design(TABLE, "x", "age + C(plate)")
    assert not caplog.text
    build_design(TABLE, "x", "plate")
    assert "'plate' is taken as a number, from 1 to 4" in caplog.text and "C(plate)" in caplog.text


def test_a_hundred_covariates_and_more():
    table = pd.DataFrame(RANDOM.normal(size=(700, 600))).add_prefix("PC")
    assert build_design(table, "PC0", " + ".join(table.columns[1:])).matrix.shape == (700, 601)
