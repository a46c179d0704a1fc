"""Shipley's d-separation tests: does the data contradict any edge that the graph leaves out?"""

import logging
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_ndtr, ndtr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.context import stage
from ddecon.engine.tasks import run_tasks
from ddecon.errors import InputError, check_choice
from ddecon.kernels.dsep import Lists, family_tests, observed_tests
from ddecon.kernels.multitest import CORRECTIONS, adjust_pvalues
from ddecon.kernels.tails import log_chi2_tail
from ddecon.network.dag import Dag, Graph, IdMap
from ddecon.network.pathway import Nodes, Pathway, load_pathway

log = logging.getLogger(__name__)

Columns = dict[str, Any]

#: Multiplications in a batch: about a fifth of a second.
_BATCH_COST = 2e8
_MOST_BATCHES = 512


def dsep(
    y: xr.DataArray,
    graph: Graph,
    cmax: int | None = None,
    tolerance: float = 0.05,
    *,
    correction: str = "BH",
    group: str | None = None,
    missing: Any = None,
    id_map: IdMap = None,
    transform: str = "auto",
) -> pd.DataFrame:
    """Test every pair of nodes that has no edge for independence, given the parents of both.

    Args:
        y: Features × samples. Only the graph's features are read.
        graph: A `networkx.DiGraph`, or the path of an edge list, SIF, GraphML or KGML file.
        cmax: Skip pairs with more parents than this. At most, and by default, the samples less 4.
        tolerance: The largest partial correlation that still counts as none. 0 gives the classical test.
        correction: `BH`, `BY`, `holm`, `hochberg`, `bonferroni` or `none`.
        group: A two-level covariate. The data is centred within its levels.
        missing: The code, such as -9, of samples that have no group. They are left out.
        id_map: From the graph's IDs to the matrix's: a mapping, or the path of a two-column table.
        transform: As in `fit`. `rank-normal` is the nonparanormal transform.

    Returns:
        A row for each test: `a`, `b`, the `size` of the conditioning set, the partial correlation `r`, `pvalue`
        and `padj`, and `n` where values are missing. A singular test has NaNs. `attrs` holds the counts of
        `tested`, `skipped` and `singular` pairs, the global test (`statistic`, `df`, `pvalue`, `nlog10P`),
        `dropped_nodes` and `dropped_edges`.
    """
    check_tests(cmax, tolerance, correction)
    pathway = load_pathway(y, graph, group=group, missing=missing, id_map=id_map, transform=transform)
    tests = named_tests(pathway.dag, *basis_tests(pathway, cmax, tolerance, correction))
    tests.attrs |= {"dropped_nodes": pathway.dag.edits.nodes, "dropped_edges": pathway.dag.edits.edges}
    return tests


def check_tests(cmax: int | None, tolerance: float, correction: str) -> None:
    """Refuse bad options before any data is read."""
    check_choice("correction", correction, CORRECTIONS)
    if cmax is not None and not cmax >= 0:
        raise InputError(f"cmax is a number of parents, so it cannot be {cmax}.")
    if not 0 <= tolerance < 1:
        raise InputError(f"tolerance is a correlation from 0 up to 1, not {tolerance}.")


