"""SEMbap (Grassi and Tarantino 2024): find a pathway's hidden confounding, and remove it."""

import logging
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.checkpoint import remembered
from ddecon.engine.context import stage
from ddecon.engine.tasks import run_tasks, threads_for
from ddecon.errors import InputError, check_choice
from ddecon.io.labels import relabelled
from ddecon.kernels.eigen import fix_signs
from ddecon.kernels.roots import Series, Stretch
from ddecon.network import spectral, whiten
from ddecon.network.dag import Edits, Graph, IdMap
from ddecon.network.display import as_html
from ddecon.network.dsep import Columns, basis_tests, check_tests, named_tests, no_tests
from ddecon.network.moments import sample_blocks
from ddecon.network.pathway import Pathway, load_pathway
from ddecon.network.whiten import Adjustment

log = logging.getLogger(__name__)

METHODS = ("cggm", "glasso", "glpc", "pc", "pcss", "trim", "lava", "lrps")

#: The share of the degrees of freedom that is left at least, which keeps `inflation` finite.
_LEAST_FREEDOM = 0.02


@dataclass(frozen=True)
class Bap:
    """A bow-free acyclic path model's two graphs, and the data with the confounding removed."""

    data: xr.DataArray
    """The adjusted nodes, then any latent variables. With a group, `inflation` says how far the adjustment
    has widened each node's difference between groups by chance; `sem` allows for it."""
    dag: Any
    """A `networkx.DiGraph`. Latent variables have the attribute `latent`, and are parents of every node."""
    covariances: pd.DataFrame
    """The bow-free edges: `a`, `b`, and their test's `r`, `pvalue`, `padj` or their `precision`, or both."""
    tests: pd.DataFrame
    """As from `dsep`. Empty for the methods that run no tests: all but `cggm` and `glpc`."""
    before: xr.DataArray
    """The same nodes, standardised and not adjusted."""
    edits: Edits
    summary: dict[str, Any]
    """Sizes, what the method chose (`shrinkage`, `penalty`, `factors`), and `iterations` and `converged`."""
    options: dict[str, Any]
    precision: pd.DataFrame | None = None
    """Ω for `cggm` and `glasso`, and K for `lrps`."""
    lowrank: pd.DataFrame | None = None
    """L for `lrps`."""

    @cached_property
    def bowfree(self) -> Any:
        """The bow-free edges as a `networkx.Graph` of the nodes that have one."""
        return nx.from_pandas_edgelist(self.covariances, "a", "b", list(self.covariances.columns[2:]) or None)

    def __repr__(self) -> str:
        return f"Bap({', '.join(f'{name}={value!r}' for name, value in self.summary.items())})"

    def _repr_html_(self) -> str:
        return as_html("SEMbap", self.summary, {"covariances": self.covariances})


def sembap(
    y: xr.DataArray,
    graph: Graph,
    method: str = "cggm",
    alpha: float = 0.05,
    cmax: int | None = None,
    group: str | None = None,
    *,
    tolerance: float = 0.05,
    correction: str = "BH",
    n_factors: int | None = None,
    penalty: float | None = None,
    gamma: float = whiten.GAMMA,
    missing: Any = None,
    id_map: IdMap = None,
    transform: str = "auto",
    seed: int = 0,
) -> Bap:
    """Find the covariances that a pathway does not explain, and remove them from the data.

    Args:
        method: `cggm` or `glasso` de-correlate the data; `glpc` or `pc` add latent variables to it; `pcss`,
            `trim` or `lava` change its singular values; `lrps` removes a low-rank part of its precision.
        alpha: Pairs with an adjusted p-value below this are bow-free edges.
        group: A two-level covariate to protect. The adjustment is estimated within its levels.
        n_factors: For `glpc` (by default the bow-free graph's communities), `pc` and `pcss` (by permutation).
        penalty: For `glasso` and `lrps`; by default √(log p / n).
        gamma: The share of the penalty that `lrps` puts on the sparse part.
        seed: Of the permutations.

    The others are as in `dsep`.
    """
    check_choice("method", method, METHODS)
    check_tests(cmax, tolerance, correction)
    _check_options(method, alpha, n_factors, penalty, gamma)
    pathway = load_pathway(y, graph, group=group, missing=missing, id_map=id_map, transform=transform)
    dag, nodes = pathway.dag, pathway.nodes
    penalty = penalty or float(np.sqrt(np.log(len(dag.names)) / nodes.samples))
    columns = no_tests()
    counts: dict[str, Any] = {}
    if method in ("cggm", "glpc"):
        columns, counts = basis_tests(pathway, cmax, tolerance, correction)
    found = columns["padj"] < alpha
    chosen = {name: columns[name][found] for name in ("a", "b", "r", "pvalue", "padj")}
    marks = pair_marks(chosen, len(dag.names))
    with threads_for(len(marks)):
        fitted = remembered("estimate", lambda: estimate(pathway, method, marks, n_factors, penalty, gamma, seed))
    _remark(fitted.details, n_factors)
    if fitted.precision is not None and method != "lrps":
        if method == "glasso":
            chosen = dict(zip("ab", np.nonzero(np.triu(fitted.precision != 0, 1)), strict=True))
        chosen["precision"] = fitted.precision[chosen["a"], chosen["b"]]
    with stage("adjust"):
        data, latent = adjusted(pathway, fitted)
    sizes = {"nodes": len(dag.names), "edges": len(dag.sources), "samples": nodes.values.shape[1]}
    options = {"method": method, "alpha": alpha, "cmax": cmax, "group": group, "tolerance": tolerance}
    options |= {"correction": correction, "transform": pathway.transform, "seed": seed}
    precision, lowrank = (
        None if matrix is None else pd.DataFrame(matrix, dag.names, dag.names, copy=False)
        for matrix in (fitted.precision, fitted.lowrank)
    )
    return Bap(
        data=data,
        dag=dag.to_networkx(latent),
        covariances=named_tests(dag, chosen, {}),
        tests=named_tests(dag, columns, counts),
        before=_labelled(pathway, nodes.values),
        edits=dag.edits,
        summary={"method": method, **sizes, "bowfree": len(chosen["a"]), **fitted.details},
        options=options,
        precision=precision,
        lowrank=lowrank,
    )


