"""Agreement with SEMgraph and lrpsadmm, to the tolerances of the reference folder's README."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles

import ddecon
from tests.network.helpers import by_pair, frame, matrix, reference


@pytest.fixture(params=["als", "brca"])
def study(request, shared):
    name = request.param
    y = matrix(reference(shared, f"{name}_input"))
    return name, y, shared / "data" / name / "graph.tsv", {"als": None, "brca": 4}[name]


def adjust(study, method):
    _, y, graph, cmax = study
    return ddecon.sembap(y, graph, method, cmax=cmax, n_factors=3 if method in ("pc", "pcss") else None)


def test_dsep(study, shared):
    name, y, graph, cmax = study
    ours, theirs = by_pair(ddecon.dsep(y, graph, cmax)), by_pair(reference(shared, f"{name}_dsep"))
    assert list(ours.index) == list(theirs.index)
    np.testing.assert_allclose(ours[theirs.columns], theirs, atol=1e-8, rtol=0)
    assert (ours.padj < 0.05).sum() == {"als": 240, "brca": 1035}[name]


@pytest.mark.parametrize(
    ("method", "tolerance"), [("cggm", 1e-5), ("glasso", 5e-3), ("pcss", 1e-8), ("trim", 1e-8), ("lava", 1e-8)]
)
def test_adjusted_data(study, shared, method, tolerance):
    theirs = reference(shared, f"{study[0]}_{method}")
    np.testing.assert_allclose(frame(adjust(study, method).data), theirs, atol=tolerance, rtol=0)


@pytest.mark.parametrize("method", ["glpc", "pc"])
def test_latent_variables(study, shared, method):
    theirs, bap = reference(shared, f"{study[0]}_{method}"), adjust(study, method)
    assert bap.summary["factors"] == theirs.shape[1]
    ours = frame(bap.data)[theirs.columns]
    assert subspace_angles(ours, theirs).max() < 1e-8
    np.testing.assert_allclose(np.sort(ours.abs()), np.sort(theirs.abs()), atol=1e-8, rtol=0)


def test_lrps(shared):
    bap = ddecon.sembap(matrix(reference(shared, "als_input")), shared / "data/als/graph.tsv", "lrps")
    for ours, name in ((bap.precision, "sparse"), (bap.lowrank, "lowrank")):
        theirs = reference(shared, f"als_lrps_{name}")
        np.testing.assert_allclose(ours.loc[theirs.index, theirs.columns], theirs, atol=1e-4, rtol=0)
    assert bap.summary["rank"] == 5
    np.testing.assert_allclose(frame(bap.data)[bap.precision.index].cov(), np.linalg.inv(bap.precision), atol=1e-9)


@pytest.mark.parametrize("method", ["none", "cggm", "glasso", "trim", "lava"])
def test_fit_indices(study, shared, method):
    name, _, graph, _ = study
    theirs = reference(shared, "fit_indices").set_index(["data", "adjustment"]).loc[name, method]
    y = matrix(reference(shared, f"{name}_{'input' if method == 'none' else method}"))
    ours = pd.Series(ddecon.sem(y, graph).indices)
    np.testing.assert_allclose(ours[theirs.index], theirs, rtol=1e-9, atol=1e-6)


def test_fit_indices_of_singular_data(study, shared):
    name, _, graph, _ = study
    theirs = reference(shared, "fit_indices").set_index(["data", "adjustment"]).loc[name, "pcss"]
    ours = ddecon.sem(matrix(reference(shared, f"{name}_pcss")), graph).indices
    assert (ours["srmr"], ours["df"]) == pytest.approx((theirs.srmr, theirs.df), abs=1e-6)
    assert np.isnan(ours["deviance"])


def test_edge_coefficients(shared):
    edges = ddecon.sem(matrix(reference(shared, "als_input")), shared / "data/als/graph.tsv").edges
    both = edges.merge(reference(shared, "als_sem_edges"), on=["source", "target"], how="outer")
    np.testing.assert_allclose(both.beta_x, both.beta_y, atol=1e-6, rtol=0)


def test_rank_normal_makes_the_brca_input(shared):
    theirs = reference(shared, "brca_input")
    y = ddecon.read(shared / "data/brca/matrix.tsv.gz").sel(feature=theirs.columns.to_numpy())
    bap = ddecon.sembap(y, shared / "data/brca/graph.tsv", "trim", transform="rank-normal")
    np.testing.assert_allclose(frame(bap.before).loc[theirs.index], theirs, atol=1e-8, rtol=0)
