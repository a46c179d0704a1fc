"""The methods paragraph for a fit."""

from collections.abc import Iterator

import numpy as np

from ddecon.kernels.multitest import ALPHA
from ddecon.options.methods import ESTIMATORS, METHODS
from ddecon.report.citations import transform_sentence
from ddecon.report.fit.evidence import Evidence
from ddecon.report.words import counted, joined


def sentences(evidence: Evidence) -> Iterator[str]:
    """What was done, with the options that were in force."""
    fit, attrs = evidence.fit, evidence.fit.attrs
    count = fit.sizes["factor"]
    whole = f" (of {fit.sizes['feature']:,})" if len(evidence.untested) else ""
    yield f"We analysed {counted(evidence.tested, 'feature')}{whole} in {counted(fit.sizes['sample'], 'sample')}."
    yield transform_sentence(attrs)
    yield from _sample_model(evidence)
    if attrs["method"] != "none":
        how = ESTIMATORS.get(attrs["count"], "fixed in advance").format(**attrs)
        yield f"The number of hidden factors, {count}, was {how}."
    if count:
        solver = f", using a randomized decomposition (seed {attrs['seed']})" if attrs["svd"] == "randomized" else ""
        yield f"Factors were estimated {METHODS[attrs['method']].paragraph.format(**attrs)}{solver}."
    if not attrs["primary"]:
        return
    yield from _regression(evidence)
    if attrs["moderated"]:
        yield "Variances were moderated by empirical Bayes (Smyth 2004)."
    if attrs.get("robust_errors"):
        yield (
            "Standard errors allowed for unequal variances and outliers through sandwich estimates (MacKinnon and "
            "White 1985), shrunk across the features."
        )
    if "direct" in fit["effect"] and abs(attrs.get("spread", 1) - 1) >= 0.005:
        yield f"Errors of the direct effect were multiplied by {attrs['spread']:.2f}, the SD of the null scores."
    yield (
        f"Two-sided p-values{' and those of the joint F test' if 'F' in fit else ''} were adjusted within "
        f"each test for a false discovery rate of {ALPHA:.0%} (Benjamini and Hochberg 1995)."
    )


def _sample_model(evidence: Evidence) -> Iterator[str]:
    attrs = evidence.fit.attrs
    if evidence.weights is not None:
        yield "Each sample was weighted by the inverse of its residual variance (after Ritchie et al. 2006)."
    if attrs.get("count_weights"):
        yield "Each observation was weighted by the precision of its expected count (after Law et al. 2014)."
    if attrs.get("library_corrections"):
        yield (
            "The tests were corrected for the bias that depth gives the logs of small counts and, where most features "
            "did not respond, for any shift common to those features."
        )
    if "random" not in attrs:
        return
    own = "Each feature's own variance ratio was estimated by REML, with Satterthwaite's degrees of freedom."
    if attrs["moderated"]:
        own = "Each feature's departure from it was allowed for by a cluster sandwich estimate, shrunk across features."
    yield (
        f"Repeated samples were modelled by a random intercept for {attrs['random']}, with a consensus intraclass "
        f"correlation of {attrs['intraclass_correlation']:.2f}. {own}"
    )


def _regression(evidence: Evidence) -> Iterator[str]:
    """The model, and which effect is reported for which terms."""
    fit, attrs = evidence.fit, evidence.fit.attrs
    known = f", adjusting for {attrs['adjust']}" if attrs["adjust"] else ""
    yield f"Each feature was regressed on {attrs['primary']}{known}."
    if not fit.sizes["factor"]:
        return
    factors, effects = fit.indexes["factor"], fit["effect"].to_numpy()
    kept, unrelated = factors[~fit["in_direct"].to_numpy()], counted(int(fit["in_total"].sum()), "factor")
    adjusts = {
        "direct": f"the factors other than {joined(kept, len(kept))}" if len(kept) else "all of the factors",
        "total": f"the {unrelated} unrelated to {attrs['primary']} that added precision",
    }
    if not fit["in_total"].any():
        adjusts["total"] = "none of the factors"
    for effect in dict.fromkeys(effects):
        terms = "" if np.all(effects == effect) else f" for {joined(fit.indexes['term'][effects == effect])}"
        yield f"We report the {effect} effect{terms}, which adjusts for {adjusts[effect]}."
    if attrs["effect"] == "auto":
        yield (
            "The effect was chosen by a fixed rule: the total effect where the factors separate the samples by the "
            "variable, and otherwise the direct effect."
        )
