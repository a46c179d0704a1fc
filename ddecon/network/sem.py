"""Fits a pathway to data: its edges, how well it fits, and where groups differ."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array
from scipy.special import fdtrc

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.context import stage
from ddecon.engine.tasks import threads_for
from ddecon.errors import InputError, listed
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.kernels.tails import two_sided
from ddecon.network import effects
from ddecon.network.covariances import with_covariances, with_covariances_by_level
from ddecon.network.covariates import Group
from ddecon.network.dag import Dag, Edits, as_graph
from ddecon.network.display import as_html, as_text
from ddecon.network.equations import (
    ByLevel,
    Equations,
    System,
    implied_covariance,
    least_squares,
    least_squares_by_level,
)
from ddecon.network.indices import any_shift, chi_squares, fit_indices, perturbation
from ddecon.network.moments import covariance, is_singular, shrunk
from ddecon.network.pathway import Pathway, load_pathway
from ddecon.options.pathway import SemOptions
from ddecon.prepare.matrix import Analysis

log = logging.getLogger(__name__)

#: Each sweep of the fit with covariances takes time as the cube of this.
_MOST_COVARYING_NODES = 2000
_MOST_RESIDUALS = 1000


@dataclass(frozen=True)
class Model:
    """A fitted path model. Coefficients are in SDs of the input's nodes."""

    edges: pd.DataFrame
    """`source`, `target`, `beta`, `se`, `t`, `pvalue`, `padj`. With two groups, also `beta_control`,
    `beta_case`, and their `difference` with its `difference_se`, `difference_t` and so on."""
    nodes: pd.DataFrame
    """`node`, `parents`, `n`, `r2`, `status`. With a group, also its effect given the node's parents: `beta`, `se`,
    `t`, `pvalue`, `padj`. With more than two levels, the p-values are those of `F`, the test of them all."""
    indices: dict[str, float]
    """`srmr`, `deviance`, `df`, `rmsea`. With a group, also `vcountP`, `nlog10P` and its `_up`, `_down`."""
    covariances: pd.DataFrame
    """The fitted bow-free edges: `a`, `b`, and the `covariance` and correlation `r` of their errors."""
    residuals: pd.DataFrame
    """Observed less implied correlations, for at most the 1,000 nodes that fit worst."""
    edits: Edits
    summary: dict[str, Any]
    """Sizes; the covariates; the `group` with its `contrast`; how the fit of any covariances fared."""
    effects: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=effects.COLUMNS))
    """The total effects between the nodes named in `between`, in all samples and in each level of the group."""

    def __repr__(self) -> str:
        return as_text("Model", self.summary | self.indices)

    def _repr_html_(self) -> str:
        tables = {"edges": self.edges.iloc[:, :7], "nodes": self.nodes, "covariances": self.covariances}
        return as_html("Path model", self.summary | self.indices, tables | {"effects": self.effects})


@Analysis(SemOptions)
def sem(y: xr.DataArray, options: SemOptions) -> Model:
    """Fit a pathway as a linear structural equation model.

    The group, the known covariates and any hidden factors are parents of every node. Data from `sembap` brings its
    own covariates and factors along, and the standard errors allow for its adjustment.

    Returns
    -------
    Model
        With the tables `edges`, `nodes`, `effects`, `covariances` and `residuals`, and the fit's `indices`.

    Examples
    --------
    >>> import ddecon, networkx as nx
    >>> truth = ddecon.simulate_pathway(nx.path_graph("abc", nx.DiGraph), 2000, "DAG")
    >>> model = ddecon.sem(truth.data, truth.dag, "group", between=["a", "c"])
    >>> true = [beta for _, _, beta in truth.dag.edges(data="beta")]
    >>> bool((abs(model.edges["beta"] - true) < 0.05).all())
    True
    >>> model.effects["group"].tolist()
    ['all', '0', '1']
    """
    pathway = load_pathway(y, options.graph, options)
    note_contrast(pathway.nodes.covariates.group, options.case)
    return fit_model(pathway, options.correction, bowfree_marks(pathway, options.bowfree), options.between)


