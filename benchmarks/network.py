"""The pathway methods beside R's ggm and glasso: `python -m benchmarks.network [PART ...]`."""

import logging
import sys
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import xarray as xr

import ddecon
from benchmarks.harness import REFERENCE, best_of, print_table, rscript
from ddecon.engine.context import timing
from ddecon.io.graphs import read_graph
from ddecon.simulate.pathway import random_dag, simulate_pathway


def in_r(task, y, graph):
    """R's figures for the correlations of `y` and an adjacency matrix, and the precision that it found."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.corrcoef(y).tofile(folder / "s")
        np.asarray(graph, float).tofile(folder / "graph")
        figures = rscript("network.R", task, folder, y.shape[1])
        found = folder / "precision"
        return figures, np.fromfile(found).reshape(len(y), -1) if found.exists() else None


def als_190():
    return read_graph(REFERENCE / "data/graphs/als_190.tsv")


def row(task, ours, peer, theirs, **more):
    return {"task": task, "ddecon (s)": ours, "peer": peer, "peer (s)": theirs, "ratio": theirs / ours, **more}


def loss(precision, y, penalty=0.0):
    fit = np.vdot(np.corrcoef(y), precision) - np.linalg.slogdet(precision)[1]
    return fit + penalty * np.abs(precision).sum()


def fitted(y, dag, method, repeats):
    """A result, and the least time that its precision stage took."""
    times = []
    for _ in range(repeats):
        with timing({}) as stages:
            bap = ddecon.sembap(y, dag, method)
        times.append(stages["precision"])
    return bap, min(times)


def dsep():
    """The whole call, from the data and the graph to the table. R is given the correlations."""
    for dag in (als_190(), random_dag(250)):
        sim = simulate_pathway(dag, 400, "HDLVS_sporadic")
        tests = len(ddecon.dsep(sim.data, sim.dag))
        ours = best_of(lambda sim=sim: ddecon.dsep(sim.data, sim.dag), 20)
        r, _ = in_r("shipley", sim.data, nx.to_numpy_array(sim.dag, weight=None))
        yield row(f"dsep, {len(dag)} nodes, {tests:,} tests", ours, "shipley.test", r["seconds"])


def cggm(dag=None, samples=400, designs=("HDLVS_sporadic", "3LVS_cluster", "1LV_all")):
    """The precision fit alone, on the bow-free graph that the search finds."""
    for design in designs:
        sim = simulate_pathway(dag or als_190(), samples, design)
        bap, ours = fitted(sim.data, sim.dag, "cggm", 2 if dag else 5)
        precision = bap.precision.to_numpy()
        r, theirs = in_r("congraph", sim.data, (precision != 0) & ~np.eye(len(precision), dtype=bool))
        task = f"precision, {len(precision):,} nodes, {len(bap.covariances):,} edges ({design})"
        yield row(task, ours, "fitConGraph", r["seconds"], **gap(precision, theirs, sim.data))


def cggm1000():
    yield from cggm(random_dag(1000), 2000, ["HDLVS_interconnected"])


def glasso():
    rng, dag = np.random.default_rng(0), random_dag(1000)
    values = rng.normal(size=(1000, 500)) + 0.7 * rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 500))
    y = xr.DataArray(values, {"feature": list(dag)}, ("feature", "sample"))
    bap, ours = fitted(y, dag, "glasso", 2)
    r, theirs = in_r("glasso", y, nx.to_numpy_array(dag))
    found = gap(bap.precision.to_numpy(), theirs, y, bap.summary["penalty"])
    yield row("graphical lasso, 1,000 nodes, 500 samples, 3 factors", ours, "glasso", r["seconds"], **found)


def gap(ours, theirs, y, penalty=0.0):
    return {"objective, ours less R's": f"{loss(ours, y, penalty) - loss(theirs, y, penalty):.0e}"}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (dsep, cggm, cggm1000, glasso)}
    print_table([line for name in sys.argv[1:] or parts for line in parts[name]()])
