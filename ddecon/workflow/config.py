"""The file that `ddecon run` reads. Its sections and keys are named after the commands and their options."""

import posixpath
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from ddecon.cluster.documents import Section, read_mapping
from ddecon.errors import InputError
from ddecon.options.adjust import AdjustCommandOptions
from ddecon.options.export import ExportOptions
from ddecon.options.fit import FitOptions
from ddecon.options.pathway import DsepOptions, ScanOptions, SembapOptions, SemOptions
from ddecon.options.read import ReadOptions
from ddecon.workflow.sections import Place, Step, beside_the_file, section
from ddecon.workflow.settings import Settings


def _profile(name: str, info: ValidationInfo) -> str:
    return name if name.isalnum() else beside_the_file(name, info)


def _switch(value: Any) -> Any:
    """Let `true` or an empty section ask for the defaults, and `false` for nothing."""
    if isinstance(value, dict):
        return value
    return {"true": {}, "yes": {}, "false": None, "no": None}.get(str(value or "true").lower(), value)


Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Compute(Section):
    workers: PositiveInt | None = None
    memory: str | None = None
    scheduler: str | None = None
    cluster: Annotated[str, AfterValidator(_profile)] | None = None
    keys: Place | None = None
    wait: str | None = None


class Reading(section(ReadOptions)):  # type: ignore[misc]
    """The section `ingest`, and the same keys at the top of the file."""


class Fit(section(FitOptions)):  # type: ignore[misc]
    """The section `fit`."""


class Adjust(section(AdjustCommandOptions)):  # type: ignore[misc]
    """The section `adjust`."""


class Export(section(ExportOptions)):  # type: ignore[misc]
    """An item of `exports`."""


class Dsep(section(DsepOptions)):  # type: ignore[misc]
    """The section `dsep`."""


class Sembap(section(SembapOptions)):  # type: ignore[misc]
    """The section `sembap`."""


class Sem(section(SemOptions)):  # type: ignore[misc]
    """The section `sem`."""


class Scan(section(ScanOptions)):  # type: ignore[misc]
    """The section `scan`."""


class Config(Reading):
    """A whole analysis. The reading options, `samples` among them, stand at the top."""

    data: Annotated[list[Place], Field(min_length=1), Listed]
    out: Place | None = None
    seed: NonNegativeInt = 0
    report: bool = True
    compute: Annotated[Compute | None, BeforeValidator(_switch)] = None
    ingest: Annotated[Reading | None, BeforeValidator(_switch)] = None
    fit: Fit | None = None
    exports: Annotated[
        list[Annotated[Export, BeforeValidator(lambda item: {"tool": item} if isinstance(item, str) else item)]], Listed
    ] = Field(default_factory=list)
    adjust: Annotated[Adjust | None, BeforeValidator(_switch)] = None
    dsep: Dsep | None = None
    sembap: Sembap | None = None
    sem: Sem | None = None
    scan: Scan | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.exports or self.adjust) and not self.fit:
            raise ValueError("'exports' and 'adjust' need a 'fit' section.")
        if len({export.tool for export in self.exports}) < len(self.exports):
            raise ValueError("'exports' names a tool twice.")
        if self.sem and not self.sem.graph:
            raise ValueError("The key 'sem.graph' is missing.")
        if not (self.ingest or self.fit or self.pathways()):
            raise ValueError("There is nothing to do. Add a section: ingest, fit, dsep, sembap, sem or scan.")
        return self

    def pathways(self) -> dict[str, Step]:
        """The pathway analyses that are asked for, by command."""
        return {name: step for name in ("dsep", "sembap", "sem", "scan") if (step := getattr(self, name))}

    def reading(self) -> ReadOptions:
        """How the data is read. The keys of the `ingest` section win over those at the top."""
        return ReadOptions(**self.given() | (self.ingest.given() if self.ingest else {}))

    def settings(self, given: dict[str, Any]) -> Settings:
        """The file's settings under those given on the command line."""
        own = self.compute.model_dump(exclude_none=True) if self.compute else {}
        if "scheduler" in given:
            own |= {"workers": None, "cluster": None}
        elif given.keys() & {"workers", "cluster"}:
            own |= {"scheduler": None, "keys": None}
        settings = replace(Settings(self.out or "", report=self.report, seed=self.seed, **own), **given)
        if not settings.out:
            raise InputError("Say where the results go, with the key 'out' or with --out.")
        return settings


def load_config(path: str) -> Config:
    """Read and check a file. Relative paths in it start from its folder."""
    config: Config = Config.checked(read_mapping(path), path, posixpath.dirname(path))
    return config
