"""Known covariates, hidden factors of the matrix, and groups of every kind, against statsmodels."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import ddecon
from ddecon.network import dsep as dsep_module
from tests.network.helpers import among_others, by_pair, digraph, frame, matrix, noise, residuals, simulated


def cohort(missing=0.0):
    """A chain with an extra edge, on which age, a plate and the patient all act."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(50, 9, 90), "plate": rng.choice(list("pqr"), 90)})
    table = table.assign(ill=np.arange(90) % 2, stage=list("xyz") * 30, dose=rng.random(90))
    table["patient"] = [f"p{i // 2}" for i in range(90)]
    shared = table.age / 9 + (table.plate == "q") + table.ill + rng.normal(size=45).repeat(2)
    data = noise("abcd", 90).add(shared.to_numpy(), axis=0).cumsum(axis=1)
    data = data.mask(rng.random(data.shape) < missing)
    both = pd.concat([((data - data.mean()) / data.std()).reset_index(drop=True), table], axis=1)
    return matrix(data, **table), digraph("ab bc cd ac"), both


@pytest.mark.parametrize("missing", [0, 0.08])
@pytest.mark.parametrize(
    ("group", "adjust", "terms"),
    [
        ("ill", "age + C(plate)", None),
        ("ill", "patient", None),
        ("ill", "(1|patient)", "patient"),
        ("dose", "age", None),
    ],
)
def test_sem_is_a_regression_on_parents_and_covariates(group, adjust, terms, missing):
    y, dag, data = cohort(missing)
    model = ddecon.sem(y, dag, group, adjust=adjust)
    for node in model.nodes.itertuples():
        fit = smf.ols(f"{node.node} ~ {' + '.join([*dag.pred[node.node], group, terms or adjust])}", data).fit()
        own = pd.concat(
            [
                model.edges[model.edges.target == node.node].set_index("source"),
                model.nodes[node.Index :][:1].set_axis([group]),
            ]
        )
        np.testing.assert_allclose(
            own[["beta", "se", "pvalue"]].T, [part[own.index] for part in (fit.params, fit.bse, fit.pvalues)], atol=1e-9
        )


def test_several_levels_get_an_f_test():
    y, dag, data = cohort()
    model = ddecon.sem(y, dag, "stage", adjust="age", case="z")
    fit, node = smf.ols("c ~ a + b + age + stage", data).fit(), model.nodes.iloc[2]
    test = fit.f_test("stage[T.y] = 0, stage[T.z] = 0")
    assert [node.F, node.pvalue] == pytest.approx([test.fvalue, test.pvalue])
    assert [node.beta, node["beta[y]"]] == pytest.approx(list(fit.params[["stage[T.z]", "stage[T.y]"]]))
    assert model.summary["contrast"] == "'z' less 'x'"


def test_edges_by_level_share_the_covariates_effects():
    y, dag, data = cohort()
    edge = ddecon.sem(y, dag, "ill", adjust="age + C(plate)").edges.iloc[-1]
    fit = smf.ols("d ~ c * ill + age + plate", data).fit()
    assert [edge.beta_control, edge.difference] == pytest.approx(list(fit.params[["c", "c:ill"]]))
    assert edge.difference_se == pytest.approx(fit.bse["c:ill"], rel=0.1)


@pytest.mark.parametrize("hub_size", [40, 0])
@pytest.mark.parametrize("missing", [0, 0.02])
def test_dsep_is_given_the_covariates(missing, hub_size, monkeypatch):
    monkeypatch.setattr(dsep_module, "_HUB_SIZE", hub_size)
    y, dag, data = cohort(missing)
    tests = by_pair(ddecon.dsep(y, dag, tolerance=0, group="ill", adjust="age + C(plate)"))
    for pair, given in ("ad", "c"), ("bd", "ac"):
        seen = data.dropna(subset=[*pair, *given])
        design = pd.get_dummies(seen[[*given, "ill", "age", "plate"]], drop_first=True).astype(float)
        r = np.corrcoef(residuals(seen[list(pair)].to_numpy(), design).T)[0, 1]
        z = np.arctanh(abs(r)) * np.sqrt(len(seen) - 3 - design.shape[1])
        assert list(tests.loc[" ".join(pair), ["r", "pvalue"]]) == pytest.approx([r, 2 * stats.norm.sf(z)])


