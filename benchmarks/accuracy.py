"""False discoveries and power of the default, in simulation and on real matrices.

python -m benchmarks.accuracy [simulation] [grid] [real] [known]
"""

import logging
import sys
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

import ddecon
from benchmarks.harness import REFERENCE, print_table
from ddecon.engine.tasks import run_tasks
from ddecon.simulate.truth import discoveries
from ddecon.study.dsva import GRID

METHODS = ("robust", "dsva", "leapp", "irw", "twostep", "pca", "residual-pca", "none")


def scored(y, responds, *terms, **options):
    found = discoveries(ddecon.fit(y, "x", *terms, **options)["padj"].to_numpy()[:, 0], responds)
    return found["fdr"], found["power"]


def simulated(samples, rho, responding, gaps, seed):
    """One data set, with the other parameters drawn from the paper's table."""
    pick = np.random.default_rng(seed)
    grid = {"factors": (2, 4), "confounding": (0, 0.5, 1), "affected": (0.1, 0.2, 0.4, 0.6)}
    drawn = {name: pick.choice(values) for name, values in (grid | {"overlap": (0, 1), "binary": (0, 1)}).items()}
    y = ddecon.simulate_cohort(samples, 5000, rho=rho, responding=responding, seed=seed, **drawn)
    y = y.where(pick.random(y.shape) >= gaps) if gaps else y
    responds, hidden = y["true_beta"].to_numpy() != 0, [f"z{i + 1}" for i in range(drawn["factors"])]
    return [*scored(y, responds), *scored(y, responds, hidden, method="none")]


def simulation():
    cases = [(*case, 0) for case in product((100, 2000), (0, 0.4, 0.7), (0.1, 0.5))] + [(100, 0.4, 0.1, 0.05)]
    for case in cases:
        runs = 40 if case[0] == 100 else 6
        means = np.mean(run_tasks("draws", simulated, [(*case, seed) for seed in range(runs)]), axis=0)
        labels = dict(zip(("Samples", "ρ", "Responding", "Missing"), case, strict=True))
        yield labels | {"Data sets": runs, "FDR": means[0], "Power ÷ known factors": means[1] / means[3]}


def grid_draw(seed, settings):
    y = ddecon.simulate_cohort(100, 5000, seed=seed, **settings)
    responds, hidden = y["true_beta"].to_numpy() != 0, [f"z{i + 1}" for i in range(settings["factors"])]
    return [*scored(y, responds), *scored(y, responds, hidden, method="none")]


def grid():
    """One data set from each of the paper's 864 settings. `ddecon study dsva` runs more, with every method."""
    settings = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    for rho in GRID["rho"]:
        jobs = [(seed, own) for seed, own in enumerate(settings) if own["rho"] == rho]
        means = np.mean(run_tasks("draws", grid_draw, jobs), axis=0)
        yield {"ρ": rho, "FDR": means[0], "Power": means[1], "Power ÷ known factors": means[1] / means[3]}


def study(name):
    return ddecon.read(REFERENCE / "data" / name / "matrix.tsv.gz", REFERENCE / "data" / name / "samples.tsv")


def spiked(seed, values, components):
    """A label that follows the top components, with effects on a tenth of the features; then a random label."""
    random, (features, samples) = np.random.default_rng([1, seed]), values.shape
    trait = components @ random.standard_normal(3) / np.sqrt(3) + random.standard_normal(samples)
    x = (trait > np.median(trait)).astype(float)
    size = 8 * np.nanstd(values, axis=1) / np.sqrt(samples)
    beta = random.normal(0, size) * (random.random(features) < 0.1)

    def labelled(matrix, label):
        return xr.DataArray(matrix, {"x": ("sample", label)}, ("feature", "sample"), attrs={"transform": "none"})

    y, shuffled = labelled(values + np.outer(beta, x), x), labelled(values, random.permutation(x))
    alarm = scored(shuffled, np.zeros(features, bool))[0]
    return [*scored(y, beta != 0), *scored(y, beta != 0, method="dsva"), alarm]


def real(draws=60):
    brca = study("brca")
    matrices = {name: study(name) for name in ("bladder", "als", "methylation", "gender", "hapmap24")}
    for name, y in {"brca tumours": brca[:, brca["tumour"] == 1], **matrices}.items():
        values = y.to_numpy()
        centred = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
        components = np.linalg.eigh(centred.T @ centred)[1][:, -3:] * np.sqrt(values.shape[1])
        means = np.mean(run_tasks("draws", spiked, [(seed,) for seed in range(draws)], values, components), axis=0)
        yield {
            "Matrix": name,
            "FDR": means[0],
            "dsva's FDR": means[2],
            "Power ÷ dsva's": means[1] / means[3],
            "Random labels with a discovery": means[4],
        }


def known():
    """Bladder's batches and hapmap24's sex chromosomes."""
    bladder, hapmap = study("bladder"), study("hapmap24")
    batches = pd.get_dummies(bladder["batch"].to_numpy()).to_numpy(float)
    batches -= batches.mean(axis=0)
    chromosomes = pd.read_csv(REFERENCE / "data/hapmap24/features.tsv", sep="\t")["chr"]
    for method in METHODS:
        factors = ddecon.fit(bladder, "cancer", method=method)["factors"].to_numpy()
        explained = np.sum((np.linalg.qr(factors)[0].T @ batches) ** 2) / np.sum(batches**2)
        hits = ddecon.fit(hapmap, "group", method=method)["padj"].to_numpy()[:, 0] < 0.05
        on_sex = chromosomes[hits].isin(["chrX", "chrY"]).mean()
        yield {
            "Method": method,
            "bladder: factors": factors.shape[1],
            "Batch variance explained": explained,
            "hapmap24: discoveries": hits.sum(),
            "On X or Y": on_sex,
        }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in (simulation, grid, real, known):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print_table(list(part()))
