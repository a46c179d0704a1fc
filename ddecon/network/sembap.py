"""Find a pathway's hidden confounding, and remove it. The name is that of Grassi and Tarantino (2024)."""

import json
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.checkpoint import remembered
from ddecon.engine.context import stage
from ddecon.engine.tasks import run_tasks, threads_for
from ddecon.io.labels import relabelled
from ddecon.kernels.eigen import fix_signs
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.kernels.roots import Series, Stretch
from ddecon.network.adjustment import Adjustment
from ddecon.network.baseline import baseline
from ddecon.network.dag import Edits
from ddecon.network.display import as_html, as_text
from ddecon.network.dsep import Columns, Tests, basis_tests, correlation_tests, named_tests, no_tests
from ddecon.network.matrix import FACTOR_PREFIX
from ddecon.network.moments import sample_blocks
from ddecon.network.pathway import Pathway, load_pathway
from ddecon.options.pathway import SembapOptions
from ddecon.options.pathway_methods import METHODS
from ddecon.prepare.matrix import Analysis

__all__ = ["METHODS", "Bap", "adjust_pathway", "adjusted", "pair_marks", "sembap"]

log = logging.getLogger(__name__)

#: The share of the degrees of freedom that is left at least, which keeps `inflation` finite.
_LEAST_FREEDOM = 0.02


@dataclass(frozen=True)
class Bap:
    """A bow-free acyclic path model's two graphs, and the data with the confounding removed."""

    data: xr.DataArray
    """The adjusted nodes, then any latent variables. Its coordinates and attributes tell `sem` what was removed, and
    how far that has widened each estimate's variance."""
    dag: Any
    """A `networkx.DiGraph`. Latent variables have the attribute `latent`, and are parents of every node."""
    covariances: pd.DataFrame
    """The bow-free edges: `a`, `b`, and their test's `r`, `pvalue`, `padj` or their `precision`, or both."""
    tests: pd.DataFrame
    """As from `dsep`; for `joint`, of what the factors leave. Empty for the methods that run no tests."""
    before: xr.DataArray
    """The same nodes, standardised and not adjusted."""
    edits: Edits
    summary: dict[str, Any]
    """Sizes, the covariates, what the method chose (`factors`, `shrinkage`, `penalty`), and whether it `converged`."""
    options: dict[str, Any]
    precision: pd.DataFrame | None = None
    """Ω for `cggm` and `glasso`, and K for `lrps`."""
    lowrank: pd.DataFrame | None = None
    """L for `lrps`."""
    loadings: pd.DataFrame | None = None
    """For `joint`, nodes × factors: each factor's correlation with each node's error. The matrix's are `SV1`, `SV2`
    and so on, and the pathway's own `LV1`, `LV2`."""

    @cached_property
    def bowfree(self) -> Any:
        """The bow-free edges as a `networkx.Graph` of the nodes that have one."""
        return nx.from_pandas_edgelist(self.covariances, "a", "b", list(self.covariances.columns[2:]) or None)

    @cached_property
    def confounded(self) -> pd.DataFrame:
        """The pairs `a`, `b` that share a hidden cause: the bow-free edges, and those that the factors correlate.

        `dense` is the correlation that the factors give a pair's errors. It counts where it would pass the bow-free
        test. `sparse` marks the bow-free edges.
        """
        if self.loadings is None:
            return self.covariances[["a", "b"]].assign(dense=0.0, sparse=True)
        names, loadings = self.loadings.index, self.loadings.to_numpy()
        sparse = pair_marks({end: names.get_indexer(self.covariances[end]) for end in "ab"}, len(names))
        a, b = np.triu_indices(len(names), 1)
        dense = (loadings @ loadings.T)[a, b]
        pvalue = correlation_tests(dense, self.summary["samples"] - 3, self.options["tolerance"])["pvalue"]
        kept = (adjust_pvalues(pvalue, self.options["correction"]) < self.options["alpha"]) | sparse[a, b]
        a, b = a[kept], b[kept]
        return pd.DataFrame({"a": names[a], "b": names[b], "dense": dense[kept], "sparse": sparse[a, b]})

    def __repr__(self) -> str:
        return as_text("Bap", self.summary)

    def _repr_html_(self) -> str:
        return as_html("SEMbap", self.summary, {"covariances": self.covariances})


