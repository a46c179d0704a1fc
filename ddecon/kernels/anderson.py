"""Anderson's acceleration of a fixed-point iteration."""

import numpy as np

from ddecon.arrays import Floats


class Anderson:
    """Extrapolates from the last few steps. The caller judges each proposal."""

    def __init__(self, size: int, depth: int) -> None:
        self._images, self._residuals = np.empty((2, depth, size))
        self._gram = np.empty((depth, depth))
        self._count = 0

    def forget(self) -> None:
        """Drop the history, so that the next proposal is the plain step."""
        self._count = 0

    def propose(self, point: Floats, image: Floats) -> Floats:
        """The mix of recent images whose residuals cancel best."""
        slot = self._count % len(self._gram)
        self._count += 1
        held = min(self._count, len(self._gram))
        self._images[slot], self._residuals[slot] = image.ravel(), (image - point).ravel()
        self._gram[slot, :held] = self._gram[:held, slot] = self._residuals[:held] @ self._residuals[slot]
        gram = self._gram[:held, :held]
        weights = np.linalg.solve(gram + np.diag(1e-10 * np.diag(gram) + 1e-200), np.ones(held))
        mixed: Floats = weights / weights.sum() @ self._images[:held]
        return mixed.reshape(image.shape)