def note_contrast(group: Group | None, case: Any) -> None:
    """Say which way differences go, where only the alphabet has decided it."""
    if group and group.levels and case is None and isinstance(group.levels[1], str):
        log.warning(f"Differences are {group.summary()['contrast']}; case (--case) turns them round.")


def fit_model(pathway: Pathway, correction: str, spouses: Bools | None = None, between: Any = None) -> Model:
    """Fit a loaded pathway. `spouses` marks the pairs whose errors may covary."""
    chosen = effects.chosen_nodes(pathway, between) if between else None
    with stage("fit"), threads_for(len(pathway.rows)):
        return _fit(pathway, spouses, correction, chosen)


def _fit(pathway: Pathway, spouses: Bools | None, correction: str, chosen: list[int] | None) -> Model:
    dag, nodes, covariates = pathway.dag, pathway.nodes, pathway.nodes.covariates
    group, p = covariates.group, len(dag.names)
    system = System.of(dag, nodes.values, nodes.absent, covariates)
    targets, sources = system.edges
    s = covariance(system.values) if group else nodes.correlation
    # Variables with no parents keep their observed covariances.
    roots = ~system.parents.any(axis=1)
    free = np.outer(roots, roots) & ~np.eye(len(s), dtype=bool)
    if spouses is None:
        standard = least_squares(system, s)
    else:
        free[:p, :p] |= spouses
        standard = with_covariances(system, free)
    b = csr_array((standard.beta, (targets, sources)), shape=s.shape)
    errors = system.values - b @ system.values
    error_variances = errors.var(axis=1, ddof=1)
    psi = s * free + np.diag(error_variances) if standard.errors is None else standard.errors
    indices, implied = _fit_indices(system, s, b, psi, free, dag.latent, regressions=spouses is None)

    drawn = sources < p
    sd = system.sd * np.pad(nodes.scale, (0, len(s) - p), constant_values=1)
    units, inflation = sd[targets] / sd[sources], pathway.node_inflation()[targets]
    inflation[drawn] = pathway.edge_inflation(sources[drawn], targets[drawn])
    fit = standard.rescaled(units, inflation)
    names = np.array(dag.names, object)
    edges = pd.DataFrame({"source": names[sources[drawn]], "target": names[targets[drawn]]})
    edges = edges.assign(**_tested(fit.estimable[drawn], fit.variance[drawn], fit.df[targets[drawn]], correction))
    table = _node_table(dag, fit, targets, 1 - error_variances[:p])
    fits = {"all": (system.edges, fit)}
    if group:
        measured = np.flatnonzero(~dag.latent)
        shifts = np.flatnonzero(~drawn).reshape(len(measured), -1)
        table = table.assign(**_group_tests(group, fit, shifts, fit.df[measured], correction))
        indices |= _combined_tests(table, len(group.columns), fit.df[measured], errors[measured])
    if group and (len(group.levels) == 2 or (group.levels and chosen)):
        own = system.first(p)
        if spouses is None:
            by_level = least_squares_by_level(_as_measured(own, nodes.values), covariates)
        else:
            by_level = with_covariances_by_level(own, covariates, free[:p, :p])
        if len(group.levels) == 2:
            edges = edges.assign(**_differences(by_level, units[drawn], targets[drawn], correction))
            if "adjusted_by" in pathway.source.attrs and len(edges) and edges["difference"].isna().all():
                log.warning(
                    "Edges cannot be compared between the groups once the covariates are removed, as with pairs. "
                    "sem on the unadjusted matrix, with the same adjust, compares them."
                )
        for level, within in zip(group.levels, by_level.levels, strict=True):
            fits[str(level)] = own.edges, within.rescaled(units[drawn], inflation[drawn])

    summary = pathway.summary() | {"correction": correction} | fit.details
    residuals = _worst_residuals(dag, (s - implied)[:p, :p])
    model = Model(
        _with_symbols(edges, dag, source="source_symbol", target="target_symbol"),
        _with_symbols(table, dag, node="symbol"),
        indices,
        _covariances(names, psi[:p, :p], sd[:p], spouses),
        residuals,
        dag.edits,
        summary,
    )
    if chosen:
        total = effects.total_effects(dag.names, chosen, fits)
        return replace(model, effects=_with_symbols(total, dag, source="source_symbol", target="target_symbol"))
    return model


