"""The dSVA paper's simulation study: 864 settings, every method."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.factors.coefficients import Factors
from ddecon.factors.count import count_with
from ddecon.factors.effects import choose_effects
from ddecon.factors.inference import feature_tests
from ddecon.factors.problem import Problem, Solution
from ddecon.factors.setup import open_problem
from ddecon.io.write import write_table
from ddecon.options.fit import ModelOptions
from ddecon.options.methods import METHODS
from ddecon.simulate.cohort import simulate_cohort
from ddecon.simulate.truth import auc, discoveries
from ddecon.study.runner import Rows, run_study

#: The paper's Table 1, in the names of `simulate_cohort`.
GRID: dict[str, tuple[Any, ...]] = {
    "rho": (0.0, 0.4, 0.7),
    "confounding": (0.0, 0.5, 1.0),
    "affected": (0.1, 0.2, 0.4, 0.6),
    "responding": (0.05, 0.1, 0.2),
    "overlap": (True, False),
    "factors": (2, 4),
    "binary": (True, False),
}
_CONTROLS = 0.06


def dsva_study(
    folder: str | Path, *, runs: int = 10, features: int = 5000, seed: int = 0, overwrite: bool = False
) -> pd.DataFrame:
    """Run or resume the study, and write its runs, each setting's means, a summary and the figures.

    Returns the summary, by rho and method.
    """
    from ddecon.study.dsva_figures import draw_figures

    settings = [
        {"run": run, "setting": number, **dict(zip(GRID, values, strict=True))}
        for run in range(runs)
        for number, values in enumerate(product(*GRID.values()))
    ]
    identity = {"seed": seed, "features": features}
    table = run_study("dsva", one_run, settings, folder, features, seed, identity=identity, overwrite=overwrite)
    table["failed"] = table["fdr"] > 0.5
    means = table.drop(columns=["run", "setting"]).groupby([*GRID, "method"], sort=False).mean().reset_index()
    summary = means.groupby(["rho", "method"], sort=False).agg(
        fdr=("fdr", "mean"),
        worst_fdr=("fdr", "max"),
        settings_above_10_percent=("fdr", lambda fdr: int((fdr > 0.1).sum())),
        power=("power", "mean"),
        auc=("auc", "mean"),
        mse=("mse", "mean"),
    )
    for name, frame in (("runs", table), ("means", means), ("summary", summary)):
        write_table(frame, Path(folder) / f"{name}.tsv")
    draw_figures(means, Path(folder))
    return summary


def one_run(features: int, seed: int, run: int, setting: int, **parameters: Any) -> Rows:
    """Simulate one data set, and score every method on it."""
    random = np.random.default_rng([seed, run, setting])
    y = simulate_cohort(100, features, seed=int(random.integers(2**63)), **parameters)
    truth = y["true_beta"].to_numpy()
    rows = []
    for method, problem, solution in _solutions(y, random):
        effect = METHODS[method].effect if method in METHODS else "direct"
        effects = choose_effects(problem, solution, Factors.of(problem, solution), effect)
        [tests] = feature_tests(problem, solution, [effects.removed], effects.in_direct)
        found = discoveries(tests.padj[:, 0], truth != 0)
        scores = {"auc": auc(tests.pvalue[:, 0], truth != 0), "mse": np.mean((tests.beta[:, 0] - truth) ** 2)}
        rows.append(
            {"method": method, "count": solution.n_factors, "fdr": found["fdr"], "power": found["power"], **scores}
        )
    return rows


def _solutions(y: xr.DataArray, random: np.random.Generator) -> Iterator[tuple[str, Problem, Solution]]:
    """The paper's methods share one count and one decomposition; `robust` has its own."""
    plain = open_problem(y, ModelOptions("x", method="dsva", transform="none"))
    hidden = np.array([values for name, values in y.coords.items() if str(name).startswith("z")]).T
    yield "known", plain, plain.given(hidden / np.linalg.norm(hidden, axis=0))
    default = open_problem(y, ModelOptions("x", transform="none"))
    yield "robust", default, METHODS["robust"].solve(default, count_with(default, "permutation").n_factors)
    count = count_with(plain, "permutation").n_factors
    for quality, allowed in (("good", y["true_beta"].to_numpy() == 0), ("poor", np.ones(len(y), bool))):
        chosen = random.choice(np.flatnonzero(allowed), round(_CONTROLS * len(y)), replace=False)
        plain.controls = np.isin(np.arange(len(y)), chosen)
        yield f"ruv4-{quality}", plain, METHODS["ruv4"].solve(plain, count)
    for method in ("dsva", "leapp", "irw", "twostep", "residual-pca", "pca", "none"):
        yield method, plain, METHODS[method].solve(plain, 0 if method == "none" else count)
