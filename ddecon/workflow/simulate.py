"""A simulated pathway as files."""

import networkx as nx
import numpy as np
import pandas as pd

from ddecon.io.graphs import read_graph
from ddecon.io.store import write_matrix
from ddecon.io.write import write_table
from ddecon.simulate.pathway import random_dag, simulate_pathway
from ddecon.workflow.run import Run


def run_simulate_pathway(run: Run, graph: str | None, nodes: int, samples: int, design: str, covariance: str) -> None:
    """Write cohort.zarr, graph.tsv with the true weights, and the confounded pairs with their covariances."""
    given = read_graph(graph) if graph else random_dag(nodes, run.seed)
    truth = simulate_pathway(given, samples, design, covariance=covariance, seed=run.seed)
    names, (a, b) = truth.data.indexes["feature"], np.nonzero(np.triu(truth.confounded, 1))
    write_matrix(truth.data, run.path("cohort.zarr"))
    write_table(nx.to_pandas_edgelist(truth.dag)[["source", "target", "weight", "beta"]], run.path("graph.tsv"))
    pairs = pd.DataFrame({"a": names[a], "b": names[b], "covariance": truth.errors[a, b]})
    write_table(pairs, run.path("confounded.tsv"))
