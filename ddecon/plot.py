"""The report's figures, on matplotlib axes of your own.

Each function draws one panel on `ax`, or on a new figure without it, and returns the axes.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ParamSpec

import xarray as xr
from matplotlib.axes import Axes

from ddecon.errors import InputError, check_choice
from ddecon.prepare.matrix import sample_table
from ddecon.report.drawing import PANEL_SIZE, Panel
from ddecon.report.fit import count, term_figures
from ddecon.report.fit import samples as sample_figures
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.terms import TermTests

if TYPE_CHECKING:
    from ddecon.network.sem import Model
    from ddecon.network.sembap import Bap

__all__ = [
    "correction",
    "covariates",
    "effects",
    "hits",
    "indices",
    "inflation",
    "pathway",
    "pvalues",
    "qq",
    "residual_map",
    "residuals",
    "samples",
    "separation",
    "spectrum",
    "volcano",
    "weights",
]

#: The type and the meaning of each parameter, for all the functions that take it.
_PARAMETERS = {
    "fit": ("xarray.Dataset", "The result of `ddecon.fit`."),
    "swept": ("xarray.Dataset", "The result of `ddecon.sweep`."),
    "y": ("xarray.DataArray", "The matrix that was fitted."),
    "by": ("str", "The covariate that colours the samples. By default, the primary variable."),
    "adjusted": ("bool", "Whether the factors that the results leave out are removed, as they are by default."),
    "term": ("str", "By default, the first."),
    "model": ("Model", "The result of `ddecon.sem`."),
    "bap": ("Bap", "The result of `ddecon.sembap`, whose bow-free edges are drawn in place of the model's."),
    "before": ("Model", "A model to compare with, such as one of the unadjusted data."),
    "like": ("Model", "Sets the nodes and their order, so that two maps can be compared."),
    "ax": ("matplotlib.axes.Axes", "Where to draw. By default, on a new figure."),
}
_Arguments = ParamSpec("_Arguments")


def _documented(function: Callable[_Arguments, Axes]) -> Callable[_Arguments, Axes]:
    """Put the sections Parameters and Returns before a docstring's examples."""
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(function).parameters.items():
        kind, meaning = _PARAMETERS[name]
        lines += [f"{name} : {kind}{'' if parameter.default is parameter.empty else ', optional'}", f"    {meaning}"]
    lines += ["", "Returns", "-------", "matplotlib.axes.Axes", "", "Examples"]
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("Examples", "\n".join(lines))
    return function


