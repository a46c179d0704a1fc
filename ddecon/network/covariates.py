"""The samples' side of a pathway model: the group, the known covariates and the matrix's hidden factors."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ddecon.arrays import Floats, Ints
from ddecon.errors import InputError, listed
from ddecon.factors.repeats import nested_groupings
from ddecon.options.fit import Terms
from ddecon.prepare.design import Grouping, build_design

#: A column with less of its length left, given the others, adds nothing to them.
_COLLINEAR = 1e-7


@dataclass(frozen=True)
class Group:
    """The covariate of interest: a number, or levels."""

    name: str
    term: str
    """As a formula term."""
    column: str
    """The sample table's column that has the levels."""
    columns: Floats
    """Columns × samples, centred: the number, or an indicator of each level after the control."""
    levels: list[Any]
    """The control, the case, and any others. Empty for a number."""
    codes: Ints
    """Each sample's place in `levels`."""

    def summary(self) -> dict[str, Any]:
        """The group, and in words what a node's `beta` is."""
        if not self.levels:
            return {"group": self.name, "contrast": f"per unit of {self.name!r}"}
        control, case = self.levels[:2]
        return {"group": self.name, "case": case, "control": control, "contrast": f"{case!r} less {control!r}"}


@dataclass(frozen=True)
class Covariates:
    """Everything that is a parent of every node."""

    samples: pd.Index
    """Those that have every covariate."""
    known: Floats
    """Samples × columns: an orthonormal basis of the intercept and the known covariates."""
    group: Group | None
    adjust: str
    """The known covariates as a formula."""
    factors: Floats
    """Samples × hidden factors of the matrix."""
    effect: str | None = None
    """Whether `fit` chose them for the group's direct or total effect."""
    null_sd: float = 1.0
    """The SD that the same fit found for the statistics of features with no effect."""
    nested: tuple[Grouping, ...] = ()
    """Unused columns that make small sets of samples within the group's levels, and so may mark repeats."""

    @cached_property
    def nuisance(self) -> Floats:
        """An orthonormal basis of the intercept, the known covariates and the factors."""
        return extended(self.known, self.factors)

    @cached_property
    def basis(self) -> Floats:
        """That of the nuisance, then of the group's columns."""
        if self.group is None:
            return self.nuisance
        basis = extended(self.nuisance, self.group.columns.T)
        if basis.shape[1] < self.nuisance.shape[1] + len(self.group.columns):
            raise InputError(f"The hidden factors determine the group {self.group.name!r}. Use fewer (--hidden).")
        return basis

    def with_factors(self, factors: Floats, effect: str | None = None) -> "Covariates":
        """The same with other factors."""
        return replace(self, factors=factors, effect=effect)

    def summary(self) -> dict[str, Any]:
        """What a result records."""
        summary = {"adjust": self.adjust, "hidden": self.factors.shape[1]}
        if self.effect:
            summary["effect"] = self.effect
        return summary | (self.group.summary() if self.group else {})


def known_covariates(
    table: pd.DataFrame, group: str | None, adjust: list[str], case: Any = None, missing: Any = None
) -> Covariates:
    """Build the design from a sample table, with the formulas of `fit`. `group` is a column or a term."""
    if group is None and not adjust:
        constant = np.full((len(table), 1), len(table) ** -0.5)
        return Covariates(table.index, constant, None, "", constant[:, :0])
    if group is not None and group not in table and re.fullmatch(r"[\w .-]+", group):
        known = f"The samples have {listed(table, 20)}" if len(table.columns) else "Give a sample table (--samples)"
        raise InputError(f"There is no covariate {group!r} to take the groups from. {known}.")
    term = None if group is None else as_term(group, table)
    design = build_design(table, term, adjust, missing=missing)
    found = None
    if group is not None and term is not None:
        columns = design.matrix.to_numpy()[:, design.nuisance :]
        found = _group(group, term, columns, table.loc[design.matrix.index], case)
    known_basis = design.basis[:, : design.nuisance]
    if design.random:
        known_basis = _with_blocks(known_basis, design.random, found)
    nested = tuple(nested_groupings(design, table.loc[design.matrix.index]))
    return Covariates(design.matrix.index, known_basis, found, " + ".join(adjust), known_basis[:, :0], nested=nested)


