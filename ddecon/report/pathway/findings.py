"""The sentences that open a report on a pathway. They need no matplotlib."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ddecon.network.results import PathwayResults
from ddecon.report.inputs import in_words
from ddecon.report.pathway.indices import INDICES
from ddecon.report.words import counted, joined, number, probability, tallied

#: Below this share of the graph's nodes or of the perturbed nodes, too much is gone to pass without a word.
_KEPT = 0.5
_FEWEST_PERTURBED = 6


def findings(results: PathwayResults) -> list[list[str]]:
    """What was run on how much, what was left out, and what was found."""
    paragraphs = (_run(results), _confounding(results), _fit(results), baseline(results))
    return [[text] for text in map(" ".join, paragraphs) if text]


def details(facts: Mapping[str, Any]) -> list[list[str]]:
    """What was read, where the result records it."""
    return [in_words(facts["read"])] if "read" in facts else []


def attention(results: PathwayResults) -> list[str]:
    """What may make the result wrong."""
    facts, lines = results.facts, list(_misfit(results))
    whole = len(results.nodes) + len(results.edits.nodes)
    if len(results.nodes) < _KEPT * whole:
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


def allowed_for(facts: Mapping[str, Any]) -> str:
    """Such as `age and 3 hidden factors of the whole matrix`. Empty where nothing was adjusted for."""
    hidden = f"{counted(facts['hidden'], 'hidden factor')} of the whole matrix" if facts.get("hidden") else ""
    return joined(filter(None, [facts.get("adjust"), hidden]))


def adjustment(facts: Mapping[str, Any]) -> Iterator[str]:
    """The covariates and the matrix's factors that were allowed for, and which effect that leaves."""
    if allowed_for(facts):
        yield f"It allowed for {allowed_for(facts)}."
    if facts.get("effect") == "total" and facts.get("group"):
        yield f"Factors that follow {facts['group']} were left in, so the shifts are its total effect."


def comparison(facts: Mapping[str, Any]) -> str:
    """What a node's shift is, such as `tumour = 1 against 0`."""
    if facts.get("case") is None:
        return f"{facts['group']}, per unit"
    return f"{facts['group']} = {facts['case']} against {facts['control']}"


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
    yield from adjustment(facts)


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
        yield f"The method found {counted(facts['factors'], 'hidden factor')} among the pathway's own nodes."


def _fit(results: PathwayResults) -> Iterator[str]:
    model, before = results.model, results.unadjusted
    if not model:
        return
    was = f" ({before.indices['srmr']:.3f} before)" if before else ""
    yield (
        f"The typical unexplained correlation (SRMR) is {model.indices['srmr']:.3f}{was}; below "
        f"{INDICES['srmr'].cutoff} is usually called a good fit."
    )
    edges = results.edges
    if len(edges):
        was = f" ({np.sum(before.edges['padj'] < 0.05):,} before)" if before else ""
        yield f"The data supports {np.sum(edges['padj'] < 0.05):,} of the {counted(len(edges), 'edge')}{was}."
    if "vcountP" in model.indices:
        facts, count = results.facts, model.indices["vcountP"]
        was = f" ({before.indices['vcountP']:,} before)" if before else ""
        yield (
            f"With {facts['group']} there is a shift in {counted(count, 'node')} at p < 0.05{was}, and in "
            f"{np.sum(model.nodes['padj'] < 0.05):,} after correction for multiple testing. For the pathway as a "
            f"whole, p is {probability(10 ** -model.indices['nlog10P'])}."
        )


def baseline(results: PathwayResults) -> Iterator[str]:
    """The pathway beside random features in the places of its nodes."""
    row = results.baseline
    if not row:
        return
    kind, word = ("padj", "adjusted p") if "padj" in row else ("pvalue", "p")  # a scan adjusts over its pathways
    relative, direction, fit = (row.get(f"{kind}_{test}", np.nan) for test in ("relative", "direction", "fit"))
    if np.isfinite(relative):
        yield (
            f"Its nodes are {'' if relative < 0.05 else 'not clearly '}more perturbed than random features "
            f"(mean χ² {number(row['statistic'])} against {number(row['statistic_random'])}; {word} is "
            f"{probability(relative)})."
        )
    if direction < 0.05 and row["direction"] != "unclear":
        yield f"By the signs of its edges it is {row['direction']} ({word} is {probability(direction)})."
    if np.isfinite(fit):
        yield (
            f"The graph alone {'fits' if fit < 0.05 else 'does not clearly fit'} its own features better than "
            f"random ones (SRMR {row['srmr']:.3f} against {row['srmr_random']:.3f}; {word} is {probability(fit)})."
        )


def _misfit(results: PathwayResults) -> Iterator[str]:
    model, before = results.model, results.unadjusted
    if not model:
        return
    srmr = model.indices["srmr"]
    if srmr > INDICES["srmr"].cutoff:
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
        turned = now.index[(now["padj"] < 0.05) & (now["beta"] * then["beta"] < 0)]
        if len(turned):
            yield (
                f"The shift of {joined(results.symbols.get(node, node) for node in turned)} is significant but "
                "had the other sign before. Such a result rests on the adjustment, so compare another "
                "method before you rely on it."
            )
