"""The sentences that open a fit's report, its summary in the terminal, and its run.json."""

from collections.abc import Iterator

from ddecon.report.fit import effects, factors
from ddecon.report.fit.confounders import is_technical
from ddecon.report.fit.covariates import references
from ddecon.report.fit.evidence import Evidence
from ddecon.report.inputs import in_words, what_was_read
from ddecon.report.words import counted, joined, shortened, tallied

_DESCRIBED_FACTORS = 3
_LOW_WEIGHT = 0.5


def findings(evidence: Evidence) -> list[list[str]]:
    """Paragraphs of lines: any known confounder, both counts, and the choice between them."""
    fit, terms = evidence.fit, evidence.terms
    if not terms:
        return [[_run(evidence)]]
    meaning = [effects.MEANING] if fit.sizes["factor"] else []
    choice = [*meaning, *effects.reasons(fit, terms), *_possible_subtypes(evidence)]
    paragraphs = [list(_known_confounders(evidence)), list(effects.count_lines(fit, terms)), [" ".join(choice)]]
    return [lines for lines in paragraphs if lines]


def details(evidence: Evidence) -> list[list[str]]:
    """Paragraphs of lines: what was read and run, and what the factors are."""
    read = in_words(what_was_read(evidence.fit, references(evidence.fit)))
    run = f"{_run(evidence)} {_left_out(evidence)}" if evidence.terms else _left_out(evidence)
    described = [factors.described(evidence, name) for name in factors.leading(evidence, _DESCRIBED_FACTORS)]
    return [
        [*read, run, *_sample_model(evidence)],
        [factors.overview(evidence), *described, *factors.undeclared(evidence), *factors.how_to_keep(evidence)],
    ]


def _known_confounders(evidence: Evidence) -> Iterator[str]:
    primary = evidence.fit.attrs["primary"]
    for term, column in evidence.confounders:
        name = column.name
        remedy = f"Unless {name} is itself a result of {primary}, add {column.formula} to --adjust and fit again."
        if column.kind == "accounts":
            now = "includes its effect" if term.effect == "total" else "removes it as far as the factors capture it"
            yield (
                f"{name} accounts for {column.share:.0%} of the link between the hidden factors and {term.label}. "
                f"The {term.effect} effect {now}. {remedy}"
            )
        elif column.kind == "aligned":
            yield f"{name} is strongly confounded with {term.label}, and explains {column.share:.0%} of it. {remedy}"
        elif is_technical(name):
            yield (
                f"{name} is completely confounded with {term.label}: none of its values has samples on both sides. "
                f"No analysis can tell the two apart, so any hit may come from {name}. Confirm the hits in "
                "samples that were processed together."
            )


def _possible_subtypes(evidence: Evidence) -> Iterator[str]:
    for term, column in evidence.confounders:
        if column.kind == "nested" and not is_technical(column.name) and term.separated:
            yield (
                f"The column {column.name} separates the samples in the same way. That is expected if it holds "
                "subtypes. If it records how the samples were handled, any hit may come from that."
            )


def _run(evidence: Evidence) -> str:
    attrs, features = evidence.fit.attrs, counted(evidence.tested, "feature")
    what = f"tested {features} against {attrs['primary']}" if attrs["primary"] else f"sought factors in {features}"
    known = f", adjusting for {attrs['adjust']}" if attrs["adjust"] else ""
    return f"ddecon {what}{known}, with the method “{attrs['method']}”."


def _sample_model(evidence: Evidence) -> Iterator[str]:
    attrs, weights = evidence.fit.attrs, evidence.weights
    if "random" in attrs:
        correlation = attrs["intraclass_correlation"]
        yield f"Samples with the same {attrs['random']} count as repeats; their noise correlates by {correlation:.2f}."
    if weights is not None and (weights < _LOW_WEIGHT).any():
        low = weights[weights < _LOW_WEIGHT].sort_values()
        named = joined((f"{shortened(sample, 32)} ({weight:.2f})" for sample, weight in low.items()), 3)
        yield f"Noisy samples are given less weight. Under half the usual: {named}."


def _left_out(evidence: Evidence) -> str:
    parts = []
    if len(evidence.untested):
        parts.append(f"{counted(evidence.untested.sum(), 'feature')} ({tallied(evidence.untested).replace('_', ' ')})")
    if evidence.y is not None and evidence.y.sizes["sample"] > evidence.fit.sizes["sample"]:
        lost = evidence.y.sizes["sample"] - evidence.fit.sizes["sample"]
        parts.append(f"{counted(lost, 'sample')} with no value for a variable of the design")
    return f"It left out {joined(parts)}." if parts else "Every feature could be used."
