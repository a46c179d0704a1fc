"""Fits a pathway to data: its edges, how well it fits, and where two groups differ."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.context import stage
from ddecon.engine.tasks import threads_for
from ddecon.errors import InputError, check_choice, listed
from ddecon.kernels.multitest import CORRECTIONS, adjust_pvalues
from ddecon.kernels.tails import two_sided
from ddecon.network.dag import Dag, Edits, Graph, IdMap, as_graph
from ddecon.network.display import as_html
from ddecon.network.equations import Equations, implied_covariance, least_squares, with_covariances
from ddecon.network.indices import fit_indices, perturbation
from ddecon.network.moments import covariance, is_singular, shrunk
from ddecon.network.pathway import Pathway, load_pathway

log = logging.getLogger(__name__)

#: Each sweep of the fit with covariances takes time as the cube of this.
_MOST_COVARYING_NODES = 2000
_MOST_RESIDUALS = 1000


@dataclass(frozen=True)
class Model:
    """A fitted path model. Coefficients are for standardised data."""

    edges: pd.DataFrame
    """`source`, `target`, `beta`, `se`, `t`, `pvalue`, `padj`. With a group, also `beta_control`,
    `beta_case`, and their `difference` with its `difference_se`, `difference_t` and so on."""
    nodes: pd.DataFrame
    """`node`, `parents`, `n`, `r2`, `status`. With a group, also the cases' shift given the node's parents:
    `beta` (in SDs of the node), `se`, `t`, `pvalue`, `padj`."""
    indices: dict[str, float]
    """`srmr`, `deviance`, `df`, `rmsea`. With a group, also `vcountP`, `nlog10P` and its `_up`, `_down`."""
    covariances: pd.DataFrame
    """The fitted bow-free edges: `a`, `b`, and the `covariance` and correlation `r` of their errors."""
    residuals: pd.DataFrame
    """Observed less implied correlations, for at most the 1,000 nodes that fit worst."""
    edits: Edits
    summary: dict[str, Any]
    """Sizes; the `group` with its `case` and `control`; how the fit of any covariances fared."""

    def __repr__(self) -> str:
        shown = self.summary | self.indices
        return f"Model({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def _repr_html_(self) -> str:
        tables = {"edges": self.edges.iloc[:, :7], "nodes": self.nodes, "covariances": self.covariances}
        return as_html("Path model", self.summary | self.indices, tables)


def sem(
    y: xr.DataArray,
    graph: Graph,
    group: str | None = None,
    *,
    case: Any = None,
    bowfree: Graph = None,
    correction: str = "BH",
    missing: Any = None,
    id_map: IdMap = None,
    transform: str = "auto",
) -> Model:
    """Fit a pathway as a linear structural equation model.

    Args:
        group: A two-level covariate. It is made a parent of every node, and edges are compared between levels.
        case: The level whose shift is reported. By default the later in order: 1, or "tumour" against "normal".
        bowfree: Pairs whose errors may covary, as a graph or a path. Use it with unadjusted data.

    The others are as in `dsep`.
    """
    check_choice("correction", correction, CORRECTIONS)
    pathway = load_pathway(y, graph, group=group, case=case, missing=missing, id_map=id_map, transform=transform)
    if (groups := pathway.nodes.groups) and case is None and isinstance(groups.case, str):
        log.warning(f"Differences are {groups.case!r} less {groups.control!r}; case (--case) turns them round.")
    spouses = None if bowfree is None else _spouses(pathway.dag, as_graph(bowfree, directed=False), id_map)
    with stage("fit"), threads_for(len(pathway.rows)):
        return _fit(pathway, spouses, correction)


def _fit(pathway: Pathway, spouses: Bools | None, correction: str) -> Model:
    dag, groups, p = pathway.dag, pathway.nodes.groups, len(pathway.dag.names)
    values, absent, parents, latent = pathway.nodes.values, pathway.nodes.absent, dag.parents(), dag.latent
    if groups:
        values = np.vstack([values, (groups.cases - groups.cases.mean()) / groups.cases.std(ddof=1)])
        absent = None if absent is None else np.pad(absent, ((0, 1), (0, 0)))
        parents, latent = np.pad(parents, (0, 1)), np.append(latent, False)
        parents[:p, p] = ~dag.latent
    s = covariance(values) if groups else pathway.nodes.correlation
    roots = ~parents.any(axis=1)
    free = np.outer(roots, roots) & ~np.eye(len(s), dtype=bool)
    if spouses is None:
        fit = least_squares(values, absent, parents, s)
    else:
        free[:p, :p] |= spouses
        fit = with_covariances(values, absent, parents, free)
    targets, sources = np.nonzero(parents)
    b = csr_array((fit.beta, (targets, sources)), shape=s.shape)
    residuals = values - b @ values
    left = residuals.var(axis=1, ddof=1)
    errors = s * free + np.diag(left) if fit.errors is None else fit.errors
    seen = np.ix_(~latent, ~latent) if latent.any() else np.s_[:, :]
    moments = int(np.sum(~latent)) * (int(np.sum(~latent)) - 1) // 2
    df = moments - int(parents[seen].sum()) - int(free[seen].sum()) // 2
    redundant = spouses is None and not latent.any() and len(s) < values.shape[1] and is_singular(s, values.shape[1])
    implied = _shrunk_model(values, parents, s, free) if redundant else implied_covariance(b, errors)
    indices = fit_indices(s[seen], implied[seen], values.shape[1], df)
    if np.isnan(indices["deviance"]):
        log.warning("The correlation matrix is singular, so the deviance and RMSEA do not exist. SRMR does.")

    names, drawn = np.array(dag.names, object), sources < p
    edges = pd.DataFrame({"source": names[sources[drawn]], "target": names[targets[drawn]]})
    edges = edges.assign(**_tested(fit.estimable[drawn], fit.se[drawn], fit.df[targets[drawn]], correction))
    nodes = _node_table(dag, fit, targets, 1 - left[:p])
    summary: dict[str, Any] = {"nodes": len(nodes), "edges": len(edges), "samples": values.shape[1]}
    summary |= {"correction": correction, "transform": pathway.transform}
    if groups:
        rows, unit = targets[~drawn], groups.cases.std(ddof=1)
        se = fit.se[~drawn] * np.sqrt(_inflation(pathway)[rows]) / unit
        nodes = nodes.assign(**_tested(fit.estimable[~drawn] / unit, se, fit.df[rows], correction))
        t = nodes["t"].to_numpy()
        indices["vcountP"] = int(np.sum(nodes["pvalue"] < 0.05))
        indices |= perturbation(t[known := ~np.isnan(t)], fit.df[rows[known]], residuals[rows[known]])
        estimator = least_squares if spouses is None else partial(with_covariances, spouses=free[:p, :p])
        edges = edges.assign(**_differences(pathway, estimator, parents[:p, :p], correction))
        summary |= {"group": groups.name, "case": groups.case, "control": groups.control}
    covariances, gaps = _covariances(names, errors, spouses), _gaps(dag, (s - implied)[:p, :p])
    return Model(edges, nodes, indices, covariances, gaps, dag.edits, summary | fit.details)


def _shrunk_model(values: Floats, parents: Bools, s: Floats, free: Bools) -> Floats:
    """The implied matrix that SEMgraph scores where nodes are redundant, as after `pcss`: that of a shrunk S."""
    pulled, _ = shrunk(s, values, ~np.eye(len(s), dtype=bool))
    b = csr_array((least_squares(values, None, parents, pulled).beta, np.nonzero(parents)), shape=s.shape)
    return implied_covariance(b, s * free + np.diag(1 - (b * pulled).sum(axis=1)))


def _gaps(dag: Dag, gaps: Floats) -> pd.DataFrame:
    worst = np.argsort(np.where(dag.latent, np.inf, -np.einsum("ij,ij->i", gaps, gaps)))
    kept = np.sort(worst[: min(_MOST_RESIDUALS, np.sum(~dag.latent))])
    names = [dag.names[node] for node in kept]
    return pd.DataFrame(gaps[np.ix_(kept, kept)].astype(np.float32), names, names)


def _tested(beta: Floats, se: Floats, df: Floats, correction: str) -> dict[str, Floats]:
    pvalue = two_sided(beta / se, df)
    tests = {"se": se, "t": beta / se, "pvalue": pvalue, "padj": adjust_pvalues(pvalue, correction)}
    return {"beta": beta, **tests}


def _node_table(dag: Dag, fit: Equations, targets: Ints, r2: Floats) -> pd.DataFrame:
    p = len(dag.names)
    status = np.full(len(fit.n), "ok", object)
    status[targets[np.isnan(fit.estimable)]] = "collinear parents"
    status[np.isnan(fit.df)] = "no residual"
    if faulty := [name for name, state in zip(dag.names, status, strict=False) if state != "ok"]:
        log.warning(f"Some effects on {len(faulty):,} nodes cannot be estimated (see status): {listed(faulty)}.")
    columns = {"node": dag.names, "parents": np.bincount(dag.targets, minlength=p), "n": fit.n[:p]}
    return pd.DataFrame(columns | {"r2": r2.round(14), "status": status[:p]})[~dag.latent].reset_index(drop=True)


def _inflation(pathway: Pathway) -> Floats:
    """How far `sembap` has widened the chance differences between these groups."""
    source, groups = pathway.source, pathway.nodes.groups
    if groups and source.attrs.get("group") == groups.name and "inflation" in source.coords:
        return source["inflation"].to_numpy()[pathway.rows]
    return np.ones(len(pathway.rows))


def _differences(
    pathway: Pathway, estimator: Callable[..., Equations], parents: Bools, correction: str
) -> dict[str, Floats]:
    """Fit each group alone, on the common scale, and compare each edge by Welch's test."""
    nodes = pathway.nodes
    assert nodes.groups
    control, case = (
        estimator(nodes.values[:, side], None if nodes.absent is None else nodes.absent[:, side], parents)
        for side in (~nodes.groups.cases, nodes.groups.cases)
    )
    targets, variance = np.nonzero(parents)[0], control.se**2 + case.se**2
    if control.details.get("shrinkage") or case.details.get("shrinkage"):
        log.warning("A group is too small to fit the covariances alone, so edge differences are not tested.")
        variance = variance * np.nan
    df = variance**2 / (control.se**4 / control.df[targets] + case.se**4 / case.df[targets])
    tests = _tested(case.estimable - control.estimable, np.sqrt(variance), df, correction)
    columns = {"beta_control": control.estimable, "beta_case": case.estimable, "difference": tests.pop("beta")}
    return columns | {f"difference_{name}": column for name, column in tests.items()}


