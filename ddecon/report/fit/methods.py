"""The methods paragraph for a fit."""

from collections.abc import Iterator

from ddecon.kernels.multitest import ALPHA
from ddecon.report.citations import TRANSFORMS
from ddecon.report.fit.evidence import Evidence
from ddecon.report.words import counted

_METHODS = {
    "robust": "by direct surrogate variable analysis (Lee et al. 2017) of standardised residuals, with a "
    "robust regression of effects on loadings (Wang et al. 2017)",
    "dsva": "by direct surrogate variable analysis (Lee et al. 2017)",
    "ruv4": "by RUV-4 (Gagnon-Bartsch et al. 2013) with {controls:,} negative controls",
    "leapp": "by latent effect adjustment after primary projection (Sun et al. 2012)",
    "irw": "by iteratively reweighted surrogate variable analysis (Leek and Storey 2008)",
    "twostep": "by two-step surrogate variable analysis (Leek and Storey 2007)",
    "pca": "as the leading principal components of the centred matrix",
    "residual-pca": "as the leading principal components of the residuals from the design",
}
_COUNTS = {
    "given": "fixed in advance",
    "permutation": "estimated by permutation (Buja and Eyuboglu 1992; seed {seed})",
    "deterministic": "estimated by deterministic parallel analysis (Dobriban and Owen 2019)",
    "onatski": "estimated from the gaps between eigenvalues (Onatski 2010)",
    "leek": "estimated by the asymptotic method (Leek 2011)",
    "elbow": "taken at the elbow of the scree plot",
}


def sentences(evidence: Evidence) -> Iterator[str]:
    """What was done, with the options that were in force."""
    fit, attrs = evidence.fit, evidence.fit.attrs
    count = fit.sizes["factor"]
    whole = f" (of {fit.sizes['feature']:,})" if len(evidence.untested) else ""
    yield f"We analysed {counted(evidence.tested, 'feature')}{whole} in {counted(fit.sizes['sample'], 'sample')}."
    yield TRANSFORMS.get(attrs["transform"], "")
    if attrs["method"] != "none":
        yield f"The number of hidden factors, {count}, was {_COUNTS[attrs['count']].format(**attrs)}."
    if count:
        solver = f", using a randomized decomposition (seed {attrs['seed']})" if attrs["svd"] == "randomized" else ""
        yield f"Factors were estimated {_METHODS[attrs['method']].format(**attrs)}{solver}."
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
