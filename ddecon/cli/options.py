"""The options that commands share, declared once.

A command takes a keyword `settings`. Its decorator shows typer the shared options in that parameter's
place, and gathers their values into it.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from ddecon.cli.progress import progress_bar
from ddecon.engine.context import using
from ddecon.workflow.settings import Settings

__all__ = ["Settings", "analysis", "shared_options", "unreported"]

Command = Callable[..., None]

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
        @functools.wraps(command)
        def gather(**values: Any) -> None:
            settings = Settings(**{name: values.pop(name) for name in names})
            if settings.workers and not settings.cluster:
                from ddecon.cluster.forkserver import warm_up

                warm_up()
            with using(progress=progress_bar):
                command(**values, settings=settings)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [parameter for parameter in own if parameter.name != "settings"] + added
        gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gather.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gather

    return decorate


analysis = shared_options()
"""Add the output and the compute options to a command."""

unreported = shared_options("out", "overwrite", *_COMPUTE)
"""Add them to a command that writes no report."""
