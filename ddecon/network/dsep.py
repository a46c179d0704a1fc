"""Shipley's d-separation tests: does the data contradict any edge that the graph leaves out?

For nodes a and b with no edge, r is their partial correlation given C = pa(a) ∪ pa(b) and the covariates. With
s = √(n − 3 − |C|) and μ = s·atanh(tolerance), p = Φ(μ − s|atanh r|) + Φ(−μ − s|atanh r|). The global statistic is
−2 Σ log p, on twice as many degrees of freedom as there are tests (Shipley 2000; Grassi and Tarantino 2024).
"""

import logging
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import orth
from scipy.special import log_ndtr, ndtr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.context import stage
from ddecon.engine.tasks import run_tasks
from ddecon.kernels.dsep import Lists, family_tests, hub_tests, observed_tests
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.kernels.tails import log_chi2_tail
from ddecon.network.dag import Dag
from ddecon.network.nodes import Nodes
from ddecon.network.pathway import Pathway, load_pathway
from ddecon.options.pathway import DsepOptions, SembapOptions
from ddecon.prepare.matrix import Analysis

log = logging.getLogger(__name__)

Columns = dict[str, Any]

#: Multiplications in a batch: about a fifth of a second.
_BATCH_COST = 2e8
_MOST_BATCHES = 512
#: With missing values, a node with this many parents and covariates has them projected out once for all its tests.
_HUB_SIZE = 40


class Tests(NamedTuple):
    """A table of tests, with nodes as numbers, and its summary."""

    columns: Columns
    summary: dict[str, Any]


@Analysis(DsepOptions)
def dsep(y: xr.DataArray, options: DsepOptions) -> pd.DataFrame:
    """Test every pair of nodes that has no edge for independence, given the parents of both.

    The tests are also given the group, the known covariates and any hidden factors.

    Returns
    -------
    DataFrame
        A row for each test: `a`, `b`, the `size` of the conditioning set, the partial correlation `r`, `pvalue`
        and `padj`, and `n` where values are missing. A singular test has NaNs. `attrs` holds the counts of
        `tested`, `skipped` and `singular` pairs, the global test (`statistic`, `df`, `pvalue`, `nlog10P`),
        `dropped_nodes` and `dropped_edges`.

    Examples
    --------
    One hidden variable acts on all five genes of a chain, so every missing edge is contradicted.

    >>> import ddecon, networkx as nx
    >>> chain = nx.path_graph("abcde", nx.DiGraph)
    >>> y = ddecon.simulate_pathway(chain, 2000, "1LV_all").data
    >>> tests = ddecon.dsep(y, chain, group="group")
    >>> len(tests), tests.attrs["pvalue"] < 1e-6
    (6, True)
    """
    pathway = load_pathway(y, options.graph, options)
    tests = named_tests(pathway.dag, basis_tests(pathway, options))
    tests.attrs |= {"dropped_nodes": pathway.dag.edits.nodes, "dropped_edges": pathway.dag.edits.edges}
    return tests


def basis_tests(pathway: Pathway, options: DsepOptions | SembapOptions) -> Tests:
    """Test Shipley's basis set."""
    dag, nodes = pathway.dag, pathway.nodes
    cmax, s = most_parents(nodes, options), nodes.correlation
    with stage("test"):
        by_node: list[list[int]] = [[] for _ in dag.names]
        for source, target in zip(dag.sources.tolist(), dag.targets.tolist(), strict=True):
            by_node[target].append(source)
        parents, members = _families(by_node, cmax)
        incomplete = None if nodes.absent is None else _incomplete(nodes, dag, _lists(by_node))
        jobs = _batches(parents, members, nodes.samples * (incomplete is not None))
        shared = (s, parents, members, cmax, nodes.samples, options.tolerance, incomplete)
        batches = run_tasks("test", _batch, jobs, *shared)
        columns = {name: np.concatenate([batch.pop(name) for batch in batches]) for name in list(batches[0])}
    return corrected(pathway, options, columns)


