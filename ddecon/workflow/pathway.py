"""The pathway analyses as runs: compute, write the output folder, and say what was found."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import pandas as pd
import xarray as xr

from ddecon.engine.context import stage
from ddecon.io.id_maps import match_ids
from ddecon.io.pathway_sets import read_pathways
from ddecon.network.baseline import baseline
from ddecon.network.covariates import Covariates
from ddecon.network.dag import as_graph
from ddecon.network.dsep import basis_tests, named_tests
from ddecon.network.pathway import load_pathway
from ddecon.network.results import PathwayResults, with_models
from ddecon.network.scan import scan_matrix
from ddecon.network.sem import Model, bowfree_marks, fit_model, note_contrast
from ddecon.network.sembap import adjust_pathway
from ddecon.options.pathway import DsepOptions, PathwayOptions, ScanOptions, SembapOptions, SemOptions
from ddecon.options.pathway_methods import METHODS
from ddecon.prepare.matrix import feature_table
from ddecon.report.inputs import in_words, what_was_read
from ddecon.report.pathway.findings import attention
from ddecon.workflow.pathway_files import saved_bowfree, write_results, write_scan
from ddecon.workflow.report import write_report
from ddecon.workflow.run import Run

_SHOWN_PATHWAYS = 5


def run_dsep(run: Run, y: xr.DataArray, options: DsepOptions) -> PathwayResults:
    """Test the pathway. Pairs with an adjusted p-value below `alpha` are listed as bow-free edges."""
    pathway = load_pathway(y, options.graph, options)
    tests = named_tests(pathway.dag, basis_tests(pathway, options))
    tests.attrs["read"] = _read(pathway.source, pathway.nodes.covariates)
    bowfree = tests[tests["padj"] < options.alpha].reset_index(drop=True)
    return _finish(run, PathwayResults(pathway.dag.to_networkx(), pathway.dag.edits, bowfree, tests))


def run_sembap(run: Run, y: xr.DataArray, options: SembapOptions) -> PathwayResults:
    """Adjust the data, and fit the pathway to it before and after."""
    pathway = load_pathway(y, options.graph, options, METHODS[options.method].hidden, whole=run.report)
    bap = adjust_pathway(pathway, options)
    bap.summary["read"] = _read(pathway.source, pathway.nodes.covariates)
    return _finish(run, with_models(bap, pathway))


def run_sem(run: Run, y: xr.DataArray, options: SemOptions) -> PathwayResults:
    """Fit the pathway to the data as it is."""
    pathway = load_pathway(y, options.graph, options, whole=run.report)
    note_contrast(pathway.nodes.covariates.group, options.case)
    spouses = bowfree_marks(pathway, saved_bowfree(options.bowfree))
    model = fit_model(pathway, options.correction, spouses, options.between)
    model.summary["read"] = _read(pathway.source, pathway.nodes.covariates)
    if compared := baseline(pathway, options.seed):
        model.summary["baseline"] = compared
    plain = None if spouses is None else fit_model(pathway, options.correction)
    dag = pathway.dag.to_networkx()
    return _finish(run, PathwayResults(dag, model.edits, model.covariances, model=model, unadjusted=plain))


def run_scan(run: Run, y: xr.DataArray, options: ScanOptions) -> pd.DataFrame:
    """Test every pathway."""
    table, read = scan_matrix(y, options)
    table.attrs["read"] = _read(read.y, read.covariates)
    with stage("write"):
        write_scan(run, table)
    counts = {name: int((table[name] < 0.05).sum()) for name in ("padj", "padj_relative", "padj_fit")}
    facts = {name: value for name, value in table.attrs.items() if name != "top"}
    run.record["results"] |= facts | {"pathways": len(table), "below_0.05": counts}
    write_report(run, table)
    return table


RUNS: dict[str, Callable[[Run, xr.DataArray, Any], Any]] = {
    "dsep": run_dsep,
    "sembap": run_sembap,
    "sem": run_sem,
    "scan": run_scan,
}


def planned(y: xr.DataArray, options: PathwayOptions) -> str:
    """For a dry run: the size of the graphs, and how much of them the matrix has. No values are read."""
    given = read_pathways(options.pathways) if isinstance(options, ScanOptions) else {"": vars(options)["graph"]}
    graphs = [as_graph(graph, directed=len(given) == 1) for graph in given.values()]
    matching = match_ids({node for graph in graphs for node in graph}, feature_table(y), options.id_map)
    graphs = [matching.renamed(graph) for graph in graphs]
    nodes, edges = {node for graph in graphs for node in graph}, sum(graph.number_of_edges() for graph in graphs)
    found = y.indexes["feature"].astype(str).isin(nodes).sum()
    several = f"{len(graphs):,} pathways with " if isinstance(options, ScanOptions) else ""
    return f"{several}{len(nodes):,} nodes and {edges:,} edges; reads the {found:,} rows that match"


def demo_pathway(run: Run) -> str:
    """Simulate a confounded pathway, write it as a user would bring it, analyse it, and say how that went."""
    from ddecon.io.write import write_table
    from ddecon.prepare.matrix import sample_table
    from ddecon.simulate.pathway import random_dag, simulate_pathway

    truth = simulate_pathway(random_dag(30, run.seed), 400, "3LVS_cluster", seed=run.seed)
    write_table(truth.data.to_pandas(), run.path("input/matrix.tsv"), exact=True)
    write_table(sample_table(truth.data), run.path("input/samples.tsv"))
    write_table(nx.to_pandas_edgelist(truth.dag)[["source", "target"]], run.path("input/graph.tsv"))
    results = run_sembap(run, truth.data, SembapOptions(truth.dag, group="group", seed=run.seed))
    assert results.model
    assert results.unadjusted
    true = [truth.dag.edges[edge]["beta"] for edge in results.model.edges[["source", "target"]].itertuples(index=False)]
    before, after = ((model.edges["beta"] - true).abs().mean() for model in (results.unadjusted, results.model))
    check = (
        f"The edges' coefficients miss the simulation's by {before:.2f} before adjustment, and by {after:.2f} after."
    )
    return "\n".join([*_findings(results), check])


def summary(results: PathwayResults | pd.DataFrame) -> str:
    """A few lines for the terminal."""
    if isinstance(results, pd.DataFrame):
        return "\n".join([*in_words(results.attrs["read"]), *_scan_findings(results)])
    warnings = [f"Attention: {line}" for line in attention(results)]
    return "\n".join([*in_words(results.facts["read"]), *_findings(results), *warnings])


def _findings(results: PathwayResults) -> list[str]:
    facts = results.facts
    lines = [f"A DAG of {len(results.nodes):,} nodes and {len(results.edges):,} edges.", *_adjusted_for(facts)]
    if "factors" in facts:
        lines.append(f"Hidden factors from the pathway's own nodes: {facts['factors']}.")
    if results.tests is not None:
        lines.append(
            f"The data contradicts {len(results.bowfree):,} of {facts['tested']:,} missing edges tested "
            f"(global test: −log10 p = {facts['nlog10P']:,.1f})."
        )
    elif len(results.bowfree):
        lines.append(f"{len(results.bowfree):,} bow-free edges.")
    if results.unadjusted:
        lines.append(f"Before adjustment: {_fit_line(results.unadjusted)}.")
    if results.model:
        lines.append(f"{'After adjustment' if results.unadjusted else 'Fit'}: {_fit_line(results.model)}.")
    if results.baseline and "pvalue_relative" in results.baseline:
        lines.append(f"More perturbed than the other features: p = {results.baseline['pvalue_relative']:.2g}.")
    return lines


def _scan_findings(table: pd.DataFrame) -> list[str]:
    lines = [
        *_adjusted_for(table.attrs),
        f"Of {table['pvalue'].count():,} pathways tested, {(table['padj'] < 0.05).sum():,} are perturbed and "
        f"{(table['padj_relative'] < 0.05).sum():,} are more so than the other features (adjusted p < 0.05).",
    ]
    for row in table[table["padj_relative"] < 0.05].head(_SHOWN_PATHWAYS).itertuples():
        lines.append(f"  {row.pathway}: adjusted p = {row.padj_relative:.2g}; direction {row.direction}")
    return lines


def _adjusted_for(facts: Any) -> list[str]:
    lines = [f"Adjusted for {facts['adjust']}."] if facts.get("adjust") else []
    if facts.get("hidden") or facts.get("effect"):
        effect = f"; the nodes' tests are of the {facts['effect']} effect" if facts.get("effect") else ""
        lines.append(f"Hidden factors from the matrix: {facts['hidden']}{effect}.")
    return lines


def _fit_line(model: Model) -> str:
    indices = model.indices
    parts = [f"SRMR {indices['srmr']:.3f}"]
    if indices["df"] and pd.notna(indices["deviance"]):
        parts.append(f"deviance/df {indices['deviance'] / indices['df']:.2f}")
    if "vcountP" in indices:
        parts.append(f"{indices['vcountP']:,} nodes differ between the groups at p < 0.05")
    return ", ".join(parts)


def _read(y: xr.DataArray, covariates: Covariates) -> dict[str, Any]:
    group = covariates.group
    return what_was_read(y, {group.column: group.levels[0]} if group and group.levels else {})


def _finish(run: Run, results: PathwayResults) -> PathwayResults:
    with stage("write"):
        write_results(run, results)
    headline = run.record["results"]
    headline |= {"nodes": len(results.dag), "edges": results.dag.number_of_edges(), "bowfree": len(results.bowfree)}
    headline |= {name: results.facts[name] for name in ("read", "baseline") if name in results.facts}
    if results.bap:
        headline |= results.bap.summary
    if results.tests is not None:
        headline["tests"] = results.tests.attrs
    headline |= {name: fit.indices for name in ("unadjusted", "model") if (fit := getattr(results, name))}
    headline["attention"] = attention(results)
    write_report(run, results)
    return results
