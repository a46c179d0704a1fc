"""From a user's arguments to a cohort. Whatever can be refused without reading the matrix is refused here."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from ddecon.engine.blocks import Blocks
from ddecon.engine.context import stage
from ddecon.engine.plan import check_result, krylov_width, plan_solver
from ddecon.engine.resources import machine_memory
from ddecon.errors import InputError
from ddecon.factors.cohort import Cohort
from ddecon.prepare.design import Terms, build_design
from ddecon.prepare.matrix import as_matrix, sample_table, take_samples
from ddecon.prepare.transform import transformed

#: What the plan allows for before the factors are counted.
_LIKELY_FACTORS = 16


def open_cohort(
    y: xr.DataArray,
    primary: Terms,
    adjust: Terms = None,
    *,
    factors: int | None = None,
    reference: Mapping[str, object] | None = None,
    contrasts: Mapping[str, str] | None = None,
    missing: object = None,
    transform: str = "auto",
    svd: str = "auto",
    seed: int = 0,
) -> Cohort:
    """Build the design, plan the memory for `factors` (if known), and attach the transform."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    y = as_matrix(y)
    design = build_design(sample_table(y), primary, adjust, reference=reference, contrasts=contrasts, missing=missing)
    samples, columns = design.basis.shape
    check_count(factors or 0, samples - columns - 1, f"{samples} samples and {columns} design columns")
    y = take_samples(y, design.matrix.index)
    expected = _LIKELY_FACTORS if factors is None else factors
    blocks = Blocks(y.data)
    plan = plan_solver(blocks.shape, svd if expected else "auto", krylov_width(expected), blocks.resources)
    size = 8 * len(y) * (3 * (columns + expected) + 8 * len(design.terms) + 12)
    check_result(f"A result for {len(y):,} features", size, machine_memory())
    with stage("transform"):
        ready = transformed(y, transform)
    return Cohort(ready, design, blocks if ready.data is y.data else Blocks(ready.data), plan, int(seed))


def check_count(count: int, most: int, why: str) -> None:
    """Refuse more factors than the data can bear."""
    if count > most:
        raise InputError(f"{count} factors are too many for {why}. The largest possible count is {most}.")
