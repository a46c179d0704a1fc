"""Do the groups of a term overlap along the factors?

Adjustment compares samples of different groups that have like factors. Where the factors separate the groups there
are none: adjustment is then an extrapolation, and the factors are as likely to be the response itself. A batch shows
itself by the samples that lie with the other group.

In the coordinates of the design's basis a term is a unit vector x, and the factors are Γ̂ = U + x aᵀ. They explain
R² = ‖a‖² / (1 + ‖a‖²) of the term, and their best prediction of it is Γ̂a / (1 + ‖a‖²).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc, ncfdtr

from ddecon.arrays import Bools, Floats
from ddecon.factors.problem import Solution
from ddecon.kernels.samples import SampleModel
from ddecon.prepare.design import Design

#: Groups are separated if the factors would explain this share of the term in groups of equal size, beyond chance,
#: few samples cross, and something speaks against a confounder.
_LEAST_R2, _LARGEST_PVALUE, _MOST_CROSSING = 2 / 3, 0.05, 0.03
#: Below this share, ever fewer may cross: half as many at the least share.
_CLEAR_R2 = 0.8
#: R² / (1 − R²) for a strong confounder whose groups still overlap: their means are two SDs apart.
_CONFOUNDER_ODDS = 1.0
#: One group varies more than the other along the factors if an F test of their variances gives less than this.
#: An uneven response explains less of its term than an even one, so a smaller share is then enough.
_UNEVEN_PVALUE, _LEAST_UNEVEN_R2 = 0.01, 0.6
#: Samples are matched, as in pairs, if the known covariates take this share of their degrees of freedom. With no more
#: than this many left, a confounder and a response cannot be told apart.
_MATCHED, _FEW_DF = 1 / 3, 8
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


@dataclass(frozen=True)
class _Geometry:
    """The design and the factors with all samples weighing alike, since a noisy sample has a place among them too."""

    design: Design
    model: SampleModel
    """Its basis is the design's, followed by U."""
    confounding: Floats
    """Primary columns × factors."""
    scores: Floats
    """U with the factors' parts in the design put back, those in the known covariates included."""

    @classmethod
    def of(cls, design: Design, solution: Solution, scores: Floats) -> "_Geometry":
        model, change = solution.regression.model.reweighted(None)
        columns = len(solution.confounding)
        factors = change @ np.vstack([solution.confounding, np.eye(solution.n_factors)])
        confounding = factors[design.nuisance : columns] @ np.linalg.inv(factors[columns:])
        scores = scores @ np.linalg.inv(model.whiten(scores.T) @ model.basis[:, columns:]).T
        return cls(design.rotated(model.basis[:, :columns], change[:columns, :columns]), model, confounding, scores)


def term_overlap(design: Design, solution: Solution, scores: Floats) -> Overlap:
    """Judge each term. Where the factors separate some levels of a category, that stands for all of its terms."""
    geometry = _Geometry.of(design, solution, scores)
    terms = geometry.design.terms.to_numpy()
    overlap = _overlap(geometry, terms, choices=1)
    owners = np.array(design.owners[len(design.owners) - design.primary :])
    # Contrasts exist only for a single category, and belong to it.
    term_owners = np.append(owners, owners[:1].repeat(len(terms) - len(owners)))
    for owner in dict.fromkeys(owners):
        if np.sum(owners == owner) < 2 or not solution.n_factors:
            continue
        span = np.linalg.qr(terms[: design.primary][owners == owner].T)[0]
        canonical = span @ np.linalg.svd(span.T @ geometry.confounding)[0][:, 0]
        whole = _overlap(geometry, canonical[None], choices=span.shape[1])
        taken = (term_owners == owner) & ~overlap.separated & whole.separated
        for name, values in vars(overlap).items():
            values[..., taken] = getattr(whole, name)
    return overlap


def lie_apart(r2: ArrayLike, pvalue: ArrayLike, crossing: ArrayLike, least_r2: float = _LEAST_R2) -> Bools:
    """Whether groups hardly overlap along the factors, be that because of a response or of a confounder."""
    most_crossing = np.interp(np.asarray(r2, float), (_LEAST_R2, _CLEAR_R2), (_MOST_CROSSING / 2, _MOST_CROSSING))
    beyond_chance = np.less(pvalue, _LARGEST_PVALUE)
    return np.asarray(np.greater(r2, least_r2) & beyond_chance & np.less(crossing, most_crossing))


