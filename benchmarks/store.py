"""Stores: `python -m benchmarks.store parts` times fits on slices, and `... direct` the direct read of chunks."""

import sys
import tempfile
from unittest.mock import patch

import numpy as np
import xarray as xr
import zarr

import ddecon
from benchmarks.harness import best_of, print_table
from benchmarks.workers import stored
from ddecon.io.chunks import StoredMatrix

SAMPLES, FEATURES = 1000, 60_000
FITS = {"count estimated": {}, "count given": {"n_factors": 4}}


def seconds(openers, options, rounds=3):
    """The least time to open and fit each matrix. They take turns, so that a busy machine slows all alike."""
    times = dict.fromkeys(openers, np.inf)
    for _ in range(rounds):
        for name, fit in openers.items():
            times[name] = min(times[name], best_of(lambda fit=fit: fit(options), 1))
    return times


def fitting(opened):
    return lambda options: ddecon.fit(opened(), "x", transform="none", **options)


def compare(fits):
    rows = [{"matrix": name} for name in fits]
    for label, options in FITS.items():
        times = list(seconds(fits, options, 3 if options else 2).values())
        for row, time in zip(rows, times, strict=True):
            row |= {f"{label}, s": time, f"{label}, ratio": time / times[0]}
    print_table(rows)


def parts(path):
    """A fit on a part of a store, or through xarray, beside one on the whole store."""
    rng = np.random.default_rng(0)
    samples, features = rng.random(SAMPLES) < 0.9, rng.random(FEATURES) < 0.9
    matrices = {
        "the whole store": lambda: ddecon.read(path),
        "a random 90% of the samples": lambda: ddecon.read(path).isel(sample=samples),
        "a random 90% of the features": lambda: ddecon.read(path).isel(feature=features),
        "xarray.open_zarr": lambda: xr.open_zarr(path)["matrix"],
    }
    compare({name: fitting(opened) for name, opened in matrices.items()})


def direct(path):
    """A fit whose chunks are read by zarr-python, beside one that reads their files directly."""
    fit, array = fitting(lambda: ddecon.read(path)), zarr.open_array(path / "matrix", mode="r")

    def through_zarr(options):
        with patch.object(StoredMatrix, "read", lambda _, start, stop: array[start:stop]):
            fit(options)

    compare({"read directly": fit, "read by zarr-python": through_zarr})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ddecon.fit(ddecon.read(stored(scratch, 200, 3000)), "x")  # so that Numba has compiled
        store = stored(scratch, SAMPLES, FEATURES)
        print(f"{SAMPLES:,} samples × {FEATURES:,} features, float32")
        for name in sys.argv[1:] or ["parts", "direct"]:
            {"parts": parts, "direct": direct}[name](store)