def most_parents(nodes: Nodes, options: DsepOptions | SembapOptions) -> int:
    """`cmax`, within what the samples allow."""
    return int(min(nodes.samples - 4, np.inf if options.cmax is None else options.cmax))


def correlation_tests(r: Floats, free: Ints | int, tolerance: float) -> Columns:
    """The columns `r` and `pvalue`, and as `log_p` the sum of the logs. `free` is s² in the formula above."""
    scale = np.sqrt(np.maximum(free, 1))
    distance, slack = np.arctanh(np.minimum(np.abs(r), 1 - 1e-16)), np.arctanh(tolerance)
    near = scale * (slack - distance)
    pvalue = np.minimum(ndtr(near) + ndtr(scale * (-slack - distance)), 1)
    underflowed = log_ndtr(near[pvalue == 0]) + np.log(2) * (tolerance == 0)
    return {
        "r": r.clip(-1, 1),
        "pvalue": pvalue,
        "log_p": np.array([np.log(pvalue[pvalue > 0]).sum(), underflowed.sum()]),
    }


def corrected(pathway: Pathway, options: DsepOptions | SembapOptions, columns: Columns) -> Tests:
    """Add the adjusted p-values, the counts and the global test."""
    with stage("correct"):
        statistic = -2 * float(columns.pop("log_p").sum())
        columns["padj"] = adjust_pvalues(columns["pvalue"], options.correction)
    nodes, cmax = len(pathway.dag.names), most_parents(pathway.nodes, options)
    pairs = nodes * (nodes - 1) // 2 - len(pathway.dag.sources)
    skipped, singular = pairs - len(columns["r"]), int(np.isnan(columns["r"]).sum())
    tested = pairs - skipped - singular
    if skipped:
        log.warning(f"Skipped {skipped:,} of {pairs:,} pairs, which have more than {cmax} parents between them.")
    if singular:
        log.warning(f"{singular:,} tests are singular: the parents determine a node, or too few samples remain.")
    log_p = log_chi2_tail(statistic, 2 * tested) if tested else 0.0
    counts = {"pairs": pairs, "tested": tested, "skipped": skipped, "singular": singular, "cmax": cmax}
    overall = {"statistic": statistic, "df": 2 * tested, "pvalue": float(np.exp(log_p))}
    used = {"alpha": options.alpha, "tolerance": options.tolerance, "correction": options.correction}
    context = {"transform": pathway.transform} | pathway.nodes.covariates.summary()
    return Tests(columns, counts | used | context | overall | {"nlog10P": abs(log_p) / float(np.log(10))})


def no_tests() -> Tests:
    """A table with no rows."""
    whole = {name: np.empty(0, np.int32) for name in ("a", "b", "size")}
    return Tests(whole | {name: np.empty(0) for name in ("r", "pvalue", "padj")}, {})


def named_tests(dag: Dag, tests: Tests) -> pd.DataFrame:
    """Put names to the tests."""
    names = pd.Series(dag.names).values  # objects or Arrow strings, whichever this pandas prefers
    table = pd.DataFrame(tests.columns | {end: names.take(tests.columns[end]) for end in "ab"}, copy=False)
    table.attrs = dict(tests.summary)
    return table


def _families(by_node: list[list[int]], cmax: int) -> tuple[Lists, Lists]:
    """The distinct sets of at most `cmax` parents, smallest first, and the nodes that have each."""
    families: dict[tuple[int, ...], list[int]] = {}
    for node, parents in enumerate(by_node):
        if len(parents) <= cmax:
            families.setdefault(tuple(parents), []).append(node)
    ordered = sorted(families, key=len)
    return _lists(ordered), _lists([families[parents] for parents in ordered])


def _lists(lists: list[Any]) -> Lists:
    return Lists(np.cumsum([0, *map(len, lists)]), np.array([item for row in lists for item in row], np.int64))


