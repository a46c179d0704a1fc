"""Using a fit on a matrix: removing its factors, and scoring new samples on them."""

import logging

import numpy as np
import xarray as xr

from ddecon.arrays import Floats
from ddecon.engine.blocks import BlockResult, Blocks, map_rows
from ddecon.errors import InputError, listed
from ddecon.factors.result import check_fit
from ddecon.io.labels import oriented
from ddecon.prepare.matrix import as_matrix, take_samples
from ddecon.prepare.transform import transformed

log = logging.getLogger(__name__)


def adjust(y: xr.DataArray, fit: xr.Dataset) -> xr.DataArray:
    """The matrix with the hidden factors removed, lazy, on the fit's scale and in the dimension order given.

    Means and the effects of the design stay. It is meant for plots and clustering; tests should use the factors
    as covariates. Features that were not tested are unchanged. A matrix that shares no sample with the fit is
    cleaned by its `score`.
    """
    matrix = as_matrix(y)
    samples = matrix.indexes["sample"]
    known = samples.isin(fit.indexes["sample"])
    if known.any() and not known.all():
        log.warning(f"Left out {(~known).sum()} samples that are not in the fit: {listed(samples[~known])}.")
        matrix = take_samples(matrix, samples[known])
    if not known.any():
        log.warning("No sample is in the fit, so all are taken as new and their factors are estimated.")
    matrix, aligned = _aligned(matrix, fit)
    factors = fit["factors"].sel(sample=samples[known]) if known.any() else score(matrix, fit)
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    loadings = np.nan_to_num(aligned["loadings"].to_numpy().astype(dtype))
    values = map_rows(matrix.data, _Without(factors.to_numpy().T.astype(dtype)), loadings, dtype=dtype)
    return oriented(matrix.copy(deep=False, data=values), y.dims)


def score(y: xr.DataArray, fit: xr.Dataset) -> xr.DataArray:
    """The factors of new samples, whose labels need not be known, as samples × factors.

    Each sample is regressed on the fit's loadings and effects together, over its observed features, so that its
    response to the primary variable is not taken for a factor.
    """
    matrix, aligned = _aligned(as_matrix(y), fit)
    count, primary = fit.sizes["factor"], int(fit["is_primary"].sum())
    patterns = np.hstack([aligned["loadings"], aligned["beta"][:, :primary]])
    weight = np.where(np.isfinite(patterns).all(axis=1), aligned["weight"], 0)
    if np.count_nonzero(weight) <= count + primary:
        raise InputError(f"The matrix has {np.count_nonzero(weight)} of the fit's features: too few to score it.")
    # Unit columns keep the normal equations well conditioned, whatever the units of the primary variable.
    patterns = np.nan_to_num(patterns) * np.sqrt(weight)[:, None]
    scale = np.linalg.norm(patterns, axis=0).clip(min=1e-300)
    by_feature = {"patterns": patterns / scale, "root": np.sqrt(weight), "mean": aligned["mean"].to_numpy()}
    sums, _ = Blocks(matrix.data).map_reduce("scores", _normal_equations, **by_feature)
    scores = (np.linalg.pinv(sums[:, :, :-1], hermitian=True) @ sums[:, :, -1:])[:, :, 0] / scale
    scores[~sums.any(axis=(1, 2))] = np.nan
    coords = {"sample": matrix.indexes["sample"], "factor": fit.indexes["factor"]}
    return xr.DataArray(scores[:, :count], coords, ("sample", "factor"), "factors")


def _aligned(y: xr.DataArray, fit: xr.Dataset) -> tuple[xr.DataArray, xr.Dataset]:
    """The matrix on the fit's scale, and the fit's values for the matrix's features (NaN where it has none)."""
    check_fit(fit)
    wanted, done = fit.attrs["transform"], y.attrs.get("transform", "none")
    y = transformed(y, wanted) if done == "none" else y
    features, fitted = y.indexes["feature"], fit.indexes["feature"]
    own = fit[["loadings", "beta", "weight", "mean"]].reset_coords(drop=True)
    if features.equals(fitted):
        return y, own
    if fitted.has_duplicates:
        raise InputError(
            f"The fit has repeated feature IDs ({listed(fitted[fitted.duplicated()].unique())}), so the matrix "
            "must have the same features in the same order."
        )
    rows = fitted.get_indexer(features)
    if (rows < 0).all():
        raise InputError(f"The matrix ({listed(features, 3)}) and the fit ({listed(fitted, 3)}) share no feature.")
    if (rows < 0).any():
        log.warning(f"{(rows < 0).sum():,} features are not in the fit, such as {listed(features[rows < 0], 3)}.")
    return y, own.isel(feature=rows).where(xr.DataArray(rows >= 0, dims="feature"))


class _Without:
    def __init__(self, factors: Floats) -> None:
        self.factors = factors

    def __call__(self, block: Floats, loadings: Floats) -> Floats:
        removed = loadings @ self.factors
        return np.subtract(block, removed, out=removed)


def _normal_equations(block: Floats, patterns: Floats, root: Floats, mean: Floats) -> BlockResult:
    """For each sample, [PᵀP, Pᵀy] over the features that it has."""
    used = root > 0
    patterns, values = patterns[used], (block[used] - mean[used, None]) * root[used, None]
    absent = ~np.isfinite(values)
    values[absent] = 0
    sums = np.empty((block.shape[1], patterns.shape[1], patterns.shape[1] + 1))
    sums[:, :, :-1], sums[:, :, -1] = patterns.T @ patterns, values.T @ patterns
    for sample in np.flatnonzero(absent.any(axis=0)):
        present = patterns[~absent[:, sample]]
        sums[sample, :, :-1] = present.T @ present
    return sums, {}
