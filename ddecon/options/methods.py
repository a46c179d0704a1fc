"""The factor methods and the estimators of their number, each with its help, its sentence and its sources.

A new method is a solver in `factors/methods/` and an entry in `METHODS`.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Method:
    """A way to estimate hidden factors."""

    solver: str
    """A function `(Problem, count) -> Solution`, as "module:name". It is imported on first use."""
    help: str
    """A few words for the list of methods."""
    paragraph: str
    """Ends "Factors were estimated …" in the report. The fit's attributes fill its braces."""
    citations: Mapping[str, str] = field(default_factory=dict)
    """The full reference for the words by which the paragraph cites each work."""
    standardised: bool = False
    """Whether features are brought to one residual variance before factors are counted and extracted."""
    moderated: bool = False
    """Whether variances are moderated unless the user says otherwise."""
    moderated_counts: bool = False
    """Whether they are at least where the matrix holds counts."""
    weighted: bool = False
    """Whether samples and counts are weighted, and errors allow for unequal noise, unless the user says otherwise."""
    iterative: bool = False
    """Whether it goes over the matrix again in rounds of its own, and so shares little between counts."""
    effect: str = "direct"
    """The effect that the plain columns give unless the user says otherwise."""
    needs_primary: bool = True
    needs_controls: bool = False

    def solve(self, problem: Any, count: int) -> Any:
        """Estimate this many factors."""
        return pkgutil.resolve_name(self.solver)(problem, count)


_LEE = {
    "Lee et al. 2017": "Lee S, Sun W, Wright FA, Zou F (2017). An improved and explicit surrogate variable "
    "analysis procedure by coefficient adjustment. Biometrika 104, 303–316."
}

METHODS = {
    "robust": Method(
        "ddecon.factors.methods.robust:robust",
        "dSVA with a robust regression",
        "by direct surrogate variable analysis (Lee et al. 2017) of standardised residuals, with a robust "
        "regression of effects on loadings (Wang et al. 2017)",
        {
            **_LEE,
            "Wang et al. 2017": "Wang J, Zhao Q, Hastie T, Owen AB (2017). Confounder adjustment in multiple "
            "hypothesis testing. Ann Stat 45, 1863–1894.",
        },
        standardised=True,
        moderated=True,
        weighted=True,
        effect="auto",
    ),
    "dsva": Method(
        "ddecon.factors.methods.linear:dsva",
        "direct SVA as published",
        "by direct surrogate variable analysis (Lee et al. 2017)",
        _LEE,
    ),
    "ruv4": Method(
        "ddecon.factors.methods.linear:ruv4",
        "RUV-4, from negative controls",
        "by RUV-4 (Gagnon-Bartsch et al. 2013) with {controls:,} negative controls",
        {
            "Gagnon-Bartsch et al. 2013": "Gagnon-Bartsch JA, Jacob L, Speed TP (2013). Removing unwanted variation "
            "from high dimensional data with negative controls. Technical report 820, Department of Statistics, "
            "University of California, Berkeley."
        },
        needs_controls=True,
    ),
    "leapp": Method(
        "ddecon.factors.methods.leapp:leapp",
        "latent effect adjustment after primary projection",
        "by latent effect adjustment after primary projection (Sun et al. 2012)",
        {
            "Sun et al. 2012": "Sun Y, Zhang NR, Owen AB (2012). Multiple hypothesis testing adjusted for latent "
            "variables, with an application to the AGEMAP gene expression data. Ann Appl Stat 6, 1664–1688."
        },
        iterative=True,
    ),
    "irw": Method(
        "ddecon.factors.methods.sva:irw",
        "iteratively reweighted SVA",
        "by iteratively reweighted surrogate variable analysis (Leek and Storey 2008)",
        {
            "Leek and Storey 2008": "Leek JT, Storey JD (2008). A general framework for multiple testing dependence. "
            "Proc Natl Acad Sci USA 105, 18718–18723."
        },
        moderated_counts=True,
        iterative=True,
    ),
    "twostep": Method(
        "ddecon.factors.methods.sva:twostep",
        "two-step SVA",
        "by two-step surrogate variable analysis (Leek and Storey 2007)",
        {
            "Leek and Storey 2007": "Leek JT, Storey JD (2007). Capturing heterogeneity in gene expression studies "
            "by surrogate variable analysis. PLoS Genet 3, e161."
        },
        moderated_counts=True,
        iterative=True,
    ),
    "pca": Method(
        "ddecon.factors.methods.linear:pca",
        "principal components, which need no primary variable",
        "as the leading principal components of the centred matrix",
        needs_primary=False,
    ),
    "residual-pca": Method(
        "ddecon.factors.methods.linear:residual_pca",
        "principal components of the residuals",
        "as the leading principal components of the residuals from the design",
    ),
    "none": Method("ddecon.factors.methods.linear:residual_pca", "no factors", ""),
}

#: Each estimator's end of "The number of hidden factors was …". The fit's attributes fill the braces.
ESTIMATORS = {
    "permutation": "estimated by permutation (Buja and Eyuboglu 1992; seed {seed})",
    "deterministic": "estimated by deterministic parallel analysis (Dobriban and Owen 2019)",
    "onatski": "estimated from the gaps between eigenvalues (Onatski 2010)",
    "leek": "estimated by the asymptotic method (Leek 2011)",
    "elbow": "taken at the elbow of the scree plot",
}
