"""What a fit would do, for a dry run. It asks the plan that the fit itself follows, and reads nothing."""

from collections.abc import Iterator

import xarray as xr

from ddecon.engine.svd import COUNT_PASSES, MOST_PASSES
from ddecon.factors.cohort import Cohort
from ddecon.factors.permutation import FEWEST_NULLS, is_large, null_passes, nulls_at_once
from ddecon.factors.setup import plan_cohort
from ddecon.options.fit import FitOptions
from ddecon.options.methods import METHODS


def describe_plan(y: xr.DataArray, options: FitOptions) -> list[tuple[str, str]]:
    """Labelled lines on the design, the blocks, the solver and the passes. What the fit would refuse is refused."""
    cohort = plan_cohort(y, options, options.given_factors)
    features, samples = cohort.blocks.shape
    rows = min(cohort.blocks.rows, features)
    megabytes = rows * samples * cohort.blocks.dtype.itemsize / 1e6
    terms = ", ".join(cohort.design.terms.index) or "none"
    passes = [("" if line else "  passes", text) for line, text in enumerate(_passes(cohort, options))]
    return [
        ("fit", f"{options.method}, on {samples:,} samples; terms: {terms}"),
        ("  blocks", f"{-(-features // rows):,} of up to {rows:,} features ({megabytes:,.1f} MB)"),
        ("  solver", "none" if options.given_factors == 0 else cohort.plan.solver),
        *passes,
    ]


def _passes(cohort: Cohort, options: FitOptions) -> Iterator[str]:
    """How often the matrix is read. A range is settled by the data."""
    method, randomized = METHODS[options.method], cohort.plan.solver == "randomized"
    merged = options.given_factors is None and cohort.plan.sums_gram and not cohort.design.random
    again = "; 2 if the samples' noise calls for it" if method.weighted or cohort.design.random else ""
    yield f"regression: 1{', with the Gram matrix' if merged else ''}{again}"
    if options.given_factors != 0:
        if randomized:
            yield f"decomposition: {COUNT_PASSES} to {COUNT_PASSES + MOST_PASSES}, until the factors are accurate"
        elif not merged:
            yield "decomposition: 1, or a few thin ones"
        if options.given_factors is None and options.n_factors == "permutation":
            yield f"permutations: {_null_passes(cohort)}"
        yield "projection: 1" + (f", and more for each round of {options.method}" if method.iterative else "")
    yield "tests: 1" if method.weighted or cohort.design.random else "tests: 1 if values are missing"


def _null_passes(cohort: Cohort) -> str:
    if is_large(cohort.blocks.shape, cohort.model.df):
        return "none, since a subset of the features calibrates the nulls"
    if cohort.plan.solver == "randomized":
        return f"{COUNT_PASSES} for each batch of nulls, most often 1 batch"
    passes = list(null_passes(nulls_at_once(cohort.plan, 4 * cohort.model.samples**2)))
    fewest = sum(nulls.start < FEWEST_NULLS for nulls in passes)
    return f"{fewest} to {len(passes)}, until the count is settled"
