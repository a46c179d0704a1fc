"""Several calls of xarray build an array for each coordinate, with all the others, which takes quadratic time."""

from unittest.mock import patch

import numpy as np
import xarray as xr

import ddecon
from ddecon.io.store import write_matrix
from ddecon.simulate.pathway import random_dag


def arrays_built(covariates, folder):
    truth = ddecon.simulate_pathway(random_dag(12, 1), 60)
    extra = {f"c{i}": ("sample", np.r_[np.nan, np.arange(59.0) ** (1 + i / 100)]) for i in range(covariates)}
    y = truth.data.assign_coords(extra).T
    counts = y.copy(data=np.exp(4 + y.data / 4).round())
    with patch.object(xr.DataArray, "__init__", autospec=True, side_effect=xr.DataArray.__init__) as built:
        write_matrix(counts, folder)
        stored = ddecon.read(folder)
        fit = ddecon.fit(stored, "group", "c0", n_factors=1, transform="logcpm")
        ddecon.adjust(counts, fit), ddecon.export(fit, "deseq2"), ddecon.make_report(fit, stored)
        bap = ddecon.sembap(y, truth.dag, "pc", group="group", n_factors=1)
        ddecon.sem(bap.data, bap.dag, "group")
    return built.call_count


def test_unused_covariates_are_not_visited_one_by_one(tmp_path):
    assert arrays_built(120, tmp_path / "many") < arrays_built(20, tmp_path / "few") + 100
