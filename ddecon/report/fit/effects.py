"""The direct and the total effect in words: both counts, which one the results give, and why."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ddecon.kernels.multitest import ALPHA
from ddecon.options.methods import METHODS
from ddecon.report.fit.terms import TermTests
from ddecon.report.words import counted, joined

JOINT = "joint test"
MEANING = (
    "The total effect is the whole difference, and the direct effect is what is left of it once the hidden "
    "factors are removed."
)


def hit_counts(fit: xr.Dataset) -> dict[str, dict[str, Any]]:
    """For each term and the joint test: the `effect` that the results give, and the hits of each kind of test."""
    kinds = {"hits": "", "hits_direct": "_direct", "hits_total": "_total", "hits_without_factors": "_unadjusted"}
    by_term = {kind: np.sum(fit[f"padj{end}"].to_numpy() < ALPHA, axis=0).tolist() for kind, end in kinds.items()}
    counts = {
        str(term): {"effect": str(effect), **{kind: hits[column] for kind, hits in by_term.items()}}
        for column, (term, effect) in enumerate(zip(fit["term"].to_numpy(), fit["effect"].to_numpy(), strict=True))
    }
    if "F_padj" in fit:
        joint = {kind: int((fit[f"F_padj{end}"] < ALPHA).sum()) for kind, end in kinds.items() if f"F_padj{end}" in fit}
        counts[JOINT] = {"effect": joint_effect(fit), **joint}
    return counts


def joint_effect(fit: xr.Dataset) -> str:
    """The effect of the joint test where there is one, or else of the first term."""
    return str(fit.attrs["joint_effect"] if "F" in fit else fit["effect"].to_numpy()[0])


def count_lines(fit: xr.Dataset, terms: Sequence[TermTests]) -> Iterator[str]:
    """A line for each of these terms and for the joint test, with the effect that the results give first."""
    counts = hit_counts(fit)
    labels = {term.name: term.label for term in terms}
    if JOINT in counts:
        labels[JOINT] = f"Joint test of {fit.attrs['primary']}"
    for name, label in labels.items():
        own = counts[name]
        line = f"{label}: {own['hits']:,} hit{'s' * (own['hits'] != 1)}"
        if fit.sizes["factor"]:
            other = "direct" if own["effect"] == "total" else "total"
            line += f" for the {own['effect']} effect"
            if f"hits_{other}" in own:  # a fit of 0.1 has only the direct joint test
                line += f", and {own[f'hits_{other}']:,} for the {other} effect"
            if "hits_without_factors" in own:
                line += f" ({own['hits_without_factors']:,} without the factors)"
        yield f"{line}, at an FDR of {ALPHA:.0%}."
    if fit.sizes["term"] > len(terms):
        yield f"The results table has {counted(fit.sizes['term'] - len(terms), 'further term')}."


def reasons(fit: xr.Dataset, terms: Sequence[TermTests]) -> Iterator[str]:
    """For each effect that the results give: why, and when to ask for the other."""
    if not fit.sizes["factor"]:
        yield "With no hidden factors, the direct and the total effect are the same."
        return
    if not fit["in_direct"].any():
        yield "Here the two are the same, since every factor is kept."
        return
    if fit["in_total"].all():
        yield f"Here the two are the same: the factors are unrelated to {fit.attrs['primary']}, and removed as noise."
        return
    for effect in ("total", "direct"):
        own = [term for term in terms if term.effect == effect]
        if own:
            which = f"For {joined(term.label for term in own)}, the" if len(own) < len(terms) else "The"
            yield f"{which} results give the {effect} effect{_why(fit, own, effect)} {_otherwise(fit, effect)}"


def explained_share(terms: Sequence[TermTests]) -> str:
    """How much of the variable the factors explain, such as `89%` or `up to 74%`."""
    most = max(term.evidence("factor_r2") for term in terms)
    return f"{'up to ' if len(terms) > 1 else ''}{most:.0%}"


def _why(fit: xr.Dataset, terms: Sequence[TermTests], effect: str) -> str:
    asked, method = fit.attrs["effect"], fit.attrs["method"]
    if np.isnan(terms[0].evidence("factor_r2")):
        return f", the only one that ddecon {fit.attrs['version']} had. Fit again to let the data choose."
    if asked != "auto":
        return f", as the method {method} does." if asked == METHODS[method].effect else ", as asked."
    which = "the factors" if fit["in_direct"].all() else "the factors that you did not keep"
    share = f"{which} explain {explained_share(terms)} of {fit.attrs['primary']}"
    if effect == "total":
        return (
            f", because {share} and the samples hardly overlap along them. Such factors are usually "
            "part of the response, and removing them would remove it too."
        )
    if any(term.apart for term in terms):
        return (
            f", to be cautious: {share} and the samples hardly overlap along them, but there are too few samples "
            "to tell a response from a confounder."
        )
    if all(term.evidence("factor_pvalue") >= 0.05 for term in terms):
        chance = f"which is within chance for {fit.sizes['sample']:,} samples"
        return f", because {share}, {chance}. They are removed as noise."
    return (
        f", because {share} and the samples overlap along them, as they do along a batch. They are "
        "removed as confounders."
    )


def _otherwise(fit: xr.Dataset, effect: str) -> str:
    primary = fit.attrs["primary"]
    if effect == "direct":
        return f"If {primary} was assigned at random, nothing can confound it: use --effect total."
    return (
        f"The total effect is always right if {primary} was assigned at random. But if the groups were collected or "
        "processed apart, it includes that too, and --effect direct is the cautious choice."
    )
