"""`adjust` and `score`, as steps of a run. Each writes its files and returns its result."""

import pandas as pd
import xarray as xr

from ddecon.engine.context import stage
from ddecon.factors.apply import adjust, score
from ddecon.factors.frozen import FrozenFit, as_fit
from ddecon.io.store import write_matrix
from ddecon.io.write import write_table
from ddecon.options.adjust import AdjustCommandOptions, ScoreOptions
from ddecon.report.inputs import what_was_read
from ddecon.report.words import joined
from ddecon.workflow.analysis import write_twins
from ddecon.workflow.run import Run

#: adjusted.tsv is written this many values at a time.
_BAND_VALUES = 1 << 22


def run_adjust(run: Run, y: xr.DataArray, result: xr.Dataset, options: AdjustCommandOptions) -> xr.DataArray:
    """Write the cleaned matrix block by block, as adjusted.zarr or adjusted.tsv."""
    clean = adjust.with_options(y, result, options)
    run.record["results"].update(what_was_read(clean))
    with stage("write"):
        if options.tsv:
            rows = max(1, _BAND_VALUES // clean.shape[1])
            bands = (clean[start : start + rows].to_pandas() for start in range(0, len(clean), rows))
            write_table(bands, run.path("adjusted.tsv"), exact=True)
        else:
            write_matrix(clean, run.path("adjusted.zarr"))
    return clean


def what_was_removed(result: xr.Dataset, options: AdjustCommandOptions) -> str:
    """The covariates and factors that `adjust` takes out, and the effects that it leaves in."""
    model = FrozenFit.of(as_fit(result))
    removed = model.removed(options.keep or ())
    left = list(dict.fromkeys(model.terms[~removed]))
    if model.random:
        left.append(f"the differences between levels of {model.random}")
    sentence = f"Removed: {joined(dict.fromkeys(model.terms[removed]), 8) or 'nothing'}."
    return f"{sentence} Left in: {joined(left, 8)}." if left else sentence


def run_score(run: Run, y: xr.DataArray, result: xr.Dataset, options: ScoreOptions) -> xr.DataArray:
    """Write the factors of new samples as factors.tsv."""
    scores = score.with_options(y, result, options)
    run.record["results"].update(what_was_read(y), transform=result.attrs["transform"])
    write_twins(run, pd.DataFrame(scores.to_pandas()), "factors")
    return scores
