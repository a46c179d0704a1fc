"""The test that all methods share. It equals a refit of each feature on the design and the factors."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import fdtrc

from ddecon.arrays import Bools, Floats, Ints
from ddecon.factors.cohort import Cohort
from ddecon.factors.counts import count_weights, library_errors
from ddecon.factors.problem import Problem, Solution
from ddecon.factors.regression import Regression
from ddecon.kernels.multitest import adjust_pvalues
from ddecon.kernels.refit import Estimates, Refit, refit
from ddecon.kernels.robust import FEWEST_SCORES, least_overall_sd, null_sd
from ddecon.kernels.samples import SampleModel
from ddecon.kernels.sandwich import Sandwich, variance_multipliers
from ddecon.kernels.tails import two_sided
from ddecon.prepare.screen import Status

#: Factors too weak to be counted leave the median-based SD of all scores below the first of these. Past the
#: second, so many features respond that their SD says nothing about the null, and nothing is widened.
_WIDESPREAD = (1.2, 1.35)


@dataclass(frozen=True)
class Tests:
    """One regression's tests. Arrays are features × terms, or by feature for the joint test of the primary columns."""

    beta: Floats
    se: Floats
    df: Floats
    F: Floats
    joint_df: Floats
    primary: int
    status: Ints
    widening: float
    """What the errors were multiplied by, to allow for factors too weak to count."""

    @cached_property
    def t(self) -> Floats:
        """beta / se."""
        return self.beta / self.se

    @cached_property
    def pvalue(self) -> Floats:
        """Two-sided."""
        return two_sided(self.t, self.df)

    @cached_property
    def padj(self) -> Floats:
        """Benjamini-Hochberg, within each term."""
        adjusted = np.empty_like(self.pvalue)
        for term, pvalues in enumerate(self.pvalue.T):
            adjusted[:, term] = adjust_pvalues(pvalues)
        return adjusted

    @cached_property
    def F_pvalue(self) -> Floats:
        """Of the joint test."""
        return np.asarray(fdtrc(self.primary, np.minimum(self.joint_df, 1e12), self.F))

    @cached_property
    def F_padj(self) -> Floats:
        """Benjamini-Hochberg."""
        return adjust_pvalues(self.F_pvalue)


@dataclass(frozen=True)
class PendingTests:
    """One regression's tests, before the pass over the values. It holds no coefficients, so many can wait for one."""

    model: SampleModel
    """The regression's."""
    spec: Refit
    estimates: Estimates
    """As the coefficients give them. The pass replaces those that need the values."""
    status: Ints
    inflation: Floats | float
    normal: bool
    widened: bool

    @classmethod
    def of(cls, problem: Problem, solution: Solution, chosen: Bools, direct: Bools) -> "PendingTests":
        """For the `chosen` factors. `direct` are those of the direct effect, whose errors a robust solution widens."""
        cohort, own = problem.cohort, _restricted(problem, solution, chosen)
        regression, spec = own.regression, _refit(problem, own, all_factors=own is solution)
        estimates = spec.of_complete(regression.coef, regression.rss)
        status = np.where(cohort.usable, cohort.screened(regression), cohort.status)
        widened = solution.robust and any(chosen) and np.array_equal(chosen, direct)
        return cls(regression.model, spec, estimates, status, own.inflation, own.normal, widened)


def feature_tests(problem: Problem, solution: Solution, adjustments: list[Bools], direct: Bools) -> list[Tests]:
    """The tests that adjust for each of some sets of factors. Equal sets share their tests."""
    unique = {chosen.tobytes(): chosen for chosen in adjustments}
    pending = [PendingTests.of(problem, solution, chosen, direct) for chosen in unique.values()]
    tests = dict(zip(unique, finished_tests(problem, pending), strict=True))
    return [tests[chosen.tobytes()] for chosen in adjustments]


def finished_tests(problem: Problem, pending: list[PendingTests]) -> list[Tests]:
    """Finish some tests together, with at most one pass."""
    _refit_from_values(problem.cohort, sorted(pending, key=lambda tests: tests.model.basis.shape[1]))
    return [_tests(problem, tests) for tests in pending]


def _restricted(problem: Problem, solution: Solution, chosen: Bools) -> Solution:
    if chosen.any():
        return solution.adjusting_for(chosen)
    if not solution.n_factors:
        return replace(solution)  # a copy, since any factors that were not sought stay in the residuals
    cohort = problem.cohort
    regression = solution.adjusting_for(chosen).regression if cohort.earlier else cohort.baseline
    return Solution(regression, solution.confounding[:, :0])


def _refit(problem: Problem, solution: Solution, *, all_factors: bool) -> Refit:
    """The terms as contrasts in the regression's basis, where B̂ = B* − AΨ, and what else their tests need."""
    cohort, regression = problem.cohort, solution.regression
    design, model = cohort.design, regression.model
    corrected = np.hstack([np.eye(len(solution.confounding)), -solution.confounding])
    contrasts = design.terms.to_numpy() @ corrected[design.nuisance :]
    bias = problem.depth_bias if design.primary else None
    if bias:
        variance, _ = problem.variances(regression.variance, regression.df, cohort.testable(regression))
        bias = bias.plus(library_errors(regression, variance, contrasts[: design.primary], bias))
    reweighted = model.weights is not None and not all_factors
    if reweighted:
        model, change = model.reweighted(_tempered_weights(problem, regression))
        contrasts = contrasts @ np.linalg.inv(change)
    reml = design.random is not None and not problem.moderated
    sandwich = weights = None
    # Under moderation, a random intercept's variance ratio is shared, and the sandwich gives each feature its own.
    if design.primary and not reml and (problem.robust_errors or design.random):
        joint = [contrasts[: design.primary]] if design.primary > 1 else []
        sandwich = Sandwich.of(model, [*contrasts[:, None], *joint])
    if design.primary and problem.count_weights:
        weights = count_weights(cohort, regression, model.weights)
    return Refit(model, contrasts, design.primary, weights, bias, reml, sandwich, reweighted)


