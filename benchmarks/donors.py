"""2,000 donors × 2 samples × 200,000 features with 1% missing, on two workers of 1 GB.

python -m benchmarks.donors FOLDER [none] [fixed] [random]

`none` is the same cohort with no donor effects, fitted without them. Each of the two stores takes 3.2 GB in FOLDER,
and is kept for the next run.
"""

import logging
import sys
from pathlib import Path

import numpy as np

import ddecon
from benchmarks.harness import measured, print_table
from ddecon.io.store import write_matrix
from ddecon.workflow.run import session
from ddecon.workflow.settings import Settings

DESIGNS = {"none": None, "fixed": "donor", "random": "(1|donor)"}


def stored(folder, repeats):
    store = Path(folder) / f"repeats-{repeats}.zarr"
    if not store.exists():
        y = ddecon.simulate_cohort(4000, 200_000, factors=4, repeats=repeats, missing=0.01, dtype="float32")
        write_matrix(y.assign_coords(visit=("sample", np.arange(4000) % 2)), store)
    return ddecon.read(store)


def row(y, design):
    with measured() as usage:
        fit = ddecon.fit(y, "visit", DESIGNS[design])
    peaks = {"Peak MB, a worker": usage.child_peak / 1e6, "Peak MB, the caller": usage.peak / 1e6}
    return {"Donor": design, "Factors": fit.sizes["factor"], "Seconds": usage.seconds} | peaks


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    matrices = {name: stored(sys.argv[1], 2 if DESIGNS[name] else 1) for name in sys.argv[2:] or DESIGNS}
    with session(Settings(workers=2, memory="1GB")):
        for name, matrix in matrices.items():
            print_table([row(matrix, name)])
