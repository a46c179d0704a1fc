"""The options of `adjust` and `score`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from ddecon.errors import InputError
from ddecon.options.matrix import SampleOptions
from ddecon.options.spec import Option


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(SampleOptions):
    """The options of `score`."""

    partial: Annotated[
        bool, Option("Estimate new samples' factors even though the matrix lacks some of the fit's features.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class AdjustOptions(ScoreOptions):
    """The options of `adjust`."""

    keep: Annotated[
        Sequence[str] | None, Option("Known covariates or factors to leave in, such as age.", "NAME", form="names")
    ] = None
    equalise: Annotated[
        str | None,
        Option(
            "A known batch whose levels are also brought to one variance, by empirical Bayes as in ComBat.", "COLUMN"
        ),
    ] = None
    blind: Annotated[
        bool, Option("Use no label or covariate of the samples, but only their values: the mode for prediction.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.blind and self.equalise:
            raise InputError("equalise needs each sample's batch, and blind uses none. Choose one of them.")


@dataclass(frozen=True, kw_only=True)
class AdjustCommandOptions(AdjustOptions):
    """Those, and the format that the command writes."""

    tsv: Annotated[bool, Option("Write adjusted.tsv in place of adjusted.zarr.")] = False