@_documented
def spectrum(fit: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The residuals' leading components against their permutation null.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.spectrum(fit).get_xlabel()
    'Component'
    """
    if not Evidence(fit).fit.sizes["component"]:
        raise InputError("This fit has no spectrum, since it did not count factors.")
    return _draw(partial(count.spectrum, fit), ax)


@_documented
def hits(swept: xr.Dataset, fit: xr.Dataset | None = None, *, ax: Axes | None = None) -> Axes:
    """Hits against the number of factors. A `fit` is marked on the curve.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(40, 300)
    >>> swept = ddecon.sweep(y, "x", counts=range(5))
    >>> ddecon.plot.hits(swept).get_xlabel()
    'Number of factors'
    """
    return _draw(partial(count.hits, _checked_sweep(swept), fit), ax)


@_documented
def inflation(swept: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The inflation λ against the number of factors.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(40, 300)
    >>> swept = ddecon.sweep(y, "x", counts=range(5))
    >>> ddecon.plot.inflation(swept).get_xlabel()
    'Number of factors'
    """
    return _draw(partial(count.inflation, _checked_sweep(swept)), ax)


@_documented
def covariates(fit: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """A heat map of the factors against every known covariate.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.covariates(fit).get_yticklabels()[0].get_text()
    'x'
    """
    found = Evidence(fit).associations
    if not found.r2.size:
        raise InputError("The heat map needs a fit with factors, and samples with covariates.")
    return _draw(partial(sample_figures.associations, found), ax)


@_documented
def samples(
    fit: xr.Dataset, y: xr.DataArray, by: str | None = None, *, adjusted: bool = True, ax: Axes | None = None
) -> Axes:
    """The samples on their top two principal components.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(40, 300)
    >>> ddecon.plot.samples(ddecon.fit(y, "x"), y, adjusted=False).get_title("left")
    'Before, by x'
    """
    evidence = Evidence(fit, y)
    by = by or next(iter(evidence.primary), None)
    if by is not None:
        check_choice("covariate", by, sample_table(fit))
    return _draw(partial(sample_figures.components, evidence, by, adjusted), ax)


@_documented
def pvalues(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Histograms of the p-values, without the factors and with them.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.pvalues(fit).get_xlabel()
    'P-value'
    """
    return _draw(partial(term_figures.histogram, _term(fit, term)), ax)


@_documented
def qq(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The p-values, without the factors and with them, against those of a null.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.qq(fit, "x").get_title("left")
    'QQ plot'
    """
    return _draw(partial(term_figures.qq, _term(fit, term)), ax)


@_documented
def volcano(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Effects against their p-values, with the top hits named.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.volcano(fit).get_title("left")
    'Volcano plot'
    """
    return _draw(partial(term_figures.volcano, _term(fit, term)), ax)


@_documented
def effects(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each feature's direct effect against its total effect.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.effects(fit).get_title("left")
    'Direct against total effects'
    """
    return _draw(partial(term_figures.effects, _term(fit, term)), ax)


@_documented
def separation(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The samples along the mix of the factors that best predicts a term, which shows whether they overlap.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.separation(fit).get_ylabel()
    'x'
    """
    tests = _term(fit, term)
    if not tests.evidence("factor_r2") > 0:
        raise InputError("This figure needs a fit with factors and both effects. Fit again.")
    return _draw(partial(sample_figures.separation, Evidence(fit), tests), ax)


@_documented
def weights(fit: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The samples' weights, against their library sizes where the matrix holds counts.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.weights(fit).get_ylabel()
    'Weight'
    """
    return _draw(partial(sample_figures.weights, Evidence(fit)), ax)


@_documented
def correction(fit: xr.Dataset, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Unadjusted effects against loadings. A feature's height above the line is its direct effect.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 300), "x")
    >>> ddecon.plot.correction(fit).get_title("left")
    'Effects against loadings'
    """
    tests = _term(fit, term)
    if not fit.sizes["factor"]:
        raise InputError("This fit has no factors, so it makes no correction.")
    return _draw(partial(term_figures.correction, tests), ax)


@_documented
def pathway(model: "Model", bap: "Bap | None" = None, *, ax: Axes | None = None) -> Axes:
    """The pathway in layers, with its perturbed nodes and its strongest bow-free edges.

    Examples
    --------
    >>> import ddecon, networkx
    >>> graph = networkx.DiGraph([("a", "b"), ("a", "c"), ("c", "d")])
    >>> y = ddecon.simulate_pathway(graph, 100, "DAG").data
    >>> model = ddecon.sem(y, graph, "group")
    >>> ddecon.plot.pathway(model).get_title("left")
    'The pathway'
    """
    from ddecon.network.results import PathwayResults
    from ddecon.report.pathway import graph

    results = PathwayResults(None, model.edits, (bap or model).covariances, model=model)
    return _draw(partial(graph.pathway, results), ax)


@_documented
def indices(model: "Model", before: "Model | None" = None, *, ax: Axes | None = None) -> Axes:
    """The fit indices as multiples of their usual cut-offs.

    Examples
    --------
    >>> import ddecon, networkx
    >>> graph = networkx.DiGraph([("a", "b"), ("a", "c"), ("c", "d")])
    >>> y = ddecon.simulate_pathway(graph, 100, "DAG").data
    >>> model = ddecon.sem(y, graph, "group")
    >>> ddecon.plot.indices(model).get_xticklabels()[0].get_text()
    'SRMR'
    """
    from ddecon.report.pathway import quality

    return _draw(partial(quality.indices, model, before), ax)


@_documented
def residuals(model: "Model", before: "Model | None" = None, *, ax: Axes | None = None) -> Axes:
    """Histograms of the observed less the implied correlations.

    Examples
    --------
    >>> import ddecon, networkx
    >>> graph = networkx.DiGraph([("a", "b"), ("a", "c"), ("c", "d")])
    >>> y = ddecon.simulate_pathway(graph, 100, "DAG").data
    >>> model = ddecon.sem(y, graph, "group")
    >>> ddecon.plot.residuals(model).get_title("left")
    'Residual correlations'
    """
    from ddecon.report.pathway import quality

    return _draw(partial(quality.residuals, model, before), ax)


@_documented
def residual_map(model: "Model", like: "Model | None" = None, *, ax: Axes | None = None) -> Axes:
    """A heat map of the observed less the implied correlations, for the nodes that fit worst.

    Examples
    --------
    >>> import ddecon, networkx
    >>> graph = networkx.DiGraph([("a", "b"), ("a", "c"), ("c", "d")])
    >>> y = ddecon.simulate_pathway(graph, 100, "DAG").data
    >>> model = ddecon.sem(y, graph, "group")
    >>> ddecon.plot.residual_map(model).get_title("left")
    'Residual correlations'
    """
    from ddecon.network.results import as_results
    from ddecon.report.pathway import quality

    nodes, symbols = quality.worst_nodes(like or model, model), as_results(model).symbols
    return _draw(partial(quality.residual_map, "Residual correlations", model, nodes, symbols), ax)


def _draw(panel: Panel, ax: Axes | None) -> Axes:
    """Draw on the axes given, or on a new figure of the size that the panel needs."""
    figure = None
    if ax is None:
        import matplotlib.pyplot as plt

        figure, ax = plt.subplots(layout="constrained")
    size, legend = panel(ax), ax.get_legend()
    if size and legend:  # a heat map or a graph leaves no room for it inside
        legend.set(loc="upper left", bbox_to_anchor=(1, 1), frame_on=False)
    if figure:
        width, height = size or PANEL_SIZE
        figure.set_size_inches(max((width + (190 if size else 90)) / 72, 4.5), (height + 85) / 72)
    return ax


def _term(fit: xr.Dataset, name: str | None) -> TermTests:
    return TermTests(Evidence(fit).fit, name)


def _checked_sweep(swept: xr.Dataset) -> xr.Dataset:
    if not isinstance(swept, xr.Dataset) or "hits" not in swept:
        raise InputError("Expected the result of ddecon.sweep.")
    return swept
