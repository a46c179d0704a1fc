import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ddecon
from ddecon.report.drawing import thinned
from ddecon.report.words import number
from tests.network.helpers import simulated
from tests.report.helpers import MATHS, Page, cohort, mark


@pytest.fixture(scope="module")
def arguments():
    y = cohort(features=300).rename(batch=MATHS)
    y = y.assign_coords(feature=[f"{MATHS}{i}" for i in range(300)])
    y = y.assign_coords(site=("sample", np.array(["_a", MATHS] * 30, object)))
    fit, bap = ddecon.fit(y, "x"), ddecon.sembap(*simulated(), group="group")
    models = [ddecon.sem(data, bap.dag, "group") for data in (bap.data, bap.before)]
    of_a_fit = ["spectrum", "covariates", "pvalues", "qq", "volcano", "correction", "effects", "separation", "weights"]
    return dict.fromkeys(of_a_fit, (fit,)) | {
        "samples": (fit, y, "site"),
        "hits": (swept := ddecon.sweep(y, "x", counts=range(4)), fit),
        "inflation": (swept,),
        "pathway": (models[0], bap),
        **dict.fromkeys(["indices", "residuals", "residual_map"], models),
    }


@pytest.mark.parametrize("name", ddecon.plot.__all__)
def test_each_figure_goes_on_the_users_axes_with_names_as_text(arguments, name):
    figure, text = Figure(), io.StringIO()
    other, ax = figure.subplots(2)
    assert getattr(ddecon.plot, name)(*arguments[name], ax=ax) is ax
    assert ax.has_data()
    assert not other.has_data()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(text, format="svg")
    if name in ("covariates", "volcano", "samples"):
        assert MATHS in Page(text.getvalue()).text
    if name == "samples":
        assert [label.get_text() for label in ax.get_legend().get_texts()] == [MATHS, "_a"]


def test_the_spectrum_is_the_fits_and_a_figure_is_made_if_none_is_given(arguments):
    mpl.use("agg")
    (fit,) = arguments["spectrum"]
    ax = ddecon.plot.spectrum(fit)
    assert_allclose(
        np.concatenate([mark(ax, label).get_ydata() for label in ("Factor", "Left")]), 100 * fit["spectrum"]
    )
    mpl.pyplot.close(ax.figure)


def test_what_cannot_be_drawn_is_refused(arguments):
    fit, y, _ = arguments["samples"]
    plain, plot = ddecon.fit(y, "x", method="none"), ddecon.plot
    for call, cause in (
        (lambda: plot.qq(fit, "age"), "Choose one of: x"),
        (lambda: plot.samples(fit, y, "plate"), "Unknown covariate"),
        (lambda: plot.volcano(y), "Expected the result"),
        (lambda: plot.hits(fit), "ddecon.sweep"),
        (lambda: plot.correction(plain), "no factors"),
        (lambda: plot.covariates(plain), "needs a fit with factors"),
        (lambda: plot.spectrum(plain), "no spectrum"),
    ):
        with pytest.raises(ddecon.InputError, match=cause):
            call()


def test_a_report_ignores_the_users_style_and_leaves_it_alone(arguments):
    report = ddecon.make_report(*arguments["qq"])
    with mpl.rc_context({"text.usetex": True, "font.size": 30, "svg.image_inline": False}):
        styled = report.html()
        assert mpl.rcParams["font.size"] == 30
    assert styled == report.html()


def test_thinning_keeps_lone_points_and_counts_the_rest():
    x, y = np.random.default_rng(0).normal(size=(2, 200_000))
    x[17] = 30
    kept, counts = thinned(x, y)
    assert 17 in kept
    assert len(kept) < 5000
    assert counts.sum() == len(x)


def test_numbers():
    written = [number(value) for value in (0, -0.5, 12.345, 1234.5, 3e-12, np.nan)]
    assert written == ["0.00", "−0.500", "12.3", "1,234", "3.0×10⁻¹²", "–"]
