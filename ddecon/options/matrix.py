"""The options of every analysis that takes a matrix."""

from dataclasses import dataclass
from typing import Annotated, Any

from ddecon.options.spec import Option, Options, number

TRANSFORMS = ("auto", "none", "log2", "logcpm", "logit", "rank-normal")
MIN_COUNT = 10.0


@dataclass(frozen=True, kw_only=True)
class SampleOptions(Options):
    """What `prepare.matrix.Analysis` needs to turn `y` into a labelled matrix."""

    samples: Annotated[
        Any,
        Option(
            "A sample table, as a DataFrame or a path, whose columns become the covariates. It is matched to `y` "
            "by ID, which also tells whether a DataFrame's samples are its rows or its columns.",
            form="file",
            python_only=True,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class MatrixOptions(SampleOptions):
    """How the values and the covariates are taken."""

    transform: Annotated[
        str, Option("The scale for the analysis; auto takes counts to logcpm.", "T", choices=TRANSFORMS)
    ] = "auto"
    min_count: Annotated[
        float,
        Option(
            "For counts: a feature is tested if it has this many reads, at the median library size, in about as "
            "many samples as the smallest group has. 0 tests all.",
            "N",
            check=number(at_least=0),
        ),
    ] = MIN_COUNT
    zeros: Annotated[
        str,
        Option(
            "What a 0 means in intensities or their logarithms. With auto, log2 takes zeros as missing where they "
            "lie far below all other values.",
            "Z",
            choices=("auto", "missing", "values"),
        ),
    ] = "auto"
    missing: Annotated[object, Option("The code for a missing covariate, such as -9.", "CODE")] = None
