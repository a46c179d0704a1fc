"""The options that commands share, declared once.

A command takes a keyword `settings`, and any parameters whose type is a declaration from `ddecon.options`. Its
decorator shows typer the single options in their place, and gathers the values into them.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from ddecon.cli.progress import progress_bar
from ddecon.engine.progress import showing
from ddecon.errors import InputError, listed
from ddecon.options.spec import Field, Options, declared
from ddecon.workflow.settings import Settings

__all__ = ["Matrices", "Settings", "analysis", "shared_options", "unreported"]

Command = Callable[..., None]
Matrices = Annotated[
    list[str],
    Argument(metavar="DATA", help="A matrix file or a store; or several files, a folder or a quoted pattern."),
]

_OPTIONS: dict[str, Any] = {
    "out": Annotated[str, Option("--out", "-o", metavar="DIR", help="Folder or s3:// URL for the results.")],
    "overwrite": Annotated[bool, Option("--overwrite", help="Replace results that ddecon wrote there.")],
    "report": Annotated[bool, Option("--report/--no-report", help="Write report.html.")],
    "workers": Annotated[
        int | None, Option(metavar="N", min=1, help="Start N worker processes, here or through --cluster.")
    ],
    "memory": Annotated[str | None, Option(metavar="SIZE", help="Memory per worker, such as 4GB.")],
    "scheduler": Annotated[str | None, Option(metavar="ADDRESS", help="Use a running Dask scheduler.")],
    "cluster": Annotated[
        str | None, Option(metavar="CONFIG", help="A profile: laptop, slurm, pbs, kubernetes or a YAML file.")
    ],
    "keys": Annotated[str | None, Option(metavar="DIR", help="That scheduler's keys, from `ddecon keys`.")],
    "wait": Annotated[str | None, Option(metavar="TIME", help="How long to wait for workers, such as 2h.")],
    "seed": Annotated[int, Option(metavar="S", min=0, help="Seed of all random draws.")],
}
_COMPUTE = ("workers", "memory", "scheduler", "cluster", "keys", "wait", "seed")


def shared_options(*names: str, **defaults: object) -> Callable[[Command], Command]:
    """Make a decorator that adds the named options, or all. `--out` is required without a default."""
    names = names or tuple(_OPTIONS)
    defaults = vars(Settings()) | {"out": inspect.Parameter.empty} | defaults
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=_OPTIONS[name])
        for name in names
    ]

    def decorate(command: Command) -> Command:
        own = inspect.signature(command, eval_str=True).parameters
        specs = {name: parameter.annotation for name, parameter in own.items() if _is_spec(parameter.annotation)}

        @functools.wraps(command)
        def gather(**values: Any) -> None:
            settings = Settings(**{name: values.pop(name) for name in names})
            options = {name: _gathered(spec, values, settings) for name, spec in specs.items()}
            if settings.workers and not settings.cluster:
                from ddecon.cluster.forkserver import warm_up

                warm_up()
            with showing(progress_bar):
                command(**values, **options, settings=settings)

        parameters = []
        for name, parameter in own.items():
            if name in specs:
                parameters += [_flag(field) for field in declared(specs[name]) if not field.option.python_only]
            elif name != "settings":
                parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
        parameters += added
        gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gather.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gather

    return decorate


def _is_spec(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Options)


def _flag(field: Field) -> inspect.Parameter:
    """A declared option as typer wants it."""
    option = field.option
    flags = option.flag.split() if option.flag else []
    kind: Any = field.scalar
    text, default = field.help, field.default
    if option.form in ("pairs", "names"):
        kind, text, default = list[str], f"{text} Repeatable.", None
    elif option.form in ("terms", "file"):
        kind = list[str]  # so that a repeated flag is seen, and not taken as its last value
    elif kind is bool and default is False:
        flags = [field.flag]
    if field.required:
        default = inspect.Parameter.empty
    annotation = Annotated[kind | None, Option(*flags, metavar=option.metavar, help=text)]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _gathered(spec: type[Options], values: dict[str, Any], settings: Settings) -> Options:
    """Take a declaration's options out of a command's values. `seed` and `overwrite` are those of the settings."""
    given = {}
    for field in declared(spec):
        if field.option.python_only:
            if field.name in ("seed", "overwrite"):
                given[field.name] = getattr(settings, field.name)
            continue
        value = values.pop(field.name)
        if field.option.form == "pairs":
            value = _pairs(field, value) if value else None
        elif field.option.form == "names":
            value = ",".join(value) if value else None
        elif field.option.form == "terms":
            value = " + ".join(value) if value else None
        elif field.option.form == "file":
            value = _one_file(field, value or [None])
        if value is not None or field.required:
            given[field.name] = value
    return spec(**given)


def _one_file(field: Field, paths: list[Any]) -> Any:
    if len(paths) > 1:
        raise InputError(f"{field.flag} takes one file, and is given {len(paths)} times: {listed(paths)}.")
    return paths[0]


def _pairs(field: Field, texts: list[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{field.flag} takes NAME=VALUE, and {text!r} has no equals sign.")
        pairs[name.strip()] = value.strip()
    return pairs


analysis = shared_options()
"""Add the output and the compute options to a command."""

unreported = shared_options("out", "overwrite", *_COMPUTE)
"""Add them to a command that writes no report."""
