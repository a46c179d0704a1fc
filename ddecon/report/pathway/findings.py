"""The sentences that open a report on a pathway."""

from collections.abc import Iterator

import numpy as np

from ddecon.network.results import PathwayResults
from ddecon.report.pathway.quality import INDICES
from ddecon.report.words import counted, joined, probability, tallied

#: Below this share of the graph's nodes or of the perturbed nodes, too much is gone to pass without a word.
_KEPT = 0.5
_FEWEST_PERTURBED = 6


def findings(results: PathwayResults) -> list[str]:
    """What was run on how much, what was left out, and what was found."""
    paragraphs = (_run(results), _confounding(results), _fit(results))
    return list(filter(None, map(" ".join, paragraphs)))


def attention(results: PathwayResults) -> list[str]:
    """What may make the result wrong."""
    facts, lines = results.facts, list(_misfit(results))
    if len(results.nodes) < _KEPT * (whole := len(results.nodes) + len(results.edits.nodes)):
        lines.append(
            f"Only {len(results.nodes):,} of the graph's {whole:,} nodes could be used. Check that it has "
            "the matrix's kind of ID: a node that is missing acts as a hidden confounder of its children."
        )
    if facts.get("skipped", 0) > _KEPT * facts.get("pairs", 0):
        lines.append(f"Most pairs were not tested, since they have more than {facts['cmax']} parents between them.")
    if facts.get("shrinkage"):
        lines.append(
            f"The correlation matrix is singular, so it was shrunk by {facts['shrinkage']:.2g} towards the "
            "identity. There are few samples for this many nodes."
        )
    if not facts.get("converged", True):
        lines.append("The iterations did not converge, so the estimates are approximate.")
    return lines


def _run(results: PathwayResults) -> Iterator[str]:
    facts, edits = results.facts, results.edits
    graph = f"a pathway of {counted(len(results.nodes), 'node')} and {counted(len(results.edges), 'edge')}"
    data = f" {counted(facts['samples'], 'sample')}" if "samples" in facts else " the data"
    if results.bap:
        yield f"ddecon adjusted{data} for hidden confounding in {graph}, with the method “{facts['method']}”."
    else:
        yield f"ddecon fitted {graph} to{data}." if results.model else f"ddecon tested {graph} against{data}."
    lost = [
        f"{counted(len(rows), kind)} ({tallied(rows['reason'].value_counts())})"
        for kind, rows in edits.table().groupby("kind", sort=False)
    ]
    yield f"It left out {joined(lost)}." if lost else "The whole graph could be used."


def _confounding(results: PathwayResults) -> Iterator[str]:
    facts, found = results.facts, len(results.bowfree)
    if "tested" in facts:
        some = f"{found:,} are" if found > 1 else "one is" if found else "none is"
        yield (
            f"Of {counted(facts['tested'], 'tested pair')} of nodes with no edge, {some} more correlated "
            "than the pathway allows."
        )
        if found:
            yield "Such bow-free edges point to hidden common causes, or to edges that the pathway lacks."
    elif found:
        yield f"The model has {counted(found, 'bow-free edge')}: pairs of nodes that share a hidden cause."
    if "factors" in facts:
        yield f"The method used {counted(facts['factors'], 'hidden factor')}."


def _fit(results: PathwayResults) -> Iterator[str]:
    model, before = results.model, results.unadjusted
    if not model:
        return
    was = f" ({before.indices['srmr']:.3f} before)" if before else ""
    yield (
        f"The typical unexplained correlation (SRMR) is {model.indices['srmr']:.3f}{was}; below "
        f"{INDICES['srmr'].cutoff} is usually called a good fit."
    )
    if len(edges := results.edges):
        was = f" ({np.sum(before.edges['padj'] < 0.05):,} before)" if before else ""
        yield f"The data supports {np.sum(edges['padj'] < 0.05):,} of the {counted(len(edges), 'edge')}{was}."
    if "vcountP" in model.indices:
        facts, count = results.facts, model.indices["vcountP"]
        was = f" ({before.indices['vcountP']:,} before)" if before else ""
        yield (
            f"Between {facts['group']} = {facts['case']} and {facts['control']}, there is a difference in "
            f"{counted(count, 'node')} at p < 0.05{was}, and in {np.sum(model.nodes['padj'] < 0.05):,} "
            "after correction for multiple testing. For the pathway as a whole, p is "
            f"{probability(10 ** -model.indices['nlog10P'])}."
        )


def _misfit(results: PathwayResults) -> Iterator[str]:
    model, before = results.model, results.unadjusted
    if not model:
        return
    if (srmr := model.indices["srmr"]) > INDICES["srmr"].cutoff:
        remedy = "Compare other methods, or revise the graph." if results.bap else "Try “ddecon sembap”."
        yield (
            f"The fit misses the usual cut-off (SRMR {srmr:.3f}), so hidden causes or missing edges may "
            f"bias its estimates. {remedy}"
        )
    if before and srmr > before.indices["srmr"] + 0.001:
        yield "The adjustment made the fit worse."
    was = before.indices.get("vcountP", 0) if before else 0
    if was >= _FEWEST_PERTURBED and model.indices["vcountP"] < _KEPT * was:
        yield (
            f"Most of the differences between the groups are gone ({was:,} nodes before, "
            f"{model.indices['vcountP']:,} after). Either they were confounding, or the adjustment has "
            "removed biology."
        )
    if before and "t" in model.nodes:
        now, then = results.nodes, before.nodes.set_index("node").reindex(results.nodes.index)
        if len(turned := now.index[(now["padj"] < 0.05) & (now["beta"] * then["beta"] < 0)]):
            yield (
                f"The shift of {joined(turned)} is significant but had the other sign before. Such a result "
                "rests on the adjustment, so compare another method before you rely on it."
            )
