"""Every method and command, beside a floor measured in the same run.

python -m benchmarks [small] [tall] [wide] [pathway] [start]

The matrices have 30 fading factors, and where the count is given it is 6. The floor of a factor job is one sweep over
the values plus one Gram matrix; thin passes can beat it. That of a job which only moves data is a copy, through a file
where it writes one. That of a pathway job is the correlation matrix and its eigenvectors. A command's floor also has
the time that Python takes to import xarray and dask.array. Peak memory is the largest process's, data included.
"""

import logging
import os
import sys
import tempfile
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import networkx as nx
import numpy as np

import ddecon
from benchmarks.harness import DDECON, HERE, REFERENCE, best_of, command, measured, print_table
from benchmarks.speed import fading
from ddecon.io.store import write_matrix
from ddecon.io.write import write_table
from ddecon.options.methods import ESTIMATORS, METHODS
from ddecon.options.pathway_methods import METHODS as PATHWAY_METHODS
from ddecon.simulate.pathway import random_dag
from ddecon.workflow.run import session
from ddecon.workflow.settings import Settings

SHAPES = {"small": (130, 9000), "tall": (240, 200_000), "wide": (4000, 7000)}


def timed(job, call, floor, *, warm=False, once=False, own=True):
    """One row. A quick call runs twice, so that the better run has its libraries loaded and its kernels compiled."""
    runs = []
    while not runs or (len(runs) < 2 and not once and (warm or runs[0].seconds < 6)):
        with measured() as usage:
            call()
        runs.append(usage)
    usage = min(runs, key=lambda run: run.seconds)
    peak = max(usage.child_peak, own * usage.peak)
    print(f"{job}: {usage.seconds:.2f} s", file=sys.stderr)
    return {
        "Job": job,
        "Seconds": usage.seconds,
        "Peak (MB)": peak / 1e6,
        "Floor": floor,
        "Ratio": usage.seconds / floor,
    }


@cache
def importing():
    return best_of(partial(command, sys.executable, "-c", "import xarray, dask.array"))


def typed(line, floor, name=None, **options):
    call = partial(command, *DDECON, *line.split(), "--overwrite")
    return timed(f"`ddecon {name or line.split(' --out')[0]}`", call, floor + importing(), own=False, **options)


def dense_floor(values):
    return best_of(values.max) + best_of(lambda: values.T @ values, 2)


