"""Do the groups of a term overlap along the factors?

Adjustment compares samples of different groups that have like factors. Where the factors separate the groups there
are none: adjustment is then an extrapolation, and the factors are as likely to be the response itself. A batch shows
itself by the samples that lie with the other group.

In the coordinates of the design's basis a term is a unit vector x, and the factors are Γ̂ = U + x aᵀ. They explain
R² = ‖a‖² / (1 + ‖a‖²) of the term, and their best prediction of it is Γ̂a / (1 + ‖a‖²).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from ddecon.arrays import Bools, Floats
from ddecon.factors.problem import Problem, Solution

#: Groups are separated if the factors would explain this share of the term in groups of equal size, do so beyond
#: chance, and few samples cross.
_LEAST_R2, _LARGEST_PVALUE, _MOST_CROSSING = 2 / 3, 0.05, 0.03
#: A sample crosses if it lies this far along the way from its own group's median to the other's.
_CROSSED = 0.8


@dataclass(frozen=True)
class Overlap:
    """By term, after the known covariates and the other terms."""

    r2: Floats
    pvalue: Floats
    crossing: Floats
    """The share of the samples that lie with the other group."""
    separated: Bools
    separation: Floats
    """Samples × terms: the mix of the factors that best predicts the term."""


def term_overlap(problem: Problem, solution: Solution) -> Overlap:
    """Judge each term. Where the factors separate some levels of a category, that stands for all of its terms."""
    design = problem.cohort.design
    terms = design.terms.to_numpy()
    overlap = _overlap(problem, solution, terms, choices=1)
    owners = np.array(design.owners[len(design.owners) - design.primary :])
    # Contrasts exist only for a single category, and belong to it.
    term_owners = np.append(owners, owners[:1].repeat(len(terms) - len(owners)))
    for owner in dict.fromkeys(owners):
        if np.sum(owners == owner) < 2 or not solution.n_factors:
            continue
        span = np.linalg.qr(terms[: design.primary][owners == owner].T)[0]
        canonical = span @ np.linalg.svd(span.T @ solution.confounding[design.nuisance :])[0][:, 0]
        whole = _overlap(problem, solution, canonical[None], choices=span.shape[1])
        taken = (term_owners == owner) & ~overlap.separated & whole.separated
        for name, values in vars(overlap).items():
            values[..., taken] = getattr(whole, name)
    return overlap


def _overlap(problem: Problem, solution: Solution, terms: Floats, choices: int) -> Overlap:
    """For terms that were each chosen as the best of so many dimensions."""
    design, model = problem.cohort.design, solution.regression.model
    errors = np.linalg.norm(terms, axis=1)[:, None]
    associations = terms / errors @ solution.confounding[design.nuisance :]
    odds = np.vecdot(associations, associations)
    parameters, df = max(solution.n_factors * choices, 1), model.df + 1
    pvalue = fdtrc(parameters, df, odds * df / parameters)
    # Taking x before the covariates keeps a sample with its group where the covariates explain much of x.
    contrasts = _plain_contrasts(problem, terms)
    groups = contrasts * errors / np.vecdot(contrasts, contrasts)[:, None]
    within = model.unwhiten(associations @ model.basis[:, len(solution.confounding) :].T)
    separation = (groups * odds[:, None] + within) / (1 + odds[:, None]) * np.sqrt(model.samples)
    sides = np.sign(contrasts) * (np.abs(contrasts) > 1e-8 * np.abs(contrasts).max(axis=1, keepdims=True, initial=0))
    crossing = np.array([_crossing(scores, side) for scores, side in zip(separation, sides, strict=True)])
    # A given distance between two groups explains less of the term the more unequal they are.
    imbalance = model.samples / 4 * (1 / np.sum(sides > 0, axis=1) + 1 / np.sum(sides < 0, axis=1))
    balanced = np.maximum(odds, (odds - 2 * parameters / df) * imbalance)
    separated = (balanced / (1 + balanced) > _LEAST_R2) & (pvalue < _LARGEST_PVALUE) & (crossing < _MOST_CROSSING)
    return Overlap(odds / (1 + odds), pvalue, crossing, separated, separation.T)


def _plain_contrasts(problem: Problem, terms: Floats) -> Floats:
    """Terms × samples: the weights that estimate each term with no covariates. Levels that it leaves out get none."""
    design = problem.cohort.design
    columns = design.matrix.to_numpy()[:, design.matrix.shape[1] - design.primary :]
    centred, corner = columns - columns.mean(axis=0), design.triangle[design.nuisance :, design.nuisance :]
    scale = np.linalg.norm(centred, axis=0)
    return np.asarray(terms @ corner / scale @ np.linalg.pinv(centred / scale))


def _crossing(scores: Floats, side: Floats) -> float:
    """The share of crossing samples. `side` is 1 and -1 for the two groups, or for the halves of a number."""
    low, high = np.median(scores[side < 0]), np.median(scores[side > 0])
    if not high > low:
        return 0.5
    position = (scores - low) / (high - low)
    return float(np.mean(np.where(side > 0, 1 - position, position)[side != 0] > _CROSSED))