def as_term(group: str, table: pd.DataFrame) -> str:
    """A column's name as a formula has it."""
    return f"`{group}`" if group in table and not group.isidentifier() else group


def formulas(*given: Terms) -> list[str]:
    """Formulas and lists of terms as one list, without empty or repeated ones."""
    parts = [part for terms in given for part in ([terms] if isinstance(terms, str) else terms or [])]
    return list(dict.fromkeys(part for part in parts if part.strip()))


def extended(basis: Floats, columns: Floats) -> Floats:
    """An orthonormal basis with further columns, by Gram–Schmidt. Those that add nothing are skipped."""
    for column in columns.T:
        left = column - basis @ (basis.T @ column)
        left -= basis @ (basis.T @ left)
        if np.linalg.norm(left) > _COLLINEAR * np.linalg.norm(column):
            basis = np.column_stack([basis, left / np.linalg.norm(left)])
    return basis


def _with_blocks(known: Floats, donors: Grouping, group: Group | None) -> Floats:
    """Give each donor of a term (1|donor) an intercept, so that samples are compared within donors only."""
    blocks = extended(known, np.eye(donors.codes.max() + 1)[donors.codes])
    if group and extended(blocks, group.columns.T).shape[1] < blocks.shape[1] + len(group.columns):
        raise InputError(
            f"A pathway model compares the repeated samples of (1|{donors.name}) within each {donors.name}, and "
            f"{group.name!r} does not vary there. {repeats_remedy(donors.name)}"
        )
    return blocks


def repeats_remedy(name: str) -> str:
    """What to do about repeats that share their group."""
    return f"Average the samples of each {name}, or keep one of each in the sample table."


def _group(name: str, term: str, columns: Floats, table: pd.DataFrame, case: Any) -> Group:
    """The group, from its columns of the design. A number with two values counts as two levels."""
    column = name if name in table else re.sub(r"^C\((.*)\)$", r"\1", name).strip("` ")
    patterns, first, codes = np.unique(columns[:, ::-1], axis=0, return_index=True, return_inverse=True)
    if column not in table or len(patterns) != columns.shape[1] + 1:
        if columns.shape[1] > 1:
            raise InputError(f"The group must be one covariate, and {name!r} is not. Give the others as adjust.")
        if case is not None:
            raise InputError(f"case (--case) names a level, and {name!r} is a number. Write C({name}) for levels.")
        return Group(name, term, column, (columns - columns.mean(axis=0)).T, [], np.zeros(len(columns), int))
    levels = [_whole(level) for level in table[column].iloc[first].tolist()]
    if np.bincount(codes.ravel()).min() < 2:
        raise InputError(f"Each level of the group {name!r} needs at least two samples.")
    chosen = 1 if case is None else _place(name, case, levels)
    control, *others = (place for place in range(len(levels)) if place != chosen)
    order = [control, chosen, *others]
    codes = np.argsort(order)[codes.ravel()]
    indicators = (codes == np.arange(1, len(levels))[:, None]).astype(float)
    centred = indicators - indicators.mean(axis=1, keepdims=True)
    return Group(name, term, column, centred, [levels[i] for i in order], codes)


def _whole(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _place(name: str, case: Any, levels: list[Any]) -> int:
    """Which level `case` names. A command line gives it as text."""
    if case in levels:
        return levels.index(case)
    labels = [str(level).casefold() for level in levels]
    if str(case).casefold() in labels:
        return labels.index(str(case).casefold())
    raise InputError(f"The group {name!r} has the levels {listed(levels)}, and no {str(case)!r}.")
