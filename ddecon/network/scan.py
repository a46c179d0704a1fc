"""Tests many pathways at once. The matrix is read and its hidden factors are found once, for all of them."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Ints
from ddecon.engine.context import quietly, stage
from ddecon.engine.plan import check_result
from ddecon.engine.resources import driver_memory
from ddecon.engine.tasks import run_tasks
from ddecon.errors import InputError
from ddecon.io.id_maps import Matching, match_ids
from ddecon.io.pathway_sets import read_pathways
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.network.baseline import Features, Moments, candidate_rows, compare, pool_of
from ddecon.network.dag import Dag, Edits, as_graph, is_undirected, make_dag
from ddecon.network.matrix import Rows, read_with_covariates
from ddecon.network.nodes import standardise
from ddecon.network.pathway import Pathway, check_memory, rows_of, tally
from ddecon.network.results import PathwayResults, as_results
from ddecon.network.sem import Model, fit_model, note_contrast
from ddecon.options.pathway import ScanOptions
from ddecon.prepare.matrix import Analysis, as_matrix, feature_table

log = logging.getLogger(__name__)

COLUMNS = [
    *("pathway", "nodes", "edges", "perturbed", "statistic", "pvalue", "padj"),
    *("statistic_random", "pvalue_relative", "padj_relative"),
    *("direction", "direction_z", "pvalue_direction", "padj_direction"),
    *("srmr", "srmr_random", "pvalue_fit", "padj_fit"),
    *("r2", "r2_random", "pvalue_edges", "padj_edges", "status"),
]
#: How many of the best pathways keep their fitted model, for the report to draw.
_TOP = 6
#: A batch has about this many nodes and edges, which take a fraction of a second.
_BATCH_SIZE = 10_000
_MOST_BATCHES = 512
#: The features × samples arrays that are held at once.
_COPIES = 5


@dataclass(frozen=True)
class _Shared:
    """What every batch needs."""

    features: Features
    place: dict[str, int]
    """The usable nodes' places in `features`."""
    rows: Ints
    """The row in the matrix of each of `features`."""
    pool: Moments
    draws: int
    seed: int

    def dag(self, graph: Any, symbols: Mapping[str, str]) -> tuple[Dag, Moments, Ints]:
        """A graph's DAG, and its nodes' moments and places."""
        places = np.array([self.place[node] for node in graph if node in self.place], np.int64)
        own = self.features.moments(places, self.rows[places])
        dropped = {node: "not usable in the matrix" for node in graph if node not in self.place}
        return make_dag(graph, dropped, lambda: own.correlation, symbols), own, places


@Analysis(ScanOptions)
def scan(y: xr.DataArray, options: ScanOptions) -> pd.DataFrame:
    """Test many pathways for the group's effect, and rank them against the other features of the matrix.

    Returns
    -------
    DataFrame
        A row for each `pathway`, best first, with the `nodes` and `edges` of its DAG. `pvalue` tests whether any node
        is shifted given its parents, and `pvalue_relative` whether its nodes are more shifted than the other
        features. `direction` says if the shifts activate or inhibit it, by the signs of its edges. `pvalue_fit` and
        `pvalue_edges` test whether its `srmr` is lower, and its `r2` higher, than with random features in its place.
        Each p-value has its `padj`, over the pathways.

    Examples
    --------
    >>> import ddecon, networkx as nx, numpy as np, xarray as xr
    >>> values = np.random.default_rng(0).normal(size=(300, 80))
    >>> values[:10, 40:] += 1
    >>> y = xr.DataArray(values, {"ill": ("sample", np.arange(80) // 40)}, ("feature", "sample"))
    >>> chains = {f"chain {i}": nx.path_graph(range(10 * i, 10 * i + 10), nx.DiGraph) for i in range(5)}
    >>> table = ddecon.scan(y, chains, group="ill")
    >>> table.query("padj_relative < 0.05")[["pathway", "nodes", "direction"]]
       pathway  nodes  direction
    0  chain 0     10  activated
    """
    return scan_matrix(y, options)[0]


