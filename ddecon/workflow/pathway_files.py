"""The files of a pathway analysis: tables and GraphML for people, and a copy that reopens exactly."""

import json
import logging
import os
import re
from functools import partial
from typing import Any

import networkx as nx
import pandas as pd

from ddecon.errors import InputError
from ddecon.io.graphs_xml import BOWFREE
from ddecon.io.paths import Location, absolute, locate
from ddecon.io.read import read
from ddecon.io.store import write_matrix
from ddecon.io.write import write_parquet, write_table
from ddecon.io.write_graph import write_graphml
from ddecon.network.dag import Edits
from ddecon.network.dsep import no_tests
from ddecon.network.results import PathwayResults
from ddecon.network.sem import Model
from ddecon.network.sembap import Bap
from ddecon.workflow.run import Run

log = logging.getLogger(__name__)

FORMAT = 1
ADJUSTED, GRAPH = "adjusted.zarr", "pathway.graphml"
_RECORD, _SCAN_RECORD, _BEFORE = "saved/pathway.json", "saved/scan.json", "saved/standardised.zarr"
#: About as many rows as a spreadsheet opens. A longer table is written as Parquet only.
_MOST_ROWS = 1_000_000
_MOST_TEXT_VALUES = 20_000_000
_MODEL_TABLES = ("edges", "nodes", "covariances", "residuals")
_MOST_DRAWN = 50_000


def write_results(run: Run, results: PathwayResults) -> None:
    """Write every file of an output folder but the report."""
    record: dict[str, Any] = {"format": FORMAT, "edits": vars(results.edits)}
    record["dag"] = {"nodes": list(results.dag.nodes(data=True)), "edges": list(results.dag.edges)}
    write_table(results.edits.table(), run.path("dropped.tsv"))
    _write_pairs(run, "bowfree", results.bowfree, results.symbols)
    if results.tests is not None:
        record["tests"] = results.tests.attrs
        _write_pairs(run, "tests", results.tests, results.symbols)
    if bap := results.bap:
        record["bap"] = {"summary": bap.summary, "options": bap.options}
        write_matrix(bap.data, run.path(ADJUSTED))
        write_matrix(bap.before, run.path(_BEFORE))
        if bap.data.size <= _MOST_TEXT_VALUES:
            write_table(bap.data.to_pandas(), run.path("adjusted.tsv"), exact=True)
        if bap.loadings is not None:
            write_table(bap.loadings, run.path("loadings.tsv"))
            write_parquet(bap.loadings, run.path("saved/loadings.parquet"))
    for name in ("model", "unadjusted"):
        if model := getattr(results, name):
            record[name] = {"indices": model.indices, "summary": model.summary}
            for table in _MODEL_TABLES:
                write_parquet(getattr(model, table), run.path(f"saved/{name}_{table}.parquet"))
    if results.model:
        write_table(results.model.edges, run.path("edges.tsv"))
        write_table(results.model.nodes, run.path("nodes.tsv"))
        if len(results.model.effects):
            write_table(results.model.effects, run.path("effects.tsv"))
            write_parquet(results.model.effects, run.path("saved/model_effects.parquet"))
        fits = {"unadjusted": results.unadjusted, "adjusted" if results.unadjusted else "given": results.model}
        indices = [{"data": name, **fit.indices} for name, fit in fits.items() if fit]
        write_table(pd.DataFrame(indices), run.path("indices.tsv"))
    write_graphml(*_graph_tables(results), run.path(GRAPH))
    run.write_text(_RECORD, json.dumps(record, default=str))


def open_pathway(folder: Location) -> PathwayResults:
    """Reopen the output folder of `ddecon dsep`, `sembap` or `sem`. Dense precision matrices are not kept."""
    filesystem, inner = locate(folder)
    if not filesystem.exists(f"{inner}/{_RECORD}"):
        raise InputError(f"{folder} is not an output folder of `ddecon dsep`, `sembap` or `sem`.")
    record, table = _read_record(folder, _RECORD), partial(_read_parquet, filesystem, inner)

    def has(name: str) -> bool:
        return bool(filesystem.exists(f"{inner}/saved/{name}.parquet"))

    def model(name: str) -> Model | None:
        if name not in record:
            return None
        tables = {part: table(f"{name}_{part}") for part in _MODEL_TABLES}
        tables["residuals"].index = tables["residuals"].columns
        if has(f"{name}_effects"):
            tables["effects"] = table(f"{name}_effects")
        return Model(**tables, **record[name], edits=edits if name == "model" and not bap else Edits())

    dag = nx.DiGraph()
    dag.update(record["dag"]["edges"], map(tuple, record["dag"]["nodes"]))
    edits = Edits(**{kind: list(map(tuple, rows)) for kind, rows in record["edits"].items()})
    bowfree, tests, bap = table("bowfree"), None, None
    if "tests" in record:
        tests = table("tests")
        tests.attrs = record["tests"]
    if "bap" in record:
        data, before = (read(f"{absolute(folder)}/{name}").load() for name in (ADJUSTED, _BEFORE))
        own_tests = pd.DataFrame(no_tests().columns) if tests is None else tests
        loadings = table("loadings").set_index("node") if has("loadings") else None
        bap = Bap(data, dag, bowfree, own_tests, before, edits, **record["bap"], loadings=loadings)
    return PathwayResults(dag, edits, bowfree, tests, bap, model("model"), model("unadjusted"))


