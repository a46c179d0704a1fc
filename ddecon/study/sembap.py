"""The SEMbap paper's simulation study, and how well each method recovers the true coefficients."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ddecon.arrays import Bools, Floats
from ddecon.errors import InputError, listed
from ddecon.io.text import read_rows
from ddecon.io.write import write_table
from ddecon.kernels.ricf import fit_paths
from ddecon.network import whiten
from ddecon.network.adjustment import Adjustment
from ddecon.network.dag import as_graph
from ddecon.network.dsep import basis_tests
from ddecon.network.moments import is_singular, shrunk
from ddecon.network.pathway import Pathway, load_pathway
from ddecon.network.sem import Model, fit_model
from ddecon.network.sembap import adjust_pathway, adjusted, pair_marks
from ddecon.options.pathway import SembapOptions
from ddecon.options.pathway_methods import METHODS
from ddecon.simulate.pathway import COVARIANCES, DESIGNS, simulate_pathway
from ddecon.study.runner import Rows, run_study

SAMPLES = (100, 400)
SETTING = ["covariance", "graph", "n", "design"]
#: The paper's names for the methods.
PUBLISHED = {"glpca": "glpc", "pca": "pc", "unadjusted": "none"}

#: The paper counts a pair as found by `pc` or `lrps` where the low-rank part is larger than this.
_THRESHOLD = {"pc": 0.16, "lrps": 0.05}
#: Solvers stop where their error is far below the sampling error.
_TOLERANCE, _MOST_SWEEPS = 3e-3, 30


def sembap_study(
    graphs: Mapping[str, Any],
    folder: str | Path,
    *,
    runs: int = 20,
    seed: int = 0,
    published: pd.DataFrame | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Run or resume the study on the graphs named `small` and `large`. Writes and returns the means.

    `published` has the paper's means by `n`, `design`, `graph` and `method`; they are set beside ours.
    """
    from ddecon.study.sembap_figures import draw_figures

    loaded = {name: as_graph(graph) for name, graph in graphs.items()}
    shapes = json.dumps({name: [list(graph), list(graph.edges())] for name, graph in loaded.items()})
    identity = {"seed": seed, "graphs": hashlib.sha256(shapes.encode()).hexdigest()}
    settings = [
        dict(zip(["run", *SETTING], values, strict=True))
        for values in product(range(runs), COVARIANCES, loaded, SAMPLES, DESIGNS)
    ]
    table = run_study("sembap", one_run, settings, folder, loaded, seed, identity=identity, overwrite=overwrite)
    means = table.drop(columns="run").groupby([*SETTING, "method"], sort=False).mean().reset_index()
    if published is not None:
        theirs = published.assign(method=published["method"].str.lower().replace(PUBLISHED), covariance="paper")
        means = means.merge(theirs, "left", on=[*SETTING, "method"], suffixes=("", "_published"))
    write_table(table, Path(folder) / "runs.tsv")
    write_table(means, Path(folder) / "means.tsv")
    draw_figures(means, Path(folder))
    return means


def read_published(path: str) -> pd.DataFrame:
    """A table of the paper's means."""
    header, *rows = [row.cells for row in read_rows(path)] or [[]]
    if lacking := [name for name in ("n", "design", "graph", "method") if name not in header]:
        raise InputError(f"{path} lacks the columns {listed(lacking)}.")
    table = pd.DataFrame([dict(zip(header, row, strict=False)) for row in rows], columns=header)
    numbers = table.columns.difference(["design", "graph", "method"])
    return table.assign(**{name: pd.to_numeric(table[name], errors="coerce") for name in numbers})


