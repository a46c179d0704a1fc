"""The file that `ddecon run` reads. Its sections and keys are named after the commands and their options.

A key that is left out is `None` here, so that the default stays that of the function it goes to.
"""

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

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
from ddecon.engine.plan import SOLVERS
from ddecon.errors import InputError, check_choice
from ddecon.factors.count import ESTIMATORS
from ddecon.factors.methods.registry import METHODS
from ddecon.io.export import TOOLS
from ddecon.kernels.multitest import CORRECTIONS
from ddecon.prepare.transform import TRANSFORMS
from ddecon.workflow.settings import Settings


def _one_of(option: str, choices: Iterable[str]) -> AfterValidator:
    def check(value: str) -> str:
        check_choice(option, value, choices)
        return value

    return AfterValidator(check)


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    return path if "://" in path or path.startswith("~") else posixpath.join(info.context or "", path)


def _profile(name: str, info: ValidationInfo) -> str:
    return name if name.isalnum() else _beside_the_file(name, info)


def _count(value: str) -> int | str:
    if value.isdecimal():
        return int(value)
    check_choice("factor count", value, ESTIMATORS)
    return value


def _sembap_method(value: str) -> str:
    from ddecon.network.sembap import METHODS

    check_choice("method", value, METHODS)
    return value


def _switch(value: Any) -> Any:
    """Let `true` or an empty section ask for the defaults, and `false` for nothing."""
    if isinstance(value, dict):
        return value
    return {"true": {}, "yes": {}, "false": None, "no": None}.get(str(value or "true").lower(), value)


Place = Annotated[str, Field(min_length=1), AfterValidator(_beside_the_file)]
Terms = Annotated[str, BeforeValidator(lambda terms: " + ".join(map(str, terms)) if isinstance(terms, list) else terms)]
Share = Annotated[float, Field(gt=0, lt=1)]
Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Step(Section):
    def options(self) -> dict[str, Any]:
        """The keys that were given, by the names that Python's functions know."""
        return self.model_dump(exclude_none=True, by_alias=True)


class Compute(Step):
    workers: PositiveInt | None = None
    memory: str | None = None
    scheduler: str | None = None
    cluster: Annotated[str, AfterValidator(_profile)] | None = None
    keys: Place | None = None
    wait: str | None = None


class Ingest(Step):
    dtype: Literal["float32", "float64"] | None = None
    samples_in: Literal["rows", "columns"] | None = None
    decimal: Literal[".", ","] | None = None
    layer: str | None = None


class _Analysis(Step):
    transform: Annotated[str, _one_of("transform", TRANSFORMS)] | None = None
    missing: str | None = None


class Fit(_Analysis):
    primary: Terms | None = None
    adjust: Terms | None = None
    method: Annotated[str, _one_of("method", METHODS)] | None = None
    factors: Annotated[Any, BeforeValidator(lambda value: value and _count(str(value)))] = Field(
        None, serialization_alias="n_factors"
    )
    reference: dict[str, str] | None = None
    contrasts: dict[str, str] | None = None
    controls: Place | None = None
    svd: Annotated[str, _one_of("svd", SOLVERS)] | None = None
    moderate: bool | None = None


class Adjust(Step):
    tsv: bool = False


class Export(Step):
    tool: Annotated[str, AfterValidator(str.lower), _one_of("tool", TOOLS)]
    like: Place | None = None
    primary: bool | None = None


class _Pathway(_Analysis):
    graph: Place
    id_map: Place | None = None
    group: str | None = None
    correction: Annotated[str, _one_of("correction", CORRECTIONS)] | None = None


class Dsep(_Pathway):
    alpha: Share | None = None
    cmax: NonNegativeInt | None = None
    tolerance: Annotated[float, Field(ge=0, lt=1)] | None = None


class Sembap(Dsep):
    method: Annotated[str, AfterValidator(_sembap_method)] | None = None
    case: str | None = None
    factors: NonNegativeInt | None = Field(None, serialization_alias="n_factors")
    penalty: float | None = None
    gamma: Share | None = None


class Sem(_Pathway):
    case: str | None = None
    bowfree: Place | None = None


class Config(Section):
    """A whole analysis."""

    data: Annotated[list[Place], Field(min_length=1), Listed]
    samples: Place | None = None
    out: Place | None = None
    seed: NonNegativeInt = 0
    report: bool = True
    compute: Annotated[Compute | None, BeforeValidator(_switch)] = None
    ingest: Annotated[Ingest | None, BeforeValidator(_switch)] = None
    fit: Fit | None = None
    exports: Annotated[
        list[Annotated[Export, BeforeValidator(lambda item: {"tool": item} if isinstance(item, str) else item)]], Listed
    ] = Field(default_factory=list)
    adjust: Annotated[Adjust | None, BeforeValidator(_switch)] = None
    dsep: Dsep | None = None
    sembap: Sembap | None = None
    sem: Sem | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.exports or self.adjust) and not self.fit:
            raise ValueError("'exports' and 'adjust' need a 'fit' section.")
        if len({export.tool for export in self.exports}) < len(self.exports):
            raise ValueError("'exports' names a tool twice.")
        if not (self.ingest or self.fit or self.pathways()):
            raise ValueError("There is nothing to do. Add a section: ingest, fit, dsep, sembap or sem.")
        return self

    def pathways(self) -> dict[str, _Pathway]:
        """The pathway analyses that are asked for, by command."""
        return {name: step for name in ("dsep", "sembap", "sem") if (step := getattr(self, name))}

    def settings(self, given: dict[str, Any]) -> Settings:
        """The file's settings under those given on the command line."""
        own = self.compute.options() if self.compute else {}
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
    return Config.checked(read_mapping(path), path, posixpath.dirname(path))