def _overlap(geometry: _Geometry, terms: Floats, choices: int) -> Overlap:
    """For terms that were each chosen as the best of so many dimensions."""
    design, model = geometry.design, geometry.model
    errors = np.linalg.norm(terms, axis=1)[:, None]
    associations = terms / errors @ geometry.confounding
    odds = np.vecdot(associations, associations)
    parameters, df = max(associations.shape[1] * choices, 1), model.df + 1
    pvalue = fdtrc(parameters, df, odds * df / parameters)
    # Taking x before the covariates keeps a sample with its group where the covariates explain much of x.
    contrasts = _plain_contrasts(design, terms)
    groups = contrasts * errors / np.vecdot(contrasts, contrasts)[:, None]
    factors = model.basis[:, design.basis.shape[1] :]
    within = model.unwhiten(associations @ factors.T)
    # The known covariates take a share of each sample's own deviation, a half in pairs. That is put back.
    tested = model.basis[:, design.nuisance :]
    within /= np.sqrt(np.clip(model.room + np.vecdot(tested, tested) + 1 / model.samples, 0.25, 1))
    separation = (groups * odds[:, None] + within) / (1 + odds[:, None]) * np.sqrt(model.samples)
    sides = np.sign(contrasts) * (np.abs(contrasts) > 1e-8 * np.abs(contrasts).max(axis=1, keepdims=True, initial=0))
    crossing = np.array([_crossing(scores, side) for scores, side in zip(separation, sides, strict=True)])
    # A given distance between two groups explains less of the term the more unequal they are.
    imbalance = model.samples / 4 * (1 / np.sum(sides > 0, axis=1) + 1 / np.sum(sides < 0, axis=1))
    balanced = np.maximum(odds, (odds - 2 * parameters / df) * imbalance)
    balanced_r2 = balanced / (1 + balanced)
    # In a small study, a confounder's groups often lie apart by chance. These speak for a response instead: the groups
    # are too far apart for that; one group is far less alike than the other; or they are a few matched samples, which
    # are mostly processed together.
    confounder = _CONFOUNDER_ODDS * model.samples / imbalance
    too_far = 1 - ncfdtr(parameters, df, confounder, odds * df / parameters) < _LARGEST_PVALUE
    mixes = associations @ geometry.scores.T
    uneven = np.array([_unequal_variances(mix, side) for mix, side in zip(mixes, sides, strict=True)]) < _UNEVEN_PVALUE
    covariates = design.matrix.shape[1] - design.primary - 1
    few_matched = covariates >= _MATCHED * model.samples and model.df + associations.shape[1] <= _FEW_DF
    unevenly_apart = uneven & lie_apart(balanced_r2, pvalue, crossing, _LEAST_UNEVEN_R2)
    separated = unevenly_apart | (lie_apart(balanced_r2, pvalue, crossing) & (too_far | few_matched))
    return Overlap(odds / (1 + odds), pvalue, crossing, separated, separation.T)


def _plain_contrasts(design: Design, terms: Floats) -> Floats:
    """Terms × samples: the weights that estimate each term with no covariates. Levels that it leaves out get none."""
    columns = design.matrix.to_numpy()[:, design.matrix.shape[1] - design.primary :]
    centred, corner = columns - columns.mean(axis=0), design.triangle[design.nuisance :, design.nuisance :]
    scale = np.linalg.norm(centred, axis=0)
    return np.asarray(terms @ corner / scale @ np.linalg.pinv(centred / scale))


def _unequal_variances(scores: Floats, side: Floats) -> float:
    """The two-sided p-value of an F test."""
    narrow, wide = sorted((scores[side < 0], scores[side > 0]), key=np.var)
    if min(len(narrow), len(wide)) < 3 or not wide.var():
        return 1.0
    return float(2 * fdtrc(len(wide) - 1, len(narrow) - 1, wide.var(ddof=1) / max(narrow.var(ddof=1), 1e-300)))


def _crossing(scores: Floats, side: Floats) -> float:
    """The share of crossing samples. `side` is 1 and -1 for the two groups, or for the halves of a number."""
    low, high = np.median(scores[side < 0]), np.median(scores[side > 0])
    if not high > low:
        return 0.5
    position = (scores - low) / (high - low)
    return float(np.mean(np.where(side > 0, 1 - position, position)[side != 0] > _CROSSED))
