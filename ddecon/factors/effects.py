"""Direct and total effects: which factors each adjusts for, and which of the two the plain columns repeat.

The direct effect is what remains beyond the factors. The total effect includes what runs through them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtrit

from ddecon.arrays import Bools, Floats
from ddecon.errors import InputError, listed
from ddecon.factors.coefficients import Factors
from ddecon.factors.overlap import Overlap, term_overlap
from ddecon.factors.problem import Problem, Solution

#: An association with a larger p-value is within chance.
_CHANCE = 0.1
#: Precision is compared at about the p-value of a typical hit, with the degrees of freedom that moderation adds.
_TYPICAL_TAIL, _TYPICAL_PRIOR_DF = 0.0025, 4


@dataclass(frozen=True)
class Effects:
    """The two effects, and the choice between them."""

    in_direct: Bools
    """By factor: whether the direct effect adjusts for it."""
    in_total: Bools
    overlap: Overlap
    total: Bools
    """By term: whether the plain columns repeat the total effect."""

    @property
    def joint_total(self) -> bool:
        """Whether the joint test is of the total effect, as it is where any term is."""
        return bool(self.total.any())

    @property
    def removed(self) -> Bools:
        """The factors that the plain columns adjust for in every term."""
        return self.in_total if self.joint_total else self.in_direct


def factor_names(n_factors: int) -> list[str]:
    """SV1, SV2 and so on."""
    return [f"SV{number + 1}" for number in range(n_factors)]


def choose_effects(
    problem: Problem, solution: Solution, factors: Factors, effect: str, keep: Sequence[str] = ()
) -> Effects:
    """Apply `effect`, which is auto, direct or total. Neither effect adjusts for the factors named in `keep`."""
    names = factor_names(solution.n_factors)
    if unknown := [name for name in keep if name not in names]:
        there = f"They are SV1 to SV{len(names)}." if names else "This fit has none."
        raise InputError(f"Cannot keep {listed(unknown)}, which is not among the factors. {there}")
    in_direct = ~np.isin(names, list(keep))
    in_total = _unrelated(problem, solution, in_direct) if solution.robust else np.zeros(len(names), bool)
    overlap = term_overlap(problem.cohort.design, solution.adjusting_for(in_direct), factors.scores[:, in_direct])
    total = overlap.separated if effect == "auto" else np.full(len(overlap.r2), effect == "total")
    return Effects(in_direct, in_total, overlap, total)


def term_associations(problem: Problem, solution: Solution) -> Floats:
    """Terms × factors: a, where a factor is u + x·a for a term's unit contrast x and the factor's unit residual u."""
    design = problem.cohort.design
    terms = design.terms.to_numpy()
    directions = solution.directions / np.linalg.norm(solution.directions, axis=0)
    return np.asarray(
        terms / np.linalg.norm(terms, axis=1)[:, None] @ solution.confounding[design.nuisance :] @ directions
    )


def mediated_shares(problem: Problem, solution: Solution) -> Floats:
    """Factors × terms: the share of the effect without factors that runs through each, over standardised features.

    That effect is B* = B̂ + AΨ, and a factor's share is the slope of its own term of AΨ on B*.
    """
    cohort, design = problem.cohort, problem.cohort.design
    terms, columns = design.terms.to_numpy(), len(solution.confounding)
    regression, weight = solution.regression, cohort.feature_weights(standardised=True)
    effects = regression.coef[:, design.nuisance : columns] @ terms.T
    weighted = effects * weight[:, None]
    products = np.linalg.solve(solution.directions, (weighted.T @ regression.coef)[:, columns:].T)
    associations = terms @ solution.confounding[design.nuisance :] @ solution.directions
    # The noise in B* runs through no factor, and is no part of the effect. It is known to about √(2 / features).
    noise = np.vecdot(terms, terms) * (weight @ regression.variance)
    signal = np.maximum(np.sum(effects * weighted, axis=0) - noise, 3 * noise * np.sqrt(2 / cohort.usable.sum()))
    return np.asarray(associations.T * products / signal.clip(min=1e-300))


def _unrelated(problem: Problem, solution: Solution, allowed: Bools) -> Bools:
    """The factors that the total effect adjusts for: within chance of the primary terms, and worth their cost."""
    cohort, design = problem.cohort, problem.cohort.design
    df, primary, columns = cohort.model.df, design.primary, len(solution.confounding)
    odds = np.sum(solution.confounding[design.nuisance :] ** 2, axis=0)
    # The least associated factors, as many as are within chance both together and each.
    order = np.argsort(odds, kind="stable")
    sizes = np.arange(1, len(order) + 1)
    f_together = np.cumsum(odds[order]) / (sizes * primary) * (df + 1 - sizes)
    together = fdtrc(sizes * primary, df + 1 - sizes, f_together) > _CHANCE
    each = fdtrc(primary, df, odds[order] / primary * df) > _CHANCE / len(order) if len(order) else together
    candidates = np.zeros(len(order), bool)
    candidates[order] = np.logical_and.accumulate(together & each)
    # A factor takes its share of the residual variance away, and costs a degree of freedom and some collinearity.
    loadings, weight = solution.regression.coef[:, columns:], cohort.feature_weights(standardised=True)
    explained = np.einsum("i,ij,ij->j", weight, loadings, loadings)
    shares = explained / (weight @ solution.regression.rss + explained.sum())

    def squared_width(chosen: Bools) -> float:
        left = df - chosen.sum()
        quantile = stdtrit(left + _TYPICAL_PRIOR_DF * problem.moderated, _TYPICAL_TAIL)
        return float(quantile**2 * (1 - shares[chosen].sum()) / left * (1 + odds[chosen].sum() / primary))

    chosen = np.zeros(len(order), bool)
    for factor in np.flatnonzero(candidates & allowed):
        with_it = chosen | (np.arange(len(order)) == factor)
        if squared_width(with_it) < squared_width(chosen):
            chosen = with_it
    return chosen