def _spouses(dag: Dag, bowfree: Any, id_map: IdMap) -> Bools | None:
    """The bow-free edges between the DAG's nodes, or `None` if there are none."""
    place = {name: i for i, name in enumerate(dag.names)}
    if id_map is not None and not all(node in place for node in bowfree):
        bowfree = as_graph(bowfree, id_map, directed=False)
    pairs = [(place[a], place[b]) for a, b in bowfree.edges() if a in place and b in place and a != b]
    if lost := bowfree.number_of_edges() - len(pairs):
        if not pairs:
            raise InputError(f"No bow-free edge joins two nodes of the pathway. They join {listed(bowfree)}.")
        log.warning(f"Left out {lost:,} bow-free edges that do not join two nodes of the pathway.")
    if not pairs:
        return None
    if len(place) > _MOST_COVARYING_NODES:
        raise InputError(f"Covariances are fitted for at most {_MOST_COVARYING_NODES:,} nodes, not {len(place):,}.")
    spouses = np.zeros((len(place),) * 2, bool)
    spouses[tuple(np.array(pairs).T)] = True
    spouses |= spouses.T
    if len(bows := np.flatnonzero(spouses[dag.sources, dag.targets])):
        both = [f"{dag.names[dag.sources[i]]} → {dag.names[dag.targets[i]]}" for i in bows]
        raise InputError(
            f"An edge and a covariance of one pair cannot be told apart. Both are given for {listed(both)}."
        )
    return spouses


def _covariances(names: Any, errors: Floats, spouses: Bools | None) -> pd.DataFrame:
    a, b = np.empty((2, 0), int) if spouses is None else np.nonzero(np.triu(spouses))
    r = errors[a, b] / np.sqrt(errors[a, a] * errors[b, b])
    return pd.DataFrame({"a": names[a], "b": names[b], "covariance": errors[a, b], "r": r})
