"""The paper's methods against their formulas, written out with NumPy; and a method of one's own."""

import networkx as nx
import numpy as np
import pytest

import ddecon
from ddecon.network.adjustment import Adjustment
from ddecon.options.pathway_methods import METHODS, PathwayMethod
from tests.network.helpers import frame, simulated


@pytest.mark.parametrize("method", ["pcss", "trim", "lava"])
def test_singular_values(method):
    bap = ddecon.sembap(*simulated(), method, n_factors=2 if method == "pcss" else None)
    u, d, vt = np.linalg.svd(frame(bap.before), full_matrices=False)
    median = np.median(d)
    changed = {
        "pcss": np.r_[0, 0, d[2:]],
        "trim": np.minimum(d, median),
        "lava": np.sqrt(200 * median * d**2 / (200 * median + d**2)),
    }
    np.testing.assert_allclose(frame(bap.data), u * changed[method] @ vt, atol=1e-9)


@pytest.mark.parametrize("method", ["pc", "glpc"])
def test_latent_variables(method):
    y, dag = simulated()
    bap = ddecon.sembap(y, dag, method, n_factors=2)
    x = frame(bap.before)
    s = x.corr().to_numpy()
    mixed = -s
    if method == "glpc":
        weights = s * nx.to_numpy_array(nx.compose(nx.empty_graph(dag), bap.bowfree), weight=None)
        laplacian = np.diag(abs(weights).sum(axis=1)) - weights
        mixed = 0.25 * (np.eye(16) - s / np.linalg.norm(s, 2)) + 0.75 * (
            laplacian / np.linalg.norm(laplacian, 2) + 1 / 16
        )
    scores = x @ np.linalg.eigh(mixed)[1][:, :2]
    np.testing.assert_allclose(abs(frame(bap.data[-2:])), abs(scores / scores.std()), atol=1e-7)


def test_glasso_meets_the_conditions_of_its_optimum():
    y, dag = simulated()
    bap = ddecon.sembap(y, dag, "glasso", penalty=0.1)
    omega, free = bap.precision.to_numpy(), nx.to_numpy_array(dag.to_undirected(), weight=None) == 0
    gradient = np.linalg.inv(omega) - frame(bap.before).corr().to_numpy()
    np.testing.assert_allclose(gradient[omega != 0], 0.1 * np.sign(omega[omega != 0]), atol=1e-4)
    assert abs(gradient[free]).max() < 0.1 + 1e-4


def first_two_nodes(pathway, options, bowfree):
    return Adjustment(loadings=np.eye(len(bowfree))[:, 1:2] + np.eye(len(bowfree))[:, :1], details={"factors": 1})


def test_a_new_method_is_a_solver_and_an_entry(monkeypatch):
    toy = PathwayMethod(
        f"{__name__}:first_two_nodes", "a toy", "by adding {latent} (Toy 2000)", {"Toy 2000": "Toy (2000)."}
    )
    monkeypatch.setitem(METHODS, "toy", toy)
    report = ddecon.make_report(ddecon.sembap(*simulated(), "toy", group="group"))
    assert "by adding 1 latent variable (Toy 2000)" in report.methods
    assert "Toy (2000)." in report.references
