"""Formulas as users type them, checked so that formulaic evaluates arithmetic on columns and nothing else."""

import ast
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term

from ddecon.errors import InputError, listed

_CODINGS = ("treatment", "sum", "helmert", "poly", "diff", "SAS")
_FUNCTIONS = {
    *("C", "I", "Treatment", "bs", "cr", "poly", "center", "scale", "log", "log2", "log10", "exp"),
    *(f"np.{name}" for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")),
    *(f"contr.{name}" for name in _CODINGS),
}
_SIZED = ("bs", "cr", "poly")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
_LONGEST, _MOST_TERMS, _HIGHEST_DEGREE = 50_000, 5_000, 50
_ALIAS = re.compile(r"\b_v(\d+)_")
_QUOTED = r"""(?P<text>"[^"]*"|'[^']*')|`(?P<name>[^`]*)`"""
_RANDOM = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\((?P<slope>[^()|]*)\|\|?(?P<group>(?:`[^`]*`|\([^()]*\)|[^()])*)\)""")


class Aliases:
    """Python identifiers for names that may hold spaces, hyphens or anything else."""

    def __init__(self, names: Iterable[str], what: str) -> None:
        self.names, self._what = list(names), what
        self.of = {name: f"_v{index}_" for index, name in enumerate(self.names)}
        bare = sorted((name for name in self.names if re.search(r"[^\d\s.]", name)), key=len, reverse=True)
        choices = "|".join(map(re.escape, bare)) or "(?!)"
        self._pattern = re.compile(rf"{_QUOTED}|(?<![\w.])(?P<bare>{choices})(?![\w.]|\(|\s*=[^=])")

    def hide(self, text: str) -> str:
        """Replace each name, bare or in backticks. The longest name wins, so `cell-type` is not a difference."""

        def replace(match: re.Match[str]) -> str:
            name = match["bare"] or match["name"]
            if match["text"]:
                return match[0]
            if name not in self.of:
                raise self.unknown(name)
            return self.of[name]

        return self._pattern.sub(replace, text)

    def show(self, text: str) -> str:
        """Put the names back."""
        return _ALIAS.sub(lambda match: self.names[int(match[1])], text)

    def used(self, text: str) -> list[str]:
        """The names in a text that `hide` returned."""
        return list(dict.fromkeys(self.names[int(index)] for index in _ALIAS.findall(text)))

    def unknown(self, name: str) -> InputError:
        """The error for a name that is not among them."""
        if not self.names:
            return InputError(f"There is no {self._what} {name!r}, nor any other. Give a sample table (--samples).")
        close = get_close_matches(name.lower(), {known.lower() for known in self.names}, 1)
        guess = [known for known in self.names if known.lower() in close]
        hint = f"Did you mean {guess[0]!r}?" if guess else f"There are: {listed(self.names, 20)}."
        return InputError(f"There is no {self._what} {name!r}. {hint}")


def parse_terms(formula: str, columns: Aliases) -> list[Term]:
    """The terms of a right-hand side, without the intercept, over the aliases of the columns."""
    if len(formula) > _LONGEST:
        raise InputError(f"A formula may have at most {_LONGEST:,} characters.")
    text = columns.hide(formula.strip().removeprefix("~"))
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    try:
        if _most_terms(parser.get_ast(text)) > _MOST_TERMS:
            raise InputError(f"The formula {formula[:80]!r} expands to more than {_MOST_TERMS:,} terms.")
        terms = list(parser.get_terms(text).root)
    except (FormulaicError, SyntaxError, RecursionError, KeyError) as error:
        cause = columns.show(str(error).splitlines()[0])
        raise InputError(f"Cannot read the formula {formula[:80]!r}: {cause} Join terms with +.") from None
    if "1" not in terms:
        raise InputError(f"The design always has an intercept; take the 0 out of {formula!r}.")
    for factor in {factor for term in terms for factor in term.factors}:
        _check(factor, columns)
    return [term for term in terms if term != "1"]


def split_random(formula: str, columns: Aliases) -> tuple[str, list[str]]:
    """The formula without its random intercepts, such as `(1|donor)`, and the columns that they name."""
    groups = []

    def take(match: re.Match[str]) -> str:
        if match["group"] is None:
            return match[0]
        group = match["group"].strip()
        hidden = re.sub(r"^C\((.*)\)$", r"\1", columns.hide(group))
        if match["slope"].strip() != "1":
            raise InputError(
                f"{match[0]} asks for a random slope, and only a random intercept can be fitted. Write (1|{group}); "
                f"the default errors allow for effects that differ from one {group} to another."
            )
        if re.fullmatch(r"[\w.]+", hidden) and not _ALIAS.fullmatch(hidden):
            raise columns.unknown(hidden)
        if not _ALIAS.fullmatch(hidden):
            raise InputError(
                f"{match[0]} must name one column, as in (1|donor). For nested groups name the outer one, within "
                "which all the correlated samples lie."
            )
        groups.append(columns.show(hidden))
        return "1"

    return _RANDOM.sub(take, formula), groups


def plain_name(factor: Factor, columns: Aliases) -> str:
    """A factor as results name it: `C(plate, ...)` is `plate`."""
    category = re.match(r"C\((_v\d+_)\s*[,)]", factor.expr)
    return columns.show(category[1] if category else factor.expr)


def _most_terms(node: Any) -> float:
    """An upper bound on the terms of a parsed formula, without expanding it."""
    added = 0.0
    while isinstance(node, ASTNode) and node.operator.symbol == "+":  # a long sum is a deep tree
        node, *rest = node.args
        added += sum(map(_most_terms, rest))
    return added + (_most_in_product(node) if isinstance(node, ASTNode) else 1)


def _most_in_product(node: Any) -> float:
    sizes = [_most_terms(argument) for argument in node.args]
    symbol = node.operator.symbol
    if symbol == "-":
        # `age-group` with no such column would otherwise mean `age`, in silence.
        raise InputError(
            "A formula cannot subtract terms or the intercept. If the hyphen is part of a column's name, "
            "no column has that name; for a difference, write I(a - b)."
        )
    if symbol in ("**", "^"):
        power = str(node.args[1])
        return float(min(sizes[0], _MOST_TERMS)) ** min(int(power) if power.isdigit() else 1, 20)
    if len(sizes) != 2:
        return sum(sizes)
    return sizes[0] * sizes[1] + (0 if symbol == ":" else sum(sizes))


def _check(factor: Factor, columns: Aliases) -> None:
    if factor.eval_method == Factor.EvalMethod.LITERAL:
        if factor.expr != "1":
            raise InputError(f"{factor.expr} is not a term. Put a column with such a name in backticks.")
    elif factor.eval_method == Factor.EvalMethod.LOOKUP:
        if not _ALIAS.fullmatch(factor.expr):
            raise columns.unknown(factor.expr)
    elif not _is_safe(ast.parse(factor.expr, mode="eval").body, columns):
        raise InputError(
            f"{columns.show(factor.expr)!r} is not allowed in a formula. Use columns, numbers, arithmetic, "
            f"comparisons and these functions: {', '.join(sorted(_FUNCTIONS))}."
        )


def _is_safe(node: ast.expr, columns: Aliases) -> bool:
    def all_safe(*nodes: ast.expr) -> bool:
        return all(_is_safe(child, columns) for child in nodes)

    match node:
        case ast.Name(name):
            if not _ALIAS.fullmatch(name):
                raise columns.unknown(name)
            return True
        case ast.Constant():
            return True
        case ast.Attribute():
            return ast.unparse(node) in _FUNCTIONS
        case ast.List(items) | ast.Tuple(items):
            return all_safe(*items)
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return all_safe(operand)
        case ast.Compare(left, _, others):
            return all_safe(left, *others)
        case ast.BinOp(left, operator, right):
            # Without a column in it, arithmetic is Python's own, where 9**9**9 and "a" * 10**12 have no bound.
            on_column = bool(_ALIAS.search(ast.unparse(node))) or isinstance(operator, ast.Div)
            numeric = not any(isinstance(side, ast.List | ast.Tuple) for side in (left, right))
            return isinstance(operator, _ARITHMETIC) and on_column and numeric and all_safe(left, right)
        case ast.Call(function, arguments, keywords):
            name, values = ast.unparse(function), [*arguments, *(keyword.value for keyword in keywords)]
            sizes = [*arguments[1:2], *(keyword.value for keyword in keywords if keyword.arg in ("df", "degree"))]
            bounded = name not in _SIZED or all(
                isinstance(size, ast.Constant) and size.value in range(_HIGHEST_DEGREE + 1) for size in sizes
            )
            return name in _FUNCTIONS and bounded and all_safe(*values)
    return False
