"""The methods by name."""

from collections.abc import Callable
from dataclasses import dataclass

from ddecon.factors.methods import leapp, linear, robust, sva
from ddecon.factors.problem import Problem, Solution


@dataclass(frozen=True)
class Method:
    solve: Callable[[Problem, int], Solution]
    standardised: bool = False
    """Whether features are brought to one residual variance before factors are counted and extracted."""
    moderated: bool = False
    """Whether variances are moderated unless the user says otherwise."""
    iterative: bool = False
    """Whether it goes over the matrix again in rounds of its own, and so shares little between counts."""


METHODS = {
    "robust": Method(robust.robust, standardised=True, moderated=True),
    "dsva": Method(linear.dsva),
    "ruv4": Method(linear.ruv4),
    "leapp": Method(leapp.leapp, iterative=True),
    "irw": Method(sva.irw, iterative=True),
    "twostep": Method(sva.twostep, iterative=True),
    "pca": Method(linear.pca),
    "residual-pca": Method(linear.residual_pca),
    "none": Method(linear.residual_pca),
}
