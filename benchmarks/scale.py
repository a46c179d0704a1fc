"""`fit` on stores far larger than its two 1 GB workers, beside a floor of reading plus BLAS.

python -m benchmarks.scale FOLDER [SAMPLESxFEATURES[:FACTORS] ...]

The floor is what the same passes would take if they did nothing but read the store's files and multiply: each
pass's reading and multiplying are timed here on both cores, on the store's own values.
"""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np

import ddecon
from benchmarks.harness import best_of, measured, print_table
from ddecon.engine.blas import blas_threads
from ddecon.engine.plan import krylov_width
from ddecon.engine.progress import showing
from ddecon.io.store import write_matrix
from ddecon.workflow.run import session
from ddecon.workflow.settings import Settings

WORKERS = 2


def store(folder, samples, features):
    path = Path(folder) / f"{samples}x{features}.zarr"
    if not path.exists():
        write_matrix(ddecon.simulate_cohort(samples, features, factors=4, dtype="float32", seed=3), path)
    return path


def reading_seconds(path):
    def read(files):
        buffer = bytearray(max(file.stat().st_size for file in files))
        for file in files:
            with file.open("rb", buffering=0) as opened:
                opened.readinto(buffer)

    files = sorted(file for file in (path / "matrix").rglob("*") if file.is_file())
    start = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(read, [files[i::WORKERS] for i in range(WORKERS)]))
    return time.perf_counter() - start


def blas_seconds(y, product):
    """A product on one block for each core at once, scaled to the whole matrix."""
    block = y[: 8_000_000 // y.shape[1]].to_numpy()
    blocks = [block.copy() for _ in range(WORKERS)]
    with blas_threads(1), ThreadPoolExecutor(WORKERS) as pool:
        return best_of(lambda: list(pool.map(product, blocks)), 5) * len(y) / len(block) / WORKERS


def floor(path, y, fit, passes):
    def thin(width, dtype=np.float32):
        vectors = np.ones((width, y.shape[1]), dtype)
        return blas_seconds(y, lambda block: (vectors @ block.T) @ block)

    # Two regressions, and the tests' residuals. The nulls of so large a matrix take no pass.
    factors = fit.sizes["factor"]
    seconds = passes.total() * reading_seconds(path) + thin(2) / 2 + thin(2 + factors) * 1.5
    if fit.attrs["svd"] == "gram":
        return seconds + blas_seconds(y, lambda block: block.T @ block)
    return seconds + passes["Krylov pass"] * thin(krylov_width(factors) if fit.attrs["count"] == "given" else 16)


def run(folder, samples, features, factors="permutation"):
    path, passes = store(folder, samples, features), Counter()

    def count(label, steps):
        passes[label] += label not in ("read", "permutations")
        return nullcontext(lambda: None)

    with session(Settings(workers=WORKERS, memory="1GB")):
        from distributed import get_client

        ddecon.fit(ddecon.simulate_cohort(), "x")  # the workers load their libraries
        workers, y = set(get_client().nthreads()), ddecon.read(path)
        with showing(count), measured() as usage:
            fit = ddecon.fit(y, "x", n_factors=factors)
        lost = len(workers - set(get_client().nthreads()))
    least = floor(path, y, fit, passes)
    return {
        "Samples × features": f"{samples:,} × {features:,}",
        "GB": y.nbytes / 1e9,
        "Factors": f"{fit.sizes['factor']} ({fit.attrs['count']})",
        "Solver": fit.attrs["svd"],
        "Passes": passes.total(),
        "Seconds": usage.seconds,
        "Floor": least,
        "Ratio": usage.seconds / least,
        "Worker peak (MB)": usage.child_peak / 1e6,
        "Driver peak (MB)": usage.peak / 1e6,
        "Workers lost": lost,
    }


if __name__ == "__main__":
    cases = sys.argv[2:] or ["2000x85000", "2000x850000", "2000x850000:4", "20000x50000", "20000x50000:4"]
    print_table([run(sys.argv[1], *map(int, case.replace(":", "x").split("x"))) for case in cases])
