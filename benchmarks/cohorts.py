"""False discoveries and power of the default on the kinds of cohort that break simpler tests.

python -m benchmarks.cohorts [PART...] [DRAWS]

The parts are batches, small, missing, noise, quality, repeats, labels, counts and depth.
"""

import logging
import sys

import numpy as np
import xarray as xr

import ddecon
from benchmarks.accuracy import study
from benchmarks.harness import print_table, r_table
from ddecon.engine.tasks import run_tasks
from ddecon.simulate.truth import discoveries

FACTORS = ["z1", "z2", "z3", "z4"]


def scored(fit, truth, column="padj"):
    found = discoveries(fit[column].to_numpy()[:, 0], truth.to_numpy() != 0)
    return found["fdr"], found["power"]


def means(draw, draws, *settings):
    """The mean of each figure that `draw(seed, *settings)` returns."""
    results = run_tasks("draws", draw, [(seed,) for seed in range(draws)], *settings)
    return {name: float(np.mean([result[name] for result in results])) for name in results[0]}


def default_figures(y, adjust=None, **options):
    fit = ddecon.fit(y, "x", adjust, **options)
    fdr, power = scored(fit, y["true_beta"])
    return fit, {"FDR": fdr, "Power": power, "Factors": fit.sizes["factor"]}


def hidden_batch(seed, samples, agreement, exactly):
    random = np.random.default_rng([2, seed])
    y = ddecon.simulate_cohort(samples, 5000, confounding=0, seed=seed)
    place = random.permutation(samples) / samples if exactly else random.random(samples)
    batch = np.where(place < agreement, y["x"], 1 - y["x"])
    y = y + np.outer(random.normal(0, 2, 5000) * (random.random(5000) < 0.6), batch)
    fit, figures = default_figures(y)
    return figures | {"Total chosen": fit["effect"].item() == "total"}


def batches(draws):
    for samples in (50, 120):
        for agreement in (0.8, 0.9):
            label = f"A hidden batch agrees with the group {agreement:.0%} of the time; {samples} samples"
            yield {"Cohort": label} | means(hidden_batch, 3 * draws, samples, agreement, True)
    label = "Each of 50 samples agrees with a probability of 90%"
    yield {"Cohort": label} | means(hidden_batch, 10 * draws, 50, 0.9, False)


def small_study(seed, samples, factors):
    y = ddecon.simulate_cohort(samples, 5000, factors=factors, seed=seed)
    fit, figures = default_figures(y)
    direct = scored(fit, y["true_beta"], "padj_direct")[0]
    return figures | {"Total chosen": fit["effect"].item() == "total", "FDR of the direct effect": direct}


def small(draws):
    for samples, factors in ((12, 4), (12, 2), (8, 2), (20, 4)):
        yield {"Cohort": f"{samples} samples, {factors} factors"} | means(small_study, 6 * draws, samples, factors)


def blocked(seed, levels, size, method):
    """Groups balanced within blocks, with a quarter of the plexes or 30% of the paired values missing."""
    random = np.random.default_rng([3, seed])
    y = ddecon.simulate_cohort(levels * size, 3000, seed=seed)
    block = np.arange(levels * size) % levels
    y = y + random.normal(size=(3000, levels))[:, block] + random.normal(20, 2, (3000, 1))
    seen = (
        random.random(y.shape) > 0.3 if size == 2 else (random.random((3000, levels)).argsort() >= levels / 4)[:, block]
    )
    return default_figures(y.where(seen).assign_coords(block=("sample", block)), "C(block)", method=method)[1]


def half_missing(seed):
    return default_figures(ddecon.simulate_cohort(100, 3000, factors=3, missing=0.5, seed=seed))[1]


def missing(draws):
    for method in ("robust", "dsva"):
        for levels, size in ((8, 10), (24, 10), (20, 2), (60, 2)):
            what = (
                f"{levels} pairs, 30% missing" if size == 2 else f"{levels} plexes, each feature absent from a quarter"
            )
            yield {"Cohort": f"{what}; {method}"} | means(blocked, draws, levels, size, method)
    yield {"Cohort": "3 factors, half of the values missing"} | means(half_missing, draws)


def noisy(seed, samples, settings):
    y = ddecon.simulate_cohort(samples, 4000, **{"factors": 4} | settings, seed=seed)
    plain = default_figures(y, weights="none", robust_errors=False)[1]
    return default_figures(y)[1] | {f"{name}, unweighted": value for name, value in plain.items()}


