"""What a fit would do, for a dry run. It asks the plan that the fit itself follows, and reads nothing."""

from collections.abc import Iterator

import xarray as xr

from ddecon.engine.svd import COUNT_PASSES, MOST_PASSES
from ddecon.factors.cohort import Cohort
from ddecon.factors.permutation import FEWEST_NULLS, null_passes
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
    yield "regression: 1"
    if options.given_factors != 0:
        iterations = f"{COUNT_PASSES} to {COUNT_PASSES + MOST_PASSES}, until the factors are accurate"
        yield f"decomposition: {iterations if randomized else '1 or 2'}"
        if options.n_factors == "permutation" and randomized:
            yield f"permutations: {COUNT_PASSES} for each batch of nulls, most often 1 batch"
        elif options.n_factors == "permutation":
            passes = list(null_passes(cohort.plan.at_once(4 * cohort.model.samples**2)))
            fewest = sum(nulls.start < FEWEST_NULLS for nulls in passes)
            yield f"permutations: {fewest} to {len(passes)}, until the count is settled"
        yield "projection: 1" + (f", and more for each round of {options.method}" if method.iterative else "")
    yield "tests: 1" if method.weighted or cohort.design.random else "tests: 1 if values are missing"
