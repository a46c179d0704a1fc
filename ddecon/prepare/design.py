"""From formula terms and a sample table to a full-rank design."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Term
from formulaic.utils.constraints import LinearConstraints

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.plan import check_result
from ddecon.engine.resources import driver_memory
from ddecon.errors import InputError, listed
from ddecon.options.fit import Terms
from ddecon.prepare.covariates import check_levels, clean_covariates, note_if_coded
from ddecon.prepare.formula import Aliases, parse_terms, plain_name, split_random

#: A standardised column that is this close to the span of those before it adds nothing.
_COLLINEAR = 1e-9
#: A category with this many levels is quicker to absorb than to regress on.
_MANY_LEVELS = 20
#: Building and factorising the design holds it this many times.
_DESIGN_COPIES = 5


@dataclass(frozen=True)
class Grouping:
    """A column that puts the samples into groups."""

    name: str
    codes: Ints
    """Each sample's group, from 0."""


@dataclass(frozen=True)
class Coding:
    """How formulaic turned the covariates into the design, for coding other samples alike."""

    spec: Any
    order: list[int]
    """The places of the design's columns among formulaic's."""
    table: pd.DataFrame
    """The cleaned covariates."""
    aliases: Aliases


@dataclass(frozen=True)
class Design:
    """The design X, with the intercept first and the primary columns last. Centred, it is basis · triangle."""

    matrix: pd.DataFrame
    """Samples × columns, for the samples that have every covariate."""
    basis: Floats
    """Orthonormal, with the intercept first. It leaves out an absorbed term's columns, and then the intercept too."""
    triangle: Floats
    """The R factor."""
    primary: int
    """How many columns are primary."""
    terms: pd.DataFrame
    """What is reported: the primary columns, then the contrasts, as weights on the primary coordinates."""
    owners: list[str]
    """The term of each column of the matrix."""
    coding: Coding
    random: Grouping | None = None
    """The groups of a random intercept."""
    absorbed: Grouping | None = None
    """A term with many levels that is removed by centring within them."""

    @property
    def nuisance(self) -> int:
        """How many columns of the basis are not primary."""
        return len(self.triangle) - self.primary

    @property
    def in_basis(self) -> Bools:
        """The columns of the matrix that the basis stands for."""
        return _in_basis(self.owners, self.absorbed)

    def rotated(self, basis: Floats, change: Floats) -> "Design":
        """The design for whitened samples, where the whitened basis is `basis` · `change`."""
        corner = change[self.nuisance :, self.nuisance :]
        return replace(self, basis=basis, triangle=change @ self.triangle, terms=self.terms @ np.linalg.inv(corner))


def build_design(
    samples: pd.DataFrame,
    primary: Terms,
    adjust: Terms = None,
    *,
    reference: Mapping[str, object] | None = None,
    contrasts: Mapping[str, str] | None = None,
    missing: object = None,
    absorb: bool = False,
) -> Design:
    """Build and check the design. `samples` is indexed by sample ID.

    With `absorb`, the covariate with the most levels is absorbed if it has many. The caller must model or refuse a
    random intercept, which is in `Design.random` and not in the matrix.
    """
    columns = Aliases(samples.columns, "covariate")
    tested, misplaced = _terms(primary, columns)
    known, random = _terms(adjust, columns)
    _check_random_terms(misplaced, random)
    if repeated := [_name(term, columns) for term in tested if term in known]:
        raise InputError(f"{listed(repeated)} is both a primary term and one to adjust for. Keep it in one.")
    used = columns.used(" ".join(map(str, known + tested)))
    if unused := set(reference or {}) - set(used):
        raise InputError(f"A reference level is given for {listed(unused)}, which the design does not use.")
    labels = [name for name in random if name not in used]
    table = clean_covariates(samples[used + labels], missing, reference or {}, labels)
    for name in columns.used(" ".join(map(str, tested))):
        check_levels(name, table[name], chosen=name in (reference or {}))
    width = sum(_checked_width(term, table, columns) for term in known + tested)
    check_result(f"A design of about {width:,} columns", _DESIGN_COPIES * 8 * len(table) * width, driver_memory())
    matrix, terms, coding = _materialise(table, known, tested, columns)
    if len(matrix) <= matrix.shape[1]:
        raise InputError(
            f"The design has {matrix.shape[1]} columns and there are only {len(matrix)} samples, "
            "which leaves nothing to estimate the noise from. Use fewer terms."
        )
    count = sum(term in tested for term in terms)
    owners = ["Intercept", *(_name(term, columns) for term in terms[1:])]
    absorbed = _absorbable(matrix, owners[: len(owners) - count]) if absorb and not random else None
    basis, triangle = _factorise(matrix, owners, count, absorbed)
    weights = pd.DataFrame(np.eye(count), index=matrix.columns[len(owners) - count :])
    for name, expression in (contrasts or {}).items():
        if name in weights.index:
            raise InputError(f"The contrast {name!r} has the name of a term. Give it another.")
        weights.loc[name] = _contrast(expression, tested, table, columns, matrix.iloc[:, -count:])
    corner = triangle[len(triangle) - count :, len(triangle) - count :]
    donors = _random_groups(random[0], table[random[0]], basis) if random else None
    return Design(matrix, basis, triangle, count, weights @ np.linalg.inv(corner), owners, coding, donors, absorbed)


