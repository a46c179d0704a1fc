"""From `def fit(y, options: FitOptions)` to the function that users call, with each option as a parameter."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from inspect import Parameter
from typing import Any, ClassVar, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from ddecon.options.spec import Field, Options, declared

P = ParamSpec("P")
Spec = TypeVar("Spec", bound=Options)
Result = TypeVar("Result")
Second = TypeVar("Second")
Spec_contra = TypeVar("Spec_contra", contravariant=True)
Second_contra = TypeVar("Second_contra", contravariant=True)
Result_co = TypeVar("Result_co", covariant=True)

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)


class Function(Protocol[P, Spec_contra, Result_co]):
    """A public function of one argument and its options."""

    def __call__(self, y: Any, /, *args: P.args, **kwargs: P.kwargs) -> Result_co: ...
    def with_options(self, y: Any, options: Spec_contra, /) -> Result_co: ...


class FunctionOfTwo(Protocol[Second_contra, P, Spec_contra, Result_co]):
    """A public function of two arguments and its options."""

    def __call__(self, y: Any, second: Second_contra, /, *args: P.args, **kwargs: P.kwargs) -> Result_co: ...
    def with_options(self, y: Any, second: Second_contra, options: Spec_contra, /) -> Result_co: ...


class Public(Generic[P, Spec]):
    """A decorator that replaces a function's last parameter by the options that `spec` declares.

    They are added to the signature and to the docstring's Parameters. Callers inside the package, which hold the
    options as one object, use the function's attribute `with_options`.
    """

    #: The docstring's entry for the first parameter, where the decorator supplies it.
    first_entry: ClassVar[str] = ""

    def __init__(self, spec: Callable[P, Spec]) -> None:
        self.spec = cast(type[Spec], spec)

    def first_argument(self, value: Any, options: Spec) -> Any:
        """The first argument as the function gets it."""
        return value

    @overload
    def __call__(self, function: Callable[[Any, Spec], Result]) -> Function[P, Spec, Result]: ...
    @overload
    def __call__(self, function: Callable[[Any, Second, Spec], Result]) -> FunctionOfTwo[Second, P, Spec, Result]: ...
    def __call__(self, function: Callable[..., Any]) -> Any:
        own = inspect.signature(function)
        leading = list(own.parameters.values())[:-1]
        if self.first_entry:
            leading[0] = leading[0].replace(annotation=Parameter.empty)
        fields = declared(self.spec)
        signature = own.replace(parameters=[*leading, *map(_parameter, fields)])

        def with_options(first: Any, *others: Any) -> Any:
            return function(self.first_argument(first, others[-1]), *others)

        @functools.wraps(function)
        def public(*args: Any, **kwargs: Any) -> Any:
            values = _bound(function.__name__, signature, args, kwargs)
            arguments = [values.pop(parameter.name) for parameter in leading]
            return with_options(*arguments, self.spec(**values))

        public.__doc__ = _with_parameters(inspect.getdoc(function) or "", self.first_entry, fields)
        public.__annotations__ = {field.name: field.type for field in fields} | {"return": own.return_annotation}
        vars(public).update(__signature__=signature, with_options=with_options)
        return public


def _parameter(field: Field) -> Parameter:
    kind = Parameter.KEYWORD_ONLY if field.keyword_only else Parameter.POSITIONAL_OR_KEYWORD
    default = Parameter.empty if field.required else field.default
    return Parameter(field.name, kind, default=default, annotation=field.type)


def _bound(name: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name. A fault in the call names the public function."""
    for keyword in kwargs:
        if keyword not in signature.parameters:
            close = get_close_matches(keyword, signature.parameters, 1)
            hint = f". Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}{hint}")
    try:
        return dict(signature.bind(*args, **kwargs).arguments)
    except TypeError as error:
        raise TypeError(f"{name}(): {error}") from None


def _with_parameters(docstring: str, first_entry: str, fields: Iterable[Field]) -> str:
    """A numpydoc docstring with the options at the end of its Parameters section."""
    summary, *parts = _SECTION.split(docstring)
    sections = {title: body.strip("\n") for title, body in zip(parts[::2], parts[1::2], strict=True)}
    entries = [first_entry, sections.pop("Parameters", ""), *map(_entry, fields)]
    sections = {"Parameters": "\n".join(filter(None, entries)), **sections}
    bodies = [f"{title}\n{'-' * len(title)}\n{body}" for title, body in sections.items()]
    return "\n\n".join([summary.strip(), *bodies]) + "\n"


def _entry(field: Field) -> str:
    kind = re.sub(r"(\w+\.)+", "", inspect.formatannotation(field.type)).removesuffix(" | None")
    if field.default is None:
        kind += ", optional"
    elif not field.required:
        kind += f", default {field.default!r}"
    return f"{field.name} : {kind}\n{textwrap.fill(field.help, 100, initial_indent='    ', subsequent_indent='    ')}"
