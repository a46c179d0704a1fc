"""`adjust` beside sva's ComBat and fsva.

python -m benchmarks.cleaning [combat] [fsva] [prediction] [chance] [bladder] [large] [--folder DIR]
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import ddecon
from benchmarks.harness import DDECON, REFERENCE, best_of, command, measured, print_table, rscript
from ddecon.io.store import write_matrix
from ddecon.sklearn import Deconfounder

SAMPLES, FEATURES, FACTORS, BATCHES = 1000, 20_000, 4, 10
WORKERS = ["--workers", 2, "--memory", "1GB"]


def in_r(job, y, new, factors):
    """Run cleaning.R on a matrix whose last `new` samples are new. Return its timings, and what fsva gave."""
    with tempfile.TemporaryDirectory() as folder:
        y.to_numpy().tofile(f"{folder}/y")
        for name in {"x", "batch"} & set(y.coords):
            y[name].to_numpy().astype(float).tofile(f"{folder}/{name}")
        seconds = rscript("cleaning.R", folder, job, y.shape[1] - new, new, len(y), factors)
        clean = Path(folder, "clean")
        return seconds, np.fromfile(clean).reshape(-1, len(y)) if clean.exists() else None


def race(jobs, theirs):
    times = {name: best_of(job, 5) for name, job in jobs.items()}
    return [{"Job": name, "ddecon (s)": ours, "R (s)": theirs, "Ratio": theirs / ours} for name, ours in times.items()]


def combat():
    """Known batches, equalised. ComBat does its own regression, so the fit counts."""
    batch = np.arange(SAMPLES) % BATCHES
    y = ddecon.simulate_cohort(SAMPLES, FEATURES, factors=0, seed=1).compute().assign_coords(batch=("sample", batch))
    y += np.random.default_rng(0).normal(size=(FEATURES, BATCHES))[:, batch]

    def fitted():
        return ddecon.fit(y, "x", "C(batch)", method="none")

    fit = fitted()
    jobs = {
        "fit and adjust": lambda: ddecon.adjust(y, fitted(), equalise="batch").to_numpy(),
        "adjust alone": lambda: ddecon.adjust(y, fit, equalise="batch").to_numpy(),
    }
    return race(jobs, in_r("combat", y, 0, 0)[0]["combat"])


def fsva(new=100):
    """The training samples and new ones, cleaned with factors that are already estimated, on both sides."""
    y = ddecon.simulate_cohort(SAMPLES, FEATURES, factors=FACTORS, overlap=False, seed=1).compute()
    fit = ddecon.fit(y[:, :-new], "x", n_factors=FACTORS, effect="direct")
    jobs = {
        "adjust": lambda: ddecon.adjust(y, fit).to_numpy(),
        "adjust, blind": lambda: ddecon.adjust(y, fit, blind=True).to_numpy(),
    }
    return race(jobs, in_r("time", y, new, FACTORS)[0]["fsva"])


def confounded(agreement, seed, training=100, new=400, features=1000):
    """A batch that agrees with the label so often in training, and half the time in the new samples."""
    random = np.random.default_rng(seed)
    x = np.arange(training + new) % 2
    agrees = random.random(len(x)) < np.where(np.arange(len(x)) < training, agreement, 0.5)
    batch = np.where(agrees, x, 1 - x)
    effects = random.normal(0, 0.4, features) * (random.random(features) < 0.1)
    loadings = random.normal(0, 1, features) * (random.random(features) < 0.5)
    values = np.outer(effects, x) + np.outer(loadings, batch) + random.normal(size=(features, len(x)))
    return xr.DataArray(values, {"x": ("sample", x)}, ("feature", "sample"))


def prediction(draws=5, training=100):
    """The accuracy of logistic regression: on new samples."""
    rows = []
    for agreement in (0.8, 0.9):
        for seed in range(draws):
            y = confounded(agreement, seed)
            values, x = y.to_numpy().T, y["x"].to_numpy()
            versions = {
                "No cleaning": values,
                "fsva": in_r("accuracy", y, len(x) - training, 1)[1],
                "Deconfounder": Deconfounder().fit(values[:training], x[:training]).transform(values),
            }
            row = {"Labels": f"The batch agrees in {agreement:.0%} of training"}
            for name, clean in versions.items():
                model = LogisticRegression(max_iter=1000).fit(clean[:training], x[:training])
                row[name] = model.score(clean[training:], x[training:])
            rows.append(row)
    return pd.DataFrame(rows).groupby("Labels", as_index=False).mean().to_dict("records")


def chance(draws=20):
    """Its accuracy under five-fold cross-validation, with random labels."""
    rows = []
    for seed in range(draws):
        values = ddecon.simulate_cohort(100, 1000, factors=5, seed=seed).to_numpy().T
        x = np.random.default_rng(1000 + seed).permutation(100) % 2
        classifier = LogisticRegression(max_iter=1000)
        models = {"No cleaning": classifier, "Deconfounder": make_pipeline(Deconfounder(), classifier)}
        rows.append({"Labels": "Random"} | {name: cross_val_score(m, values, x).mean() for name, m in models.items()})
    return pd.DataFrame(rows).groupby("Labels", as_index=False).mean().to_dict("records")


def bladder():
    """The share of the variance within groups that follows the batch."""
    y = ddecon.read(REFERENCE / "data/bladder/matrix.tsv.gz", REFERENCE / "data/bladder/samples.tsv")
    fit = ddecon.fit(y, "cancer", "C(batch)")
    versions = {
        "As given": y,
        "Batch declared": ddecon.adjust(y, fit),
        "Batch declared and equalised": ddecon.adjust(y, fit, equalise="batch"),
    }
    groups, batches = (pd.get_dummies(y[name].values).to_numpy(float) for name in ("cancer", "batch"))

    def left(values, design):
        return np.square(values - design @ np.linalg.lstsq(design, values)[0]).sum()

    shares = {
        name: 1 - left(v.values.T, np.c_[groups, batches]) / left(v.values.T, groups) for name, v in versions.items()
    }
    return [{"Matrix": name, "Batch's share (%)": round(100 * share, 2)} for name, share in shares.items()]


def large_inputs(folder, samples=2000, features=850_000):
    """A store and its fit, unless the folder has them."""
    store, fit = Path(folder, "y.zarr"), Path(folder, "fit")
    if not store.exists():
        y = ddecon.simulate_cohort(samples, features, factors=FACTORS, dtype="float32", seed=1)
        write_matrix(y.assign_coords(batch=("sample", np.arange(samples) % BATCHES)), store)
    if not (fit / "run.json").exists():
        design = ["--primary", "x", "--adjust", "C(batch)", "--factors", FACTORS, "--no-report"]
        command(*DDECON, "fit", store, *design, *WORKERS, "--out", fit)
    return store, fit


def large(folder):
    """The command, from a store to a store, on two workers of 1 GB."""
    (store, fit), rows = large_inputs(folder), []
    for options in ([], ["--equalise", "batch"]):
        with tempfile.TemporaryDirectory() as out, measured() as usage:
            command(*DDECON, "adjust", store, "--fit", fit, *options, *WORKERS, "--out", out)
        job = " ".join(["ddecon adjust", *options])
        rows.append({"Job": job, "Seconds": usage.seconds, "Largest process (GB)": usage.child_peak / 1e9})
    return rows


if __name__ == "__main__":
    logging.getLogger("ddecon").setLevel(logging.ERROR)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--folder", help="Where the large store and its fit are kept between runs.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {part.__name__: part for part in (combat, fsva, prediction, chance, bladder)}
        parts["large"] = lambda: large(given.folder or scratch)
        for name in given.parts or parts:
            print_table(parts[name]())