@pytest.mark.parametrize("missing", [0, 0.05])
def test_adjusted_data_brings_its_covariates_along(missing):
    y, dag, _ = cohort(missing)
    bap = ddecon.sembap(y, dag, group="ill", adjust="age + C(plate)", alpha=1e-9)
    direct, through = ddecon.sem(y, dag, "ill", adjust="age + C(plate)"), ddecon.sem(bap.data, bap.dag, "ill")
    for table in "edges", "nodes":
        pd.testing.assert_frame_equal(*(getattr(model, table)[["beta", "se"]] for model in (direct, through)))
    np.testing.assert_allclose(ddecon.sem(bap.data, bap.dag).edges.beta, direct.edges.beta)
    assert (
        abs(frame(bap.data).corrwith(y.age.to_pandas())).max() < 0.2 < abs(frame(y).corrwith(y.age.to_pandas())).min()
    )


def test_the_matrixs_factors_are_as_good_as_the_batch_itself():
    y, dag = among_others()
    bap = ddecon.sembap(y, dag, group="group")
    model, known = ddecon.sem(bap.data, bap.dag, "group"), ddecon.sem(y, dag, "group", adjust="batch")
    assert (bap.summary["hidden"], bap.summary["effect"], list(bap.loadings)) == (1, "direct", ["SV1"])
    assert (abs(model.edges.beta - known.edges.beta) < known.edges.se).all()
    assert model.nodes.padj.min() > 0.05 > ddecon.sem(y, dag, "group").nodes.padj.median()
    assert ddecon.sembap(y, dag, "cggm", group="group").summary["hidden"] == 0


@pytest.mark.parametrize("effect", ["direct", "total"])
def test_a_fit_gives_the_factors_that_it_removes(effect):
    y, dag = among_others()
    fit = ddecon.fit(y, "group", effect=effect)
    removed = {f"z{i}": ("sample", z) for i, z in enumerate(fit.factors.values.T[fit.removed.values])}
    model = ddecon.sem(y[::-1], dag, "group", hidden=fit)
    pd.testing.assert_frame_equal(
        model.nodes, ddecon.sem(y.assign_coords(removed), dag, "group", adjust=list(removed)).nodes
    )
    assert (model.summary["effect"], model.summary["hidden"]) == (effect, len(removed))
    assert fit.removed[0] == (effect == "direct")
    with pytest.raises(ddecon.InputError, match="made without 'batch'"):
        ddecon.sem(y, dag, "batch", hidden=fit)


def test_factors_need_other_features():
    y, dag = simulated()
    with pytest.raises(ddecon.InputError, match="outside the pathway"):
        ddecon.sem(y, dag, hidden=2)
    assert ddecon.sembap(y, dag, hidden=2).summary["factors"] == 2


def test_repeats_that_share_their_group_are_refused_by_name():
    data = noise("abcdefgh", 80) + 2 * noise("abcdefgh", 20, seed=1).to_numpy().repeat(4, axis=0)
    y = matrix(data, donor=[f"d{i // 4}" for i in range(80)], ill=np.arange(80) // 40)
    for options in {}, {"adjust": "(1|donor)"}:
        with pytest.raises(ddecon.InputError, match="Average the samples of each donor"):
            ddecon.sem(y, digraph("ab bc", data.columns), "ill", **options)
    assert len(ddecon.sem(y, digraph("ab bc", data.columns), "ill", independent=True).edges) == 2
    assert len(ddecon.sem(y.copy(data=noise("abcdefgh", 80)), digraph("ab bc", data.columns), "ill").edges) == 2


def test_total_effects_and_their_errors():
    y, dag, data = cohort()
    model = ddecon.sem(y, dag, "ill", between=["d", "a"])
    assert model.effects[["source", "target", "group"]].values.tolist() == [["a", "d", g] for g in ("all", "0", "1")]
    for row, (part, terms) in zip(
        model.effects.itertuples(), [(data, " + ill"), *((p, "") for _, p in data.groupby("ill"))], strict=True
    ):
        b, c, d = (smf.ols(formula + terms, part).fit() for formula in ("b ~ a", "c ~ a + b", "d ~ c"))
        into_c = c.params.a + b.params.a * c.params.b
        variance = c.t_test(f"a + {b.params.a} * b").sd.item() ** 2 + (c.params.b * b.bse.a) ** 2
        se = np.sqrt(d.params.c**2 * variance + (into_c * d.bse.c) ** 2)
        assert [row.effect, row.se] == pytest.approx([into_c * d.params.c, se])
    with pytest.raises(ddecon.InputError, match="No directed path"):
        ddecon.sem(y, digraph("ab cd"), between="a,d")


def test_a_graph_with_every_edge_both_ways_is_undirected():
    with pytest.raises(ddecon.InputError, match="undirected"):
        ddecon.sem(matrix(noise("abc")), nx.Graph(["ab", "bc"]).to_directed())
