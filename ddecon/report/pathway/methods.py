"""The methods paragraph for a pathway."""

from collections.abc import Iterator, Mapping
from typing import Any

from ddecon.network.results import PathwayResults
from ddecon.report.citations import transform_sentence
from ddecon.report.pathway.findings import allowed_for, comparison
from ddecon.report.words import counted

_METHODS = {
    "cggm": "de-correlating the data with the precision matrix of a Gaussian graphical model constrained to "
    "the bow-free edges",
    "glasso": "de-correlating the data with a precision matrix from the graphical lasso (Friedman et al. "
    "2008; penalty {penalty:.3g})",
    "glpc": "adding {latent} from graph-Laplacian principal component analysis (Jiang et al. 2013) as "
    "parents of every node",
    "pc": "adding {latent}, the leading principal components, as parents of every node",
    "pcss": "removing the leading principal components ({factors})",
    "trim": "trimming the singular values at their median (Ćevid et al. 2020)",
    "lava": "damping the singular values by the lava transform (Chernozhukov et al. 2017)",
    "lrps": "removing the low-rank part of a sparse plus low-rank precision matrix (Chandrasekaran et al. "
    "2012; penalty {penalty:.3g})",
}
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
        yield (
            f"The partial correlations of {counted(facts['tested'], 'pair')} of non-adjacent nodes, given "
            f"{given}, were tested{null} (d-separation; Shipley 2000), which gave "
            f"{counted(len(results.bowfree), 'bow-free edge')}{level}."
        )
    if results.bap:
        how = _METHODS[facts["method"]].format(**facts, latent=counted(facts.get("factors", 0), "latent variable"))
        within = f" The adjustment was estimated within the levels of {facts['group']}." if facts["group"] else ""
        yield f"Hidden confounding was allowed for as in SEMbap (Grassi and Tarantino 2024), by {how}.{within}"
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
            "A linear path model was fitted to the standardised data of "
            f"{counted(facts['samples'], 'sample')} {how}, and judged by SRMR and RMSEA (Hu and Bentler "
            "1999)."
        )
    if model and "vcountP" in model.indices:
        yield (
            f"The variable {facts['group']} ({comparison(facts)}) was a parent of "
            "every node, and the nodes' tests were combined by Brown's method (Brown 1975)."
        )
    if results.baseline:
        yield _random_features(results.baseline["draws"])
    if "correction" in facts:
        yield f"P-values were {_CORRECTIONS[facts['correction']]}."


def _preparation(facts: Mapping[str, Any]) -> Iterator[str]:
    yield transform_sentence(facts)
    if allowed_for(facts):
        yield f"Every node was adjusted for {allowed_for(facts)}."
    if facts.get("effect") == "total" and facts.get("group"):
        yield f"Factors associated with {facts['group']} were not adjusted for, which gives its total effect."


def _random_features(draws: int) -> str:
    return f"As a baseline, the same graph was fitted to {draws:,} sets of features drawn at random from the matrix."
