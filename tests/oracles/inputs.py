"""The simulated inputs of the frozen R outputs. To freeze them again: `python -m tests.oracles.inputs`."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

HERE = Path(__file__).parent
SEEDS = (1, 2, 3)


def cohort(seed, samples=40, features=1500):
    """Drawn by RandomState, whose stream NumPy keeps fixed, and apart from the package's own simulator."""
    random = np.random.RandomState(seed)
    x, age = np.arange(samples) % 2, random.normal(50, 10, samples)
    hidden = random.normal(size=(3, samples)) + np.outer([0.5 * seed, 0, 0], x)
    loadings = random.normal(size=(features, 3)) * (random.rand(features, 3) < 0.4) * [1.5, 1.1, 0.8]
    effects = random.normal(size=features) * (random.rand(features) < 0.1) * 1.5
    noise = random.normal(size=(features, samples)) * np.sqrt(4 / random.chisquare(6, (features, 1)))
    values = 8 + np.outer(effects, x) + np.outer(random.normal(0, 0.01, features), age) + loadings @ hidden + noise
    return xr.DataArray(values, {"x": ("sample", x), "age": ("sample", age)}, ("feature", "sample"))


if __name__ == "__main__":
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            y = cohort(seed)
            np.savetxt(f"{folder}/matrix.txt", y)
            np.savetxt(f"{folder}/samples.txt", np.c_[y["x"], y["age"]])
            subprocess.run(["Rscript", HERE / "sva.R", folder, HERE / f"sva_{seed}.json"], check=True)