def _terms(formula: Terms, columns: Aliases) -> tuple[list[Term], list[str]]:
    """The fixed terms, and the columns of any random intercepts."""
    fixed, random = [], []
    for part in [formula] if isinstance(formula, str) else formula or []:
        if part.strip():
            text, groups = split_random(part, columns)
            fixed += parse_terms(text, columns)
            random += groups
    return list(dict.fromkeys(fixed)), list(dict.fromkeys(random))


def _check_random_terms(primary: list[str], adjust: list[str]) -> None:
    if primary:
        raise InputError(f"A random intercept cannot be tested. Put (1|{primary[0]}) in adjust (--adjust).")
    if len(adjust) > 1:
        raise InputError(
            f"Only one random intercept can be fitted, and there are {len(adjust)}: {listed(adjust)}. Keep the one "
            f"for the individuals, and write the others as fixed terms, as in '(1|{adjust[0]}) + C({adjust[1]})'. "
            "Where one is nested in another, keep the outer one alone."
        )


def _random_groups(name: str, values: pd.Series, basis: Floats) -> Grouping:
    """The groups of a random intercept, which the design must leave something to estimate from."""
    codes, levels = pd.factorize(values)
    if len(levels) == len(values):
        raise InputError(f"No two samples have the same {name!r}, so there are no repeats. Leave out (1|{name}).")
    within = np.linalg.matrix_rank(_centred_within(basis, codes), tol=1e-8)
    if len(levels) <= basis.shape[1] - within:
        raise InputError(
            f"The design gives each of the {len(levels)} levels of {name!r} its own mean, which leaves nothing to "
            f"estimate (1|{name}) from. If {name!r} is also a fixed term, keep one of the two; otherwise the study "
            f"needs more levels of {name!r} in each group."
        )
    if len(values) <= len(levels) + within:
        raise InputError(f"The design fits the few repeats of {name!r} exactly. Leave out (1|{name}), or a covariate.")
    return Grouping(name, codes.astype(np.int64))


def _absorbable(matrix: pd.DataFrame, owners: list[str]) -> Grouping | None:
    """The covariate with the most columns, if they are many and mark the levels of a category."""
    name, size = Counter(owners).most_common(1)[0]
    if size + 1 < _MANY_LEVELS:
        return None
    marks = matrix.to_numpy()[:, np.flatnonzero(np.array(owners) == name)]
    marked = marks.sum(axis=1)
    codes = np.where(marked == 1, marks.argmax(axis=1) + 1, 0)
    indicators = np.count_nonzero(marks) == np.count_nonzero(marks == 1) == np.count_nonzero(marked)
    return Grouping(name, codes.astype(np.int64)) if indicators and len(np.unique(codes)) == size + 1 else None


def _in_basis(owners: list[str], absorbed: Grouping | None) -> Bools:
    kept = np.ones(len(owners), bool)
    if absorbed:
        kept = np.array(owners) != absorbed.name
        kept[0] = False
    return kept


def _centred_within(values: Floats, codes: Ints) -> Floats:
    return np.asarray(values - pd.DataFrame(values).groupby(codes).transform("mean").to_numpy())


def _name(term: Term, columns: Aliases) -> str:
    return ":".join(plain_name(factor, columns) for factor in term.factors)


def _checked_width(term: Term, table: pd.DataFrame, columns: Aliases) -> int:
    """About how many columns a term has. Categories that cannot be estimated are caught before any is built."""
    categories = []
    for factor in term.factors:
        name = plain_name(factor, columns)
        if name in table and (factor.expr.startswith("C(") or table[name].dtype == "category"):
            categories.append(name)
        elif name in table and len(term.factors) == 1:
            note_if_coded(name, table[name])
    levels = [table[name].drop_duplicates().tolist() for name in categories]
    if categories and prod(map(len, levels)) >= len(table):
        raise InputError(
            f"{_name(term, columns)!r} has {prod(map(len, levels)):,} levels for {len(table):,} samples, such as "
            f"{listed(levels[0], 3)}. If it is a measurement, write its values as numbers."
        )
    if len(categories) > 1:
        empty = pd.MultiIndex.from_product(levels).difference(pd.MultiIndex.from_frame(table[categories]))
        if len(empty):
            cell = " and ".join(f"{name} = {level}" for name, level in zip(categories, empty[0], strict=True))
            raise InputError(
                f"The interaction {_name(term, columns)!r} has an empty cell: no sample has {cell}. "
                "Drop the interaction, or merge levels."
            )
    return prod(map(len, levels))


