"""The options of `fit`, `count_factors` and `sweep`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from ddecon.errors import InputError, check_choice
from ddecon.options.matrix import MatrixOptions
from ddecon.options.methods import ESTIMATORS, METHODS
from ddecon.options.spec import Option, number, whole_number

Terms = str | Sequence[str] | None

SOLVERS = ("auto", "gram", "tsqr", "randomized")
WEIGHTS = ("both", "samples", "observations", "none")
EFFECTS = ("auto", "direct", "total")


def _known_method(name: str, value: Any) -> Any:
    check_choice(name, value, METHODS)
    return value


def _count_or_estimator(name: str, value: Any) -> int | str:
    if isinstance(value, str) and not value.isdecimal():
        check_choice("factor count", value, ESTIMATORS)
        return value
    count: int = whole_number()("number of factors", int(value) if isinstance(value, str) else value)
    return count


def _counts(name: str, values: Iterable[Any]) -> list[int]:
    return sorted({whole_number()("number of factors", value) for value in values})


@dataclass(frozen=True)
class ModelOptions(MatrixOptions):
    """The design and the method: everything but the number of factors."""

    primary: Annotated[
        Terms, Option("Formula terms to test, such as disease. Only the method pca needs none.", "TERMS", form="terms")
    ] = None
    adjust: Annotated[
        Terms,
        Option("Known covariates, such as 'age + C(plate)'. Repeated samples take '(1|donor)'.", "TERMS", form="terms"),
    ] = None
    _: KW_ONLY
    method: Annotated[
        str,
        Option(
            "How factors are estimated: " + "; ".join(f"{name} ({m.help})" for name, m in METHODS.items()) + ".",
            "M",
            check=_known_method,
        ),
    ] = "robust"
    effect: Annotated[
        str | None,
        Option(
            "The effect in the plain columns. direct leaves out what runs through the hidden factors, total "
            "includes it, and auto chooses from the data. By default the method decides.",
            "E",
            choices=EFFECTS,
        ),
    ] = None
    reference: Annotated[
        Mapping[str, object] | None,
        Option("The reference level of categorical columns, such as disease=healthy.", "COLUMN=LEVEL", form="pairs"),
    ] = None
    contrasts: Annotated[
        Mapping[str, str] | None,
        Option(
            "Further terms to report, as differences of levels, such as late='stage3 - stage2'.",
            "NAME=A-B",
            form="pairs",
            flag="--contrast",
        ),
    ] = None
    controls: Annotated[
        Iterable[Any] | None,
        Option(
            "For ruv4, the features known not to respond: a file with one ID a line or, in Python, IDs or a mask.",
            "FILE",
            form="file",
        ),
    ] = None
    moderate: Annotated[
        bool | None, Option("Whether variances are moderated by empirical Bayes. By default the method decides.")
    ] = None
    weights: Annotated[
        str | None,
        Option(
            "What gets a precision weight: each sample, by its noise, and for counts each observation, by its "
            "expected size. By default both do under robust, and neither under the published methods.",
            "W",
            choices=WEIGHTS,
        ),
    ] = None
    robust_errors: Annotated[
        bool | None,
        Option("Whether errors allow for unequal variances and outliers. By default they do under moderated robust."),
    ] = None
    independent: Annotated[
        bool, Option("Take the samples as independent even if they look like repeats, which otherwise stops the run.")
    ] = False
    svd: Annotated[str, Option("The solver of the decomposition.", "SOLVER", choices=SOLVERS)] = "auto"
    seed: Annotated[
        int, Option("Seed of the permutations and the randomized solver.", check=whole_number(), python_only=True)
    ] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.controls is not None) != METHODS[self.method].needs_controls:
            raise InputError(
                "Negative controls go with ruv4: it needs them (--controls), and no other method uses them."
            )

    @property
    def chosen_effect(self) -> str:
        """`effect`, or the method's own."""
        return self.effect or METHODS[self.method].effect


@dataclass(frozen=True, kw_only=True)
class FitOptions(ModelOptions):
    """The options of `fit`."""

    n_factors: Annotated[
        int | str,
        Option(
            f"The number of hidden factors, or how to estimate it: {', '.join(ESTIMATORS)}.",
            "K|ESTIMATOR",
            check=_count_or_estimator,
            flag="--factors",
            key="factors",
        ),
    ] = "permutation"
    keep_factors: Annotated[
        Sequence[str] | None,
        Option("Factors that are part of the response and are not removed, such as SV1.", "NAME", form="names"),
    ] = None

    @property
    def given_factors(self) -> int | None:
        """The number of factors, unless it is to be estimated."""
        if self.method == "none":
            return 0
        return None if isinstance(self.n_factors, str) else self.n_factors


@dataclass(frozen=True, kw_only=True)
class SweepOptions(ModelOptions):
    """The options of `sweep`."""

    counts: Annotated[
        Iterable[int] | None, Option("The numbers of factors to try.", check=_counts, python_only=True)
    ] = None
    largest: Annotated[
        int | None,
        Option(
            "Try every number of factors from 0 to this. Default: 20, or as far as possible.", "K", check=whole_number()
        ),
    ] = None
    alpha: Annotated[float, Option("An adjusted p-value below this is a hit.", "P", check=number(above=0, below=1))] = (
        0.05
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.counts is None and self.largest is not None:
            object.__setattr__(self, "counts", list(range(self.largest + 1)))
