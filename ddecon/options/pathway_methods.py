"""The methods of `sembap`, each with its help, its sentence and its sources.

A new method is a solver in `network/` and an entry in `METHODS`.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class PathwayMethod:
    """A way to allow for a pathway's hidden confounding."""

    solver: str
    """A function `(Pathway, SembapOptions, bow-free marks) -> Adjustment`, as "module:name"."""
    help: str
    """A few words for the list of methods."""
    paragraph: str
    """Ends "Hidden confounding was allowed for …" in the report. The result's facts fill its braces."""
    citations: Mapping[str, str] = field(default_factory=dict)
    """The full reference for the words by which the paragraph cites each work."""
    needs_tests: bool = False
    """Whether the solver is given the bow-free edges that the d-separation tests find."""
    uses: tuple[str, ...] = ()
    """Which of `n_factors` and `penalty` it takes."""
    hidden: int | str = 0
    """The option `hidden`, unless the user gives it."""

    def solve(self, pathway: Any, options: Any, bowfree: Any) -> Any:
        """Estimate the adjustment."""
        return pkgutil.resolve_name(self.solver)(pathway, options, bowfree)


_AS_IN_SEMBAP = "as in SEMbap (Grassi and Tarantino 2024), by"
_SEMBAP = {
    "Grassi and Tarantino 2024": "Grassi M, Tarantino B (2024). SEMbap: bow-free covariance search and data "
    "de-correlation. PLoS Comput Biol 20, e1012448."
}

METHODS = {
    "joint": PathwayMethod(
        "ddecon.network.joint:joint",
        "fits the pathway, dense factors and sparse covariances together",
        "by fitting the pathway together with dense factors of its errors ({factors}) and sparse bow-free "
        "covariances (Grassi and Tarantino 2024), by maximum likelihood with weak priors",
        _SEMBAP,
        uses=("n_factors",),
        hidden="auto",
    ),
    "cggm": PathwayMethod(
        "ddecon.network.whiten:cggm",
        "de-correlates along the bow-free edges",
        f"{_AS_IN_SEMBAP} de-correlating the data with the precision matrix of a Gaussian graphical model "
        "constrained to the bow-free edges",
        _SEMBAP,
        needs_tests=True,
    ),
    "glasso": PathwayMethod(
        "ddecon.network.whiten:glasso",
        "de-correlates by the graphical lasso",
        f"{_AS_IN_SEMBAP} de-correlating the data with a precision matrix from the graphical lasso (Friedman et al. "
        "2008; penalty {penalty:.3g})",
        {
            **_SEMBAP,
            "Friedman et al. 2008": "Friedman J, Hastie T, Tibshirani R (2008). Sparse inverse covariance "
            "estimation with the graphical lasso. Biostatistics 9, 432–441.",
        },
        uses=("penalty",),
    ),
    "glpc": PathwayMethod(
        "ddecon.network.spectral:glpc",
        "adds graph-Laplacian components",
        f"{_AS_IN_SEMBAP} adding {{latent}} from graph-Laplacian principal component analysis (Jiang et al. 2013) "
        "as parents of every node",
        {
            **_SEMBAP,
            "Jiang et al. 2013": "Jiang B, Ding C, Luo B, Tang J (2013). Graph-Laplacian PCA: closed-form solution "
            "and robustness. IEEE Conference on Computer Vision and Pattern Recognition, 3492–3498.",
        },
        needs_tests=True,
        uses=("n_factors",),
    ),
    "pc": PathwayMethod(
        "ddecon.network.spectral:pc",
        "adds principal components",
        f"{_AS_IN_SEMBAP} adding {{latent}}, the leading principal components, as parents of every node",
        _SEMBAP,
        uses=("n_factors",),
    ),
    "pcss": PathwayMethod(
        "ddecon.network.spectral:pcss",
        "removes principal components",
        f"{_AS_IN_SEMBAP} removing the leading principal components ({{factors}})",
        _SEMBAP,
        uses=("n_factors",),
    ),
    "trim": PathwayMethod(
        "ddecon.network.spectral:trim",
        "caps the singular values",
        f"{_AS_IN_SEMBAP} trimming the singular values at their median (Ćevid et al. 2020)",
        {
            **_SEMBAP,
            "Ćevid et al. 2020": "Ćevid D, Bühlmann P, Meinshausen N (2020). Spectral deconfounding via perturbed "
            "sparse linear models. J Mach Learn Res 21(232), 1–41.",
        },
    ),
    "lava": PathwayMethod(
        "ddecon.network.spectral:lava",
        "damps the singular values",
        f"{_AS_IN_SEMBAP} damping the singular values by the lava transform (Chernozhukov et al. 2017)",
        {
            **_SEMBAP,
            "Chernozhukov et al. 2017": "Chernozhukov V, Hansen C, Liao Y (2017). A lava attack on the recovery of "
            "sums of dense and sparse signals. Ann Stat 45, 39–76.",
        },
    ),
    "lrps": PathwayMethod(
        "ddecon.network.whiten:lrps",
        "removes a low-rank part of the precision",
        f"{_AS_IN_SEMBAP} removing the low-rank part of a sparse plus low-rank precision matrix (Chandrasekaran et "
        "al. 2012; penalty {penalty:.3g})",
        {
            **_SEMBAP,
            "Chandrasekaran et al. 2012": "Chandrasekaran V, Parrilo PA, Willsky AS (2012). Latent variable "
            "graphical model selection via convex optimization. Ann Stat 40, 1935–1967.",
        },
        uses=("penalty",),
    ),
}
