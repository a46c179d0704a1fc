"""What the terminal, run.json and the report say of a fit is true of data whose truth is known."""

import json

import numpy as np
import pytest
import xarray as xr

import ddecon
from ddecon.report.fit.confounders import is_technical
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.summary import describe_factors, headline
from ddecon.report.inputs import in_words, what_was_read
from tests.factors.helpers import study
from tests.report.helpers import charts, cohort, sound, summary

SAMPLES, FEATURES = 60, 800
GROUP = np.arange(SAMPLES) % 2


def planted(factor, **covariates):
    """g0 to g39 respond directly. `factor` moves g400 and above, and g799 most."""
    random = np.random.default_rng(0)
    loadings = np.r_[np.zeros(400), random.normal(0, 1.5, 399), 9]
    values = random.normal(size=(FEATURES, SAMPLES)) + np.outer(loadings, factor)
    values[:40] += 1.5 * GROUP
    covariates |= {"group": np.array(["control", "tumour"], object)[GROUP], "age": random.normal(50, 9, SAMPLES)}
    coords = {"feature": [f"g{i}" for i in range(FEATURES)], "sample": [f"s{i}" for i in range(SAMPLES)]}
    return xr.DataArray(values, coords).assign_coords({name: ("sample", column) for name, column in covariates.items()})


def batch(agreeing):
    return np.where(np.arange(SAMPLES) < agreeing, GROUP, 1 - GROUP)


def response():
    """A factor that the group switches on, with unequal strength."""
    return GROUP + np.random.default_rng(1).normal(0, 0.17, SAMPLES)


def biology(fit):
    section = ddecon.make_report(fit).sections[0]
    assert section.title == "Did it remove my biology?"
    return section.parts[0]


def hits(fit, name):
    return int((fit[name] < 0.05).sum())


def test_a_response_that_runs_through_a_factor_is_kept():
    fit = ddecon.fit(planted(response()), "group")
    total, direct, without = (hits(fit, f"padj_{name}") for name in ("total", "direct", "unadjusted"))
    text, facts = summary(fit), json.loads(json.dumps(headline(Evidence(fit))))
    assert text.startswith(f"tumour against control: {total} hits for the total effect, and {direct} for the direct")
    assert "results give the total effect, because" in text
    assert "group: the reference is control (30 samples), against tumour (30)." in text
    assert "800 features (g0, g1, g2, …) and 60 samples (s0, s1, s2, …), with no transform" in text
    assert next(iter(facts.values()))["group[T.tumour]"] == {
        "effect": "total",
        "hits": total,
        "hits_direct": direct,
        "hits_total": total,
        "hits_without_factors": without,
    }
    assert text == repr(ddecon.make_report(fit))
    assert not facts["attention"]
    assert biology(fit).startswith("No.")
    assert "We report the total effect" in ddecon.make_report(fit).methods


def test_forcing_the_direct_effect_on_it_is_warned_of():
    fit = ddecon.fit(planted(response()), "group", effect="direct")
    assert "direct effect, as asked. If group was assigned at random" in summary(fit)
    assert "--keep-factors SV1" in summary(fit)
    assert "Use --effect total" in headline(Evidence(fit))["attention"][0]
    assert biology(fit).startswith("Only if")


def test_a_recorded_batch_comes_first_and_its_factor_is_described():
    y = planted(batch(50), batch=batch(50) + 1, follower=GROUP + np.random.default_rng(2).normal(0, 0.3, SAMPLES))
    y = y.assign_coords(symbol=("feature", np.array([None] * 799 + ["XIST"], object)))
    fit = ddecon.fit(y, "group")
    assert summary(fit).startswith("batch accounts for")
    assert "add C(batch) to --adjust" in summary(fit)
    assert biology(fit).startswith("Probably not: it removed a batch")
    row = describe_factors(fit).loc["SV1"]
    assert abs(row["correlation"]) == pytest.approx(np.corrcoef(batch(50), GROUP)[0, 1], abs=0.05)
    assert row["tracks"].startswith("batch (R² = ")
    assert row["top_features"].startswith("XIST")
    assert row["removed"]
    assert "batch accounts" not in summary(ddecon.fit(y, "group", "C(batch)"))


