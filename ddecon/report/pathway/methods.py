"""The methods paragraph for a pathway, and for a scan of many."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ddecon.network.results import PathwayResults
from ddecon.options.pathway_methods import METHODS
from ddecon.report.citations import transform_sentence
from ddecon.report.pathway.findings import allowed_for, comparison
from ddecon.report.words import counted

_CORRECTIONS = {
    "BH": "adjusted for the false discovery rate (Benjamini and Hochberg 1995)",
    "BY": "adjusted by the Benjamini–Yekutieli method",
    "holm": "adjusted by Holm's method",
    "hochberg": "adjusted by Hochberg's method",
    "bonferroni": "adjusted by Bonferroni's method",
    "none": "not adjusted for multiple testing",
}


def sentences(results: PathwayResults) -> Iterator[str]:
    """What was done, with the options that were in force."""
    facts, edits, model = results.facts, results.edits, results.model
    lost = f", after leaving out {counted(len(edits.nodes), 'node')} and {counted(len(edits.edges), 'edge')}"
    yield (
        f"The pathway was taken as a directed acyclic graph of {counted(len(results.nodes), 'node')} and "
        f"{counted(len(results.edges), 'edge')}{lost if edits.nodes or edits.edges else ''}."
    )
    yield from _preparation(facts)
    if "tested" in facts:
        null = f" against a tolerance of {facts['tolerance']:g}" if facts.get("tolerance") else ""
        level = f" at a level of {facts['alpha']:g}" if "alpha" in facts else ""
        given = f"at most {facts['cmax']:,} parents" if facts["skipped"] else "their parents"
        after = " and the factors" if facts.get("method") == "joint" else ""
        yield (
            f"The partial correlations of {counted(facts['tested'], 'pair')} of non-adjacent nodes, given "
            f"{given}{after}, were tested{null} (d-separation; Shipley 2000), which gave "
            f"{counted(len(results.bowfree), 'bow-free edge')}{level}."
        )
    if results.bap:
        latent = counted(facts.get("factors", 0), "latent variable")
        how = METHODS[facts["method"]].paragraph.format(**facts, latent=latent)
        within = f" The adjustment was estimated within the levels of {facts['group']}." if facts["group"] else ""
        yield f"Hidden confounding was allowed for {how}.{within}"
    if facts.get("shrinkage"):
        yield f"The correlation matrix was shrunk by {facts['shrinkage']:.2g} (Schäfer and Strimmer 2005)."
    if model:
        how = (
            f"with {counted(len(model.covariances), 'error covariance')} by residual iterative conditional "
            "fitting (Drton et al. 2009)"
            if len(model.covariances)
            else "by regressing each node on its parents"
        )
        yield (
            f"A linear path model was fitted to the {'adjusted' if results.bap else 'standardised'} data of "
            f"{counted(facts['samples'], 'sample')} {how}, and judged by SRMR and RMSEA (Hu and Bentler "
            "1999)."
        )
    if model and "vcountP" in model.indices:
        yield (
            f"The group ({comparison(facts)}) was a parent of "
            "every node, and the nodes' tests were combined by Brown's method (Brown 1975)."
        )
    if results.baseline:
        yield from _baselines(results.baseline["draws"], relative="pvalue_relative" in results.baseline)
    if "correction" in facts:
        yield f"P-values were {_CORRECTIONS[facts['correction']]}."


def scan_sentences(table: pd.DataFrame) -> Iterator[str]:
    """What a scan did."""
    facts = table.attrs
    yield (
        f"We tested {counted(table['pvalue'].count(), 'pathway')} in {counted(facts['samples'], 'sample')}, each as a "
        "directed acyclic graph of its measured nodes."
    )
    yield from _preparation(facts)
    yield (
        f"Each node was regressed on its parents and on the group ({comparison(facts)}), and the nodes' tests of the "
        "group were combined."
    )
    yield from _baselines(facts["draws"], relative=True)
    yield f"Over the pathways, p-values were {_CORRECTIONS[facts['correction']]}."


def _preparation(facts: Mapping[str, Any]) -> Iterator[str]:
    yield transform_sentence(facts)
    if allowed_for(facts):
        yield f"Every node was adjusted for {allowed_for(facts)}."
    if facts.get("effect") == "total" and facts.get("group"):
        yield f"Factors associated with {facts['group']} were not adjusted for, which gives its total effect."


def _baselines(draws: int, *, relative: bool) -> Iterator[str]:
    if relative:
        yield (
            "The nodes' shifts, not given their parents, were compared with those of the matrix's other features, "
            "allowing for correlation (after Wu and Smyth 2012)."
        )
    yield f"The graph's SRMR was compared with that of {draws:,} sets of features drawn at random from the matrix."
