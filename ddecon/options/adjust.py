"""The options of `adjust` and `score`."""

from dataclasses import dataclass
from typing import Annotated

from ddecon.options.matrix import SampleOptions
from ddecon.options.spec import Option


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(SampleOptions):
    """The options of `score`."""


@dataclass(frozen=True, kw_only=True)
class AdjustOptions(ScoreOptions):
    """The options of `adjust`."""


@dataclass(frozen=True, kw_only=True)
class AdjustCommandOptions(AdjustOptions):
    """Those, and the format that the command writes."""

    tsv: Annotated[bool, Option("Write adjusted.tsv in place of adjusted.zarr.")] = False