def write_scan(run: Run, table: pd.DataFrame) -> None:
    """Write a scan's output folder but the report."""
    plain = table.copy(deep=False)
    plain.attrs = {}
    write_table(plain, run.path("pathways.tsv"))
    write_parquet(plain, run.path("saved/pathways.parquet"))
    run.write_text(_SCAN_RECORD, json.dumps({"format": FORMAT, "attrs": table.attrs}, default=str))


def open_scan(folder: Location) -> pd.DataFrame:
    """Reopen the output folder of `ddecon scan`."""
    attrs = _read_record(folder, _SCAN_RECORD)["attrs"]
    table = _read_parquet(*locate(folder), "pathways")
    table.attrs = attrs
    return table


def saved_bowfree(given: Any) -> Any:
    """An output folder's bow-free edges, with exact IDs, given it or its table. Anything else as it is."""
    if not isinstance(given, str | os.PathLike):
        return given
    filesystem, inner = locate(given)
    folder = re.sub(r"/bowfree\.(tsv|parquet)$", "", inner)
    if not filesystem.exists(f"{folder}/{_RECORD}"):
        return given
    return nx.from_pandas_edgelist(_read_parquet(filesystem, folder, "bowfree"), "a", "b")


def _read_record(folder: Location, name: str) -> dict[str, Any]:
    filesystem, inner = locate(folder)
    record: dict[str, Any] = json.loads(filesystem.cat_file(f"{inner}/{name}"))
    if record["format"] != FORMAT:
        raise InputError(f"{folder} has format {record['format']}, and this ddecon reads {FORMAT}. Upgrade ddecon.")
    return record


def _graph_tables(results: PathwayResults) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The nodes, and the DAG's and the bow-free edges, told apart by `interaction`, with their statistics."""
    latent = {node: bool(mark) for node, mark in results.dag.nodes(data="latent")}
    nodes = pd.DataFrame({"name": list(latent), "latent": latent.values()}, list(latent))
    edges = pd.DataFrame(list(results.dag.edges), columns=["source", "target"])
    if model := results.model:
        nodes, edges = nodes.join(_nullable(model.nodes.set_index("node"))), model.edges
    elif results.symbols:
        nodes["symbol"] = pd.Series(results.symbols)
    pairs = results.bowfree.rename(columns={"a": "source", "b": "target"})
    if len(pairs) > _MOST_DRAWN:
        log.warning(f"{GRAPH} has only the {_MOST_DRAWN:,} strongest of {len(pairs):,} bow-free edges.")
        pairs = pairs.loc[pairs["r" if "r" in pairs else "precision"].abs().nlargest(_MOST_DRAWN).index]
    kinds = {"regulates": edges, BOWFREE: pairs}
    edges = pd.concat([_nullable(table).assign(interaction=kind) for kind, table in kinds.items()])
    return nodes, edges


def _nullable(table: pd.DataFrame) -> pd.DataFrame:
    """Without t statistics, which the rest imply, and with whole numbers that stay so beside missing values."""
    table = table.drop(columns=["t", "difference_t"], errors="ignore")
    return table.astype(dict.fromkeys(table.select_dtypes("integer"), "Int64"))


def _write_pairs(run: Run, name: str, table: pd.DataFrame, symbols: dict[str, str]) -> None:
    if len(table) > _MOST_ROWS:
        write_parquet(table, run.path(f"{name}.parquet"))
        return
    write_parquet(table, run.path(f"saved/{name}.parquet"))
    if symbols:
        table = table.assign(a_symbol=table["a"].map(symbols), b_symbol=table["b"].map(symbols))
    write_table(table.sort_values("pvalue", kind="stable") if "pvalue" in table else table, run.path(f"{name}.tsv"))


def _read_parquet(filesystem: Any, folder: str, name: str) -> pd.DataFrame:
    large = f"{folder}/{name}.parquet"
    with filesystem.open(large if filesystem.exists(large) else f"{folder}/saved/{name}.parquet") as file:
        return pd.read_parquet(file)
