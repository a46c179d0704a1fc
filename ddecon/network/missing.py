"""Maximum likelihood with missing values, by the EM algorithm (Dempster, Laird and Rubin 1977).

A missing value is replaced by its expectation under the fitted model, given the sample's other values, and its
conditional covariance is added to the sums of squares. Without that term the correlations would be too strong.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ddecon.arrays import Bools, Floats

Fitted = TypeVar("Fitted")

#: EM stops when no covariance of the standardised variables moves by more. Sampling error is 1/√n.
_TOLERANCE = 5e-4
_MOST_STEPS = 100


@dataclass
class Completion:
    """Variables × samples with their missing values filled in, which `maximise` improves."""

    values: Floats
    absent: Bools | None
    basis: Floats
    """Of the covariates, on which each variable's mean is regressed."""
    conditional: Floats | float = 0.0
    """The sum over samples of the missing values' conditional covariance."""

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return int(self.basis.shape[0] - self.basis.shape[1])

    def residuals(self) -> Floats:
        """From the covariates."""
        return np.asarray(self.values - self.values @ self.basis @ self.basis.T)

    def covariance(self) -> Floats:
        """The expected covariance of the residuals."""
        residuals = self.residuals()
        return np.asarray((residuals @ residuals.T + self.conditional) / self.df)

    def maximise(self, fit: Callable[[], Fitted], precision: Callable[[Fitted], Floats]) -> Fitted:
        """Alternate between fitting a model to this completion and completing the data by its `precision`, Σ⁻¹."""
        model = fit()
        if self.absent is None:
            return model
        for _ in range(_MOST_STEPS):
            before = self.covariance()
            self._expect(precision(model))
            model = fit()
            if np.abs(self.covariance() - before).max() < _TOLERANCE:
                break
        return model

    def _expect(self, precision: Floats) -> None:
        assert self.absent is not None
        pulls, values, conditional = precision @ self.residuals(), self.values.copy(), np.zeros(precision.shape)
        for sample in np.flatnonzero(self.absent.any(axis=0)):
            rows = np.flatnonzero(self.absent[:, sample])
            block = rows[:, None], rows
            covariance = np.linalg.inv(precision[block])
            values[rows, sample] -= covariance @ pulls[rows, sample]
            conditional[block] += covariance
        self.values, self.conditional = values, conditional
