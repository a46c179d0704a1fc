"""A scikit-learn transformer that removes hidden factors. It needs the extra `sklearn`."""

from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ddecon.arrays import Floats
from ddecon.factors.apply import adjust
from ddecon.factors.fit import fit
from ddecon.options.fit import FitOptions

#: A numeric target with more distinct values than this is a measurement, and not a set of classes.
_MOST_CLASSES = 10


class Deconfounder(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learn hidden factors from training samples and their labels, and remove them from any sample without its label.

    `transform` is `ddecon.adjust(..., blind=True)`, so cross-validation of a Pipeline that starts with it is honest.

    Parameters
    ----------
    n_factors : int or str, default 'permutation'
        The number of hidden factors, or how to estimate it, as in `ddecon.fit`.
    method : str, default 'robust'
        How factors are estimated, as in `ddecon.fit`. Only `pca` needs no labels.
    effect : str, default 'direct'
        `direct` removes every factor, even one that follows the label closely. `auto` and `total` may leave that in.
    scale : str, default 'auto'
        The `transform` of `ddecon.fit`. The output is on this scale.
    seed : int, default 0
        Seed of the permutations and the randomized solver.

    Attributes
    ----------
    fit_ : Dataset
        The fit to the training samples.

    Examples
    --------
    >>> import ddecon
    >>> from ddecon.sklearn import Deconfounder
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn.pipeline import make_pipeline
    >>> y = ddecon.simulate_cohort(60, 500)
    >>> pipeline = make_pipeline(Deconfounder(), LogisticRegression())
    >>> bool(cross_val_score(pipeline, y.values.T, y["x"].values, cv=3).mean() > 0.9)
    True
    """

    def __init__(
        self,
        n_factors: int | str = FitOptions.n_factors,
        *,
        method: str = FitOptions.method,
        effect: str = "direct",
        scale: str = FitOptions.transform,
        seed: int = FitOptions.seed,
    ) -> None:
        self.n_factors = n_factors
        self.method = method
        self.effect = effect
        self.scale = scale
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the factors of samples × features `X`, protecting the effect of the labels `y`."""
        matrix = self._matrix(X, training=True)
        matrix = matrix.assign_coords(sample=[f"training {at}" for at in range(matrix.shape[1])])
        primary = None
        if y is not None:
            check_consistent_length(X, y)
            labels = pd.Series(column_or_1d(y))
            if labels.dtype.kind not in "fiu" or labels.nunique() <= _MOST_CLASSES:
                labels = "class " + labels.astype(str)
            matrix, primary = matrix.assign_coords(label=("sample", labels.to_numpy())), "label"
        self.fit_ = fit(
            matrix,
            primary,
            method=self.method,
            n_factors=self.n_factors,
            effect=self.effect,
            transform=self.scale,
            seed=self.seed,
        )
        return self

    def transform(self, X: Any) -> Floats:
        """Samples × features without the factors. Each sample is cleaned on its own."""
        check_is_fitted(self)
        return adjust(self._matrix(X, training=False), self.fit_, blind=True).to_numpy().T

    def _matrix(self, X: Any, *, training: bool) -> xr.DataArray:
        values = validate_data(self, X, reset=training, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan")
        return xr.DataArray(np.ascontiguousarray(values.T), dims=("feature", "sample"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
