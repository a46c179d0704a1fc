"""The report on `dsep`, `sembap` or `sem`."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from ddecon.network.results import PathwayResults
from ddecon.options.pathway_methods import METHODS
from ddecon.report.citations import paragraph
from ddecon.report.page import Content, PageSection, PageTable, Panels, Report
from ddecon.report.pathway import findings, graph, methods, quality
from ddecon.report.pathway.indices import INDICES, index_values
from ddecon.report.words import counted, joined, number

_ROWS, _MOST_LISTED = 12, 30
_TESTS = {"padj": "Adjusted p", "pvalue": "P-value"}


def pathway_report(results: PathwayResults, versions: Mapping[str, str]) -> Report:
    """A section for each thing that the analysis computed."""
    sections = [
        PageSection("The pathway and the data", list(_pathway(results))),
        PageSection("Does it fit?", list(_fit(results))),
        PageSection("Where do the groups differ?", list(_groups(results))),
        PageSection("Total effects along the pathway", list(_effects(results))),
        PageSection("Which pairs share a hidden cause?", list(_bowfree(results))),
        PageSection("Edits to the graph", list(_edits(results))),
    ]
    return Report(
        "Does the pathway explain the data?",
        findings.findings(results),
        findings.attention(results),
        [section for section in sections if section.parts],
        *paragraph(
            methods.sentences(results), versions, METHODS[results.facts["method"]].citations if results.bap else {}
        ),
        findings.details(results.facts),
    )


def _pathway(results: PathwayResults) -> Iterator[Content]:
    whole = graph.is_small(results)
    if not whole:
        ends = "differ most between the groups" if "t" in results.nodes else "have the most bow-free edges"
        yield (
            f"With {counted(len(results.nodes), 'node')} and {counted(len(results.edges), 'edge')}, the "
            f"pathway is too large to draw. This part favours {'strong ' if results.model else ''}edges "
            f"between nodes that {ends}. All of it is in the output folder's pathway.graphml, which "
            "Cytoscape opens."
        )
    yield Panels([partial(graph.pathway, results)], graph.caption(results))
    if results.model and len(results.edges) and not whole:
        columns = {"source": "From", "target": "To", "beta": "Coefficient", **_TESTS, "se": "SE"}
        yield _table(results, _top(results.edges, "t"), columns, "The best-supported edges, on standardised data.")


def _fit(results: PathwayResults) -> Iterator[Content]:
    model, before = results.model, results.unadjusted
    if not model:
        return
    fits = {"Before": before, "After": model} if before else {"Value": model}
    columns = {"Index": [index.name for index in INDICES.values()]}
    columns |= {name: list(map(number, index_values(fit).values())) for name, fit in fits.items()}
    columns["Usual cut-off"] = [f"below {index.cutoff:g}" for index in INDICES.values()]
    sides = ""
    if before:
        sides = " Before and after are without and with the " + ("adjustment." if results.bap else "bow-free edges.")
    singular = " A dash is an index that does not exist, as with more nodes than samples."
    caption = f"The cut-offs are conventions, not tests.{sides}"
    yield PageTable(columns, caption + (singular if "–" in columns[list(fits)[-1]] else ""))
    kept = len(model.residuals)
    part = f" Shown are those among the {kept:,} nodes that fit worst." if kept < len(results.nodes) else ""
    yield Panels(
        [partial(quality.indices, model, before), partial(quality.residuals, model, before)],
        "A residual correlation is what is observed for two nodes less what the fitted pathway implies. "
        "In a good fit they crowd around zero, and SRMR is their root mean square." + part,
    )
    nodes = quality.worst_nodes(before or model, model)
    if len(nodes) < 2:
        return
    which = "all nodes" if len(nodes) == len(results.nodes) else f"the {len(nodes)} nodes that had the largest"
    yield Panels(
        [
            partial(
                quality.residual_map, name if before else "Residual correlations by node", fit, nodes, results.symbols
            )
            for name, fit in fits.items()
        ],
        f"Residual correlations of {which}. A block of one colour is a set of nodes with a hidden common cause.",
    )


def _groups(results: PathwayResults) -> Iterator[Content]:
    if "t" not in results.nodes:
        return
    facts, nodes = results.facts, results.nodes
    columns = {"node": "Node", "beta": "Shift (SDs)", **_TESTS, "se": "SE"}
    if results.unadjusted:
        nodes = nodes.assign(before=results.unadjusted.nodes.set_index("node")["beta"])
        columns["before"] = "Shift before"
    caption = f"The clearest shifts in nodes, given their parents: {findings.comparison(facts)}."
    if "F" in nodes:
        caption += f" The p-values test all levels of {facts['group']} together."
    yield _table(results, _top(nodes.reset_index(), "F" if "F" in nodes else "t"), columns, caption)
    if "difference_padj" not in results.edges:
        return
    edges = results.edges[results.edges["difference_padj"] < 0.05]
    if len(edges):
        columns = {"source": "From", "target": "To", "beta_control": f"{facts['group']} = {facts['control']}"}
        columns |= {"beta_case": f"{facts['group']} = {facts['case']}", "difference_padj": "Adjusted p"}
        caption = f"Edges whose coefficient differs between the groups ({len(edges):,} in all)."
        yield _table(results, _top(edges, "difference_t"), columns, caption)
    elif len(results.edges):
        yield "No edge's coefficient differs between the groups, after correction."


def _effects(results: PathwayResults) -> Iterator[Content]:
    if not results.model or not len(results.model.effects):
        return
    effects = results.model.effects
    columns = {"source": "From", "target": "To", "group": "Samples", "effect": "Effect", "ci_low": "95% from"}
    columns |= {"ci_high": "to", "pvalue": "P-value"}
    caption = "The change in one node for an SD of another, summed over all paths between them."
    if len(effects) > _MOST_LISTED:
        caption += f" These are the first {_MOST_LISTED} of {len(effects):,}."
    yield _table(results, effects[:_MOST_LISTED], columns, caption)


def _bowfree(results: PathwayResults) -> Iterator[Content]:
    if not len(results.bowfree):
        return
    hubs = results.degrees[results.degrees > 0].nlargest(5)
    named = joined(f"{results.symbols.get(node, node)} ({count:,})" for node, count in hubs.items())
    yield f"The nodes with the most bow-free edges are {named}."
    known = {"a": "Node", "b": "With", "r": "Correlation", "precision": "Precision", **_TESTS}
    columns = {name: heading for name, heading in known.items() if name in results.bowfree}
    if "r" in columns:
        columns.pop("precision", None)
    caption = f"The strongest of {counted(len(results.bowfree), 'bow-free edge')}, given the nodes' parents."
    yield _table(results, results.strongest(_ROWS), columns, caption)


def _edits(results: PathwayResults) -> Iterator[Content]:
    table = results.edits.table()
    if not len(table):
        yield "None: the graph is acyclic, and the matrix has all of its nodes."
        return
    names = table["source"].where(table["kind"] == "node", table["source"] + " → " + table["target"].fillna(""))
    for (kind, reason), lost in names.groupby([table["kind"], table["reason"]], sort=False):
        rest = f", and {len(lost) - _MOST_LISTED:,} more in dropped.tsv" if len(lost) > _MOST_LISTED else ""
        yield f"Left out {counted(len(lost), kind)} ({reason}): {', '.join(lost[:_MOST_LISTED])}{rest}."


def _table(results: PathwayResults, rows: pd.DataFrame, headings: Mapping[str, str], caption: str) -> PageTable:
    """A table that names nodes by their gene symbols."""
    ends = rows.columns.intersection(["node", "source", "target", "a", "b"])
    named = {end: [results.symbols.get(node, node) for node in rows[end]] for end in ends}
    return PageTable.of(rows.assign(**named), headings, caption)


def _top(table: pd.DataFrame, statistic: str) -> pd.DataFrame:
    return table.loc[table[statistic].abs().nlargest(_ROWS).index]