def _batches(parents: Lists, members: Lists, rereads: int) -> list[tuple[int, int]]:
    """Runs of families of about equal cost. With missing values, a test also looks at `rereads` samples."""
    given, size = np.diff(parents.starts).astype(float), np.diff(members.starts)
    entries = np.cumsum(given * (given / 2 + size)) + size * np.cumsum(given + size)
    cost = np.cumsum((given + 30) * (entries + rereads * size * np.cumsum(size)))
    count = int(min(cost[-1] // _BATCH_COST + 1, _MOST_BATCHES))
    cuts = np.searchsorted(cost, cost[-1] * np.arange(1, count) / count)
    return list(pairwise(sorted({0, *cuts.tolist(), len(cost)})))


class _Incomplete(NamedTuple):
    """Data with missing values. The variables are the nodes, then the columns of the covariates' basis."""

    parents: Lists
    filled: Floats
    """Samples × variables, with zeros for missing values."""
    gram: Floats
    absent: Bools
    """Nodes × samples."""
    lacking: Lists
    """The samples that each variable lacks."""
    fixed: Ints
    """The covariates, which every test is given."""
    affected: Bools
    """The nodes that have missing values, or a parent that has."""


def _incomplete(nodes: Nodes, dag: Dag, parents: Lists) -> _Incomplete:
    assert nodes.absent is not None
    fixed = nodes.covariates.basis.T * np.sqrt(nodes.values.shape[1])
    filled = np.ascontiguousarray(np.vstack([nodes.values * ~nodes.absent, fixed]).T)
    lacking = _lists([*map(np.flatnonzero, nodes.absent), *[[]] * len(fixed)])
    affected = np.asarray(nodes.absent.any(axis=1))
    affected[dag.targets[affected[dag.sources]]] = True
    covariates = len(affected) + np.arange(len(fixed))
    return _Incomplete(parents, filled, filled.T @ filled, nodes.absent, lacking, covariates, affected)


def _batch(
    first: int,
    last: int,
    s: Floats,
    parents: Lists,
    members: Lists,
    cmax: int,
    samples: int,
    tolerance: float,
    incomplete: _Incomplete | None,
) -> Columns:
    a, b, size, r = family_tests(first, last, s, parents, members, cmax)
    columns: Columns = {"a": a, "b": b, "size": size}
    free: Ints = samples - 3 - size
    if incomplete is not None:
        redo, total = incomplete.affected[a] | incomplete.affected[b], len(incomplete.filled)
        columns["n"] = np.full(len(r), total, np.int32)
        r[redo], columns["n"][redo] = _on_observed(a[redo], b[redo], incomplete)
        free = free - (total - columns["n"])
        r[free < 1] = np.nan
    return columns | correlation_tests(r, free, tolerance)


def _on_observed(a: Ints, b: Ints, data: _Incomplete) -> tuple[Floats, Ints]:
    """Partial correlations and sample counts, each pair on the samples that have all of its variables."""
    r, counts, left = np.empty(len(a)), np.empty(len(a), np.int32), np.ones(len(a), bool)
    starts, nodes = data.parents.starts, len(data.affected)
    sizes = np.diff(starts)
    larger, smaller = np.where(sizes[a] >= sizes[b], (a, b), (b, a))
    # Beyond the hub's own, a test loses about this many samples. Each costs as much as a further parent.
    lost = len(data.lacking.items) / nodes * (1 + np.median(sizes))
    for hub in np.unique(larger[sizes[larger] + len(data.fixed) >= max(_HUB_SIZE, lost)]):
        own, parents = np.flatnonzero(larger == hub), data.parents.items[starts[hub] : starts[hub + 1]]
        seen = ~data.absent[[hub, *parents]].any(axis=0)
        values = data.filled[seen]
        basis = np.ascontiguousarray(orth(values[:, [*data.fixed, *parents]], 1e-6)) if seen.any() else values[:, :0]
        residuals = np.ascontiguousarray(values[:, :nodes].T - values[:, :nodes].T @ basis @ basis.T)
        absent = np.ascontiguousarray(data.absent[:, seen])
        r[own], counts[own] = hub_tests(int(hub), smaller[own], data.parents, residuals, basis, absent)
        left[own] = False
    r[left], counts[left] = observed_tests(
        a[left], b[left], data.parents, data.filled, data.gram, data.lacking, data.fixed
    )
    return r, counts
