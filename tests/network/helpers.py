import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

from ddecon.simulate.pathway import random_dag, simulate_pathway


def matrix(frame, **covariates):
    """A samples × nodes frame as a DataArray."""
    coords = {"sample": frame.index.to_numpy(), "feature": frame.columns.to_numpy()}
    coords |= {name: ("sample", np.asarray(values)) for name, values in covariates.items()}
    return xr.DataArray(frame.to_numpy(float), coords, ("sample", "feature"))


def frame(y):
    return y.transpose("sample", "feature").to_pandas()


def reference(shared, name):
    path = next((shared / "reference/sembap").glob(f"{name}.tsv*"))
    table = pd.read_csv(path, sep="\t", dtype=dict.fromkeys(["a", "b", "source", "target", "feature"], str))
    return table.set_index(table.columns[0]) if table.columns[0] in ("sample", "feature") else table


def by_pair(tests):
    """A table indexed by its unordered pairs, in order."""
    keys = [" ".join(sorted(pair)) for pair in zip(tests.a, tests.b, strict=True)]
    return tests.drop(columns=["a", "b"]).set_axis(keys).sort_index()


def simulated(nodes=16, samples=200, design="3LVS_cluster", seed=0, **options):
    sim = simulate_pathway(random_dag(nodes, seed), samples, design, seed=seed, **options)
    return sim.data, sim.dag


def noise(names, samples=60, seed=0):
    values = np.random.default_rng(seed).normal(size=(samples, len(names)))
    return pd.DataFrame(values, [f"s{i}" for i in range(samples)], list(names))


def digraph(edges, nodes=""):
    """`digraph("ab bc")` is a → b → c."""
    graph = nx.DiGraph(list(map(tuple, edges.split())))
    graph.add_nodes_from(nodes)
    return graph


def residuals(y, given):
    design = np.column_stack([np.ones(len(y)), given])
    return y - design @ np.linalg.lstsq(design, y)[0]


def among_others(seed=0, nodes=12, others=200, samples=120):
    """A pathway and other features. A hidden `batch` acts on all, and follows a `group` that has no effect."""
    rng = np.random.default_rng(seed)
    truth = simulate_pathway(random_dag(nodes, seed), samples, "DAG", effect=0, seed=seed)
    group = np.arange(samples) % 2
    batch = group + 0.7 * rng.normal(size=samples)
    values = np.outer(rng.normal(size=nodes + others), batch)
    values[:nodes] = np.linalg.solve(np.eye(nodes) - nx.to_numpy_array(truth.dag).T, values[:nodes]) + truth.data.values
    values[nodes:] += rng.normal(size=(others, samples))
    names = [*truth.dag, *(f"other{i}" for i in range(others))]
    data = pd.DataFrame(values.T, [f"s{i}" for i in range(samples)], names)
    return matrix(data, group=group, batch=batch), truth.dag