def noise(draws):
    for label, samples, settings in (
        ("Equal noise", 100, {}),
        ("Equal noise, 60 cases of 400", 400, {"cases": 0.15}),
        (
            "60 cases of 400 with twice the SD in a fifth of the features",
            400,
            {"cases": 0.15, "case_sd": 2, "unequal": 0.2},
        ),
        ("The same in all features", 400, {"cases": 0.15, "case_sd": 2}),
        ("20 of 1,000 exposed; 0.2% outliers", 1000, {"cases": 0.02, "outliers": 0.002}),
        ("No factor; 0.2% outliers", 200, {"factors": 0, "outliers": 0.002}),
        ("Counts with no factor, depths that vary by 20%", 200, {"counts": True, "factors": 0}),
    ):
        yield {"Cohort": label} | means(noisy, max(2, draws * 100 // max(samples, 100)), samples, settings)


def unequal_quality(seed, samples):
    y = ddecon.simulate_cohort(samples, 4000, factors=4, confounding=0.5, quality=0.5, seed=seed)
    design = np.column_stack([np.ones(samples), *(y[name] for name in FACTORS), y["x"]])
    limma = discoveries(r_table("array_weights.R", y, design), y["true_beta"].to_numpy() != 0)
    return default_figures(y)[1] | {"FDR, arrayWeights": limma["fdr"], "Power, arrayWeights": limma["power"]}


def quality(draws):
    for samples in (20, 40, 120):
        label = f"Unequal sample quality, {samples} samples; limma has the true factors"
        yield {"Cohort": label} | means(unequal_quality, draws, samples)


def repeated(seed, donors, size, confounding):
    y = ddecon.simulate_cohort(donors * size, 4000, repeats=size, confounding=confounding, seed=seed)
    averaged = y.coarsen(sample=size, coord_func={"sample": "min", "donor": "min"}).mean()
    fdr, power = scored(ddecon.fit(averaged, "x", effect="direct"), y["true_beta"])
    return default_figures(y, "(1|donor)")[1] | {"FDR, averaged by donor": fdr, "Power, averaged by donor": power}


def repeats(draws):
    for donors, size, confounding in ((60, 3, 1), (60, 3, 0), (20, 4, 0)):
        label = f"{donors} donors × {size}, {'a' if confounding else 'no'} confounded factor"
        yield {"Cohort": label} | means(repeated, draws, donors, size, confounding)


def null_figures(y, adjust=None):
    hits = int((ddecon.fit(y, "x", adjust, independent=True)["padj"] < 0.05).sum())
    return {"Draws with a hit": hits > 0, "With over 10": hits > 10, "Hits": hits}


def random_label(seed, y, kind):
    random, samples = np.random.default_rng([4, seed]), y.sizes["sample"]
    if kind == "donor labels":
        donors, codes = np.unique(y["donor"], return_inverse=True)
        return null_figures(y.assign_coords(x=("sample", random.permutation(len(donors))[codes] % 2)), "(1|donor)")
    exposed = random.permutation(samples) < round(0.06 * samples)
    return null_figures(
        y.assign_coords(x=("sample", exposed if kind == "6% exposed" else random.lognormal(size=samples)))
    )


def labels(draws):
    brca, gender = study("brca"), study("gender")
    for name, y in (("methylation", study("methylation")), ("brca tumours", brca[:, brca["tumour"] == 1])):
        for kind in ("6% exposed", "a log-normal exposure"):
            yield {"Cohort": f"{name}, {kind}"} | means(random_label, 3 * draws, y, kind)
    # An array's name starts with the number of its brain.
    brains = gender.assign_coords(donor=("sample", gender.indexes["sample"].str[:2]))
    ten = brca.assign_coords(donor=brca["patient"])[:, :20]
    for name, y in (("gender, 84 arrays of 10 brains", brains), ("brca, 10 patients × 2", ten)):
        yield {"Cohort": f"{name}, random donor labels"} | means(random_label, 3 * draws, y, "donor labels")


def thinned(seed, reads, share):
    random = np.random.default_rng([5, seed])
    x = random.permutation(reads.shape[1]) % 2
    values = random.binomial(reads.astype(int), np.where(x, share, 1))
    return null_figures(xr.DataArray(values, {"x": ("sample", x)}, ("feature", "sample")))


def libraries(seed, samples, case_depth, one_way):
    """Counts with ten fading factors. A tenth of the features respond, by a few standard errors or strongly upwards."""
    settings = {"factors": 10, "fading": 0.8, "confounding": 0.5, "responding": 0 if one_way else 0.1}
    y = ddecon.simulate_cohort(samples, 4000, counts=True, case_depth=case_depth, seed=seed, **settings)
    if one_way:
        random = np.random.default_rng([6, seed])
        effects = np.abs(random.normal(0, 0.5, len(y))) * (random.random(len(y)) < 0.1)
        added = random.poisson(y.to_numpy() * np.expm1(np.outer(effects, y["x"])))
        y = (y + added).assign_coords(true_beta=("feature", effects))
    uncorrected = default_figures(y, weights="samples")[1]
    return default_figures(y)[1] | {"FDR with weights=samples": uncorrected["FDR"]}


def counts(draws):
    for label, *settings in (
        ("200 samples; cases at a fifth of the depth", 200, 0.2, False),
        ("600 samples; cases at a fifth of the depth", 600, 0.2, False),
        ("200 samples; all effects upwards", 200, 1, True),
    ):
        yield {"Cohort": label} | means(libraries, draws, *settings)


def depth(draws):
    bottomly = study("bottomly")
    reads = bottomly[:, bottomly["strain"] == "B6"].to_numpy()
    for label, share in (("equal depth", 1), ("one group at an eighth of the depth", 1 / 8)):
        yield {"Cohort": f"bottomly, one strain, 5 against 5, {label}"} | means(thinned, 3 * draws, reads, share)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    number = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 10)
    parts = (batches, small, missing, noise, quality, repeats, labels, counts, depth)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        print_table(list(part(number)))
