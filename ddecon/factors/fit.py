"""Hidden-factor analysis: count the factors, correct for them, and test each feature."""

import numpy as np
import xarray as xr

from ddecon import __version__
from ddecon.engine.blas import blas_threads
from ddecon.engine.context import stage
from ddecon.factors.coefficients import Factors
from ddecon.factors.count import Count, count_with
from ddecon.factors.effects import choose_effects
from ddecon.factors.inference import feature_tests
from ddecon.factors.problem import Problem, Solution
from ddecon.factors.result import Fitted, assemble
from ddecon.factors.setup import open_problem
from ddecon.kernels.samples import RandomIntercept
from ddecon.options.fit import FitOptions
from ddecon.options.methods import METHODS
from ddecon.prepare.matrix import Analysis


@Analysis(FitOptions)
def fit(y: xr.DataArray, options: FitOptions) -> xr.Dataset:
    """Test every feature against the primary terms, adjusted for known covariates and hidden factors.

    Each term gets a direct effect, which is what remains beyond the hidden factors, and a total effect, which
    includes what runs through them.

    Returns
    -------
    xarray.Dataset
        Read it with `ddecon.top_table`. It has `beta`, `se`, `t`, `pvalue` and `padj` by feature and term, each also
        with `_direct` and `_total`; the coordinate `effect` says which of the two the plain names repeat. Each
        variable has a `description`.

    Examples
    --------
    >>> import ddecon
    >>> y = ddecon.simulate_cohort(samples=60, features=1000, factors=2)
    >>> fit = ddecon.fit(y, primary="x")
    >>> fit.sizes["factor"], fit["effect"].item()
    (2, 'direct')
    """
    method, given = METHODS[options.method], options.given_factors
    with blas_threads(1):
        problem = open_problem(y, options, given)
        with stage("count"):
            count = count_with(problem, str(options.n_factors)) if given is None else Count(given, np.empty(0))
        with stage("correction"):
            solution = method.solve(problem, count.n_factors)
            factors = Factors.of(problem, solution)
        if given and solution.factors is None:
            count = Count(given, problem.decomposition.known / problem.squares.sum())
        with stage("tests"):
            effects = choose_effects(problem, solution, factors, options.chosen_effect, options.keep_factors or ())
            adjustments = [effects.in_direct, effects.in_total, np.zeros(solution.n_factors, bool)]
            direct, total, unadjusted = feature_tests(problem, solution, adjustments, effects.in_direct)
            attrs = _attributes(problem, solution, options)
            attrs["joint_effect"] = "total" if effects.joint_total else "direct"
            if solution.robust:
                attrs["spread"] = direct.widening
            return assemble(Fitted(problem, count, solution, factors, effects, direct, total, unadjusted), attrs)


def _attributes(problem: Problem, solution: Solution, options: FitOptions) -> dict[str, object]:
    """The options, with what the data and the method made of those that were left open."""
    cohort = problem.cohort
    attrs: dict[str, object] = {
        **options.attributes(),
        **{name: value for name, value in cohort.y.attrs.items() if str(name).startswith("transform")},
        "effect": options.chosen_effect,
        "n_factors": solution.n_factors,
        "count": options.n_factors if options.given_factors is None else "given",
        "most_factors": cohort.most_factors,
        "svd": problem.solver,
        "version": __version__,
        "moderated": int(problem.moderated),
        "robust_errors": int(problem.robust_errors),
        "count_weights": int(problem.count_weights),
        "library_corrections": int(problem.depth_bias is not None),
        **solution.details,
    }
    if cohort.design.random and isinstance(cohort.model, RandomIntercept):
        ratio = cohort.model.variance_ratio
        attrs |= {"random": cohort.design.random.name, "intraclass_correlation": ratio / (1 + ratio)}
    return attrs
