"""How options are declared: as the annotated fields of a frozen dataclass.

The Python function (`options.public`), the command (`cli.options`), the config section (`workflow.sections`), the
result's attributes and run.json are all made from that one declaration.
"""

import inspect
import json
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, fields
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from ddecon.errors import InputError, check_choice

#: Takes an option's name and a value. Returns the value in its standard form, or raises `InputError`.
Check = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Option:
    """What a field's name, type and default do not say. It goes in the field's `Annotated`."""

    help: str
    """One text for Python, the command line and the config file."""
    metavar: str | None = None
    choices: Collection[str] | None = None
    """The values allowed, which the help lists."""
    check: Check | None = None
    """Applied to every value but None."""
    form: Literal["terms", "pairs", "names", "file", "folder"] | None = None
    """How the value is typed outside Python, where it is more than a number, a switch or a word.

    `terms`: a formula, or a list of terms. `pairs`: a mapping, or repeated NAME=VALUE flags. `names`: a list, or
    repeated or comma-separated flags. `file`: an input, which run.json fingerprints. `folder`: any other path.
    """
    flag: str | None = None
    """The command's flag, if it is not the name with hyphens."""
    key: str | None = None
    """The config file's key, if it is not the name."""
    python_only: bool = False
    """Whether the command and the config section leave it out."""


@dataclass(frozen=True)
class Field:
    """One declared option."""

    name: str
    type: Any
    default: Any
    """`dataclasses.MISSING` if the option is required."""
    keyword_only: bool
    option: Option

    @property
    def required(self) -> bool:
        """Whether there is no default."""
        return self.default is MISSING

    @property
    def flag(self) -> str:
        """The name on the command line, and any synonyms after spaces."""
        return self.option.flag or f"--{self.name.replace('_', '-')}"

    @property
    def key(self) -> str:
        """The name in the config file."""
        return self.option.key or self.name

    @property
    def help(self) -> str:
        """The help, with the choices."""
        if self.option.choices is None:
            return self.option.help
        return f"{self.option.help} One of: {', '.join(map(_legible, self.option.choices))}."

    @property
    def scalar(self) -> type:
        """What a typed value is parsed as: bool, int or float if the field is only that, and otherwise str."""
        union = get_origin(self.type) in (Union, UnionType)
        types = set(get_args(self.type) if union else [self.type]) - {NoneType}
        for scalar in (bool, int, float):
            if types == {scalar}:
                return scalar
        return str

    def checked(self, value: Any) -> Any:
        """The value in its standard form."""
        if value is None and (self.default is None or self.required):
            return None
        if self.option.form == "names":
            value = _names(self.name, value)
        if self.option.form == "terms" and not _are_terms(value):
            raise InputError(
                f"{self.name} takes the names of covariates, such as 'age + sex', not values. Attach values with "
                "y.assign_coords(name=('sample', values)) or samples=."
            )
        if self.option.form == "pairs" and not isinstance(value, Mapping):
            raise InputError(f"{self.name} must be a mapping of names to values, not {value!r}.")
        if self.option.check:
            value = self.option.check(self.name, value)
        if self.option.choices is not None:
            check_choice(self.name, value, self.option.choices)
        return value


