"""What a pathway analysis found, in the one shape that its files and its report are made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ddecon.errors import InputError
from ddecon.network.dag import Edits
from ddecon.network.matrix import covariates_of
from ddecon.network.pathway import Pathway, load_pathway
from ddecon.network.sem import Model, fit_model, note_contrast
from ddecon.network.sembap import Bap
from ddecon.options.pathway import SemOptions


@dataclass(frozen=True)
class PathwayResults:
    """What `dsep`, `sembap` or `sem` found. What an analysis does not compute is `None`."""

    dag: Any
    """A `networkx.DiGraph`, or `None` where there is only a `model`."""
    edits: Edits
    bowfree: pd.DataFrame
    """The pairs `a`, `b` that the tests, the method or the user chose, with their statistics."""
    tests: pd.DataFrame | None = None
    bap: Bap | None = None
    model: Model | None = None
    unadjusted: Model | None = None
    """The plain DAG on the data as it came: from `sembap`, and from `sem` with bow-free covariances."""

    @property
    def baseline(self) -> dict[str, Any] | None:
        """The pathway beside random features in its place: the row that `scan` would give it."""
        return self.facts.get("baseline")

    @cached_property
    def symbols(self) -> dict[str, str]:
        """The gene symbols of the nodes whose IDs are something else."""
        if "symbol" in self.nodes:
            return dict(self.nodes["symbol"].dropna())
        return {node: symbol for node, symbol in self.dag.nodes(data="symbol") if symbol} if self.dag else {}

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """The measured nodes, by name, with the model's columns."""
        if self.model:
            return self.model.nodes.set_index("node")
        return pd.DataFrame(index=[node for node, latent in self.dag.nodes(data="latent") if not latent])

    @cached_property
    def edges(self) -> pd.DataFrame:
        """The edges among the measured nodes, with the model's columns."""
        edges = self.model.edges if self.model else pd.DataFrame(self.dag.edges, columns=["source", "target"])
        return edges[edges["source"].isin(self.nodes.index)]

    @cached_property
    def degrees(self) -> pd.Series:
        """Each node's number of bow-free edges."""
        first, second = (self.bowfree[end].value_counts().reindex(self.nodes.index, fill_value=0) for end in "ab")
        return first + second

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The options, counts and sizes that the results carry."""
        facts: dict[str, Any] = {}
        if self.model:
            facts |= self.model.summary
        if self.bap:
            facts |= self.bap.options | self.bap.summary
        if self.tests is not None:
            facts |= self.tests.attrs
        return facts

    def strongest(self, count: int, among: pd.Index | None = None) -> pd.DataFrame:
        """Some bow-free edges, the strongest first."""
        pairs = self.bowfree
        if among is not None:
            pairs = pairs[pairs["a"].isin(among) & pairs["b"].isin(among)]
        strength = pd.Series(np.abs(pairs["r" if "r" in pairs else "precision"].to_numpy(float)))
        return pairs.iloc[strength.nlargest(count).index]

    def _repr_html_(self) -> str:
        import ddecon

        return str(ddecon.make_report(self)._repr_html_())


def as_results(result: object) -> PathwayResults:
    """What `sembap`, `sem` or `open_result` returned, in the common shape."""
    if isinstance(result, PathwayResults):
        return result
    if isinstance(result, Model):
        return PathwayResults(None, result.edits, result.covariances, model=result)
    if isinstance(result, Bap):
        return with_models(result)
    raise InputError(f"Expected a result of fit, sembap, sem, scan or open_result, not {type(result).__name__}.")


def with_models(bap: Bap, pathway: Pathway | None = None) -> PathwayResults:
    """An adjustment, with the pathway fitted to the data before and after it. `pathway` is the one it came from."""
    kept = {name: bap.options[name] for name in ("group", "case", "correction", "between") if name in bap.options}
    options = SemOptions(**kept, independent=True)  # `sembap` has checked that
    if pathway is None:
        measured = bap.dag.copy()
        measured.remove_nodes_from(set(bap.dag) - set(bap.before.indexes["feature"]))
        pathway = load_pathway(bap.before, measured, options)
        covariates = covariates_of(bap.data, options)
    else:
        covariates = pathway.nodes.covariates
    note_contrast(covariates.group, options.case)
    model = fit_model(pathway.with_data(bap.data, covariates), options.correction, between=options.between)
    if pathway.nodes.covariates.factors.size:
        pathway = pathway.with_data(bap.before, covariates.with_factors(covariates.factors[:, :0]))
    unadjusted = fit_model(pathway, options.correction)
    tests = bap.tests if bap.tests.attrs else None
    return PathwayResults(bap.dag, bap.edits, bap.covariances, tests, bap, model, unadjusted)