def pair_marks(pairs: Columns, nodes: int) -> Bools:
    """The symmetric matrix that marks each pair of `a` and `b`."""
    marks = np.zeros((nodes, nodes), bool)
    marks[pairs["a"], pairs["b"]] = marks[pairs["b"], pairs["a"]] = True
    return marks


def estimate(
    pathway: Pathway, method: str, bowfree: Bools, n_factors: int | None, penalty: float, gamma: float, seed: int
) -> Adjustment:
    """Fit one method."""
    dag, nodes = pathway.dag, pathway.nodes
    if method == "cggm":
        return whiten.cggm(nodes, bowfree)
    if method == "glasso":
        return whiten.glasso(nodes, pair_marks({"a": dag.sources, "b": dag.targets}, len(bowfree)), penalty)
    if method == "lrps":
        return whiten.lrps(nodes, penalty, gamma)
    with stage("decompose"):
        if method == "glpc":
            return spectral.glpc(nodes, bowfree, n_factors)
        if method in ("trim", "lava"):
            return spectral.damped(nodes, method)
        return spectral.principal(nodes, method, _count(pathway, seed) if n_factors is None else n_factors)


def adjusted(pathway: Pathway, fitted: Adjustment) -> tuple[xr.DataArray, list[str]]:
    """Apply an adjustment to all samples. Returns the data, and the names of its latent variables."""
    nodes, names = pathway.nodes, pathway.dag.names
    values, sd = nodes.values, nodes.within[1]
    if fitted.maps:
        values = np.hstack(run_tasks("adjust", _mapped, sample_blocks(values), sd, fitted.maps))
    inflation = None
    if nodes.groups and fitted.spent is not None:
        inflation = 1 / np.clip(1 - fitted.spent / nodes.samples, _LEAST_FREEDOM, 1)
    data = _labelled(pathway, values, inflation)
    if fitted.loadings is None or not fitted.loadings.size:
        return data, []
    scores = (fix_signs(fitted.loadings) / sd).T @ values
    latent = [f"LV{i + 1}" for i in range(len(scores))]
    while not set(names).isdisjoint(latent):
        latent = [f"_{name}" for name in latent]
    data = data.reindex(feature=np.array([*data.indexes["feature"], *latent], object))
    data.values[len(names) :] = scores / scores.std(axis=1, ddof=1, keepdims=True)
    return data, latent


def _remark(details: dict[str, Any], n_factors: int | None) -> None:
    if amount := details.get("shrinkage"):
        log.warning(f"The correlations are singular or nearly so; the fit shrinks them by up to {amount:.3g}.")
    if not details.get("converged", True):
        log.warning(f"The precision fit did not converge in {details['iterations']:,} iterations.")
    if n_factors is None and details.get("communities", 0) > details.get("factors", 0):
        log.warning(f"The samples allow {details['factors']} factors for {details['communities']} communities.")


def _mapped(block: Floats, sd: Floats, maps: list[Stretch | Series]) -> Floats:
    values = block / sd
    for part in maps:
        values[part.rows] = part.apply(values[part.rows])
    return values * sd


def _labelled(pathway: Pathway, values: Floats, inflation: Floats | None = None) -> xr.DataArray:
    """Nodes' values in the matrix's order, with its covariates, annotations and missing values."""
    order: Ints = np.argsort(pathway.rows)
    if pathway.nodes.absent is not None:
        values = np.where(pathway.nodes.absent, np.nan, values)
    coords: dict[str, Any] = {"feature": np.array(pathway.dag.names, object)[order]}
    attrs = {"transform": pathway.transform}
    if inflation is not None and pathway.nodes.groups:
        coords["inflation"], attrs["group"] = ("feature", inflation[order]), pathway.nodes.groups.name
    data = relabelled(pathway.source, values[order], {"feature": pathway.rows[order]}, **coords)
    data.name, data.attrs = None, attrs
    return data


def _count(pathway: Pathway, seed: int) -> int:
    """Factors by permutation, with the samples sorted by ID so that their order changes nothing."""
    from ddecon.factors.count import permutation_count

    order = np.argsort(pathway.source.indexes["sample"].astype(str))
    return permutation_count(pathway.nodes.within[0][:, order], seed=seed)


def _check_options(method: str, alpha: float, n_factors: Any, penalty: float | None, gamma: float) -> None:
    for name, value in (("alpha", alpha), ("gamma", gamma)):
        if not 0 < value < 1:
            raise InputError(f"{name} must lie between 0 and 1, and is {value}.")
    if n_factors is not None and not (isinstance(n_factors, Integral) and int(n_factors) >= 0):
        raise InputError(f"n_factors (--factors) must be a whole number, 0 or more, not {n_factors!r}.")
    if penalty is not None and not 0 < penalty < np.inf:
        raise InputError(f"penalty must be above 0, and is {penalty}.")
    uses = (("n_factors (--factors)", n_factors, ("glpc", "pc", "pcss")), ("penalty", penalty, ("glasso", "lrps")))
    for name, given, methods in uses:
        if given is not None and method not in methods:
            raise InputError(f"{name} is for the methods {', '.join(methods)}; {method} has no use for it.")
