"""What a method of `sembap` hands back."""

from dataclasses import dataclass, field
from typing import Any

from ddecon.arrays import Floats
from ddecon.errors import InputError
from ddecon.kernels.roots import Series, Stretch
from ddecon.network.dsep import Columns, Tests


@dataclass(frozen=True, kw_only=True)
class Cleaned:
    """Adjusted values on which plain regressions give a fit's own coefficients."""

    values: Floats
    """In the units of the standardised nodes."""
    node_inflation: Floats | None = None
    """By node: the fit's variance of the group's effect, over that of such a regression."""
    edge_inflation: dict[str, dict[str, float]] | None = None
    """The same for the edges, by target and source."""


@dataclass(frozen=True, kw_only=True)
class Adjustment:
    """What a method estimated from the residuals of the covariates, ready to apply to all samples."""

    maps: list[Stretch | Series] = field(default_factory=list)
    spent: Floats | None = None
    """The degrees of freedom that the maps took from each node by being fitted to these samples."""
    loadings: Floats | None = None
    """Nodes × latent variables that are added to the data."""
    cleaned: Cleaned | None = None
    """In place of maps."""
    factor_correlations: Floats | None = None
    """Nodes × factors that were removed: their correlations with each node's error."""
    tests: Tests | None = None
    """The tests that the method ran itself."""
    pairs: Columns | None = None
    """The bow-free edges `a`, `b`, if no tests chose them."""
    precision: Floats | None = None
    lowrank: Floats | None = None
    details: dict[str, Any] = field(default_factory=dict)


def check_factor_count(n_factors: int, most: int) -> None:
    """Refuse more factors than a pathway can bear."""
    if n_factors > most:
        raise InputError(f"{n_factors} factors are more than this pathway and its samples allow. The most is {most}.")