def in_python(y, floor):
    fit = partial(ddecon.fit, y, "x")
    random = np.random.default_rng(0)
    for method in METHODS:
        controls = y["true_beta"].to_numpy() == 0 if method == "ruv4" else None
        yield timed(f"fit, {method}", partial(fit, method=method, n_factors=6, controls=controls), floor)
    for estimator in ESTIMATORS:
        yield timed(
            f"fit, {estimator} count",
            partial(fit, n_factors=estimator),
            floor,
        )
    for solver in ("gram", "tsqr", "randomized"):
        yield timed(f"fit, {solver}", partial(fit, n_factors=6, svd=solver), floor)
    yield timed("fit, 100 factors", partial(fit, n_factors=100), floor)
    covariates = {f"c{number}": ("sample", random.normal(size=y.shape[1])) for number in range(100)}
    variants = {
        "100 covariates": (y.assign_coords(covariates), list(covariates)),
        "gaps in 30% of features": (
            y.where((random.random(y.shape) > 0.05) | (random.random((len(y), 1)) > 0.3)),
            None,
        ),
        "counts": (y.copy(data=random.poisson(np.exp(4 + y.to_numpy() / 4)).astype(float)), None),
    }
    variants["unequal sample quality"] = (y * np.exp(random.normal(0, 0.3, y.shape[1])), None)
    pairs = y.assign_coords(donor=("sample", np.arange(y.shape[1]) % (y.shape[1] // 2)))
    variants |= {"pairs, fixed": (pairs, "C(donor)"), "pairs, random": (pairs, "(1|donor)")}
    for name, (matrix, adjust) in variants.items():
        yield timed(f"fit, {name}", partial(ddecon.fit, matrix, "x", adjust, n_factors=6), floor)
    del variants, matrix
    single = y.astype(np.float32)
    yield timed("fit, float32, counted", partial(ddecon.fit, single, "x"), dense_floor(single.to_numpy()))
    result, copy = fit(n_factors=6), best_of(y.to_numpy().copy)
    yield timed("sweep, 0 to 10", partial(ddecon.sweep, y, "x", counts=range(11)), floor)
    yield timed("adjust", lambda: ddecon.adjust(y, result).compute(), copy)
    yield timed("score", partial(ddecon.score, y, result), copy)


def factors(shape):
    samples, features = SHAPES[shape]
    y = fading(samples, features, "float64", factors=30, rho=0.4, seed=11)
    floor = dense_floor(y.to_numpy())
    yield from in_python(y, floor)
    write_matrix(y, "y.zarr")
    write_table(y.round(4).to_pandas(), "y.tsv")
    stored, copy = (partial(ddecon.fit, ddecon.read("y.zarr"), "x"), best_of(partial(y.to_numpy().tofile, "copy")))
    yield timed("fit, store, counted", stored, floor)
    with session(Settings(workers=2)):
        yield timed("fit, store, 2 workers, counted", stored, floor, warm=True)
    yield typed("fit y.zarr --primary x --out fit", floor)
    yield typed("fit y.zarr --primary x --workers 2 --out fit", floor)
    yield typed("sweep y.zarr --primary x --largest 10 --out sweep", floor)
    yield typed("adjust y.zarr --fit fit --out clean", copy)
    yield typed("score y.zarr --fit fit --out scores", copy)
    yield typed("export fit --for limma --out design.tsv", 0)
    yield typed("ingest y.tsv z.zarr", copy + best_of(Path("y.tsv").read_bytes))
    yield typed(f"simulate cohort --samples {samples} --features {features} --out z.zarr", copy, "simulate cohort")


def pathway():
    truth = ddecon.simulate_pathway(random_dag(400, 11), 600, "3LVS_over", seed=11)
    y, dag, values = truth.data, truth.dag, truth.data.to_numpy()
    floor = best_of(lambda: np.linalg.eigh(values @ values.T))
    yield timed("dsep", partial(ddecon.dsep, y, dag), floor)
    for method in PATHWAY_METHODS:
        yield timed(f"sembap, {method}", partial(ddecon.sembap, y, dag, method=method, group="group"), floor)
    yield timed("sem", partial(ddecon.sem, y, dag, group="group"), floor)
    few = ddecon.simulate_pathway(random_dag(1000, 5), 250, "3LVS_cluster", seed=5)
    wide = few.data.to_numpy()
    yield timed(
        "sembap, cggm, 1,000 nodes and 250 samples",
        partial(ddecon.sembap, few.data, few.dag, method="cggm", group="group"),
        best_of(lambda: np.linalg.eigh(wide @ wide.T)),
    )
    write_matrix(y, "y.zarr")
    write_table(nx.to_pandas_edgelist(dag)[["source", "target"]], "graph.tsv")
    for name in ("dsep", "sembap", "sem"):
        yield typed(f"{name} y.zarr --graph graph.tsv --out {name}", floor, name)


def start():
    """Start-up. The floor of the bladder rows is R's sva and limma on the same files."""
    files = [REFERENCE / "data/bladder" / name for name in ("matrix.tsv.gz", "samples.tsv")]
    peer = best_of(partial(command, "Rscript", HERE / "sva_files.R", *files, "cancer", "r.tsv"), 1)
    fit = partial(
        command, *DDECON, "fit", files[0], "--samples", files[1], "--primary", "cancer", "--out", "fit", "--overwrite"
    )
    yield timed("`ddecon --help`", partial(command, *DDECON, "--help"), importing(), own=False)
    yield timed("`ddecon fit` on bladder", fit, peer, warm=True, own=False)
    yield typed("demo --out demo", 0)
    os.environ["NUMBA_CACHE_DIR"] = str(Path("numba").resolve())
    yield timed("`ddecon fit` on bladder, compiling", fit, peer, once=True, own=False)
    yield typed("demo --out demo", 0, once=True) | {"Job": "`ddecon demo`, compiling"}
    del os.environ["NUMBA_CACHE_DIR"]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {shape: partial(factors, shape) for shape in SHAPES} | {"pathway": pathway, "start": start}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            print_table([{"Input": name} | row for row in parts[name]()])
