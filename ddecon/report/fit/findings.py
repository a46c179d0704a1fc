"""The sentences that open a report on a fit."""

from collections.abc import Iterator

import numpy as np

from ddecon.kernels.multitest import ALPHA
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.terms import hits_of
from ddecon.report.words import counted, joined, tallied

#: λ outside this range is worth a look. With few tests it must also be beyond chance.
_INFLATION = (0.8, 1.25)
#: The standard error of log λ for independent null tests, times the root of their number.
_INFLATION_ERROR = 2.33
#: A factor, or a mix of them, that the primary terms explain this far is nearly collinear with them.
_COLLINEAR = (0.8, 0.9)
#: A count that is this share of the largest possible is near its limit.
_CROWDED = 0.5
#: Hits are fragile if the next count has this many times fewer.
_FRAGILE = 3
#: A factor with this share of its variance in one sample stands for that sample, if there are enough others.
_ONE_SAMPLE, _ENOUGH_SAMPLES = 0.7, 12


def findings(evidence: Evidence) -> list[str]:
    """What was run on how much, what was left out, and what was found."""
    lines = [f"{_run(evidence)} {_left_out(evidence)}", _factors(evidence), " ".join(_hits(evidence))]
    return list(filter(None, lines))


def attention(evidence: Evidence) -> list[str]:
    """What may make the result wrong, and what to do about it."""
    return [*_inflation(evidence), *_collinearity(evidence), *_count(evidence), *_outliers(evidence)]


def _run(evidence: Evidence) -> str:
    attrs = evidence.fit.attrs
    data = f"{counted(evidence.tested, 'feature')} in {counted(evidence.fit.sizes['sample'], 'sample')}"
    what = f"tested {data} against {attrs['primary']}" if attrs["primary"] else f"sought factors in {data}"
    known = f", adjusting for {attrs['adjust']}" if attrs["adjust"] else ""
    scale = "" if attrs["transform"] == "none" else f", after the {attrs['transform']} transform"
    return f"ddecon {what}{known}, with the method “{attrs['method']}”{scale}."


def _left_out(evidence: Evidence) -> str:
    parts = []
    if count := evidence.untested.sum():
        parts.append(f"{counted(count, 'feature')} ({tallied(evidence.untested).replace('_', ' ')})")
    if evidence.y is not None and (count := evidence.y.sizes["sample"] - evidence.fit.sizes["sample"]):
        parts.append(f"{counted(count, 'sample')} with no value for a variable of the design")
    return f"It left out {joined(parts)}." if parts else "Every feature could be used."


def _factors(evidence: Evidence) -> str:
    fit = evidence.fit
    count, how = fit.sizes["factor"], fit.attrs["count"]
    if fit.attrs["method"] == "none":
        return "No hidden factors were sought."
    factors = counted(count, "hidden factor")
    text = f"It used {factors}, with the count given." if how == "given" else f"It found {factors} by the {how} count."
    if not count:
        return f"{text} The results are adjusted for the design alone."
    if fit.sizes["component"] >= count and fit.attrs["method"] != "pca":
        share = float(fit["spectrum"][:count].sum())
        text = f"{text[:-1]}; {'it holds' if count == 1 else 'they hold'} {share:.0%} of the residual variance."
    ties = [
        f"{factor} follows {joined(f'{name} (R² = {r2:.2f})' for name, r2 in rows['r2'].items())}"
        for factor, rows in evidence.suspects[:3].groupby("factor", sort=False)
    ]
    return f"{text} {'; '.join(ties)}." if ties else text


def _hits(evidence: Evidence) -> Iterator[str]:
    fit = evidence.fit
    if not evidence.terms:
        return
    each = [
        f"{counted(term.called.sum(), 'hit')} for {term.label}"
        + (f" ({term.before.hits:,} without the factors)" if term.adjusted else "")
        for term in evidence.terms
    ]
    yield f"At a false discovery rate of {ALPHA:.0%} it finds {joined(each)}."
    if (others := fit.sizes["term"] - len(each)) > 0:
        yield f"The results table has {counted(others, 'further term')}."
    if "F_padj" in fit:
        yield f"The joint test of {fit.attrs['primary']} has {counted(hits_of(fit), 'hit')}."


def _inflation(evidence: Evidence) -> Iterator[str]:
    high, low = [], []
    for term in evidence.terms:
        inflation, chance = term.after.inflation, np.exp(3 * _INFLATION_ERROR / np.sqrt(len(term.rows)))
        text = f"λ = {inflation:.2f} for {term.label}"
        high += [text] * bool(inflation > max(_INFLATION[1], chance))
        low += [text] * bool(inflation < min(_INFLATION[0], 1 / chance))
    if high:
        yield (
            f"The test statistics are inflated ({joined(high)}). That is right if a large share of the "
            "features respond. If you expect few, confounding remains: try more factors, or adjust for "
            "known batches."
        )
    if low:
        yield (
            f"The test statistics are smaller than chance would make them ({joined(low)}), so the tests are "
            "conservative and may miss effects. Look for structure that the design lacks, such as paired "
            "samples."
        )


def _collinearity(evidence: Evidence) -> Iterator[str]:
    each, together = evidence.overlap
    names, primary = evidence.fit.indexes["factor"], evidence.fit.attrs["primary"]
    close = [f"{name} (R² = {r2:.2f})" for name, r2 in zip(names, each, strict=True) if r2 > _COLLINEAR[0]]
    if close or together > _COLLINEAR[1]:
        which = joined(close) or f"A mix of the factors (R² = {together:.2f})"
        yield (
            f"{which} {'are' if len(close) > 1 else 'is'} nearly collinear with {primary}. The data can "
            "hardly tell them apart, so an effect that many features share may have been removed as "
            "confounding."
        )


def _count(evidence: Evidence) -> Iterator[str]:
    fit = evidence.fit
    count, most = fit.sizes["factor"], fit.attrs["most_factors"]
    if count and count >= _CROWDED * most:
        left = fit.sizes["sample"] - fit.sizes["column"] - count
        yield (
            f"The count of {count:,} is near its limit of {most:,}, and leaves {counted(left, 'degree')} of "
            "freedom for the tests. Check that the hits hold with fewer factors."
        )
    if count and evidence.swept and evidence.sweep_is_telling:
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
    if evidence.subsample:
        for sample, ratio in evidence.subsample.outliers().items():
            reasons[sample] = f"{ratio:,.1f} times the usual residual variance"
    if reasons:
        named = joined(f"{sample} ({why})" for sample, why in reasons.items())
        yield (
            f"Outlying sample{'s' * (len(reasons) > 1)}: {named}. Check quality and labels, and compare a fit without."
        )
