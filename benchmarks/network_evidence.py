"""Calibration and the breast cancer example: `python -m benchmarks.network_evidence [PART ...]`."""

import logging
import sys

import numpy as np

import ddecon
from benchmarks.harness import REFERENCE, print_table
from ddecon.io.graphs import read_graph
from ddecon.io.text import read_list
from ddecon.options.pathway_methods import METHODS
from ddecon.prepare.transform import transformed
from ddecon.simulate.pathway import simulate_pathway

PAPER = [method for method in METHODS if method != "joint"]
DATA = REFERENCE / "data"
GRAPHS = {32: DATA / "als/graph.tsv", 190: DATA / "graphs/als_190.tsv"}


def draws(nodes, n, design, count):
    graph = read_graph(GRAPHS[nodes])
    return (simulate_pathway(graph, n, design, effect=0, seed=[seed, n]) for seed in range(count))


def null():
    """The share of data sets from the DAG itself that yield any bow-free edge."""
    for nodes, count in (32, 1000), (190, 300):
        for n in 100, 400:
            found = [
                [ddecon.dsep(sim.data, sim.dag, tolerance=slack).padj.min() < 0.05 for slack in (0.05, 0)]
                for sim in draws(nodes, n, "DAG", count)
            ]
            default, classical = np.mean(found, axis=0).tolist()
            yield {"nodes": nodes, "n": n, "data sets": count, "default": default, "tolerance=0": classical}


def nodes():
    """The share of nodes rejected at 0.05, with confounding in each of five designs and no group effect."""
    designs = "1LV_all", "3LVS_cluster", "3LVS_over", "HDLVS_sporadic", "HDLVS_interconnected"
    for size, count in (32, 20), (190, 3):
        for n in 100, 400:
            rates = {"cggm": [], "cggm, no inflation": [], "glpc": [], "pc": []}
            for sim in (sim for design in designs for sim in draws(size, n, design, count)):
                for method in "cggm", "glpc", "pc":
                    bap = ddecon.sembap(sim.data, sim.dag, method, group="group")
                    variants = {method: bap.data}
                    if method == "cggm":
                        variants["cggm, no inflation"] = bap.data.drop_vars("inflation")
                    for name, data in variants.items():
                        rates[name].append(ddecon.sem(data, bap.dag, "group").indices["vcountP"] / size)
            means = {name: float(np.mean(values)) for name, values in rates.items()}
            yield {"nodes": size, "n": n, "data sets": 5 * count, **means}


def brca():
    """The paper's Table 3, and two genes' correlations with a transcription factor that was hidden."""
    y = transformed(ddecon.read(DATA / "brca/matrix.tsv.gz", DATA / "brca/samples.tsv"), "rank-normal").load()
    graph = read_graph(DATA / "brca/graph.tsv")
    graph.remove_nodes_from(read_list(DATA / "brca/transcription_factors.txt"))
    for group in None, "tumour":
        for method in PAPER if group else ("none", *PAPER):
            data, dag = y, graph
            if method != "none":
                count = 3 if method in ("pc", "pcss") else None
                bap = ddecon.sembap(y, graph, method, group=group, n_factors=count)
                data, dag = bap.data, bap.dag
            fit = ddecon.sem(data, dag, "tumour").indices
            latent = [node for node, mark in dag.nodes(data="latent") if mark]
            row = {"protected group": group or "none", "method": method, "SRMR": fit["srmr"]}
            row |= {"deviance/df": fit["deviance"] / fit["df"], "nlog10P": fit["nlog10P"], "vcountP": fit["vcountP"]}
            for gene in "FZD4", "PIK3R2":
                values, given = data.sel(feature=gene).values, data.sel(feature=latent).values.T
                left = values - given @ np.linalg.lstsq(given, values)[0]
                row[f"{gene}–ESR2"] = round(float(np.corrcoef(left, y.sel(feature="ESR2"))[0, 1]), 2)
            yield row


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (null, nodes, brca)}
    for name in sys.argv[1:] or parts:
        print_table(list(parts[name]()))
