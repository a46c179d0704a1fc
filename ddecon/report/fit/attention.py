"""What may make a fit's result wrong, and what to do about it."""

from collections.abc import Iterator

import numpy as np

from ddecon.report.fit.confounders import is_technical
from ddecon.report.fit.effects import explained_share
from ddecon.report.fit.evidence import Evidence
from ddecon.report.words import counted, joined

#: λ outside this range is worth a look. With few tests it must also be beyond chance.
_INFLATION = (0.8, 1.25)
#: The standard error of log λ for independent null tests, times the root of their number.
_INFLATION_ERROR = 2.33
#: A count that is this share of the largest possible is near its limit.
_CROWDED = 0.5
#: Hits are fragile if the next count has this many times fewer.
_FRAGILE = 3
#: A factor with this share of its variance in one sample stands for that sample, if there are enough others.
_ONE_SAMPLE, _ENOUGH_SAMPLES = 0.7, 12


def attention(evidence: Evidence) -> list[str]:
    """The checks that need the matrix are made only if `evidence` has it."""
    checks = (_confounded, _response_removed, _inflation, _count, _outliers, _swapped)
    return [line for check in checks for line in check(evidence)]


def _confounded(evidence: Evidence) -> Iterator[str]:
    for term, column in evidence.confounders:
        removed = column.kind == "accounts" and term.effect == "direct"
        if not removed and (column.kind != "nested" or is_technical(column.name)):
            yield f"The hits for {term.label} may be due to {column.name}: see the opening lines."


def _response_removed(evidence: Evidence) -> Iterator[str]:
    terms = [term for term in evidence.terms if term.apart and term.effect == "direct"]
    if terms:
        yield (
            f"The factors explain {explained_share(terms)} of {evidence.fit.attrs['primary']} and the samples hardly "
            "overlap along them, so the direct effect may have lost much of the response. Use --effect total if "
            "the variable was assigned at random, or if the factors' top features are the biology that you expect."
        )


def _inflation(evidence: Evidence) -> Iterator[str]:
    """A real response raises λ as confounding does, so a high λ counts only where no factors were sought."""
    fit, high, low = evidence.fit, [], []
    unsought = not fit.sizes["factor"] and fit.attrs["count"] == "given"
    for term in evidence.terms:
        inflation, chance = term.after.inflation, np.exp(3 * _INFLATION_ERROR / np.sqrt(len(term.rows)))
        if unsought and inflation > max(_INFLATION[1], chance):
            high.append(f"λ = {inflation:.2f} for {term.label}")
        if term.effect == "direct" and inflation < min(_INFLATION[0], 1 / chance):
            low.append(f"λ = {inflation:.2f} for {term.label}")
    if high:
        yield (
            f"The test statistics are inflated ({joined(high)}), and no factors were sought. Either many features "
            "respond or something hidden confounds them: a fit with the default method and count shows which."
        )
    if low and len(low) == len(evidence.terms):
        remedy = "Fit with the default method and count." if unsought else "If samples are paired, adjust for the pair."
        yield (
            f"The test statistics are smaller than chance would make them ({joined(low)}), so effects may be "
            f"missed. Some variation is balanced across the groups and is still counted as noise. {remedy}"
        )


def _count(evidence: Evidence) -> Iterator[str]:
    """The count matters little to the total effect."""
    fit = evidence.fit
    count, most = fit.sizes["factor"], fit.attrs["most_factors"]
    if not count or (evidence.terms and all(term.effect == "total" for term in evidence.terms)):
        return
    if count >= _CROWDED * most and (fit.attrs["count"] == "given" or fit.sizes["sample"] >= _ENOUGH_SAMPLES):
        left = most + 1 - count
        yield (
            f"The count of {count:,} is near its limit of {most:,}, and leaves {counted(left, 'degree')} of "
            "freedom for the tests. Check that the hits hold with fewer factors."
        )
    if evidence.swept and evidence.sweep_is_telling:
        hits = evidence.swept["hits"].to_pandas()
        more = hits[hits.index > count]
        if len(more) and hits[count] > _FRAGILE * more.iloc[0]:
            yield (
                f"The hits depend on the count: with {more.index[0]} factors in place of {count}, most of "
                "them go. Compare counts with “ddecon sweep”, and trust the hits that they share."
            )


def _outliers(evidence: Evidence) -> Iterator[str]:
    fit, reasons = evidence.fit, {}
    if fit.sizes["sample"] >= _ENOUGH_SAMPLES:
        shares = fit["factors"].to_pandas() ** 2 / (fit.sizes["sample"] - 1)
        for factor, share in shares.loc[:, shares.max() > _ONE_SAMPLE].items():
            reasons[share.idxmax()] = f"{share.max():.0%} of {factor} is this one sample"
    if not evidence.weighs_samples and evidence.subsample:
        for sample, ratio in evidence.subsample.outliers().items():
            reasons[sample] = f"{ratio:,.1f} times the usual residual variance"
    if reasons:
        named = joined(f"{sample} ({why})" for sample, why in reasons.items())
        yield (
            f"Outlying sample{'s' * (len(reasons) > 1)}: {named}. Check quality and labels, and compare a fit without."
        )


def _swapped(evidence: Evidence) -> Iterator[str]:
    if not evidence.subsample:
        return
    samples = dict.fromkeys(sample for term in evidence.terms for sample in evidence.subsample.crossers(term.name))
    if samples:
        yield (
            f"{joined(samples)} look{'s' * (len(samples) == 1)} like the other group. Check the labels. "
            "If they are right, a batch that otherwise follows the groups may explain the hits."
        )
