"""Fits on slices of a float32 store, and with and without the direct read: `python -m benchmarks.store`."""

import sys
import tempfile
from functools import partial
from unittest.mock import patch

import numpy as np
import xarray as xr
import zarr

import ddecon
from benchmarks.harness import best_of, print_table
from benchmarks.workers import stored
from ddecon.io.chunks import StoredMatrix

#: Samples and features. The solver for the wide one makes more passes, with less work in each.
TALL, WIDE, LARGE = (1000, 60_000), (10_000, 15_000), (2000, 150_000)
FITS = {"count estimated": {}, "count given": {"n_factors": 4}}
GIVEN = {"count given": {"n_factors": 4}, "dsva, count given": {"n_factors": 4, "method": "dsva"}}


def compare(fits, options):
    """Print the least seconds of each way to fit. They take turns, so that a busy machine slows all alike."""
    rows = [{"matrix": name} for name in fits]
    for label, given in options.items():
        times = np.min([[best_of(partial(fit, given), 1) for fit in fits.values()] for _ in range(2)], axis=0)
        for row, time in zip(rows, times, strict=True):
            row |= {f"{label}, s": time, f"{label}, ratio": time / times[0]}
    print_table(rows)


def fitting(opened):
    return lambda options: ddecon.fit(opened(), "x", transform="none", **options)


def parts(folder):
    """A fit on a part of a store, or through xarray, beside one on the whole store."""
    path, rng = stored(folder, *TALL), np.random.default_rng(0)
    samples, features = (rng.random(size) < 0.9 for size in TALL)
    matrices = {
        f"the whole store, {path.stem}": lambda: ddecon.read(path),
        "a random 90% of the samples": lambda: ddecon.read(path).isel(sample=samples),
        "a random 90% of the features": lambda: ddecon.read(path).isel(feature=features),
        "xarray.open_zarr": lambda: xr.open_zarr(path)["matrix"],
    }
    compare({name: fitting(opened) for name, opened in matrices.items()}, FITS)


def direct(folder, shape, options=FITS):
    """A fit whose chunks are read by zarr-python, beside one that reads their files directly."""
    path = stored(folder, *shape)
    fit, array = fitting(lambda: ddecon.read(path)), zarr.open_array(path / "matrix", mode="r")

    def through_zarr(given):
        with patch.object(StoredMatrix, "read", lambda _, start, stop: array[start:stop]):
            fit(given)

    compare({f"{path.stem}, read directly": fit, "read by zarr-python": through_zarr}, options)


BENCHMARKS = {
    "parts": parts,
    "direct-tall": partial(direct, shape=TALL),
    "direct-wide": partial(direct, shape=WIDE),
    "direct-large": partial(direct, shape=LARGE, options=GIVEN),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            ddecon.fit(ddecon.read(stored(scratch, 200, 3000)), "x")  # so that Numba has compiled
            BENCHMARKS[name](scratch)