def scan_matrix(y: xr.DataArray, options: ScanOptions) -> tuple[pd.DataFrame, Rows]:
    """`scan`, and what it read."""
    y = as_matrix(y)
    with stage("graphs"):
        graphs = {name: as_graph(graph, directed=False) for name, graph in read_pathways(options.pathways).items()}
        matching = match_ids(_all_nodes(graphs), feature_table(y), options.id_map)
        graphs = {name: matching.renamed(graph) for name, graph in graphs.items()}
    row_of, candidates = rows_of(y, _all_nodes(graphs)), candidate_rows(y, options.seed)
    rows = np.union1d(list(row_of.values()), candidates)
    check_memory(max(sum(node in row_of for node in graph) for graph in graphs.values()), y.sizes["sample"])
    check_result(f"A scan that holds {len(rows):,} features", 8 * _COPIES * len(rows) * y.shape[1], driver_memory())
    hidden = "auto" if options.hidden is None else 0
    read = read_with_covariates(y, rows, np.ones(len(y), bool), options, hidden, whole=True)
    note_contrast(read.covariates.group, options.case)
    with stage("scan"):
        features, faults = Features.of(read.values, read.covariates)
        places = dict(zip(row_of, np.searchsorted(rows, list(row_of.values())).tolist(), strict=True))
        if reasons := [faults[place] for place in places.values() if faults[place]]:
            log.warning(f"Left out {len(reasons):,} of the pathways' features: {tally(reasons)}.")
        usable = {node: place for node, place in places.items() if not faults[place]}
        pool = pool_of(features, faults, np.searchsorted(rows, candidates), candidates, read.y)
        shared = _Shared(features, usable, rows, pool, options.draws, options.seed)
        batches = run_tasks("scan", _batch, _batches(graphs), shared)
    table = _ranked([row for batch in batches for row in batch], options.correction)
    best = table["pathway"][table["pvalue"].notna()].head(_TOP)
    top = {name: _as_plain(_model(graphs[name], shared, read, matching, options)) for name in best}
    table.attrs = {"analysis": "scan", "samples": read.values.shape[1], "features": len(y), "draws": options.draws}
    table.attrs |= {"correction": options.correction, "transform": read.y.attrs["transform"], "seed": options.seed}
    # As text, the models cost nothing when pandas copies the attributes, which it does at every step.
    table.attrs |= read.covariates.summary() | {"top": json.dumps(top)}
    return table, read


def top_pathways(table: pd.DataFrame) -> dict[str, PathwayResults]:
    """The fitted models of a scan's best pathways, for those of them that the table still has."""
    stored, found = json.loads(table.attrs.get("top", "{}")), {}
    for row in table[table["pathway"].isin(stored)].to_dict("records"):
        parts = stored[row["pathway"]]
        summary = parts["summary"] | {"baseline": row | {"draws": table.attrs["draws"]}}
        edges, nodes = pd.DataFrame(parts["edges"]), pd.DataFrame(parts["nodes"])
        no_pairs = pd.DataFrame(columns=["a", "b", "covariance", "r"])
        model = Model(edges, nodes, parts["indices"], no_pairs, pd.DataFrame(), Edits(), summary)
        found[row["pathway"]] = as_results(model)
    return found


def _all_nodes(graphs: Mapping[str, Any]) -> dict[str, None]:
    return dict.fromkeys(node for graph in graphs.values() for node in graph)


def _batches(graphs: Mapping[str, Any]) -> list[tuple[dict[str, Any]]]:
    """Runs of pathways of about equal size."""
    sizes = np.cumsum([len(graph) + graph.number_of_edges() for graph in graphs.values()])
    batches: dict[int, dict[str, Any]] = {}
    for number, (name, graph) in zip(
        sizes // max(_BATCH_SIZE, sizes[-1] // _MOST_BATCHES), graphs.items(), strict=True
    ):
        batches.setdefault(number, {})[name] = graph
    return [(batch,) for batch in batches.values()]


def _batch(graphs: Mapping[str, Any], shared: _Shared) -> list[dict[str, Any]]:
    return [{"pathway": name} | _row(graph, shared) for name, graph in graphs.items()]


def _row(graph: Any, shared: _Shared) -> dict[str, Any]:
    nodes = sum(node in shared.place for node in graph)
    if is_undirected(graph):
        return {"nodes": nodes, "edges": 0, "status": "undirected"}
    if nodes < 2:
        return {"nodes": nodes, "edges": 0, "status": "fewer than two nodes in the matrix"}
    dag, own, _ = shared.dag(graph, {})
    row = compare(dag, own, shared.pool, shared.draws, shared.seed)
    status = "ok" if "pvalue_relative" in row else "too few other features" if row else "too few samples"
    return row | {"nodes": nodes, "edges": len(dag.sources), "status": status}


def _ranked(rows: list[dict[str, Any]], correction: str) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=COLUMNS)
    faults = table["status"][table["status"] != "ok"]
    if table["pvalue"].isna().all():
        raise InputError(f"No pathway can be tested: {tally(faults)}.")
    if len(faults):
        log.warning(f"{len(faults):,} of {len(table):,} pathways lack some tests (see status): {tally(faults)}.")
    for suffix in ("", "_relative", "_direction", "_fit", "_edges"):
        table[f"padj{suffix}"] = adjust_pvalues(table[f"pvalue{suffix}"].to_numpy(float), correction)
    table["perturbed"] = table["perturbed"].fillna(0).astype(int)
    return table.sort_values(["pvalue_relative", "pvalue"], kind="stable", ignore_index=True)


def _model(graph: Any, shared: _Shared, read: Rows, matching: Matching, options: ScanOptions) -> Model:
    """What `sem` would give with the scan's covariates and factors."""
    dag, _, places = shared.dag(graph, matching.symbols)
    nodes = standardise(read.values[places], read.covariates)[0]
    with quietly():
        return fit_model(Pathway(dag, nodes, read.y, shared.rows[places], matching), options.correction)


def _as_plain(model: Model) -> dict[str, Any]:
    tables = {"edges": model.edges.to_dict("list"), "nodes": model.nodes.to_dict("list")}
    return tables | {"indices": model.indices, "summary": model.summary}
