"""`ddecon fit`, `sweep`, `adjust` and `score`."""

from typing import Annotated, Any

from typer import Argument, Option, echo

from ddecon.cli.options import Settings, analysis, unreported
from ddecon.errors import InputError

Data = Annotated[str, Argument(help="A matrix file or a store.")]
Samples = Annotated[str | None, Option(metavar="TABLE", help="A sample table, matched to the matrix by ID.")]
Primary = Annotated[str | None, Option(metavar="TERMS", help="Formula terms to test, such as disease.")]
Adjust = Annotated[str | None, Option(metavar="TERMS", help="Known covariates, such as 'age + C(plate)'.")]
Method = Annotated[str, Option(metavar="M", help="robust, dsva, ruv4, leapp, irw, twostep, pca, residual-pca or none.")]
Reference = Annotated[list[str] | None, Option(metavar="COLUMN=LEVEL", help="A reference level. Repeatable.")]
Controls = Annotated[str | None, Option(metavar="FILE", help="For ruv4: negative controls, one ID a line.")]
Missing = Annotated[str | None, Option(metavar="CODE", help="The code for a missing covariate, such as -9.")]
Transform = Annotated[str, Option(metavar="T", help="auto, none, log2, logcpm, logit or rank-normal.")]
Svd = Annotated[str, Option(metavar="SOLVER", help="auto, gram, tsqr or randomized.")]
Fitted = Annotated[str, Option("--fit", metavar="DIR", help="The output folder of `ddecon fit`.")]


@analysis
def fit(
    data: Data,
    samples: Samples = None,
    primary: Primary = None,
    adjust: Adjust = None,
    method: Method = "robust",
    factors: Annotated[
        str, Option(metavar="K|ESTIMATOR", help="A number, permutation, deterministic, onatski, leek or elbow.")
    ] = "permutation",
    reference: Reference = None,
    contrast: Annotated[
        list[str] | None, Option(metavar="NAME=A-B", help="A difference of levels to report. Repeatable.")
    ] = None,
    controls: Controls = None,
    missing: Missing = None,
    transform: Transform = "auto",
    svd: Svd = "auto",
    moderate: Annotated[
        bool | None, Option(help="Moderate variances by empirical Bayes. Default: for robust only.")
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Test each feature, adjusted for hidden factors.

    \b
    Examples:
      ddecon fit expr.tsv.gz --samples samples.csv --primary disease --out results
      ddecon fit cohort.zarr --primary disease --reference disease=healthy \\
          --adjust 'age + C(plate)' --workers 8 --memory 4GB --out results
      ddecon fit expr.bed.gz --method pca --factors 30 --out covariates
    """
    from ddecon.io.read import read
    from ddecon.workflow.fit import run_fit, summary
    from ddecon.workflow.run import open_run

    options = _options(primary, adjust, method, reference, controls, missing, transform, svd) | {
        "n_factors": int(factors) if factors.removeprefix("-").isdecimal() else factors,
        "contrasts": _pairs("--contrast", contrast),
        "moderate": moderate,
    }
    inputs = {"data": data, "samples": samples, "controls": controls}
    with open_run("fit", settings, inputs=inputs, options=options) as run:
        result = run_fit(run, read(data, samples), **options)
    echo(f"{summary(result)}\nResults are in {settings.out}.")


@unreported
def sweep(
    data: Data,
    samples: Samples = None,
    primary: Primary = None,
    adjust: Adjust = None,
    method: Method = "robust",
    largest: Annotated[int | None, Option(metavar="K", min=0, help="The largest count. Default: 20.")] = None,
    reference: Reference = None,
    controls: Controls = None,
    missing: Missing = None,
    transform: Transform = "auto",
    svd: Svd = "auto",
    *,
    settings: Settings,
) -> None:
    """Compare the count estimators, and what each count would find.

    \b
    Example:
      ddecon sweep expr.tsv.gz --samples samples.csv --primary disease --largest 30 --out sweep
    """
    from ddecon.io.read import read
    from ddecon.workflow.fit import run_sweep
    from ddecon.workflow.run import open_run

    options = _options(primary, adjust, method, reference, controls, missing, transform, svd)
    inputs = {"data": data, "samples": samples, "controls": controls}
    with open_run("sweep", settings, inputs=inputs, options=options | {"largest": largest}) as run:
        counts = None if largest is None else range(largest + 1)
        text = run_sweep(run, read(data, samples), counts, **options)
    echo(text)


@unreported
def adjust(
    data: Data,
    fit: Fitted,
    samples: Samples = None,
    tsv: Annotated[bool, Option("--tsv", help="Write adjusted.tsv in place of adjusted.zarr.")] = False,
    *,
    settings: Settings,
) -> None:
    """Write the matrix with a fit's hidden factors removed, for plots and clustering.

    \b
    Example:
      ddecon adjust cohort.zarr --fit results --out clean
    """
    from ddecon.io.read import read
    from ddecon.io.store import open_result
    from ddecon.workflow.fit import run_adjust
    from ddecon.workflow.run import open_run

    inputs = {"data": data, "samples": samples, "fit": fit}
    with open_run("adjust", settings, inputs=inputs, options={"tsv": tsv}) as run:
        clean = run_adjust(run, read(data, samples), open_result(fit), text=tsv)
    echo(f"Wrote {clean.shape[0]:,} features × {clean.shape[1]:,} samples to {settings.out}.")


@unreported
def score(data: Data, fit: Fitted, samples: Samples = None, *, settings: Settings) -> None:
    """Estimate a fit's factors for new samples, without their labels.

    \b
    Example:
      ddecon score new.tsv.gz --fit results --out scores
    """
    from ddecon.io.read import read
    from ddecon.io.store import open_result
    from ddecon.workflow.fit import run_score
    from ddecon.workflow.run import open_run

    with open_run("score", settings, inputs={"data": data, "samples": samples, "fit": fit}) as run:
        scores = run_score(run, read(data, samples), open_result(fit))
    echo(f"Wrote {scores.shape[1]} factors for {scores.shape[0]:,} samples to {settings.out}.")


def _options(
    primary: str | None,
    adjust: str | None,
    method: str,
    reference: list[str] | None,
    controls: str | None,
    missing: str | None,
    transform: str,
    svd: str,
) -> dict[str, Any]:
    return {**locals(), "reference": _pairs("--reference", reference)}


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    parts = [text.partition("=") for text in texts or []]
    if wrong := [name for name, equals, _ in parts if not equals]:
        raise InputError(f"{option} takes NAME=VALUE, and {wrong[0]!r} has no equals sign.")
    return {name.strip(): value.strip() for name, _, value in parts}
