"""Small inputs for the readers' tests."""

import numpy as np
import pandas as pd
import xarray as xr

FEATURES = ["007", "1e5", "NA", "7157", "café"]
SAMPLES = ["s1", "007", "NA", "p-4"]
VALUES = np.array(
    [
        [1.25, -2.5, 1234.5, 0.001],
        [3.5, 4.75, np.nan, 6.0],
        [7.125, 8.0, 9.5, 10.25],
        [0.1 + 0.2, 1e-300, 13.5, 14.0],
        [1.5, 2.5, 3.5, 4.5],
    ]
)


def frame():
    return pd.DataFrame(VALUES, pd.Index(FEATURES, name="gene"), SAMPLES)


def saved(folder, content, name="matrix.txt"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_clean(y):
    assert y.dims == ("feature", "sample")
    assert y["feature"].values.tolist() == FEATURES
    assert y["sample"].values.tolist() == SAMPLES
    np.testing.assert_array_equal(y.values, VALUES)


def matrix(features=50, samples=8, seed=0, dtype=np.float64):
    return xr.DataArray(
        np.random.default_rng(seed).normal(size=(features, samples)).astype(dtype),
        {
            "feature": np.array([f"g{i}" for i in range(features)], object),
            "sample": np.array([f"s{i}" for i in range(samples)], object),
            "group": ("sample", np.arange(samples) % 2),
        },
        ("feature", "sample"),
    )
