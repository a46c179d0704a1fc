"""A graph joined to its data: what `dsep`, `sembap` and `sem` all start from."""

import json
import logging
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ddecon.arrays import Floats, Ints
from ddecon.engine.plan import check_result
from ddecon.engine.resources import driver_memory
from ddecon.errors import InputError, listed
from ddecon.io.id_maps import Matching, match_ids
from ddecon.network.covariates import Covariates
from ddecon.network.dag import Dag, as_graph, make_dag
from ddecon.network.matrix import read_with_covariates
from ddecon.network.nodes import Nodes, standardise
from ddecon.options.pathway import PathwayOptions
from ddecon.prepare.matrix import as_matrix, feature_table

log = logging.getLogger(__name__)

#: The most nodes × nodes and nodes × samples arrays that a run holds at once, the table of tests included.
_SQUARES, _COPIES = 12, 5


@dataclass(frozen=True)
class Pathway:
    """A DAG, its nodes' values in the same order, and where they came from."""

    dag: Dag
    nodes: Nodes
    source: xr.DataArray
    """The matrix, for its labels and attributes, less the samples that lack a covariate."""
    rows: Ints
    """Each node's row in it."""
    matching: Matching
    comparable: bool = False
    """Whether the matrix has enough other features to compare with, and they have had the nodes' transform."""

    @property
    def transform(self) -> str:
        """The one that the values have had."""
        return str(self.source.attrs["transform"])

    def summary(self) -> dict[str, Any]:
        """The sizes, the transform and the covariates."""
        sizes = {"nodes": int(np.sum(~self.dag.latent)), "edges": len(self.dag.sources)}
        sizes["samples"] = self.nodes.values.shape[1]
        return sizes | {"transform": self.transform} | self.nodes.covariates.summary()

    def with_data(self, data: xr.DataArray, covariates: Covariates) -> "Pathway":
        """The same pathway on what `sembap` made of its values. Further rows are latent parents of every node."""
        features = data.indexes["feature"]
        dag = self.dag.with_latent(features.difference(self.dag.names, sort=False).tolist())
        rows = features.get_indexer(dag.names)
        nodes, faults = standardise(data.to_numpy()[rows], covariates, keep_units=_keeps_units(data))
        if (faults != "").any():
            raise InputError(f"The adjustment leaves nothing of {listed(np.array(dag.names)[faults != ''])}.")
        return replace(self, dag=dag, nodes=nodes, source=data, rows=rows, comparable=False)

    def node_inflation(self) -> Floats:
        """By node: the factor by which `sembap` has widened the variance of this group's effect."""
        source, group = self.source, self.nodes.covariates.group
        if group and source.attrs.get("group") == group.name and "inflation" in source.coords:
            return source["inflation"].to_numpy()[self.rows]
        return np.ones(len(self.rows))

    def edge_inflation(self, sources: Ints, targets: Ints) -> Floats:
        """The same for some edges' coefficients."""
        if "edge_inflation" not in self.source.attrs:
            return np.ones(len(sources))
        stored, names = json.loads(self.source.attrs["edge_inflation"]), self.dag.names
        edges = zip(sources.tolist(), targets.tolist(), strict=True)
        return np.array([stored.get(names[target], {}).get(names[source], 1.0) for source, target in edges])


def load_pathway(y: xr.DataArray, graph: Any, options: PathwayOptions, hidden: Any = 0, whole: bool = False) -> Pathway:
    """Read the graph's features, standardise them, and make the graph a DAG.

    `hidden` is that option's default. `whole` asks that the other features be transformed too.
    """
    y, graph = as_matrix(y), as_graph(graph)
    matching = match_ids(graph, feature_table(y), options.id_map)
    graph = matching.renamed(graph)
    row_of = rows_of(y, graph)
    rows = np.array(list(row_of.values()))
    check_memory(len(rows), y.sizes["sample"])
    others = np.ones(y.sizes["feature"], bool)
    others[rows] = False
    read = read_with_covariates(y, rows, others, options, hidden, whole=whole)
    nodes, faults = standardise(read.values, read.covariates, keep_units=_keeps_units(read.y))
    if nodes.absent is not None:
        log.warning(
            f"{nodes.absent.any(axis=1).sum():,} nodes have missing values. Each test and regression uses the "
            "samples that have all of its nodes, and a fit with factors or covariances uses every observed value."
        )
    reasons = dict(zip(row_of, faults.tolist(), strict=True))
    dropped = {node: why for node in graph if (why := reasons.get(node, "not in the matrix"))}
    if len(nodes.values) < 2:
        raise InputError(f"Fewer than two of the graph's nodes can be used. Left out: {tally(dropped.values())}.")
    dag = make_dag(graph, dropped, lambda: nodes.correlation, matching.symbols)
    for kind, edits in (("nodes", dag.edits.nodes), ("edges", dag.edits.edges)):
        if edits:
            log.warning(f"Left out {len(edits):,} of the graph's {kind}: {tally(edit[-1] for edit in edits)}.")
    return Pathway(dag, nodes, read.y, rows[faults == ""], matching, read.whole)


def check_memory(nodes: int, samples: int, squares: int = _SQUARES) -> None:
    """Refuse a job for which the calling process could not hold so many nodes × nodes matrices."""
    need = 8 * nodes * (squares * nodes + _COPIES * samples)
    check_result(f"A graph of {nodes:,} nodes with {samples:,} samples", need, driver_memory())


def tally(reasons: Iterable[str]) -> str:
    """Each reason with its count."""
    return ", ".join(f"{reason} ({count:,})" for reason, count in Counter(reasons).most_common())


def rows_of(y: xr.DataArray, nodes: Collection[str]) -> dict[str, int]:
    """The rows of the nodes that the matrix has."""
    features = list(map(str, y.indexes["feature"].tolist()))
    row_of = {feature: row for row, feature in enumerate(features)}
    found = {node: row_of[node] for node in nodes if node in row_of}
    if not found:
        raise InputError(
            f"The graph and the matrix have no IDs in common. The graph has {listed(nodes) or 'no nodes'}; "
            f"the matrix has {listed(features)}. Give a table with both kinds of ID as id_map (--id-map)."
        )
    if len(row_of) < len(features):
        counts = Counter(features)
        if repeated := [node for node in found if counts[node] > 1]:
            raise InputError(
                f"The matrix has several rows for the graph's {listed(repeated)}. Keep one row for each, or "
                "average them."
            )
    return found


def _keeps_units(y: xr.DataArray) -> bool:
    """Whether the values are in SDs of an earlier input, and are not to be standardised again."""
    return y.attrs.get("adjusted_by") == "joint"
