"""`fit` beside R's sva and limma, with the matrix in memory on both sides.

python -m benchmarks.versus_r [SAMPLESxFEATURES ...]
"""

import sys
import tempfile
from functools import partial

import ddecon
from benchmarks.harness import best_of, print_table, rscript

FACTORS = 4
#: Our options, and the job of sva.R that they are set against.
JOBS = [
    ("count estimated, robust", {}, "count"),
    ("count estimated, dsva", {"method": "dsva"}, "count"),
    ("count given, robust", {"n_factors": FACTORS}, "irw"),
    ("count given, dsva", {"n_factors": FACTORS, "method": "dsva"}, "irw"),
    ("count given, irw", {"n_factors": FACTORS, "method": "irw"}, "irw"),
    ("count given, twostep", {"n_factors": FACTORS, "method": "twostep"}, "twostep"),
]


def compare(samples, features):
    y = ddecon.simulate_cohort(samples, features, factors=FACTORS, overlap=False, rho=0.4, seed=7)
    with tempfile.TemporaryDirectory() as folder:
        y.to_numpy().tofile(f"{folder}/y")
        y["x"].to_numpy().tofile(f"{folder}/x")
        theirs = rscript("sva.R", folder, samples, features, FACTORS, "count", "irw", "twostep")
    for name, options, peer in JOBS:
        ours = best_of(partial(ddecon.fit, y, "x", **options))
        size = f"{samples:,} × {features:,}"
        yield {"Size": size, "Job": name, "ddecon (s)": ours, "R (s)": theirs[peer], "Ratio": theirs[peer] / ours}


if __name__ == "__main__":
    sizes = sys.argv[1:] or ["100x5000", "500x10000", "1000x20000"]
    print_table([row for size in sizes for row in compare(*map(int, size.split("x")))])
