"""The report on `scan`: the pathways ranked, and the top ones drawn."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ddecon.kernels.multitest import ALPHA
from ddecon.network.results import PathwayResults
from ddecon.network.scan import top_pathways
from ddecon.report.citations import paragraph
from ddecon.report.colours import BLUE, FAINT, GREY, INK, RED
from ddecon.report.drawing import NAME_STYLE, Size, describe, points
from ddecon.report.page import Content, PageSection, PageTable, Panels, Report
from ddecon.report.pathway import findings, graph, methods
from ddecon.report.words import counted, joined, shortened, tallied

_RANKED = 25


def scan_report(table: pd.DataFrame, versions: Mapping[str, str]) -> Report:
    """The ranking, then a section for each of the top pathways."""
    sections = [PageSection("Which pathways stand out?", list(_ranking(table)))]
    sections += [PageSection(name, list(_pathway(results))) for name, results in top_pathways(table).items()]
    return Report(
        f"Pathways that respond to {table.attrs['group']}",
        [[" ".join(_found(table))], [" ".join(_run(table))]],
        _attention(table),
        [section for section in sections if section.parts],
        *paragraph(methods.scan_sentences(table), versions, {}),
        findings.details(table.attrs),
    )


def ranking(table: pd.DataFrame, ax: Axes) -> Size:
    """The leading pathways' statistics, each beside that of random features."""
    top = _leading(table)
    rows, own, random = np.arange(len(top)), top["statistic"].to_numpy(), top["statistic_random"].to_numpy()
    ax.hlines(rows, random, own, FAINT, linewidth=1.5)
    points(ax, random, rows, GREY, "Random features")
    kinds = (("activated", RED, "^"), ("inhibited", BLUE, "s"), ("unclear", INK, "D"))
    for direction, colour, marker in kinds:
        chosen = (top["direction"] == direction).to_numpy()
        if chosen.any():
            points(ax, own[chosen], rows[chosen], colour, f"Pathway, {direction}", marker=marker, markersize=5.5)
    ax.set_yticks(rows, [shortened(name, 48) for name in top["pathway"]], **NAME_STYLE)
    ax.set(xlim=(0, None), ylim=(len(top) - 0.5, -0.5))
    describe(ax, "The leading pathways", "Mean χ² of the nodes' shifts")
    return 320, 14 * max(len(top), 3)


def _attention(table: pd.DataFrame) -> list[str]:
    tested = int(table["pvalue"].count())
    if 2 * tested >= len(table):
        return []
    return [
        f"Only {tested:,} of {counted(len(table), 'pathway')} could be tested. Check that the graphs have the "
        "matrix's kind of ID, or give --id-map."
    ]


def _found(table: pd.DataFrame) -> Iterator[str]:
    group = table.attrs["group"]
    perturbed, leading = table[table["padj"] < ALPHA], table[table["padj_relative"] < ALPHA]
    yield (
        f"At an FDR of {ALPHA:.0%}, {group} perturbs {counted(len(perturbed), 'pathway')}. More perturbed than "
        f"random features: {len(leading):,}."
    )
    if len(leading):
        yield f"At the top: {joined(shortened(name, 60) for name in leading['pathway'][:3])}."
    if len(perturbed) > 2 * len(leading) and 2 * len(perturbed) > len(table):
        yield "So many features respond that almost any set of them is perturbed: go by the second count."


def _run(table: pd.DataFrame) -> Iterator[str]:
    facts, ok = table.attrs, table["pvalue"].notna()
    yield f"ddecon tested {counted(ok.sum(), 'pathway')} in {counted(facts['samples'], 'sample')}."
    yield from findings.adjustment(facts)
    if not ok.all():
        yield f"It left out {counted((~ok).sum(), 'pathway')} ({tallied(table['status'][~ok].value_counts())})."


def _leading(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["pvalue"].notna()].head(_RANKED)


def _ranking(table: pd.DataFrame) -> Iterator[Content]:
    top = _leading(table)
    if not len(top):
        return
    yield Panels(
        [partial(ranking, table)],
        "A node's χ² is that of its whole shift, and is about 1 where there is none. The direction follows the "
        "shifts, given the parents, through the signs of the edges.",
    )
    columns = {"pathway": "Pathway", "direction": "Direction", "nodes": "Nodes", "perturbed": "Shifted"}
    columns |= {"padj_relative": "Above random", "padj": "Perturbed", "padj_fit": "Fits better"}
    none = "" if (top["padj_relative"] < ALPHA).any() else " None stands above random features."
    yield PageTable.of(
        top,
        columns,
        f"The first {len(top)} of {counted(len(table), 'pathway')}, with their nodes shifted at p < 0.05 given "
        "their parents. The last three columns are adjusted p-values: is it more perturbed than random features, is "
        f"it perturbed at all, and does the graph fit its own features better than random ones?{none}",
    )


def _pathway(results: PathwayResults) -> Iterator[Content]:
    yield " ".join(findings.baseline(results))
    part = "" if graph.is_small(results) else f"A part of its {counted(len(results.nodes), 'node')}. "
    yield Panels([partial(graph.pathway, results)], part + graph.caption(results))
