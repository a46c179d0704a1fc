"""What each factor is: how it goes with the variable, its top features, and the known columns that it tracks."""

import numpy as np
import pandas as pd

from ddecon.report.fit.confounders import is_technical
from ddecon.report.fit.covariates import known_covariates, named_in
from ddecon.report.fit.evidence import TOP_FEATURES, Evidence
from ddecon.report.fit.terms import TermTests, feature_names
from ddecon.report.words import counted, decimals, joined, percent, shortened

_TRACKED = 3
#: A column that explains less of a factor than this is not worth naming.
_LEAST_R2 = 0.1
#: A factor that carries this share of the total effect is worth naming.
_CARRIES = 0.1
#: A column that this many factors follow is worth declaring; with this many levels, as a random intercept.
_FOLLOWERS, _MANY_LEVELS = 3, 10


def factor_table(evidence: Evidence) -> pd.DataFrame:
    """A row for each factor and term, or for each factor where there is no term."""
    fit = evidence.fit
    names = fit.indexes["factor"]
    table = pd.DataFrame({name: fit[name].to_numpy() for name in ("removed", "in_direct", "in_total")}, names)
    table["tracks"] = [", ".join(tracked(evidence, name)) for name in names]
    table["top_features"] = [", ".join(top_features(evidence, name)) for name in names]
    if not fit.sizes["term"]:
        return table
    by_term = fit[["correlation", "mediated"]].reset_coords(drop=True).to_dataframe(["factor", "term"])
    return by_term.reset_index("term").join(table)


def top_features(evidence: Evidence, factor: str, count: int = TOP_FEATURES) -> list[str]:
    """The features that weigh most in a factor, each with the sign of its loading."""
    fit, rows = evidence.fit, evidence.strongest[factor][:count]
    loadings = fit["loadings"].to_numpy()[rows, fit.indexes["factor"].get_loc(factor)]
    each = zip(feature_names(fit, rows), loadings, strict=True)
    return [f"{name} ({'+' if loading > 0 else '−'})" for name, loading in each]


def tracked(evidence: Evidence, factor: str) -> list[str]:
    """The columns of the sample table, other than the variable, that a factor follows beyond chance."""
    found = evidence.associations
    r2 = found.r2[factor][(found.padj[factor] < 0.05) & (found.r2[factor] >= _LEAST_R2)]
    closest = r2.drop(evidence.primary, errors="ignore").nlargest(_TRACKED)
    return [f"{name} (R² = {share:.2f})" for name, share in closest.items()]


def leading(evidence: Evidence, count: int) -> list[str]:
    """The factors that carry most of a total effect, in their own order. Without any hit, the first ones."""
    names = evidence.fit.indexes["factor"]
    terms = [term.name for term in evidence.terms if term.hits("total").any()]
    carried = np.abs(evidence.fit["mediated"].sel(term=terms).transpose("factor", "term").to_numpy())
    order = np.argsort(-np.nan_to_num(carried).max(axis=1, initial=0), kind="stable")
    return list(names[np.sort(order[:count])])


def described(evidence: Evidence, factor: str) -> str:
    """One factor in a sentence, with the term that it follows most closely."""
    own, parts = evidence.fit.sel(factor=factor), []
    if evidence.terms and own["correlation"].notnull().any():
        term = max(evidence.terms, key=lambda term: abs(float(own["correlation"].sel(term=term.name))))
        correlation, mediated = (float(own[name].sel(term=term.name)) for name in ("correlation", "mediated"))
        parts.append(f"correlation {decimals(correlation)} with {term.label}")
        if term.hits("total").any() and np.isfinite(mediated):
            parts.append(_share_of_effect(evidence, mediated))
    if tracked(evidence, factor):
        parts.append(f"tracks {joined(tracked(evidence, factor))}")
    parts.append(f"top features {', '.join(shortened(name, 32) for name in top_features(evidence, factor, 3))}")
    return f"{factor} ({'removed' if own['removed'] else 'kept'}): {'; '.join(parts)}."


def _share_of_effect(evidence: Evidence, mediated: float) -> str:
    """The share is of the effect without factors, which is the total effect unless that adjusts for some."""
    effect = "the effect without the factors" if evidence.fit["in_total"].any() else "the total effect"
    verb = "offsets" if round(mediated, 2) < 0 else "carries"
    return f"{verb} {percent(abs(mediated))} of {effect}"


def undeclared(evidence: Evidence) -> list[str]:
    """Said where several factors stand for the levels of one column, such as the donors of a longitudinal study."""
    found = evidence.associations
    followers = ((found.r2 > 0.5) & (found.padj < 0.05)).sum(axis=1).drop(evidence.primary, errors="ignore")
    followers = followers.drop(named_in(evidence.fit, "adjust"), errors="ignore")
    if not len(followers) or followers.max() < _FOLLOWERS:
        return []
    name = followers.idxmax()
    many_levels = known_covariates(evidence.fit)[name].nunique() >= _MANY_LEVELS
    term = f"(1|{name})" if many_levels and "random" not in evidence.fit.attrs else f"C({name})"
    return [
        f"{followers.max()} of the factors follow {name}. Unless it is a result of the variable, adding {term} to "
        "--adjust is more exact, and needs fewer factors."
    ]


def carriers(evidence: Evidence, term: TermTests) -> pd.Series:
    """The few removed factors that carry most of a term's total effect, with their shares."""
    mediated = evidence.fit["mediated"].sel(term=term.name).to_pandas()[evidence.fit["removed"].to_numpy()]
    return mediated[mediated >= _CARRIES].nlargest(3)


def removed_a_batch(evidence: Evidence, term: TermTests) -> bool:
    """Whether a technical column accounts for a term's link with the factors, or for the factor that carries most."""
    names = [column.name for own, column in evidence.confounders if own is term and column.kind == "accounts"]
    found = evidence.associations
    for factor in carriers(evidence, term).index[:1]:
        names += list(found.r2.index[(found.r2[factor] > 0.5) & (found.padj[factor] < 0.05)])
    return any(map(is_technical, names))


def how_to_keep(evidence: Evidence) -> list[str]:
    """Said where a removed factor carries part of a total effect and is not plainly a batch."""
    for term in evidence.terms:
        names = carriers(evidence, term).index
        if len(names) and term.hits("total").any() and not removed_a_batch(evidence, term):
            return [f"If a factor is part of the response, keep it by name, as in --keep-factors {names[0]}."]
    return []


def overview(evidence: Evidence) -> str:
    """How many factors there are, and which are removed."""
    fit = evidence.fit
    count, how = fit.sizes["factor"], fit.attrs["count"]
    if fit.attrs["method"] == "none":
        return "No hidden factors were sought."
    factors = counted(count, "hidden factor")
    text = f"It used {factors}, with the count given" if how == "given" else f"It found {factors} by the {how} count"
    if count and fit.sizes["component"] >= count and fit.attrs["method"] != "pca":
        share = float(fit["spectrum"][:count].sum())
        text += f"; {'it holds' if count == 1 else 'they hold'} {share:.0%} of the residual variance"
    kept = fit.indexes["factor"][~fit["removed"].to_numpy()]
    if len(kept):
        some = joined(kept) if len(kept) <= 4 else f"{len(kept):,} of them"
        text += f". The results keep {'all' if len(kept) == count > 1 else some} as part of the effect"
    return f"{text}."