def _tempered_weights(problem: Problem, regression: Regression) -> Floats:
    """Sample weights for a test that leaves some factors in, and so adds their variance to every sample's noise."""
    assert problem.noise
    cohort = problem.cohort
    factors = regression.coef[:, cohort.design.basis.shape[1] :]
    rss, df = regression.rss[cohort.usable], cohort.model.df
    left = np.mean(rss / (rss + np.vecdot(factors, factors)[cohort.usable])) * df / regression.model.df
    weights = 1 / (cohort.model.root_weights**-2 + max(0.0, left / problem.noise.share - 1))
    return np.asarray(weights / weights.mean())


def _refit_from_values(cohort: Cohort, pending: list[PendingTests]) -> None:
    """Fill in the estimates that the coefficients do not give. The tests come in rising order of their columns."""
    refits = [tests.spec for tests in pending]
    first = refits[0]
    every_row = first.sandwich or any(spec.fits_complete_rows for spec in refits)
    wanted = cohort.usable if every_row else cohort.usable & cohort.incomplete
    if not first.primary or not wanted.any():
        return
    refits[1:] = [spec.after(earlier) for earlier, spec in pairwise(refits)]
    columns = refits[-1].model.basis.shape[1]
    working = 8 * cohort.model.samples + (columns**2 if first.count_weights else 0)
    kept = len(refits) * (8 * len(first.contrasts) + columns)
    arguments: dict[str, Any] = {
        "tile": cohort.blocks.tile(columns),
        "row_bytes": 8 * (working + kept),
        "wanted": wanted,
        "incomplete": cohort.incomplete,
    }
    for key, values in cohort.blocks.map_reduce("tests", refit, refits, **arguments)[1].items():
        number, name = key.split()
        own = pending[int(number)].estimates
        if name not in own:
            own[name] = np.full((len(wanted), *values.shape[1:]), np.nan)
        all_rows = name == "ratio" or refits[int(number)].fits_complete_rows
        own[name][wanted if all_rows else wanted & cohort.incomplete] = values


def _tests(problem: Problem, pending: PendingTests) -> Tests:
    spec, found, status = pending.spec, pending.estimates, pending.status
    status[(status == Status.OK) & (found["df"] < 1)] = Status.TOO_FEW_SAMPLES
    tested = status == Status.OK
    variance, df = problem.variances(found["rss"] / found["df"].clip(min=1), found["df"], tested)
    if pending.normal:
        df[tested] = np.inf
    variance *= pending.inflation
    beta, term_variance = found["beta"], found["unit_variance"] * variance[:, None]
    f = found["wald"] / variance / max(spec.primary, 1)
    if spec.sandwich and tested.any():
        statistics = np.column_stack([beta / np.sqrt(term_variance), np.sqrt(spec.primary * f)])
        multipliers = _multipliers(spec, found["ratio"], statistics, found["df"][tested], df[tested])
        term_variance *= multipliers[:, : beta.shape[1]]
        f /= multipliers[:, -1 if spec.primary > 1 else 0]
    term_df = np.where(np.isnan(term_variance), np.nan, found.get("term_df", df[:, None]))
    joint_df = np.where(tested, found.get("joint_df", df), np.nan)
    widening = _widening(problem, pending.model, f, joint_df) if pending.widened else 1.0
    status[tested & np.isnan(term_variance).any(axis=1)] = Status.NOT_ESTIMABLE
    se = np.sqrt(term_variance) * widening
    beta[np.isnan(se)] = np.nan
    return Tests(beta, se, term_df, f / widening**2, joint_df, spec.primary, status, widening)


def _multipliers(spec: Refit, ratio: Floats, statistics: Floats, residual_df: Floats, df: Floats) -> Floats:
    """Features × the sandwich's tests: what multiplies each variance to allow for unequal noise."""
    assert spec.sandwich
    typical_df, test_df = float(np.median(residual_df)), min(float(np.median(df)), 1e6)
    own_df = spec.sandwich.df * typical_df / spec.model.df  # missing values take their share of both
    each = zip(ratio.T, own_df, statistics.T, strict=False)
    return np.column_stack([variance_multipliers(r, own, typical_df, t, test_df) for r, own, t in each])


def _widening(problem: Problem, model: SampleModel, f: Floats, df: Floats) -> float:
    """The SD of the null scores, but at least 1, from the F statistics."""
    known, columns = np.isfinite(f), problem.cohort.design.primary
    if known.sum() < FEWEST_SCORES:
        return 1.0
    # Where the factors leave white noise, scores that look wide come from small effects.
    if problem.pilot and problem.pilot.is_white(model):
        return 1.0
    f, df = f[known], df[known]
    chi_squared = (df + columns / 2 - 1) * np.log1p(columns * f / df)  # Bartlett's approximation
    # An excess as large as the estimate's own error cannot be ruled out. Unequal samples leave the null scores with
    # longer tails than their SD implies, so there that error is added.
    excess, error = max(null_sd(chi_squared, columns) - 1, 0), len(f) ** -0.5
    excess = max(excess, error) if model.weights is None else excess + error
    return float(1 + excess * np.interp(least_overall_sd(chi_squared, columns), _WIDESPREAD, (1, 0)))
