"""The known covariates of new samples, coded as in a fit's design."""

import logging

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Floats
from ddecon.errors import listed
from ddecon.factors.frozen import FrozenFit, mentions
from ddecon.prepare.matrix import sample_table

log = logging.getLogger(__name__)


def covariates_of(samples: pd.DataFrame, fit: xr.Dataset, model: FrozenFit) -> Floats:
    """Samples × the covariates' regressors, centred. NaN where the table does not tell.

    A plain number is taken as it is. Any other term is coded as for a sample of the fit with the same values.
    """
    fitted = sample_table(fit)
    coded = np.full((len(samples), len(model.terms)), np.nan)
    for term in dict.fromkeys(model.terms[model.is_covariate]):
        own = model.is_covariate & (model.terms == term)
        names = [name for name in fitted.columns if mentions(term, name)]
        if not names or not set(names) <= set(samples.columns):
            continue
        if names == [term] and term in fit["column"].to_numpy():
            numbers = pd.to_numeric(samples[term].astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
            missing = numbers == pd.to_numeric(fit.attrs.get("missing", ""), errors="coerce")
            coded[:, own] = np.where(missing, np.nan, numbers)[:, None] - model.means[own]
        else:
            alike = dict(zip(_values(fitted[names]), model.regressors[:, own], strict=True))
            coded[:, own] = [alike.get(values, np.full(own.sum(), np.nan)) for values in _values(samples[names])]
    coded = coded[:, model.is_covariate]
    unknown = ~np.isfinite(coded)
    if unknown.any():
        terms = dict.fromkeys(model.terms[model.is_covariate][unknown.any(axis=0)])
        log.warning(
            f"{listed(samples.index[unknown.any(axis=1)])} have no value that the fit knows for {listed(terms)}, so "
            "their covariates are estimated along with their factors."
        )
    return coded


def _values(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """Each row as text, in which 3, 3.0 and "3" are alike."""
    return [tuple(str(value).removesuffix(".0") for value in row) for row in table.itertuples(index=False)]
