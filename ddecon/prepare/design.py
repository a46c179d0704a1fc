"""From formula terms and a sample table to a full-rank design."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Term
from formulaic.utils.constraints import LinearConstraints

from ddecon.arrays import Floats
from ddecon.errors import InputError, listed
from ddecon.prepare.covariates import clean_covariates, note_if_coded
from ddecon.prepare.formula import Aliases, parse_terms, plain_name

Terms = str | Sequence[str] | None
#: A standardised column that is this close to the span of those before it adds nothing.
_COLLINEAR = 1e-9


@dataclass(frozen=True)
class Design:
    """The design X = basis · triangle, with the intercept first and the primary columns last."""

    matrix: pd.DataFrame
    """Samples × columns, for the samples that have every covariate."""
    basis: Floats
    """Orthonormal, with a constant first column."""
    triangle: Floats
    """The R factor, with the columns after the intercept centred."""
    primary: int
    """How many columns are primary."""
    terms: pd.DataFrame
    """What is reported: the primary columns, then the contrasts, as weights on the primary coordinates."""

    @property
    def nuisance(self) -> int:
        """How many columns are not primary, the intercept included."""
        return len(self.triangle) - self.primary


def build_design(
    samples: pd.DataFrame,
    primary: Terms,
    adjust: Terms = None,
    *,
    reference: Mapping[str, object] | None = None,
    contrasts: Mapping[str, str] | None = None,
    missing: object = None,
) -> Design:
    """Build and check the design. `samples` is indexed by sample ID."""
    columns = Aliases(samples.columns, "covariate")
    tested, known = (_terms(formula, columns) for formula in (primary, adjust))
    if repeated := [_name(term, columns) for term in tested if term in known]:
        raise InputError(f"{listed(repeated)} is both a primary term and one to adjust for. Keep it in one.")
    used = columns.used(" ".join(map(str, known + tested)))
    if unused := set(reference or {}) - set(used):
        raise InputError(f"A reference level is given for {listed(unused)}, which the design does not use.")
    table = clean_covariates(samples[used], missing, reference or {})
    for term in known + tested:
        _check_term(term, table, columns)
    matrix, owners = _materialise(table, known, tested, columns)
    if len(matrix) <= matrix.shape[1]:
        raise InputError(
            f"The design has {matrix.shape[1]} columns and there are only {len(matrix)} samples, "
            "which leaves nothing to estimate the noise from. Use fewer terms."
        )
    count = sum(owner in tested for owner in owners)
    basis, triangle = _factorise(matrix, ["Intercept", *(_name(term, columns) for term in owners[1:])], count)
    weights = pd.DataFrame(np.eye(count), index=matrix.columns[len(owners) - count :])
    for name, expression in (contrasts or {}).items():
        if name in weights.index:
            raise InputError(f"The contrast {name!r} has the name of a term. Give it another.")
        weights.loc[name] = _contrast(expression, tested, table, columns, matrix.iloc[:, -count:])
    corner = triangle[len(owners) - count :, len(owners) - count :]
    return Design(matrix, basis, triangle, count, weights @ np.linalg.inv(corner))


def _terms(formula: Terms, columns: Aliases) -> list[Term]:
    parts = [formula] if isinstance(formula, str) else list(formula or [])
    return list(dict.fromkeys(term for part in parts if part.strip() for term in parse_terms(part, columns)))


def _name(term: Term, columns: Aliases) -> str:
    return ":".join(plain_name(factor, columns) for factor in term.factors)


def _check_term(term: Term, table: pd.DataFrame, columns: Aliases) -> None:
    """Catch, before any matrix is built, the categories that cannot be estimated."""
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


def _materialise(
    table: pd.DataFrame, known: list[Term], tested: list[Term], columns: Aliases
) -> tuple[pd.DataFrame, list[Any]]:
    """The design matrix, and the term that each of its columns belongs to."""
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
    return matrix, owners


def _factorise(matrix: pd.DataFrame, owners: list[str], primary: int) -> tuple[Floats, Floats]:
    """QR of the centred design. Scaling the columns first makes the rank check blind to their units."""
    values = matrix.to_numpy(copy=True)
    values[:, 1:] -= values[:, 1:].mean(axis=0)
    scale = np.linalg.norm(values, axis=0)
    flat = scale <= 1e-14 * np.linalg.norm(matrix, axis=0)
    basis, triangle = np.linalg.qr(values / np.where(flat, np.inf, scale))
    diagonal = np.diag(triangle)
    for column in np.flatnonzero(np.abs(diagonal) < _COLLINEAR)[:1]:
        weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
        others = dict.fromkeys(owner for owner, w in zip(owners, weights, strict=False) if abs(w) > 1e-6)
        role = "primary term" if column >= len(owners) - primary else "covariate"
        cause = f"is fully determined by {listed(others)}" if others else "is the same for every sample"
        raise InputError(
            f"The {role} {owners[column]!r} (column {matrix.columns[column]!r}) {cause}, "
            "so their effects cannot be told apart. Drop one of them."
        )
    signs = np.sign(diagonal)
    return basis * signs, signs[:, None] * triangle * scale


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