@Analysis(SembapOptions)
def sembap(y: xr.DataArray, options: SembapOptions) -> Bap:
    """Find the hidden confounding of a pathway's nodes, and remove it from their data.

    The effects of the known covariates and of the matrix's hidden factors are removed too. The group's effect stays.

    Returns
    -------
    Bap
        With the adjusted `data`, the `dag`, the `bowfree` graph and the `tests`. Give `data` and `dag` to `sem`.

    Examples
    --------
    One hidden variable acts on every gene, and makes the plain coefficients wrong.

    >>> import ddecon, networkx as nx
    >>> truth = ddecon.simulate_pathway(nx.path_graph(20, nx.DiGraph), 1000, "1LV_all")
    >>> true = [beta for _, _, beta in truth.dag.edges(data="beta")]
    >>> bap = ddecon.sembap(truth.data, truth.dag, group="group")
    >>> bap.summary["factors"]
    1
    >>> for data in bap.before, bap.data:
    ...     model = ddecon.sem(data, bap.dag, "group")
    ...     print(abs(model.edges["beta"] - true).mean() < 0.05)
    False
    True
    """
    return adjust_pathway(load_pathway(y, options.graph, options, METHODS[options.method].hidden), options)


def adjust_pathway(pathway: Pathway, options: SembapOptions) -> Bap:
    """`sembap`, for a loaded pathway."""
    dag, method = pathway.dag, METHODS[options.method]
    tests = basis_tests(pathway, options) if method.needs_tests else no_tests()
    marks = pair_marks(_significant(tests, options.alpha), len(dag.names))
    with threads_for(len(marks)):
        fitted: Adjustment = remembered("estimate", lambda: method.solve(pathway, options, marks))
    _remark(fitted.details, options.n_factors)
    tests = fitted.tests or tests
    pairs = fitted.pairs or _significant(tests, options.alpha)
    if fitted.precision is not None and fitted.lowrank is None:
        pairs = pairs | {"precision": fitted.precision[pairs["a"], pairs["b"]]}
    with stage("adjust"):
        data = adjusted(pathway, fitted, options.method)
    latent = data.indexes["feature"][len(dag.names) :].tolist()
    precision, lowrank = (
        None if matrix is None else pd.DataFrame(matrix, dag.names, dag.names, copy=False)
        for matrix in (fitted.precision, fitted.lowrank)
    )
    summary = {"method": options.method, **pathway.summary(), "bowfree": len(pairs["a"]), **fitted.details}
    if compared := baseline(pathway, options.seed):
        summary["baseline"] = compared
    return Bap(
        data=data,
        dag=dag.with_latent(latent).to_networkx(),
        covariances=named_tests(dag, Tests(pairs, {})),
        tests=named_tests(dag, tests),
        before=_labelled(pathway, pathway.nodes.values * pathway.nodes.scale[:, None], {}, {}),
        edits=dag.edits,
        summary=summary,
        options=options.described() | {"transform": pathway.transform},
        precision=precision,
        lowrank=lowrank,
        loadings=_named_loadings(dag.names, fitted),
    )


def pair_marks(pairs: Columns, nodes: int) -> Bools:
    """The symmetric matrix that marks each pair of `a` and `b`."""
    marks = np.zeros((nodes, nodes), bool)
    marks[pairs["a"], pairs["b"]] = marks[pairs["b"], pairs["a"]] = True
    return marks