def _as_measured(system: System, values: Floats) -> System:
    """With the covariates' effects left in: an edge acts on its source as it was measured."""
    return replace(system, values=values / system.sd[:, None])


def _fit_indices(
    system: System, s: Floats, b: csr_array, psi: Floats, free: Bools, latent: Bools, *, regressions: bool
) -> tuple[dict[str, float], Floats]:
    """The indices over the measured variables, and the implied matrix."""
    samples = system.values.shape[1] - system.nuisance.shape[1] + 1
    measured = ~np.pad(latent, (0, len(s) - len(latent)))
    among = np.ix_(measured, measured) if latent.any() else np.s_[:, :]
    pairs = int(measured.sum()) * (int(measured.sum()) - 1) // 2
    df = pairs - int(system.parents[among].sum()) - int(free[among].sum()) // 2
    if regressions and not latent.any() and len(s) < samples and is_singular(s, samples):
        implied = _shrunk_model(system, s, free)
    else:
        implied = implied_covariance(b, psi)
    indices = fit_indices(s[among], implied[among], samples, df)
    if np.isnan(indices["deviance"]):
        log.warning("The correlation matrix is singular, so the deviance and RMSEA do not exist. SRMR does.")
    return indices, implied


def _shrunk_model(system: System, s: Floats, free: Bools) -> Floats:
    """The implied matrix that SEMgraph scores where nodes are redundant, as after `pcss`: that of a shrunk S."""
    pulled, _ = shrunk(s, system.values, ~np.eye(len(s), dtype=bool))
    b = csr_array((least_squares(replace(system, absent=None), pulled).beta, tuple(system.edges)), shape=s.shape)
    return implied_covariance(b, s * free + np.diag(1 - (b * pulled).sum(axis=1)))


def _worst_residuals(dag: Dag, residuals: Floats) -> pd.DataFrame:
    worst = np.argsort(np.where(dag.latent, np.inf, -np.einsum("ij,ij->i", residuals, residuals)))
    kept = np.sort(worst[: min(_MOST_RESIDUALS, np.sum(~dag.latent))])
    names = [dag.names[node] for node in kept]
    return pd.DataFrame(residuals[np.ix_(kept, kept)].astype(np.float32), names, names)


def _tested(beta: Floats, variance: Floats, df: Floats, correction: str) -> dict[str, Floats]:
    se = np.sqrt(variance)
    pvalue = two_sided(beta / se, df)
    return {"beta": beta, "se": se, "t": beta / se, "pvalue": pvalue, "padj": adjust_pvalues(pvalue, correction)}


def _group_tests(group: Group, fit: Equations, shifts: Ints, df: Floats, correction: str) -> dict[str, Floats]:
    """The group's effect on each node. `shifts` is nodes × the edges from its columns. For several, F = γᵀV⁻¹γ / d."""
    columns = _tested(fit.estimable[shifts[:, 0]], fit.variance[shifts[:, 0]], df, correction)
    if shifts.shape[1] == 1:
        return columns
    known = ~np.isnan(fit.variance[shifts]).any(axis=1)
    edges, f = shifts[known], np.full(len(shifts), np.nan)
    if known.any():
        rows, others = np.broadcast_arrays(edges[:, :, None], edges[:, None, :])
        variances = np.asarray(fit.covariance[rows.ravel(), others.ravel()]).reshape(rows.shape)
        gamma = fit.beta[edges]
        f[known] = np.einsum("nd,nd->n", gamma, np.linalg.solve(variances, gamma[:, :, None])[:, :, 0]) / edges.shape[1]
    pvalue = fdtrc(shifts.shape[1], df, f)
    columns |= {"pvalue": pvalue, "padj": adjust_pvalues(pvalue, correction), "F": f}
    for level, own in zip(group.levels[1:], shifts.T, strict=True):
        columns |= {f"beta[{level}]": fit.estimable[own], f"se[{level}]": np.sqrt(fit.variance[own])}
    return columns


