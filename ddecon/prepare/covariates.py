"""Checks on the columns of a sample table that a design uses."""

import logging
import re
import unicodedata
from collections.abc import Collection, Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from ddecon.errors import InputError, listed

log = logging.getLogger(__name__)

#: Numbers that commonly stand for a missing value.
_MISSING_CODES = (-9, -99, -999, -9999)
#: A level with one sample is suspect beside levels with this many.
_USUAL_LEVEL = 3
_NOT_LETTERS = re.compile(r"[\d+<>-]+")


def clean_covariates(
    table: pd.DataFrame, missing: object, reference: Mapping[str, object], labels: Collection[str] = ()
) -> pd.DataFrame:
    """The samples that have every column, with numbers as floats and the rest as categories, reference first.

    The columns in `labels` only name groups, and stay as they are.
    """
    if missing is not None:
        table = pd.DataFrame({name: _without(values, missing) for name, values in table.items()}, table.index)
    absent = table.isna()
    for name in table.select_dtypes(["object", "string"]):
        absent[name] |= table[name].astype(str).str.strip() == ""
    if (dropped := absent.any(axis=1)).any():
        columns = listed(table.columns[absent.any()])
        if dropped.all():
            raise InputError(f"No sample has a value for every one of {columns}.")
        count = int(dropped.sum())
        log.warning(
            f"Left out {count} sample{'s' * (count > 1)} with no value for {columns}: {listed(table.index[dropped])}."
        )
        table = table[~dropped]
    typed = {
        name: values if name in labels else _typed(name, values, reference.get(name), missing)
        for name, values in table.items()
    }
    return pd.DataFrame(typed, index=table.index)


def check_levels(name: str, values: pd.Series, *, chosen: bool) -> None:
    """Stop at a level of a primary variable that looks like a slip. `chosen` says that the user named the reference."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return
    sizes = values.value_counts(sort=False)
    common = sizes.index[sizes >= _USUAL_LEVEL].astype(str)
    for level in sizes.index[sizes == 1] if len(common) else []:
        [sample] = values.index[values == level]
        # Levels that differ in a number or a sign, such as stage1 and stage2, are meant to be alike.
        alike = [other for other in common if _NOT_LETTERS.findall(other) == _NOT_LETTERS.findall(str(level))]
        for meant in get_close_matches(str(level), alike, 1, 0.8):
            if abs(len(meant) - len(str(level))) <= 1 and len(meant) > 4 and not chosen:
                raise InputError(
                    f"{name!r} is {level!r} for the sample {sample!r} alone, which looks like a slip for {meant!r}. "
                    f"Mend that cell or, if it is right, name the reference level with --reference {name}=LEVEL."
                )
        if level == sizes.index[0] and len(common) > 1 and not chosen:
            raise InputError(
                f"{name!r} is {level!r} for the sample {sample!r} alone, and every other level would be compared "
                f"with it. Mend that cell, or name the reference level, as in --reference {name}={common[0]}."
            )


def note_if_coded(name: str, values: pd.Series) -> None:
    """Say so where a column that is taken as a number looks like labels 1, 2, 3 and so on."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return
    levels = np.unique(values)
    if 2 < len(levels) < len(values) and levels[0] in (0, 1) and (np.diff(levels) == 1).all():
        log.warning(
            f"{name!r} is taken as a number, from {levels[0]:g} to {levels[-1]:g}. "
            f"If its values are labels, write C({name}) to make it a category."
        )


def _equals(values: pd.Series, value: object) -> pd.Series:
    """Compare as text and as numbers, since a command line gives `-9` as text."""
    number = pd.to_numeric(str(value), errors="coerce")
    return (values.astype(str) == str(value)) | (pd.to_numeric(values.astype(object), errors="coerce") == number)


def _without(values: pd.Series, code: object) -> pd.Series:
    """A column with a code taken as missing. If only the code had made it text, it is numbers again."""
    coded = _equals(values, code)
    values = values.mask(coded)
    numbers = pd.to_numeric(values.astype(object), errors="coerce")
    word = pd.isna(pd.to_numeric(str(code), errors="coerce"))
    return numbers if word and coded.any() and numbers.count() == values.count() else values


def _typed(name: str, values: pd.Series, reference: object, missing: object) -> pd.Series:
    values = values.infer_objects()
    if values.nunique() < 2:
        raise InputError(f"{name!r} is {listed(values[:1])} for every sample, so it cannot be in the design.")
    if values.dtype.kind == "M":
        values = values.astype(str)
    elif values.dtype.kind not in "fiub" and not isinstance(values.dtype, pd.CategoricalDtype):
        values = _checked_text(name, values.astype(str))
    if values.dtype.kind in "fiub":
        _check_numbers(name, values, missing)
        if reference is None:
            return values.astype(np.float64)
    categories = values.astype("category").cat.remove_unused_categories()
    if reference is None:
        return categories
    levels = pd.Series(categories.cat.categories)
    if not (first := _equals(levels, reference)).any():
        raise InputError(f"{name!r} has no level {reference!r}. Its levels are {listed(levels, 20)}.")
    return categories.cat.reorder_categories([*levels[first], *levels[~first]])


def _checked_text(name: str, values: pd.Series) -> pd.Series:
    """Text is a category, unless it has a level in two spellings or is a measurement with words in it."""
    spellings: dict[str, str] = {}
    for level in values.unique():
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        genotype = len(key) == 2 and key[0] == key[1]
        if (other := spellings.setdefault(key, level)) != level and not genotype:
            raise InputError(
                f"{name!r} has both {other!r} and {level!r}. Spell them alike, or if they are two levels, "
                "give them clearly different names."
            )
    if values.str.fullmatch(r"[-+\d.,]+").all() and (odd := values.str.contains(r",|\.\d{3}$")).any():
        raise InputError(f"{name!r} holds {values[odd].iloc[0]!r}: save its numbers without a thousands separator.")
    words = values[pd.to_numeric(values, errors="coerce").isna()]
    distinct = values.nunique() - words.nunique()
    if len(words) and distinct > max(3 * words.nunique(), min(10, len(values) // 2)):
        raise InputError(
            f"{name!r} holds numbers and also {listed(words.unique())} (sample {listed(words.index[:1])}). "
            "Mend those cells, or name the code for a missing value with missing= (--missing)."
        )
    return values


def _check_numbers(name: str, values: pd.Series, missing: object) -> None:
    if np.isinf(values).any():
        raise InputError(f"{name!r} is infinite for {listed(values.index[np.isinf(values)])}.")
    code = values.min()
    if missing is None and code in _MISSING_CODES:
        rest = values[values != code]
        if rest.min() >= 0 and rest.nunique() > 1:
            raise InputError(
                f"{name!r} is {code:g} for {len(values) - len(rest)} of {len(values)} samples and never negative "
                f"otherwise. If that is the code for a missing value, say so with missing={code:g} "
                f"(--missing {code:g}); if it is a real value, pass missing='NA' (--missing NA)."
            )
