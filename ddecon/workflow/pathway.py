"""The pathway analyses as runs: compute, write the output folder, and say what was found."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import pandas as pd
import xarray as xr

from ddecon.engine.context import stage
from ddecon.errors import InputError
from ddecon.network.dag import Edits, Graph, IdMap, as_graph
from ddecon.network.dsep import dsep
from ddecon.network.results import PathwayResults, with_models
from ddecon.network.sem import Model, sem
from ddecon.network.sembap import sembap
from ddecon.workflow.pathway_files import saved_bowfree, write_results
from ddecon.workflow.report import write_report
from ddecon.workflow.run import Run


def run_dsep(
    run: Run, y: xr.DataArray, graph: Graph, *, alpha: float = 0.05, id_map: IdMap = None, **options: Any
) -> PathwayResults:
    """Test the pathway. Pairs with an adjusted p-value below `alpha` are listed as bow-free edges."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, and is {alpha}.")
    graph = as_graph(graph, id_map)
    tests = dsep(y, graph, **options)
    edits = Edits(tests.attrs.pop("dropped_nodes"), tests.attrs.pop("dropped_edges"))
    tests.attrs["alpha"] = alpha
    bowfree = tests[tests["padj"] < alpha].reset_index(drop=True)
    return _finish(run, PathwayResults(_edited(graph, edits), edits, bowfree, tests))


def run_sembap(run: Run, y: xr.DataArray, graph: Graph, *, case: Any = None, **options: Any) -> PathwayResults:
    """Adjust the data, and fit the pathway to it before and after."""
    return _finish(run, with_models(sembap(y, graph, seed=run.seed, **options), case))


def run_sem(run: Run, y: xr.DataArray, graph: Graph, *, id_map: IdMap = None, **options: Any) -> PathwayResults:
    """Fit the pathway to the data as it is."""
    graph, bowfree = as_graph(graph), options.pop("bowfree", None)
    model = sem(y, graph, id_map=id_map, bowfree=saved_bowfree(bowfree), **options)
    dag = _edited(as_graph(graph, id_map), model.edits)
    plain = sem(y, dag, **options) if len(model.covariances) else None
    return _finish(run, PathwayResults(dag, model.edits, model.covariances, model=model, unadjusted=plain))


RUNS: dict[str, Callable[..., PathwayResults]] = {"dsep": run_dsep, "sembap": run_sembap, "sem": run_sem}


def demo_pathway(run: Run) -> str:
    """Simulate a confounded pathway, write it as a user would bring it, analyse it, and say how that went."""
    from ddecon.io.write import write_table
    from ddecon.prepare.matrix import sample_table
    from ddecon.simulate.pathway import random_dag, simulate_pathway

    truth = simulate_pathway(random_dag(30, run.seed), 400, "3LVS_cluster", seed=run.seed)
    write_table(truth.data.to_pandas(), run.path("input/matrix.tsv"))
    write_table(sample_table(truth.data), run.path("input/samples.tsv"))
    write_table(nx.to_pandas_edgelist(truth.dag)[["source", "target"]], run.path("input/graph.tsv"))
    results = run_sembap(run, truth.data, truth.dag, group="group")
    names = truth.data.indexes["feature"]
    real = truth.confounded[names.get_indexer(results.bowfree["a"]), names.get_indexer(results.bowfree["b"])]
    check = f"In the simulation, {real.sum()} of the {len(real)} pairs found do share a hidden factor."
    return f"{summary(results)}\n{check}"


def summary(results: PathwayResults) -> str:
    """A few lines for the terminal."""
    own = results.dag.subgraph(node for node, latent in results.dag.nodes(data="latent") if not latent)
    lines = [f"A DAG of {len(own):,} nodes and {own.number_of_edges():,} edges."]
    if results.tests is not None:
        counts = results.tests.attrs
        lines.append(
            f"The data contradicts {len(results.bowfree):,} of {counts['tested']:,} missing edges tested "
            f"(global test: −log10 p = {counts['nlog10P']:,.1f})."
        )
    elif len(results.bowfree):
        lines.append(f"{len(results.bowfree):,} bow-free edges.")
    if results.bap and "factors" in results.bap.summary:
        lines.append(f"Hidden factors: {results.bap.summary['factors']}.")
    if results.unadjusted:
        lines.append(f"Before adjustment: {_fit_line(results.unadjusted)}.")
    if results.model:
        lines.append(f"{'After adjustment' if results.unadjusted else 'Fit'}: {_fit_line(results.model)}.")
    return "\n".join(lines)


def _fit_line(model: Model) -> str:
    indices = model.indices
    parts = [f"SRMR {indices['srmr']:.3f}"]
    if indices["df"] and pd.notna(indices["deviance"]):
        parts.append(f"deviance/df {indices['deviance'] / indices['df']:.2f}")
    if "vcountP" in indices:
        parts.append(f"{indices['vcountP']:,} nodes differ between the groups at p < 0.05")
    return ", ".join(parts)


def _finish(run: Run, results: PathwayResults) -> PathwayResults:
    with stage("write"):
        write_results(run, results)
    headline = run.record["results"]
    headline |= {"nodes": len(results.dag), "edges": results.dag.number_of_edges(), "bowfree": len(results.bowfree)}
    headline |= results.bap.summary if results.bap else {}
    headline |= {} if results.tests is None else {"tests": results.tests.attrs}
    headline |= {name: fit.indices for name in ("unadjusted", "model") if (fit := getattr(results, name))}
    write_report(run, results)
    return results


def _edited(graph: Any, edits: Edits) -> Any:
    dag = nx.DiGraph()
    dag.add_nodes_from((node, {"latent": True} if latent else {}) for node, latent in graph.nodes(data="latent"))
    dag.add_edges_from(graph.edges())
    dag.remove_edges_from(edge[:2] for edge in edits.edges)
    dag.remove_nodes_from(node for node, _ in edits.nodes)
    return dag