def adjusted(pathway: Pathway, fitted: Adjustment, method: str) -> xr.DataArray:
    """Apply an adjustment to all samples. Any latent variables are the last rows."""
    nodes, names, covariates = pathway.nodes, pathway.dag.names, pathway.nodes.covariates
    sd, inflation = nodes.within[1], None
    attrs: dict[str, Any] = {"adjusted_by": method}
    values: Floats
    if fitted.cleaned:
        values, inflation = fitted.cleaned.values * nodes.scale[:, None], fitted.cleaned.node_inflation
        if fitted.cleaned.edge_inflation:
            attrs["edge_inflation"] = json.dumps(fitted.cleaned.edge_inflation)
    else:
        values = nodes.without_nuisance()
    if fitted.maps:
        values = np.hstack(run_tasks("adjust", _mapped, sample_blocks(values), sd, fitted.maps))
    if covariates.group and fitted.spent is not None:
        inflation = 1 / np.clip(1 - fitted.spent / nodes.samples, _LEAST_FREEDOM, 1)

    coords: dict[str, Any] = {f"{FACTOR_PREFIX}{i + 1}": ("sample", own) for i, own in enumerate(covariates.factors.T)}
    if coords:
        attrs["pathway_hidden"] = len(coords)
    if coords and covariates.effect:
        attrs["pathway_effect"] = covariates.effect
    if covariates.group:
        attrs["group"] = covariates.group.name
    if inflation is not None:
        coords["inflation"] = "feature", inflation[np.argsort(pathway.rows)]
    data = _labelled(pathway, values, coords, attrs)
    if fitted.loadings is None or not fitted.loadings.size:
        return data
    scores = (fix_signs(fitted.loadings) / sd).T @ values
    latent = [f"LV{i + 1}" for i in range(len(scores))]
    while not set(names).isdisjoint(latent):
        latent = [f"_{name}" for name in latent]
    data = data.reindex(feature=np.array([*data.indexes["feature"], *latent], object))
    data.values[len(names) :] = scores / scores.std(axis=1, ddof=1, keepdims=True)
    return data


def _significant(tests: Tests, alpha: float) -> Columns:
    found = tests.columns["padj"] < alpha
    return {name: tests.columns[name][found] for name in ("a", "b", "r", "pvalue", "padj")}


def _named_loadings(names: list[str], fitted: Adjustment) -> pd.DataFrame | None:
    correlations = fitted.factor_correlations
    if correlations is None or not correlations.size:
        return None
    own = fitted.details["factors"]
    columns = [f"SV{i + 1}" for i in range(correlations.shape[1] - own)] + [f"LV{i + 1}" for i in range(own)]
    return pd.DataFrame(correlations, pd.Index(names, name="node"), columns)


def _remark(details: dict[str, Any], n_factors: int | None) -> None:
    if amount := details.get("shrinkage"):
        log.warning(f"The correlations are singular or nearly so; the fit shrinks them by up to {amount:.3g}.")
    if not details.get("converged", True):
        log.warning(f"The fit did not converge in {details['iterations']:,} iterations.")
    if n_factors is None and details.get("communities", 0) > details.get("factors", 0):
        log.warning(f"The samples allow {details['factors']} factors for {details['communities']} communities.")


def _mapped(block: Floats, sd: Floats, maps: list[Stretch | Series]) -> Floats:
    values = block / sd
    for part in maps:
        values[part.rows] = part.apply(values[part.rows])
    return values * sd


def _labelled(pathway: Pathway, values: Floats, coords: dict[str, Any], attrs: dict[str, Any]) -> xr.DataArray:
    """Nodes' values in the matrix's order, with its covariates, annotations and missing values."""
    order: Ints = np.argsort(pathway.rows)
    if pathway.nodes.absent is not None:
        values = np.where(pathway.nodes.absent, np.nan, values)
    names = np.array(pathway.dag.names, object)[order]
    coords = {"feature": names, **coords}
    if pathway.dag.symbols and "symbol" not in pathway.source.coords:
        coords["symbol"] = "feature", np.array([pathway.dag.symbols.get(name, name) for name in names], object)
    data = relabelled(pathway.source, values[order], {"feature": pathway.rows[order]}, **coords)
    data.name, data.attrs = None, {"transform": pathway.transform, **attrs}
    if pathway.nodes.covariates.adjust:
        data.attrs["pathway_adjust"] = pathway.nodes.covariates.adjust
    return data