def _materialise(
    table: pd.DataFrame, known: list[Term], tested: list[Term], columns: Aliases
) -> tuple[pd.DataFrame, list[Term], Coding]:
    """The design matrix, the term that each of its columns belongs to, and its coding."""
    formula = SimpleFormula([*Formula("1"), *known, *tested])
    data = table.rename(columns=columns.of).reset_index(drop=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = formula.get_model_matrix(data, context={}, output="numpy", na_action="ignore")
    except (FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"Cannot build the design: {columns.show(str(error))}") from None
    spec = model.model_spec
    indices = {term: spec.term_indices[term] for term in [*Formula("1"), *known, *tested]}
    if idle := [_name(term, columns) for term in tested if not indices[term]]:
        raise InputError(f"The primary term {listed(idle)} adds nothing to the terms that are adjusted for.")
    order, owners, names = [], [], []
    for term, own in indices.items():
        for index in own:
            name = re.sub(r"(\[(?:T\.)?-?\d+)\.0]", r"\1]", spec.column_names[index])  # plate 3, not 3.0
            for factor in term.factors:
                name = name if factor.expr == "1" else name.replace(factor.expr, plain_name(factor, columns))
            order.append(index)
            owners.append(term)
            names.append(columns.show(name))
    matrix = pd.DataFrame(np.asarray(model, float)[:, order], index=table.index, columns=names)
    if (bad := ~np.isfinite(matrix)).any(axis=None):
        raise InputError(
            f"{listed(matrix.columns[bad.any()])} is not a finite number for {listed(matrix.index[bad.any(axis=1)])}."
        )
    return matrix, owners, Coding(spec, order, table, columns)


def _factorise(
    matrix: pd.DataFrame, owners: list[str], primary: int, absorbed: Grouping | None
) -> tuple[Floats, Floats]:
    """QR of the centred design. Scaling the columns first makes the rank check blind to their units."""
    places = np.flatnonzero(_in_basis(owners, absorbed))
    raw = matrix.to_numpy()[:, places]
    values = raw - raw.mean(axis=0) * (places > 0)
    scale = np.linalg.norm(values, axis=0)
    constant = scale <= 1e-14 * np.linalg.norm(raw, axis=0)
    if absorbed:
        values = _centred_within(values, absorbed.codes)
    basis, triangle = np.linalg.qr(values / np.where(constant, np.inf, scale))
    diagonal = np.diag(triangle)
    for column in np.flatnonzero(np.abs(diagonal) < _COLLINEAR)[:1]:
        weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
        others = [owners[place] for place in places[:column][np.abs(weights) > 1e-6]]
        if absorbed and not constant[column]:
            others.insert(0, absorbed.name)
        raise _collinear(matrix, owners, places[column], places[column] >= len(owners) - primary, others)
    signs = np.sign(diagonal)
    return basis * signs, signs[:, None] * triangle * scale


def _collinear(matrix: pd.DataFrame, owners: list[str], column: int, is_primary: bool, others: list[str]) -> InputError:
    """The error for a column that the terms in `others` determine."""
    term = f"The {'primary term' if is_primary else 'covariate'} {owners[column]!r} (column {matrix.columns[column]!r})"
    if not others:
        return InputError(f"{term} is the same for every sample, so its effect cannot be estimated. Drop it.")
    cause = f"{term} is fully determined by {listed(dict.fromkeys(others))}, so their effects cannot be told apart."
    largest = max(others, key=owners.count)
    if owners.count(largest) <= owners.count(owners[column]):
        return InputError(f"{cause} Drop one of them.")
    random = f"write (1|{largest}) in place of {largest}"
    if is_primary:
        return InputError(f"{cause} To test it against the differences between the levels of {largest!r}, {random}.")
    return InputError(f"{cause} Drop {owners[column]!r}, which {largest!r} already accounts for, or {random}.")


def _contrast(
    expression: str, tested: list[Term], table: pd.DataFrame, columns: Aliases, coded: pd.DataFrame
) -> Floats:
    """Weights on the primary columns for an expression in the levels, such as `(a + b) / 2 - c`."""
    name = _name(tested[0], columns) if len(tested) == 1 else None
    if name not in table or table[name].nunique() != coded.shape[1] + 1:
        raise InputError("Contrasts compare levels, so the primary term must be a single categorical variable.")
    coding = coded.groupby(table[name].astype(str).str.removesuffix(".0").to_numpy()).first()
    levels = Aliases(coding.index, f"level of {name!r} called")
    try:
        parsed = LinearConstraints.from_spec(levels.hide(expression), list(levels.of.values()))
    except KeyError as error:
        raise levels.unknown(error.args[0]) from None
    except (FormulaicError, RuntimeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"Cannot read the contrast {expression!r}: {levels.show(str(error))}") from None
    weights = parsed.constraint_matrix
    if len(weights) != 1 or not weights.any() or abs(weights.sum()) > 1e-9 or parsed.constraint_values.any():
        raise InputError(
            f"The contrast {expression!r} must be a difference of levels, with weights that sum to zero. "
            "Put levels that are numbers in backticks."
        )
    return np.asarray(weights[0] @ coding.to_numpy())
