"""The methods paragraph for a fit."""

from collections.abc import Iterator

from ddecon.kernels.multitest import ALPHA
from ddecon.options.methods import ESTIMATORS, METHODS
from ddecon.report.citations import TRANSFORMS
from ddecon.report.fit.evidence import Evidence
from ddecon.report.words import counted


def sentences(evidence: Evidence) -> Iterator[str]:
    """What was done, with the options that were in force."""
    fit, attrs = evidence.fit, evidence.fit.attrs
    count = fit.sizes["factor"]
    whole = f" (of {fit.sizes['feature']:,})" if len(evidence.untested) else ""
    yield f"We analysed {counted(evidence.tested, 'feature')}{whole} in {counted(fit.sizes['sample'], 'sample')}."
    yield TRANSFORMS.get(attrs["transform"], "")
    if attrs["method"] != "none":
        how = ESTIMATORS.get(attrs["count"], "fixed in advance").format(**attrs)
        yield f"The number of hidden factors, {count}, was {how}."
    if count:
        solver = f", using a randomized decomposition (seed {attrs['seed']})" if attrs["svd"] == "randomized" else ""
        yield f"Factors were estimated {METHODS[attrs['method']].paragraph.format(**attrs)}{solver}."
    if not attrs["primary"]:
        return
    adjusters = " and ".join(filter(None, [attrs["adjust"], "the factors" if count else ""]))
    yield f"Each feature was regressed on {attrs['primary']}{f', adjusting for {adjusters}' if adjusters else ''}."
    if attrs["moderated"]:
        yield "Variances were moderated by empirical Bayes (Smyth 2004)."
    if abs(attrs.get("spread", 1) - 1) >= 0.005:
        yield f"Standard errors were multiplied by {attrs['spread']:.2f} to allow for the spread of the null scores."
    yield (
        f"Two-sided p-values{' and those of the joint F test' if 'F' in fit else ''} were adjusted within "
        f"each test for a false discovery rate of {ALPHA:.0%} (Benjamini and Hochberg 1995)."
    )