def test_a_column_that_only_goes_with_the_group_is_not_blamed():
    follower = GROUP + np.random.default_rng(2).normal(0, 0.3, SAMPLES)
    y = planted(response(), marker=follower, kind=np.array(["N", "T"], object)[GROUP], plate=np.arange(SAMPLES) // 20)
    assert summary(ddecon.fit(y, "group")).startswith("tumour against control:")


@pytest.mark.parametrize(("agreeing", "words"), [(59, "strongly confounded|accounts for"), (60, "completely")])
def test_a_batch_that_no_factor_can_remove_calls_for_attention(agreeing, words):
    facts = headline(Evidence(ddecon.fit(planted(batch(agreeing), batch=batch(agreeing)), "group", n_factors=0)))
    assert any(word in facts["findings"][0] for word in words.split("|"))
    assert "may be due to batch" in facts["attention"][0]


def test_a_sample_with_the_wrong_label_is_named():
    y = planted(batch(59))
    assert any(line.startswith("s59 looks like") for line in ddecon.make_report(ddecon.fit(y, "group"), y).attention)
    for factor in (batch(50), response(), np.zeros(SAMPLES)):
        y = planted(factor)
        assert not ddecon.make_report(ddecon.fit(y, "group"), y).attention


def test_a_small_study_whose_groups_lie_apart_is_told_so():
    fit = ddecon.fit(planted(response()), "group", effect="direct").assign_attrs(effect="auto")
    fit["separated"][:] = False
    assert "too few samples to tell a response from a confounder" in summary(fit)
    assert "Use --effect total" in headline(Evidence(fit))["attention"][0]


def test_technical_names():
    assert all(map(is_technical, ["Batch", "seq_run", "Sentrix_ID", "TMT plex", "plate2", "scan.date"]))
    assert not any(map(is_technical, ["platelets", "label", "percent", "complex", "outcome", "trunk"]))


@pytest.mark.parametrize(
    ("name", "primary", "adjust"),
    [("brca", "tumour", "patient"), ("bladder", "cancer", None), ("airway", "dex", "celltype")],
)
def test_ordinary_real_studies_need_no_attention(shared, name, primary, adjust):
    fit = ddecon.fit(study(shared, name), primary, adjust)
    assert not headline(Evidence(fit))["attention"]
    assert ("tracks batch" in summary(fit)) == (name == "bladder")


def noisy_sample(y):
    y[:, 9] += np.random.default_rng(0).normal(0, 4, len(y))
    return y


@pytest.mark.parametrize(
    ("y", "options", "warning"),
    [
        (cohort(), {"method": "none"}, "inflated"),
        (cohort(), {"n_factors": 40, "effect": "direct"}, "near its limit of 57"),
        (noisy_sample(cohort()), {"method": "dsva"}, "Outlying sample: s10 "),
    ],
)
def test_attention(y, options, warning):
    report = ddecon.make_report(ddecon.fit(y, "x", **options), y)
    assert any(warning in line for line in report.attention), report.attention


def test_weights_are_shown_with_library_sizes():
    y = noisy_sample(cohort(24, 600))
    means = np.exp2(y.to_numpy() / 4 + np.linspace(4, 9, 600)[:, None]) * np.linspace(1, 3, 24)
    fit = ddecon.fit(y.copy(data=np.random.default_rng(0).poisson(means)), "x")
    report = ddecon.make_report(fit)
    assert "Under half the usual: s10 " in repr(report)
    drawn = np.vstack([points.get_offsets() for points in charts(report)["Sample weights"].collections])
    assert set(map(tuple, drawn)) == set(
        zip(fit["library_size"].values / 1e6, fit["sample_weight"].values, strict=True)
    )
    assert all(words in report.methods for words in ("Ritchie et al. 2006", "Law et al. 2014", "sandwich"))


def test_repeats_are_described():
    donor = np.arange(SAMPLES) // 6 * 2 + GROUP
    y = planted(np.zeros(SAMPLES), donor=donor) + np.random.default_rng(3).normal(size=(FEATURES, 20))[:, donor]
    report = ddecon.make_report(ddecon.fit(y, "group", "(1|donor)"), y)
    assert "random intercept for donor" in report.methods
    assert "the same donor count as repeats" in sound(report).text


def test_what_was_read_names_a_lone_reference():
    y = planted(GROUP, site=np.array(["typo", *"abcdefg" * 8, *"abc"], object))
    assert in_words(what_was_read(y, {"site": "typo"}))[1] == (
        "site: the reference is typo (1 sample), against 7 other levels."
    )


def test_donors_that_the_factors_stand_for_are_named():
    donor = np.arange(SAMPLES) // 4
    y = planted(np.zeros(SAMPLES), donor=donor) + np.random.default_rng(3).normal(size=(FEATURES, 15))[:, donor]
    assert "adding (1|donor) to --adjust" in summary(ddecon.fit(y, "group"))
    assert "of the factors follow" not in summary(ddecon.fit(y, "group", "(1|donor)"))


def test_a_feature_that_was_not_tested_is_no_top_feature():
    fit = ddecon.fit(planted(batch(50)), "group", n_factors=1)
    assert describe_factors(fit)["top_features"].item().startswith("g799")
    fit["status"][-1] = "infinite"
    assert "g799" not in describe_factors(fit)["top_features"].item()


def test_a_report_takes_a_data_frame_in_either_orientation():
    y = planted(batch(50))
    fit = ddecon.fit(y, "group", n_factors=1)
    expected = ddecon.plot.samples(fit, y).collections[0].get_offsets()
    for frame in (y.to_pandas(), y.to_pandas().T):
        np.testing.assert_allclose(ddecon.plot.samples(fit, frame).collections[0].get_offsets(), expected)
    assert str(ddecon.make_report(fit, y.to_pandas().T)) == str(ddecon.make_report(fit, y))
