"""How well pathways are recovered and ranked: `python -m benchmarks.network_targets [PART ...] [--draws N]`."""

import argparse
import logging

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

import ddecon
from benchmarks.harness import REFERENCE, measured, print_table
from ddecon.io.id_maps import match_ids
from ddecon.io.pathway_sets import read_pathways
from ddecon.prepare.matrix import feature_table
from ddecon.simulate.pathway import DESIGNS, random_dag, simulate_pathway
from ddecon.study.sembap import one_run

DATA = REFERENCE / "data"
KEGG, GENE_IDS = DATA / "graphs/kegg_pathways.tsv.gz", DATA / "graphs/gene_ids.tsv.gz"


def study(name):
    return ddecon.read(DATA / name / "matrix.tsv.gz", DATA / name / "samples.tsv").load()


def means(rows, *by):
    return pd.DataFrame(rows).groupby(list(by), sort=False).mean().round(3).reset_index().to_dict("records")


def embedded_pathway(seed, nodes=60, features=3000, samples=200):
    """A pathway among other features. Three factors act on all, and the first follows a group that has no effect."""
    rng = np.random.default_rng(seed)
    truth = simulate_pathway(random_dag(nodes, seed), samples, "DAG", effect=0, seed=seed)
    group, factors = rng.permutation(samples) % 2, rng.normal(size=(3, samples))
    factors[0] += 1.5 * group
    values = rng.normal(0, 0.6, (features, 3)) @ factors
    values[nodes:] += rng.normal(size=(features - nodes, samples))
    b = nx.to_numpy_array(truth.dag).T
    values[:nodes] = np.linalg.solve(np.eye(nodes) - b, values[:nodes]) + truth.data.to_numpy()
    names = [*truth.dag, *(f"other{i}" for i in range(features - nodes))]
    coords = {"feature": names, "group": ("sample", group)} | {f"z{i}": ("sample", z) for i, z in enumerate(factors)}
    sd = dict(zip(names, values.std(axis=1), strict=True))
    beta = {(a, b): weight * sd[a] / sd[b] for a, b, weight in truth.dag.edges(data="weight")}
    return xr.DataArray(values, coords, ("feature", "sample")), truth.dag, beta


def adjusted_model(y, graph, method="joint"):
    bap = ddecon.sembap(y, graph, method, group="group")
    return ddecon.sem(bap.data, bap.dag, "group")


def embedded(draws):
    """60 nodes among 3,000 features and 200 samples."""
    rows = []
    for seed in range(draws):
        y, dag, beta = embedded_pathway(seed)
        models = {"none": ddecon.sem(y, dag, "group"), "cggm": adjusted_model(y, dag, "cggm")}
        models |= {"joint": adjusted_model(y, dag), "known": ddecon.sem(y, dag, "group", adjust="z0 + z1 + z2")}
        for name, model in models.items():
            edges = model.edges
            errors = edges["beta"] - [beta[edge] for edge in zip(edges["source"], edges["target"], strict=True)]
            row = {"method": name, "RMSE": np.sqrt(np.mean(errors**2))}
            row["coverage"] = np.mean(errors.abs() < 1.96 * edges["se"])
            rows.append(row | {"nodes rejected": np.mean(model.nodes["pvalue"] < 0.05)})
    return means(rows, "method")


def als(draws):
    """The ALS matrix with a planted batch, of about one SD, that agrees with a random group 80% of the time."""
    y, graph, rows = study("als"), ddecon.read_graph(DATA / "als/graph.tsv"), []
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        group = rng.permutation(y.shape[1]) % 2
        batch = np.where(rng.random(len(group)) < 0.8, group, 1 - group)
        planted = y + np.outer(rng.normal(size=len(y)) * y.std("sample"), batch)
        planted = planted.assign_coords(group=("sample", group), batch=("sample", batch))
        models = {"none": ddecon.sem(planted, graph, "group"), "joint": adjusted_model(planted, graph)}
        models["known"] = ddecon.sem(planted, graph, "group", adjust="batch")
        rows += [{"method": name, "nodes rejected": np.mean(m.nodes["pvalue"] < 0.05)} for name, m in models.items()]
    return means(rows, "method")


def alone(draws):
    """The study's twelve designs at n = 400, with no other features."""
    graphs = {"small": DATA / "als/graph.tsv", "large": DATA / "graphs/als_190.tsv"}
    graphs, rows = {name: ddecon.read_graph(path) for name, path in graphs.items()}, []
    for graph in graphs:
        for design in DESIGNS:
            for run in range(draws):
                none, joint = one_run(graphs, 0, run, "valid", graph, 400, design, ["joint"])
                scores = {name: joint[name] for name in ("rmse", "coverage", "prec", "rec", "f1")}
                rows.append({"graph": graph, "design": design, "unadjusted": none["rmse"], **scores})
    return means(rows, "graph", "design") + means(
        [row | {"graph": "both", "design": "mean"} for row in rows], "graph", "design"
    )


def missing(draws):
    """`sem` with the true bow-free edges: the share of tests rejected at 0.05 among those of no effect."""
    rows = []
    for seed in range(5 * draws):
        truth = simulate_pathway(random_dag(20, seed), 400, "HDLVS_sporadic", effect=0, seed=seed)
        pairs = nx.from_numpy_array(truth.confounded, nodelist=list(truth.dag))
        rng, graph, names = np.random.default_rng(seed), truth.dag.copy(), list(truth.dag)
        for a, b in np.sort(rng.choice(20, (20, 2))):
            if a != b and not truth.confounded[a, b] and not graph.has_edge(names[a], names[b]):
                graph.add_edge(names[a], names[b])
        for share in 0, 0.1, 0.3:
            model = ddecon.sem(truth.data.where(rng.random(truth.data.shape) >= share), graph, "group", bowfree=pairs)
            edges = model.edges
            null = [not truth.dag.has_edge(*edge) for edge in zip(edges["source"], edges["target"], strict=True)]
            tests = {"edges": edges["pvalue"][null], "differences": edges["difference_pvalue"]}
            tests["nodes"] = model.nodes["pvalue"]
            rows.append({"missing": share} | {name: np.mean(p.dropna() < 0.05) for name, p in tests.items()})
    return means(rows, "missing")