def one_run(
    graphs: Mapping[str, Any],
    seed: int,
    run: int,
    covariance: str,
    graph: str,
    n: int,
    design: str,
    methods: Collection[str] = (*METHODS, "bowfree"),
) -> Rows:
    """Simulate one data set, and score the methods on it.

    The paper's methods run as in the paper, with no group and its levels of `alpha`. `joint` runs with its defaults,
    and like the fit with covariances only where the errors' covariance is valid.
    """
    key = [seed, run, DESIGNS.index(design), n, len(graphs[graph])]
    truth = simulate_pathway(graphs[graph], n, design, covariance=covariance, seed=key)
    alpha = (0.005 if design[0].isdigit() else 0.05) / (10 if graph == "large" else 1)
    options = SembapOptions(truth.dag, "pc", alpha, 5 if graph == "large" else None, seed=run)
    pathway = load_pathway(truth.data, truth.dag, options)
    grouped = load_pathway(truth.data, truth.dag, defaults := SembapOptions(truth.dag, group="group"))
    covariates, tests = grouped.nodes.covariates, basis_tests(pathway, options).columns
    bowfree = pair_marks({end: tests[end][tests["padj"] < alpha] for end in "ab"}, len(truth.dag))
    rows = [{"method": "none", **_scores(fit_model(grouped, "BH"), truth.dag)}]
    if covariance == "valid" and "joint" in methods:
        bap = adjust_pathway(grouped, defaults)
        ends = {end: pd.Index(pathway.dag.names).get_indexer(bap.confounded[end]) for end in "ab"}
        scores = _scores(fit_model(grouped.with_data(bap.data, covariates), "BH"), truth.dag)
        rows.append({"method": "joint", **scores, **_recovery(pair_marks(ends, len(bowfree)), truth.confounded)})
    n_factors = None
    for method in (name for name in METHODS if name in methods and name != "joint"):
        if method == "lrps":
            fitted = whiten.lrps(pathway, options, bowfree, _TOLERANCE)
        else:
            # `pcss` removes the components that `pc` has just counted.
            own = replace(options, n_factors=n_factors if method == "pcss" else None)
            fitted = METHODS[method].solve(pathway, own, bowfree)
            n_factors = fitted.details.get("factors")
        after = grouped.with_data(adjusted(pathway, fitted, method), covariates)
        model, latent = fit_model(after, "BH"), after.dag.names[len(bowfree) :]
        found = _found(method, fitted, model, bowfree, pathway.dag.names, latent)
        recovery = {} if found is None else _recovery(found, truth.confounded)
        rows.append({"method": method, **_scores(model, truth.dag), **recovery})
    if covariance == "valid" and "bowfree" in methods:
        rows.append({"method": "bowfree", **_bowfree_error(pathway, pathway.dag.parents(), bowfree, truth)})
    return rows


def _scores(model: Model, dag: Any) -> dict[str, float]:
    """The fit, the coefficients' true and stated errors, and the share of their 95% intervals that cover the truth."""
    fitted = model.edges[model.edges["source"].isin(dag)]
    true = [dag.edges[edge]["beta"] for edge in zip(fitted["source"], fitted["target"], strict=True)]
    scores = {name: model.indices[name] for name in ("srmr", "nlog10P", "vcountP")}
    scores["coverage"] = float(((fitted["beta"] - true).abs() < 1.96 * fitted["se"]).mean())
    scores["se"] = float(np.sqrt(np.mean(fitted["se"] ** 2)))
    return scores | _error(fitted["beta"].to_numpy(), true)


def _error(beta: Floats, true: list[float]) -> dict[str, float]:
    """The correlation forgives a method that shrinks all coefficients alike, which the RMSE does not."""
    both = pd.DataFrame({"fitted": beta, "true": true}).dropna()
    rmse = np.sqrt(np.mean((both["fitted"] - both["true"]) ** 2))
    return {"rmse": float(rmse), "correlation": float(both["fitted"].corr(both["true"]))}


def _found(
    method: str, fitted: Adjustment, model: Model, bowfree: Bools, names: list[str], latent: list[str]
) -> Bools | None:
    """The pairs that a method takes to be confounded, if it names any."""
    if method in ("cggm", "glpc"):
        return bowfree
    if method == "pc":
        effects = model.edges[model.edges["source"].isin(latent)].pivot(index="target", columns="source", values="beta")
        loadings = effects.reindex(names).to_numpy(float)
        return np.asarray(np.abs(loadings @ loadings.T) > _THRESHOLD[method])
    if fitted.lowrank is not None:
        return np.asarray(np.abs(fitted.lowrank) > _THRESHOLD[method])
    return None if fitted.precision is None else fitted.precision != 0


def _recovery(found: Bools, true: Bools) -> dict[str, float]:
    pairs = np.triu_indices(len(true), 1)
    found, true = found[pairs], true[pairs]
    hits = np.sum(found & true)
    shares = {
        "prec": (hits, found.sum()),
        "rec": (hits, true.sum()),
        "f1": (2 * hits, (found.sum() + true.sum()) * true.any()),
        "fpr": (found.sum() - hits, np.sum(~true)),
    }
    return {name: float(part / whole) if whole else np.nan for name, (part, whole) in shares.items()}


def _bowfree_error(pathway: Pathway, parents: Bools, bowfree: Bools, truth: Any) -> dict[str, float]:
    """As `sem` with `bowfree` and a group, without the standard errors, which cost the most."""
    group = truth.data["group"].to_numpy()
    values: Floats = np.vstack([pathway.nodes.values, (group - group.mean()) / group.std(ddof=1)])
    parents, spouses, s = np.pad(parents, (0, 1)), np.pad(bowfree, (0, 1)), np.cov(values)
    parents[:-1, -1] = True
    if is_singular(s, len(group)):
        s, _ = shrunk(s, values, parents | parents.T | spouses)
    b = fit_paths(s, parents, spouses, _TOLERANCE, _MOST_SWEEPS).b
    true = [beta for _, _, beta in truth.dag.edges(data="beta")]
    return _error(b[pathway.dag.targets, pathway.dag.sources], true)
