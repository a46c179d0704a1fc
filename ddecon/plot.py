"""The report's figures, on matplotlib axes of your own.

Each function draws one panel on `ax`, or on a new figure without it, and returns the axes.
"""

from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ddecon.errors import InputError
from ddecon.report.canvas import draw
from ddecon.report.fit import count, terms
from ddecon.report.fit.covariates import heat_map
from ddecon.report.fit.evidence import Evidence

if TYPE_CHECKING:
    from ddecon.network.sem import Model
    from ddecon.network.sembap import Bap

__all__ = [
    "correction",
    "covariates",
    "hits",
    "indices",
    "inflation",
    "pathway",
    "pvalues",
    "qq",
    "residual_map",
    "residuals",
    "samples",
    "spectrum",
    "volcano",
]


def spectrum(fit: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The residuals' leading components against their permutation null."""
    return draw(count.spectrum(Evidence(fit).fit), ax)


def hits(swept: xr.Dataset, fit: xr.Dataset | None = None, *, ax: Axes | None = None) -> Axes:
    """Hits against the number of factors, from `ddecon.sweep`. A `fit` is marked on the curve."""
    return draw(count.hits(_swept(swept), fit), ax)


def inflation(swept: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The inflation λ against the number of factors, from `ddecon.sweep`."""
    return draw(count.inflation(_swept(swept)), ax)


def covariates(fit: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """A heat map of the factors against every known covariate."""
    found = Evidence(fit).associations
    if not found.r2.size:
        raise InputError("The heat map needs a fit with factors, and samples with covariates.")
    return draw(heat_map(found), ax)


def samples(
    fit: xr.Dataset, y: xr.DataArray, by: str | None = None, *, adjusted: bool = True, ax: Axes | None = None
) -> Axes:
    """The samples on their top two components, with the factors removed or not, coloured `by` a covariate.

    `y` is the matrix that was fitted. By default the colours are those of the primary variable.
    """
    evidence = Evidence(fit, y)
    return draw(evidence.samples(by or next(iter(evidence.primary), None), adjusted=adjusted), ax)


def pvalues(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Histograms of the p-values before and after. `term` is the first by default, here and below."""
    return draw(terms.histogram(_term(fit, term)), ax)


def qq(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The p-values before and after, against those of a null."""
    return draw(terms.qq(_term(fit, term)), ax)


def volcano(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Effects against their p-values."""
    return draw(terms.volcano(_term(fit, term)), ax)


def correction(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Unadjusted effects against loadings, with the line that the correction takes away."""
    return draw(terms.correction(_term(fit, term)), ax)


def pathway(model: "Model", bap: "Bap | None" = None, *, ax: Axes | None = None) -> Axes:
    """The pathway in layers, with its perturbed nodes and the bow-free edges of `bap` or of the model."""
    from ddecon.report.pathway import graph
    from ddecon.report.pathway.analysis import Analysis

    bowfree: pd.DataFrame = (bap or model).covariances
    return draw(graph.pathway(Analysis(model.edits, bowfree, model=model)), ax)


def indices(model: "Model", before: "Model | None" = None, *, ax: Axes | None = None) -> Axes:
    """The fit indices as multiples of their usual cut-offs."""
    from ddecon.report.pathway import quality

    return draw(quality.indices(model, before), ax)


def residuals(model: "Model", before: "Model | None" = None, *, ax: Axes | None = None) -> Axes:
    """Histograms of the observed less the implied correlations."""
    from ddecon.report.pathway import quality

    return draw(quality.spread(model, before), ax)


def residual_map(model: "Model", like: "Model | None" = None, *, ax: Axes | None = None) -> Axes:
    """A heat map of the same. `like` sets the nodes and their order, so that two maps can be compared."""
    from ddecon.report.pathway import quality

    return draw(quality.residual_map("Residual correlations", model, quality.worst_nodes(like or model, model)), ax)


def _term(fit: xr.Dataset, name: str | None) -> terms.Term:
    return terms.Term(Evidence(fit).fit, name)


def _swept(swept: xr.Dataset) -> xr.Dataset:
    if not isinstance(swept, xr.Dataset) or "hits" not in swept:
        raise InputError("Expected the result of ddecon.sweep.")
    return swept