def kegg_for(y):
    """KEGG's pathways under the matrix's IDs."""
    graphs = read_pathways(KEGG)
    matching = match_ids({node for graph in graphs.values() for node in graph}, feature_table(y), GENE_IDS)
    return {name: matching.renamed(graph) for name, graph in graphs.items()}


def below(table, column):
    return np.mean(table[column].dropna() < 0.05)


def null_scan(draws):
    """Labels of no effect on the 113 tumours that follow their top three principal components."""
    y = study("brca")
    tumours, graphs, rows = y[:, y["tumour"] == 1].drop_vars("patient"), kegg_for(y), []
    scores = np.linalg.svd((tumours - tumours.mean("sample")).values, full_matrices=False)[2][:3] * np.sqrt(
        tumours.shape[1]
    )
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        liability = rng.normal(size=3) @ scores / np.sqrt(3) + rng.normal(size=tumours.shape[1])
        labelled = tumours.assign_coords(group=("sample", (liability > np.median(liability)).astype(int)))
        for hidden in "auto", 0:
            table = ddecon.scan(labelled, graphs, "group", hidden=hidden)
            shares = {name: below(table, name) for name in ("pvalue", "pvalue_relative", "pvalue_direction", "padj")}
            rows.append({"hidden": str(hidden), **shares})
    return means(rows, "hidden")


def tumour_scan(draws):
    """Tumour against normal, in pairs: KEGG's own genes, and random genes in their place."""
    y = study("brca")
    graphs, features, rng = kegg_for(y), y.indexes["feature"], np.random.default_rng(0)
    own = [graph.subgraph(features.intersection(list(graph))) for graph in graphs.values()]
    filled = {
        f"random {draw} {number}": nx.relabel_nodes(graph, dict(zip(graph, rng.permutation(features), strict=False)))
        for draw in range(max(1, draws // 4))
        for number, graph in enumerate(own)
    }
    for adjust in "patient", None:
        for genes, pathways in ("KEGG", graphs), ("random", filled):
            table = ddecon.scan(y, pathways, "tumour", adjust=adjust)
            row = {"adjust": adjust or "", "genes": genes, "tested": table["pvalue"].count()}
            row |= {
                name: round(below(table, name), 3)
                for name in ("pvalue", "pvalue_relative", "pvalue_fit", "pvalue_edges")
            }
            ranks = np.flatnonzero(table["pathway"] == "Cell cycle") + 1
            yield row | {"cell cycle's rank": ranks[0] if len(ranks) else "", "first": table["pathway"][0]}


def planted_scan(draws):
    """A random group of tumours, in which half of the genes of three pathways are shifted by ±0.7 SD."""
    y = study("brca")
    tumours, graphs = y[:, y["tumour"] == 1].drop_vars("patient"), kegg_for(y)
    genes = {name: tumours.indexes["feature"].intersection(list(graph)) for name, graph in graphs.items()}
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        group, shift = rng.permutation(tumours.shape[1]) % 2, pd.Series(0.0, tumours.indexes["feature"])
        chosen = rng.choice([name for name in genes if len(genes[name]) >= 30], 3, replace=False)
        for name in chosen:
            half = rng.permutation(genes[name])[: len(genes[name]) // 2]
            shift[half] = rng.choice([-0.7, 0.7], len(half))
        planted = (tumours + np.outer(shift * tumours.std("sample").values, group)).assign_coords(
            group=("sample", group)
        )
        table = ddecon.scan(planted, graphs, "group")
        found = table[table["pathway"].isin(chosen)]
        # KEGG's pathways share genes, so others are shifted too.
        untouched = [
            np.mean(shift[genes[name]] != 0) < 0.1 for name in table["pathway"].where(table["nodes"] > 1).dropna()
        ]
        row = {"ranks": str((found.index + 1).tolist()), "largest padj_relative": found["padj_relative"].max()}
        yield row | {"best rank with under 10% of genes shifted": int(np.argmax(untouched)) + 1}


def scan_speed(draws):
    """From the files of the graphs and the ID map to the table, with the factors and the baselines."""
    y = study("brca")
    graphs = read_pathways(KEGG)
    tenfold = {f"{name} {copy}": graph for copy in range(10) for name, graph in graphs.items()}
    ddecon.scan(y[:500], dict(list(graphs.items())[:20]), "tumour", id_map=GENE_IDS)  # loads the compiled kernels
    for name, pathways, adjust in ("KEGG", KEGG, None), ("KEGG, in pairs", KEGG, "patient"), ("× 10", tenfold, None):
        with measured() as usage:
            table = ddecon.scan(y, pathways, "tumour", adjust=adjust, id_map=GENE_IDS)
        yield {"pathways": name, "rows": len(table), "seconds": usage.seconds, "peak (GB)": usage.peak / 1e9}


if __name__ == "__main__":
    parts = (embedded, als, alone, missing, null_scan, tumour_scan, planted_scan, scan_speed)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(part.__name__ for part in parts))
    parser.add_argument("--draws", type=int, default=20)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for part in parts:
        if part.__name__ in given.parts or not given.parts:
            print(part.__doc__)
            print_table(list(part(given.draws)))