def _combined_tests(table: pd.DataFrame, columns: int, df: Floats, errors: Floats) -> dict[str, float]:
    """How many nodes differ, and one test of them all."""
    known = table["pvalue"].notna().to_numpy()
    combined: dict[str, float] = {"vcountP": int(np.sum(table["pvalue"] < 0.05))}
    if columns == 1:
        return combined | perturbation(table["t"].to_numpy()[known], df[known], errors[known])
    if not known.any():
        return combined | {"nlog10P": np.nan}
    statistic = chi_squares(table["F"].to_numpy()[known], columns, df[known]).sum()
    log_p = any_shift(statistic, columns, np.atleast_2d(np.corrcoef(errors[known])), df[known].max())
    return combined | {"nlog10P": abs(log_p) / float(np.log(10))}


def _node_table(dag: Dag, fit: Equations, targets: Ints, r2: Floats) -> pd.DataFrame:
    p = len(dag.names)
    status = np.full(len(fit.n), "ok", object)
    status[targets[np.isnan(fit.estimable)]] = "collinear parents"
    status[np.isnan(fit.df)] = "no residual"
    if faulty := [name for name, state in zip(dag.names, status, strict=False) if state != "ok"]:
        log.warning(f"Some effects on {len(faulty):,} nodes cannot be estimated (see status): {listed(faulty)}.")
    columns = {"node": dag.names, "parents": np.bincount(dag.targets, minlength=p), "n": fit.n[:p]}
    return pd.DataFrame(columns | {"r2": r2.round(14), "status": status[:p]})[~dag.latent].reset_index(drop=True)


def _differences(by_level: ByLevel, units: Floats, targets: Ints, correction: str) -> dict[str, Floats]:
    """Compare each edge between two levels by Welch's test."""
    control, case = by_level.levels
    variance = control.variance + case.variance
    df = variance**2 / (control.variance**2 / control.df[targets] + case.variance**2 / case.df[targets])
    if by_level.between is not None:
        variance = variance - 2 * by_level.between.diagonal()
    first, second = control.estimable * units, case.estimable * units
    tests = _tested(second - first, variance * units**2, df, correction)
    columns = {"beta_control": first, "beta_case": second, "difference": tests.pop("beta")}
    return columns | {f"difference_{name}": column for name, column in tests.items()}


def _with_symbols(table: pd.DataFrame, dag: Dag, **columns: str) -> pd.DataFrame:
    """Add the symbols of some columns of IDs, if any node has one."""
    if not dag.symbols:
        return table
    return table.assign(**{new: table[ids].map(dag.symbols) for ids, new in columns.items()})


def bowfree_marks(pathway: Pathway, given: Any) -> Bools | None:
    """The option `bowfree` as a symmetric matrix over the DAG's nodes, or `None` if it has no pairs."""
    if given is None:
        return None
    dag, bowfree = pathway.dag, as_graph(given, directed=False)
    place = {name: i for i, name in enumerate(dag.names)}
    if not all(node in place for node in bowfree):
        bowfree = pathway.matching.renamed(bowfree)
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


def _covariances(names: Any, psi: Floats, sd: Floats, spouses: Bools | None) -> pd.DataFrame:
    a, b = np.empty((2, 0), int) if spouses is None else np.nonzero(np.triu(spouses))
    r = psi[a, b] / np.sqrt(psi[a, a] * psi[b, b])
    return pd.DataFrame({"a": names[a], "b": names[b], "covariance": psi[a, b] * sd[a] * sd[b], "r": r})
