"""A graph joined to its data: what `dsep`, `sembap` and `sem` all start from."""

import logging
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blocks import take_rows
from ddecon.engine.context import current, stage
from ddecon.engine.plan import check_result
from ddecon.engine.resources import machine_memory
from ddecon.engine.tasks import active_client
from ddecon.errors import InputError, listed
from ddecon.network.dag import Dag, Graph, IdMap, as_graph, make_dag
from ddecon.network.moments import covariance, impute
from ddecon.prepare.covariates import clean_covariates
from ddecon.prepare.matrix import as_matrix, sample_table
from ddecon.prepare.transform import transformed

log = logging.getLogger(__name__)

_FEWEST_SAMPLES = 5
_LARGEST_LOG = 30
#: The most nodes × nodes and nodes × samples arrays that a run holds at once, the table of tests included.
_SQUARES, _COPIES = 12, 5


@dataclass(frozen=True)
class Groups:
    """Two groups of samples."""

    name: str
    control: Any
    case: Any
    cases: Bools


@dataclass(frozen=True)
class Nodes:
    """The values of a graph's nodes, nodes × samples."""

    values: Floats
    """Standardised, with predictions in place of missing values."""
    absent: Bools | None
    groups: Groups | None

    @property
    def samples(self) -> int:
        """The sample size of a correlation: centring within two groups costs one more than centring does."""
        return int(self.values.shape[1]) - (self.groups is not None)

    @cached_property
    def within(self) -> tuple[Floats, Floats]:
        """The values centred and standardised within groups, and their SDs there as a column."""
        if self.groups is None:
            return self.values, np.ones((len(self.values), 1))
        return _scaled(_centred(self.values, self.groups))

    @cached_property
    def correlation(self) -> Floats:
        """Within groups."""
        with stage("correlate"):
            return covariance(self.within[0])


@dataclass(frozen=True)
class Pathway:
    """A DAG, its nodes' values in the same order, and where they came from."""

    dag: Dag
    nodes: Nodes
    source: xr.DataArray
    """The matrix, for its labels and attributes, less the samples that have no group."""
    rows: Ints
    """Each node's row in it."""

    @property
    def transform(self) -> str:
        """The one that the values have had."""
        return str(self.source.attrs["transform"])


def load_pathway(
    y: xr.DataArray,
    graph: Graph,
    *,
    group: str | None = None,
    case: Any = None,
    missing: Any = None,
    id_map: IdMap = None,
    transform: str = "auto",
) -> Pathway:
    """Read the graph's features, standardise them, and make the graph a DAG."""
    y, graph = as_matrix(y), as_graph(graph, id_map)
    names, rows = _match(y, list(graph))
    groups, grouped = _groups(y, group, case, missing)
    samples = int(grouped.sum())
    if samples < _FEWEST_SAMPLES:
        raise InputError(f"A pathway needs at least {_FEWEST_SAMPLES} samples, and the matrix has {samples}.")
    check_memory(len(rows), samples)
    with stage("read"):
        y, values = _read(y, rows, transform)
        if not grouped.all():
            y, values = y.isel(sample=grouped), values[:, grouped]
        nodes, faults = _standardise(values, groups)
    reasons = dict(zip(names, faults.tolist(), strict=True))
    dropped = {node: why for node in graph if (why := reasons.get(node, "not in the matrix"))}
    if len(nodes.values) < 2:
        raise InputError(f"Fewer than two of the graph's nodes can be used. Left out: {_tally(dropped.values())}.")
    dag = make_dag(graph, dropped, lambda: nodes.correlation)
    for kind, edits in (("nodes", dag.edits.nodes), ("edges", dag.edits.edges)):
        if edits:
            log.warning(f"Left out {len(edits):,} of the graph's {kind}: {_tally(edit[-1] for edit in edits)}.")
    return Pathway(dag, nodes, y, rows[faults == ""])


def check_memory(nodes: int, samples: int, squares: int = _SQUARES) -> None:
    """Refuse a job for which the calling process could not hold so many nodes × nodes matrices."""
    budget = (None if active_client() else current().memory) or machine_memory()
    need = 8 * nodes * (squares * nodes + _COPIES * samples)
    check_result(f"A graph of {nodes:,} nodes with {samples:,} samples", need, budget)


def _read(y: xr.DataArray, rows: Ints, transform: str) -> tuple[xr.DataArray, Floats]:
    """The matrix, marked with its transform, and the transformed rows.

    Other rows are read only for library sizes, or where these leave doubt whether the values are logged.
    """
    values = np.asarray(take_rows(y.data, rows), float)
    if transform == "auto" and _plainly_logged(values[:, :100]):
        transform = "none"
    if transform in ("auto", "none", "logcpm"):
        scaled = transformed(y, transform)
        return scaled, values if scaled.data is y.data else np.asarray(take_rows(scaled.data, rows), float)
    own = transformed(xr.DataArray(values, dims=y.dims, attrs=y.attrs), transform)
    return y.assign_attrs(own.attrs), np.asarray(take_rows(own.data, np.arange(len(rows))), float)


def _plainly_logged(values: Floats) -> bool:
    small = np.mean((values > _LARGEST_LOG).any(axis=1)) < 0.05 or np.mean(values < 0) > 0.25
    return bool(small and np.mean(values > np.floor(values)) > 0.25)