def basis_tests(
    pathway: Pathway, cmax: int | None, tolerance: float, correction: str
) -> tuple[Columns, dict[str, Any]]:
    """The columns of the table of tests, with nodes as numbers, and the summary."""
    dag, nodes = pathway.dag, pathway.nodes
    cmax = int(min(nodes.samples - 4, np.inf if cmax is None else cmax))
    s = nodes.correlation
    with stage("test"):
        by_node: list[list[int]] = [[] for _ in dag.names]
        for source, target in zip(dag.sources.tolist(), dag.targets.tolist(), strict=True):
            by_node[target].append(source)
        parents, members = _families(by_node, cmax)
        gaps = None if nodes.absent is None else _gaps(nodes, dag, _lists(by_node))
        jobs = _batches(parents, members, nodes.samples * (gaps is not None))
        batches = run_tasks("test", _batch, jobs, s, parents, members, cmax, nodes.samples, tolerance, gaps)
        columns = {name: np.concatenate([batch.pop(name) for batch in batches]) for name in list(batches[0])}
    with stage("correct"):
        statistic = -2 * float(columns.pop("log_p").sum())
        columns["padj"] = adjust_pvalues(columns["pvalue"], correction)
    pairs = len(s) * (len(s) - 1) // 2 - len(dag.sources)
    skipped, singular = pairs - len(columns["r"]), int(np.isnan(columns["r"]).sum())
    tested = pairs - skipped - singular
    if skipped:
        log.warning(f"Skipped {skipped:,} of {pairs:,} pairs, which have more than {cmax} parents between them.")
    if singular:
        log.warning(f"{singular:,} tests are singular: the parents determine a node, or too few samples remain.")
    log_p = log_chi2_tail(statistic, 2 * tested) if tested else 0.0
    counts = {"pairs": pairs, "tested": tested, "skipped": skipped, "singular": singular, "cmax": cmax}
    overall = {"statistic": statistic, "df": 2 * tested, "pvalue": float(np.exp(log_p))}
    used = {"tolerance": tolerance, "correction": correction, "transform": pathway.transform}
    return columns, counts | used | overall | {"nlog10P": abs(log_p) / float(np.log(10))}


def no_tests() -> Columns:
    """The columns of a table with no rows."""
    whole = {name: np.empty(0, np.int32) for name in ("a", "b", "size")}
    return whole | {name: np.empty(0) for name in ("r", "pvalue", "padj")}


def named_tests(dag: Dag, columns: Columns, summary: dict[str, Any]) -> pd.DataFrame:
    """Put names to the tests."""
    names = pd.Series(dag.names).values  # objects or Arrow strings, whichever this pandas prefers
    table = pd.DataFrame(columns | {end: names.take(columns[end]) for end in "ab"}, copy=False)
    table.attrs = dict(summary)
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


class _Gaps(NamedTuple):
    """What `observed_tests` takes, and the nodes that have missing values or a parent that has."""

    parents: Lists
    filled: Floats
    gram: Floats
    absent: Bools
    fixed: Ints
    touched: Bools


def _gaps(nodes: Nodes, dag: Dag, parents: Lists) -> _Gaps:
    """The intercept and the group become variables that every test is given."""
    assert nodes.absent is not None
    fixed = np.array([np.ones(nodes.values.shape[1]), *([nodes.groups.cases] if nodes.groups else [])])
    filled = np.ascontiguousarray(np.vstack([nodes.values * ~nodes.absent, fixed]).T)
    absent = np.vstack([nodes.absent, np.zeros(fixed.shape, bool)])
    touched = np.asarray(nodes.absent.any(axis=1))
    touched[dag.targets[touched[dag.sources]]] = True
    return _Gaps(parents, filled, filled.T @ filled, absent, len(touched) + np.arange(len(fixed)), touched)


def _batch(
    first: int,
    last: int,
    s: Floats,
    parents: Lists,
    members: Lists,
    cmax: int,
    samples: int,
    tolerance: float,
    gaps: _Gaps | None,
) -> Columns:
    a, b, size, r = family_tests(first, last, s, parents, members, cmax)
    columns: Columns = {"a": a, "b": b, "size": size}
    free: Ints = samples - 3 - size
    if gaps is not None:
        redo, total = gaps.touched[a] | gaps.touched[b], len(gaps.filled)
        columns["n"] = np.full(len(r), total, np.int32)
        r[redo], columns["n"][redo] = observed_tests(a[redo], b[redo], *gaps[:-1])
        free = free - (total - columns["n"])
        r[free < 1] = np.nan
    scale = np.sqrt(np.maximum(free, 1))
    distance, slack = np.arctanh(np.minimum(np.abs(r), 1 - 1e-16)), np.arctanh(tolerance)
    near = scale * (slack - distance)
    pvalue = np.minimum(ndtr(near) + ndtr(scale * (-slack - distance)), 1)
    log_p = np.log(pvalue[pvalue > 0]).sum() + np.sum(log_ndtr(near[pvalue == 0]) + np.log(2) * (not tolerance))
    return columns | {"r": r.clip(-1, 1), "pvalue": pvalue, "log_p": [log_p]}
