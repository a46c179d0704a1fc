import networkx as nx
import numpy as np
import pytest

from ddecon.simulate.pathway import COVARIANCES, DESIGNS, random_dag, simulate_pathway


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("design", DESIGNS)
def test_the_data_follows_its_truth(design, covariance):
    sim = simulate_pathway(random_dag(18), 40_000, design, covariance=covariance)
    values, cases, b = sim.data.values, sim.data.group.values == 1, nx.to_numpy_array(sim.dag).T
    errors = values - b @ values - np.outer(sim.data.true_shift, cases)
    assert cases.mean() == 0.75
    assert np.count_nonzero(sim.data.true_shift) == 6
    np.testing.assert_allclose(errors @ errors.T / 40_000, sim.errors, atol=0.03 * sim.errors.max())
    sd = values.std(axis=1)
    np.testing.assert_allclose(nx.to_numpy_array(sim.dag, weight="beta").T, b * sd / sd[:, None], rtol=0.03)
    singular = np.linalg.eigvalsh(sim.errors)[0] < 1e-9
    assert singular == (covariance == "paper" and design != "DAG")
    assert singular or (sim.confounded | np.eye(18, dtype=bool) == (sim.errors != 0)).all()


@pytest.mark.parametrize(
    ("design", "pairs"),
    [
        ("1LV_all", 17955),
        ("3LVS_cluster", 5922),
        ("3LVS_over", 9986),
        ("HDLVS_sporadic", 400),
        ("HDLVS_interconnected", 950),
    ],
)
def test_how_many_pairs_are_confounded(design, pairs):
    assert simulate_pathway(random_dag(190), 8, design).confounded.sum() / 2 == pytest.approx(pairs, rel=0.05)


def test_a_cyclic_graph_becomes_a_dag_and_a_seed_repeats():
    graph = nx.DiGraph([(1, 2), (2, 3), (3, 1), (3, 4), (4, 3), (4, 4)])
    first, second = (simulate_pathway(graph, 20, seed=3) for _ in range(2))
    assert list(first.dag.edges) == [("1", "2"), ("2", "3")]
    assert first.data.equals(second.data)
