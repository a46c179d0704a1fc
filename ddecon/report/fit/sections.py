"""The report on a fit, as answers to the questions that people ask of one."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import xarray as xr

from ddecon.kernels.multitest import ALPHA
from ddecon.options.methods import METHODS
from ddecon.prepare.matrix import feature_table
from ddecon.report.citations import paragraph
from ddecon.report.drawing import Panel
from ddecon.report.fit import attention, biology, count, covariates, factors, findings, methods, samples, term_figures
from ddecon.report.fit.effects import joint_effect
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.terms import TermTests
from ddecon.report.page import Content, PageSection, PageTable, Panels, Report
from ddecon.report.words import counted, decimals, joined, number, percent, shortened

_TOP_FEATURES, _ANNOTATIONS, _TOP_FACTORS = 15, 2, 12
#: Colours say little of a covariate with more levels than this.
_MOST_LEVELS = 20


def fit_report(evidence: Evidence, versions: Mapping[str, str]) -> Report:
    """Without the matrix, the two figures that need it are left out."""
    fit = evidence.fit
    sections = [
        PageSection("Did it remove my biology?", list(_biology(evidence))),
        PageSection("What are the factors?", list(_what(evidence))),
        PageSection("How many factors?", list(_how_many(evidence))),
        PageSection("The samples", list(_the_samples(evidence))),
        *(PageSection(f"Results for {term.label}", list(_results(term))) for term in evidence.terms),
    ]
    return Report(
        f"Features that respond to {fit.attrs['primary']}" if fit.attrs["primary"] else "Hidden factors",
        findings.findings(evidence),
        attention.attention(evidence),
        [section for section in sections if section.parts],
        *paragraph(methods.sentences(evidence), versions, METHODS[fit.attrs["method"]].citations),
        findings.details(evidence),
    )


def _how_many(evidence: Evidence) -> Iterator[Content]:
    fit, captions = evidence.fit, []
    panels: list[Panel] = []
    if fit.sizes["component"]:
        panels.append(partial(count.spectrum, fit))
        captions.append(_spectrum_caption(fit))
    part = evidence.subsample
    if part and evidence.swept:
        panels.append(partial(count.hits, evidence.swept, fit, estimated=part.scale > 1))
        test = " of the joint test" if "F" in fit else ""
        captions.append(f"If the hits{test} level off around the chosen count, the exact choice matters little.")
        if part.scale > 1:
            captions.append(
                f"The curve is scaled up from {len(part.y):,} evenly spaced features, each of which stands "
                f"for {number(part.scale, 2)}; “ddecon sweep” gives the exact one."
            )
        if part.scale > 1 and not evidence.sweep_is_telling:
            panels.append(partial(count.inflation, evidence.swept))
            captions.append("Here the subsample tells the hits poorly, so go by where the inflation levels off.")
    if fit.sizes["factor"] and evidence.terms and joint_effect(fit) == "total":
        captions.append("The total effect depends little on the count.")
    if panels:
        yield Panels(panels, " ".join(captions))


def _spectrum_caption(fit: xr.Dataset) -> str:
    nulls = fit["spectrum_null"].to_numpy()
    if not len(nulls):
        return "The spectrum is that of the residuals from the design. It has no null, as no permutations were run."
    text = (
        "A component of the residuals is a factor if it stands above the null, here the median of "
        f"{counted(len(nulls), 'shuffle')} of every feature."
    )
    chosen = slice(fit.sizes["factor"])
    if not np.all(fit["spectrum"].to_numpy()[chosen] > np.median(nulls[:, chosen], axis=0)):
        text += " Strong factors raise the null, so those below it that far exceed the rest are counted too."
    return text


def _what(evidence: Evidence) -> Iterator[Content]:
    fit, found = evidence.fit, evidence.associations
    if not fit.sizes["factor"]:
        return
    yield _factor_table(evidence)
    if len(found.r2):
        caption = (
            "A number marks an association that is beyond chance, at an FDR of 5%; R² is adjusted for the number of "
            "levels. A factor that follows a batch or a date is technical. One that follows nothing comes "
            "from something that was not recorded."
        )
        if evidence.primary:
            caption += f" Other covariates count only for what they add to {joined(evidence.primary)}."
        labels = [name for name in found.r2.index if name in found.labels]
        if labels:
            caption += f" Taken as categories: {joined(labels, 8)}."
        if found.unused:
            caption += f" Not shown, as they can add nothing: {joined(found.unused, 8)}."
        if len(found.r2) > samples.MOST_COVARIATES:
            caption += f" These are the {samples.MOST_COVARIATES} closest of {len(found.r2):,} covariates."
        if fit.sizes["factor"] > samples.MOST_FACTORS:
            caption += f" These are the first {samples.MOST_FACTORS} factors."
        yield Panels([partial(samples.associations, found)], caption)
    if not set(found.r2.index) - set(evidence.primary):
        yield (
            "Add what you know of the samples, such as batch, date or quality, to the sample table to see "
            "what the factors follow."
        )
    levels = covariates.known_covariates(fit).nunique()
    plain = [name for name in evidence.suspects if name not in found.labels or levels[name] <= _MOST_LEVELS]
    if evidence.subsample and plain and fit["removed"].any():
        name = found.r2.loc[plain].iloc[:, :2].max(axis=1).idxmax()  # the likeliest to show in two components
        yield _samples(evidence, name, f"Grouping by {name} should fade, except where it goes with the design.")


def _factor_table(evidence: Evidence) -> PageTable:
    fit, names = evidence.fit, factors.leading(evidence, _TOP_FACTORS)
    shown = fit[["correlation", "mediated", "removed"]].sel(factor=names)
    columns = {
        "Factor": names,
        "Results": ["removed" if removed else "kept" for removed in shown["removed"].to_numpy()],
        "Top features": [", ".join(map(shortened, factors.top_features(evidence, name, 3))) for name in names],
        "Tracks": [", ".join(factors.tracked(evidence, name)) for name in names],
    }
    if not any(columns["Tracks"]):
        del columns["Tracks"]
    texts, caption = len(columns), "The signs are those of the features' loadings."
    if evidence.terms and shown["correlation"].notnull().any():
        term = max(evidence.terms, key=lambda term: term.hits("total").sum())
        columns["Correlation"] = list(map(decimals, shown["correlation"].sel(term=term.name).to_numpy()))
        caption += f" The correlation is with {term.label}, given the known covariates and any weights."
        if term.hits("total").any():
            columns["Carries"] = list(map(percent, shown["mediated"].sel(term=term.name).to_numpy()))
            caption += " A factor carries the share of the total effect that runs through it."
        caption += " --keep-factors names the factors that are part of the response, which no test then removes."
    if len(names) < fit.sizes["factor"]:
        caption += f" These are {len(names)} of {fit.sizes['factor']:,}; factor_summary.tsv has all."
    return PageTable(columns, caption, texts)


def _biology(evidence: Evidence) -> Iterator[Content]:
    if not evidence.fit.sizes["factor"] or not evidence.terms:
        return
    for term in evidence.terms:
        which = f"{term.label}. " if len(evidence.terms) > 1 else ""
        yield which + " ".join(biology.answer(evidence, term))
    term = max(evidence.terms, key=lambda term: term.hits("total").sum())
    panels: list[Panel] = [partial(term_figures.effects, term)]
    caption = f"For {term.label}. A feature on the dashed line loses nothing to the factors."
    if term.evidence("factor_r2") > 0:
        panels.append(partial(samples.separation, evidence, term))
        caption += (
            " To remove the factors is to compare samples that are alike in them. That is sound where the groups "
            "overlap, and a guess where they do not."
        )
    yield Panels(panels, caption)


def _the_samples(evidence: Evidence) -> Iterator[Content]:
    primary, adjusted = evidence.fit.attrs["primary"], evidence.terms and evidence.fit["removed"].any()
    if evidence.subsample:
        reading = (
            f"Differences along {primary} are kept, those that arise by chance included, so a clean split "
            "is no evidence in itself. The tests below are."
        )
        yield _samples(evidence, next(iter(evidence.primary), None), reading if adjusted else "")
    if evidence.weights is not None:
        yield Panels(
            [partial(samples.weights, evidence)],
            "A sample counts in the factors and the tests by its weight, which is one over its noise variance. "
            "A few low weights do no harm. If a whole group has them, it is noisier or was sequenced less deeply.",
        )
    if evidence.y is None:
        yield (
            "With the matrix, as in ddecon.make_report(fit, y), the report also shows the samples and the "
            "hits for other counts."
        )


def _samples(evidence: Evidence, covariate: str | None, reading: str) -> Panels:
    assert evidence.subsample
    sides = (False, True) if evidence.fit["removed"].any() else (False,)
    source = "all" if evidence.subsample.scale == 1 else f"{len(evidence.subsample.y):,} evenly spaced"
    when = ", before and after the factors are removed" if len(sides) > 1 else ""
    which = "Samples" if evidence.subsample.all_samples else f"{evidence.subsample.y.shape[1]:,} of the samples"
    caption = f"{which} on the top principal components of {source} features, standardised{when}. {reading}"
    return Panels([partial(samples.components, evidence, covariate, side) for side in sides], caption)


def _results(term: TermTests) -> Iterator[Content]:
    yield Panels(
        [partial(term_figures.histogram, term), partial(term_figures.qq, term)],
        "Sound p-values are flat but for a peak at zero. λ is the median test statistic over its value by chance: "
        "it is near 1 where few features respond, and rightly far above 1 where many do.",
    )
    caption = f"Hits at an FDR of {ALPHA:.0%} are coloured. Grey is darker where features crowd."
    corrected = term.adjusted and term.effect == "direct"
    if corrected:
        caption += (
            " The dashed line is the effect that a feature's loadings alone would give it; its direct "
            "effect is its height above that line."
        )
    yield Panels(
        [partial(term_figures.volcano, term), *([partial(term_figures.correction, term)] if corrected else [])],
        caption,
    )
    yield _top_features(term)


def _top_features(term: TermTests) -> PageTable:
    best = term.best(_TOP_FEATURES)
    notes = feature_table(term.fit[["n"]].isel(feature=term.rows[best]))
    notes = notes.select_dtypes(["object", "category", "string"]).iloc[:, :_ANNOTATIONS]
    # The space keeps an annotation's heading apart from ours, which it might equal.
    frame = notes.add_suffix(" ").reset_index()
    headings = {"feature": "Feature", **{name: name for name in frame.columns[1:]}}
    numbers = {"beta": "Effect", "padj": "Adjusted p", "pvalue": "P-value", "se": "SE"}
    if term.adjusted:
        other = "direct" if term.effect == "total" else "total"
        numbers |= {"beta": f"{term.effect.capitalize()} effect", f"beta_{other}": f"{other.capitalize()} effect"}
    frame = frame.assign(**{name: term[name][best] for name in numbers})
    none = "" if term.called.any() else f" None is a hit at an FDR of {ALPHA:.0%}."
    return PageTable.of(
        frame, headings | numbers, f"The smallest p-values of the term {term.name}. Effects are in {term.units}.{none}"
    )