@dataclass(frozen=True)
class Options:
    """The base of every declaration. Checks across options go in a subclass's `__post_init__`, after this one."""

    def __post_init__(self) -> None:
        for field in declared(type(self)):
            object.__setattr__(self, field.name, field.checked(getattr(self, field.name)))

    def recorded(self) -> dict[str, Any]:
        """The options of the command, for run.json."""
        return {field.name: getattr(self, field.name) for field in declared(type(self)) if not field.option.python_only}

    def files(self) -> dict[str, str]:
        """The input files that the options name."""
        values = {f.name: getattr(self, f.name) for f in declared(type(self)) if f.option.form == "file"}
        return {name: os.fspath(value) for name, value in values.items() if isinstance(value, str | os.PathLike)}

    def attributes(self) -> dict[str, str | int | float]:
        """The options as a result's attributes, which Zarr and netCDF can both hold.

        Terms are one formula, mappings and lists are JSON, and switches are 0 or 1. Files and None are left out.
        """
        attributes: dict[str, str | int | float] = {}
        for field in declared(type(self)):
            value, form = getattr(self, field.name), field.option.form
            if form == "terms":
                attributes[field.name] = value if isinstance(value, str) else " + ".join(value or [])
            elif value is None or form in ("file", "folder"):
                continue
            elif form == "pairs":
                attributes[field.name] = json.dumps({str(key): str(item) for key, item in value.items()})
            elif form == "names":
                attributes[field.name] = json.dumps(value)
            elif field.scalar is bool:
                attributes[field.name] = int(value)
            elif field.scalar is float:
                attributes[field.name] = float(value)
            elif isinstance(value, Integral):
                attributes[field.name] = int(value)
            else:
                attributes[field.name] = str(value)
        return attributes

    @classmethod
    def from_attributes(cls, attributes: Mapping[Any, Any], **others: Any) -> Self:
        """The options that a result records, with `others` in place of or beside them."""
        values: dict[str, Any] = {}
        for field in declared(cls):
            if field.name not in attributes or field.option.form in ("file", "folder"):
                continue
            value = attributes[field.name]
            if field.option.form in ("pairs", "names"):
                value = json.loads(value)
            elif field.option.form == "terms":
                value = value or None
            elif field.scalar is bool:
                value = bool(value)
            values[field.name] = value
        return cls(**values | others)


def declared(spec: type) -> tuple[Field, ...]:
    """A declaration's options: the positional ones, then its own, then those that it inherits."""
    hints = get_type_hints(spec, include_extras=True)
    found = {}
    for field in fields(spec):
        if get_origin(hints[field.name]) is not Annotated:
            raise TypeError(f"{spec.__name__}.{field.name} must be declared as Annotated[type, Option(...)].")
        kind, option = get_args(hints[field.name])
        found[field.name] = Field(field.name, kind, field.default, field.kw_only is True, option)
    positional = [name for name, field in found.items() if not field.keyword_only]
    own_first = [field.name for base in spec.__mro__[:-1] for field in fields(base) if _declares(base, field.name)]
    return tuple(found[name] for name in dict.fromkeys(positional + own_first))


def whole_number(minimum: int = 0) -> Check:
    """The check for a count."""

    def check(name: str, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
            raise InputError(f"The {name} must be a whole number, {minimum} or more, not {value!r}.")
        return int(value)

    return check


def number(*, above: float | None = None, at_least: float | None = None, below: float = float("inf")) -> Check:
    """The check for a real number within bounds."""

    def check(name: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise InputError(f"The {name} must be a number, not {value!r}.")
        real = float(value)
        if above is not None and not real > above:
            raise InputError(f"The {name} must be greater than {above:g}, not {value!r}.")
        if at_least is not None and not real >= at_least:
            raise InputError(f"The {name} must be {at_least:g} or more, not {value!r}.")
        if not real < below:
            raise InputError(f"The {name} must be less than {below:g}, not {value!r}.")
        return real

    return check


def _legible(choice: str) -> str:
    return choice if len(choice) > 1 else repr(choice)


def _declares(spec: type, name: str) -> bool:
    return name in inspect.get_annotations(spec)


def _are_terms(value: Any) -> bool:
    if isinstance(value, str):
        return True
    # A Series or a DataArray holds a covariate's values, even where those are text.
    has_values = hasattr(value, "coords") or hasattr(value, "iloc")
    return isinstance(value, Collection) and not has_values and all(isinstance(term, str) for term in value)


def _names(name: str, value: Any) -> tuple[str, ...]:
    """One name, names with commas between them, or a list of names."""
    if isinstance(value, str):
        return tuple(part.strip() for part in value.split(",") if part.strip())
    try:
        return tuple(str(item) for item in value)
    except TypeError:
        raise InputError(f"{name} must be a name or a list of names, not {value!r}.") from None