def _tally(reasons: Any) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in Counter(reasons).most_common())


def _match(y: xr.DataArray, wanted: list[str]) -> tuple[list[str], Ints]:
    """The nodes that the matrix has, and their rows."""
    features = list(map(str, y.indexes["feature"].tolist()))
    row_of = {feature: row for row, feature in enumerate(features)}
    names = [node for node in wanted if node in row_of]
    if not names:
        raise InputError(
            f"The graph and the matrix have no IDs in common. The graph has {listed(wanted) or 'no nodes'}; "
            f"the matrix has {listed(features)}. Give a two-column table from the graph's IDs to the "
            "matrix's as id_map (--id-map)."
        )
    if len(row_of) < len(features):
        counts = Counter(features)
        if repeated := [node for node in names if counts[node] > 1]:
            raise InputError(
                f"The matrix has several rows for the graph's {listed(repeated)}. Keep one row for each, or "
                "average them."
            )
    return names, np.array([row_of[node] for node in names])


def _groups(y: xr.DataArray, name: str | None, case: Any, missing: Any) -> tuple[Groups | None, Bools]:
    """The two groups, and which samples are in either."""
    if name is None:
        if case is not None:
            raise InputError("case (--case) names a level of the group, and no group (--group) is given.")
        return None, np.ones(y.sizes["sample"], bool)
    table = sample_table(y)
    if name not in table:
        known = f"The samples have {listed(table, 20)}" if len(table.columns) else "Give a sample table (--samples)"
        raise InputError(f"There is no covariate {name!r} to take the groups from. {known}.")
    column = clean_covariates(table[[name]], missing, {})[name]
    codes, found = pd.factorize(column, sort=True)
    levels = [int(level) if isinstance(level, float) and level.is_integer() else level for level in found.tolist()]
    if len(levels) != 2:
        raise InputError(
            f"The group {name!r} must have two levels, and has {len(levels)}: {listed(levels)}. If one "
            "stands for a missing value, declare it as such (--missing)."
        )
    labels = [str(level).casefold() for level in levels]
    if case is None:
        side = 1
    elif case in levels or str(case).casefold() in labels:
        side = levels.index(case) if case in levels else labels.index(str(case).casefold())
    else:
        raise InputError(f"The group {name!r} has the levels {listed(levels)}, and no {str(case)!r}.")
    if np.bincount(codes).min() < 2:
        raise InputError(f"Each level of the group {name!r} needs at least two samples.")
    return Groups(name, levels[1 - side], levels[side], codes == side), table.index.isin(column.index)


def _standardise(values: Floats, groups: Groups | None) -> tuple[Nodes, Any]:
    """Standardise the rows that can be, and give the reason against each of the others."""
    faults = np.full(len(values), "", object)
    unusable = ~np.isfinite(values)
    if incomplete := unusable.any():
        faults[(~unusable).sum(axis=1) < _FEWEST_SAMPLES] = "too few values"
        for side in (groups.cases, ~groups.cases) if groups else ():
            faults[unusable[:, side].all(axis=1)] = "no values in one group"
        faults[np.isinf(values).any(axis=1)] = "infinite value"
        values = np.where(unusable, 0.0, values)
    observed = ~unusable if incomplete else None
    centred = _centred(values, None, observed)
    total = _squares(centred)
    faults[(faults == "") & (total <= 1e-26 * _squares(values))] = "constant"
    if groups or incomplete:
        within = _centred(centred, groups, observed)
        faults[(faults == "") & (_squares(within) <= 1e-20 * total)] = "constant within groups"
    good = faults == ""
    absent = unusable[good] if incomplete and unusable[good].any() else None
    if absent is None:
        return Nodes(_scaled(centred if good.all() else centred[good])[0], None, groups), faults
    log.warning(
        f"{absent.any(axis=1).sum():,} nodes have missing values. Each test and regression uses the "
        "samples that have all of its nodes; predicted values serve only where the whole matrix is needed."
    )
    residuals, sd = _scaled(within[good])
    means = _means(centred[good], groups, ~absent)
    return Nodes(_scaled(_centred(means + sd * impute(residuals, absent), None))[0], absent, groups), faults


def _means(values: Floats, groups: Groups | None, observed: Bools | None) -> Floats:
    """Each value's row mean, within its group and over what is observed. Absent values must be zeros."""
    members = np.stack([~groups.cases, groups.cases]) if groups else np.ones((1, values.shape[1]), bool)
    weights = members.T.astype(float)
    means = values @ weights / np.maximum(weights.sum(axis=0) if observed is None else observed @ weights, 1)
    return np.asarray(means[:, groups.cases.astype(int)] if groups else means)


def _centred(values: Floats, groups: Groups | None, observed: Bools | None = None) -> Floats:
    centred = np.subtract(values, _means(values, groups, observed), order="C")
    return centred if observed is None else centred * observed


def _scaled(centred: Floats) -> tuple[Floats, Floats]:
    """Divide rows by their SDs, in place, and return both."""
    sd = np.sqrt(_squares(centred) / (centred.shape[1] - 1))[:, None]
    centred *= 1 / sd
    return centred, sd


def _squares(values: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", values, values))
