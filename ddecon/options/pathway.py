"""The options of `dsep`, `sembap`, `sem` and `scan`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Number
from typing import Annotated, Any

from ddecon.errors import InputError, check_choice
from ddecon.options.fit import EFFECTS, Terms
from ddecon.options.matrix import MatrixOptions
from ddecon.options.pathway_methods import METHODS
from ddecon.options.spec import Option, number, whole_number

CORRECTIONS = ("BH", "BY", "holm", "hochberg", "bonferroni", "none")


def _known_method(name: str, value: Any) -> Any:
    check_choice(name, value, METHODS)
    return value


def _count_or_fit(name: str, value: Any) -> Any:
    if isinstance(value, str) and value.removeprefix("-").isdecimal():
        value = int(value)
    if isinstance(value, Number):
        return whole_number()("number of hidden factors", value)
    return value


GraphOption = Annotated[
    Any,
    Option(
        "The pathway: an edge list, SIF, GraphML or KGML file or, in Python, a networkx.DiGraph.", "FILE", form="file"
    ),
]
GroupOption = Annotated[
    str | None,
    Option("The covariate of interest: levels or a number. C(stage) takes numbers as levels.", "COLUMN"),
]
AlphaOption = Annotated[
    float, Option("An adjusted p-value below this makes a bow-free edge.", "P", check=number(above=0, below=1))
]
CmaxOption = Annotated[
    int | None,
    Option(
        "Skip pairs with more parents than this. At most, and by default, the samples less 4.",
        "N",
        check=whole_number(),
    ),
]
ToleranceOption = Annotated[
    float,
    Option(
        "The largest partial correlation that counts as none. 0 gives the classical test.",
        "R",
        check=number(at_least=0, below=1),
    ),
]
CaseOption = Annotated[
    Any, Option("The group's level whose shift is reported. By default the second in order.", "LEVEL")
]
BetweenOption = Annotated[
    Sequence[str] | None,
    Option("Nodes between which the total effects along the DAG are reported.", "NODE", form="names"),
]


@dataclass(frozen=True, kw_only=True)
class PathwayOptions(MatrixOptions):
    """What every pathway analysis takes."""

    group: GroupOption = None
    adjust: Annotated[
        Terms, Option("Known covariates, such as 'age + C(plate)', or 'patient' for pairs.", "TERMS", form="terms")
    ] = None
    hidden: Annotated[
        Any,
        Option(
            "Hidden factors from the rest of the matrix: auto, a number, 0 for none, or a fit. The default is auto "
            "in scan and for the method joint, and otherwise 0.",
            "auto|K|FIT",
            check=_count_or_fit,
            form="file",
        ),
    ] = None
    effect: Annotated[
        str | None,
        Option(
            "The group's effect on the nodes. direct leaves out what runs through the matrix's factors, total "
            "includes it, and by default fit chooses.",
            "E",
            choices=EFFECTS,
        ),
    ] = None
    independent: Annotated[
        bool, Option("Take the samples as independent even if they look like repeats, which otherwise stops the run.")
    ] = False
    correction: Annotated[str, Option("The correction for multiple testing.", "C", choices=CORRECTIONS)] = "BH"
    id_map: Annotated[
        Any,
        Option(
            "A table with the graph's IDs in one column and the matrix's in another or, in Python, a mapping.",
            "TABLE",
            form="file",
        ),
    ] = None
    seed: Annotated[
        int, Option("Seed of the permutations and the random features.", check=whole_number(), python_only=True)
    ] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if getattr(self, "case", None) is not None and self.group is None:
            raise InputError("case (--case) names a level of the group, and no group (--group) is given.")
        if self.effect is not None and self.hidden_is_fit:
            raise InputError("A fit has its effect already. Give effect (--effect) to fit, or leave it out here.")

    @property
    def hidden_is_fit(self) -> bool:
        """Whether `hidden` is a fit, or the path of one."""
        if isinstance(self.hidden, str):
            return self.hidden != "auto"
        return self.hidden is not None and not isinstance(self.hidden, int)

    def files(self) -> dict[str, str]:
        """The input files that the options name."""
        files = super().files()
        if not self.hidden_is_fit:
            files.pop("hidden", None)
        return files

    def described(self) -> dict[str, Any]:
        """The options that are plain values, for a result to keep."""
        plain = (str, int, float, tuple, list, type(None))
        values = {name: value for name, value in vars(self).items() if isinstance(value, plain)}
        for name in ("graph", "pathways", "id_map", "bowfree", "samples", "hidden", "effect", "adjust", "n_factors"):
            values.pop(name, None)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


@dataclass(frozen=True)
class DsepOptions(PathwayOptions):
    """The options of `dsep`."""

    graph: GraphOption
    cmax: CmaxOption = None
    tolerance: ToleranceOption = 0.05
    _: KW_ONLY
    alpha: AlphaOption = 0.05


@dataclass(frozen=True)
class _SembapArguments:
    """Fixes the order of the positional arguments of `sembap`."""

    graph: GraphOption
    method: Annotated[
        str,
        Option(
            "How confounding is allowed for: " + "; ".join(f"{name} ({m.help})" for name, m in METHODS.items()) + ".",
            "M",
            check=_known_method,
        ),
    ] = "joint"
    alpha: AlphaOption = 0.05
    cmax: CmaxOption = None


@dataclass(frozen=True)
class SembapOptions(PathwayOptions, _SembapArguments):
    """The options of `sembap`."""

    group: GroupOption = None
    _: KW_ONLY
    case: CaseOption = None
    tolerance: ToleranceOption = 0.05
    n_factors: Annotated[
        int | None,
        Option(
            "For joint, glpc, pc and pcss: the factors to take from the pathway's own nodes. Default: estimated.",
            "K",
            check=whole_number(),
            flag="--factors",
            key="factors",
        ),
    ] = None
    penalty: Annotated[
        float | None,
        Option("For glasso and lrps. Default: sqrt(log(nodes) / samples).", "X", check=number(above=0)),
    ] = None
    gamma: Annotated[
        float, Option("For lrps: the sparse part's share of the penalty.", "X", check=number(above=0, below=1))
    ] = 0.15
    between: BetweenOption = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, shown in (("n_factors", "n_factors (--factors)"), ("penalty", "penalty")):
            if getattr(self, name) is not None and name not in METHODS[self.method].uses:
                users = ", ".join(key for key, method in METHODS.items() if name in method.uses)
                raise InputError(f"{shown} is for the methods {users}; {self.method} has no use for it.")


@dataclass(frozen=True)
class _SemArguments:
    """Fixes the order of the positional arguments of `sem`."""

    graph: GraphOption = None


@dataclass(frozen=True)
class SemOptions(PathwayOptions, _SemArguments):
    """The options of `sem`."""

    group: GroupOption = None
    _: KW_ONLY
    case: CaseOption = None
    bowfree: Annotated[
        Any,
        Option(
            "Pairs whose errors may covary: a graph, or a dsep or sembap folder. Use it with unadjusted data.",
            "FILE",
            form="file",
        ),
    ] = None
    between: BetweenOption = None


@dataclass(frozen=True)
class _ScanArguments:
    """Fixes the order of the positional arguments of `scan`."""

    pathways: Annotated[
        Any,
        Option(
            "A folder of graph files, an edge table with a pathway column or, in Python, graphs by name.",
            "PATH",
            form="file",
        ),
    ]


@dataclass(frozen=True)
class ScanOptions(PathwayOptions, _ScanArguments):
    """The options of `scan`."""

    group: GroupOption = None
    _: KW_ONLY
    case: CaseOption = None
    draws: Annotated[
        int,
        Option("The sets of random features with which each pathway's fit is compared.", "N", check=whole_number(10)),
    ] = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.group is None:
            raise InputError("A scan needs a group (--group): the covariate whose effect on the pathways is tested.")
