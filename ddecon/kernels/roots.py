"""Symmetric linear maps of some rows, and the cheapest one for a matrix's square root."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate
from scipy.linalg import eigh
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import ArpackNoConvergence, eigsh

from ddecon.arrays import Floats, Ints

_SMALLEST_SERIES = 500
#: A multiplication by a sparse matrix costs as much as this many inside an eigendecomposition.
_SPARSE_COST = 4
_ACCURACY = 1e-10
#: The samples that a series takes at a time, so that its terms stay in the processor's cache.
_WIDTH = 32


class Stretch(NamedTuple):
    """Multiplies along each of `vectors` by its factor, and leaves other directions alone."""

    rows: Ints
    vectors: Floats
    factors: Floats

    def apply(self, values: Floats) -> Floats:
        """Map the values of `rows`."""
        return values + self.vectors @ ((self.factors - 1)[:, None] * (self.vectors.T @ values))


class Series(NamedTuple):
    """A Chebyshev series in a sparse matrix, which is held as its three CSR arrays and doubled."""

    rows: Ints
    doubled: tuple[Floats, Ints, Ints]
    coefficients: Floats

    def apply(self, values: Floats) -> Floats:
        """Map the values of `rows`, by Clenshaw's recurrence."""
        matrix, mapped = csr_array(self.doubled, shape=(len(values),) * 2), np.empty_like(values)
        for start in range(0, values.shape[1], _WIDTH):
            x = np.ascontiguousarray(values[:, start : start + _WIDTH])
            last = before = np.zeros_like(x)
            for coefficient in self.coefficients[:0:-1]:
                last, before = matrix @ last - before + coefficient * x, last
            mapped[:, start : start + _WIDTH] = matrix @ last / 2 - before + self.coefficients[0] * x
        return mapped


def square_root(rows: Ints, matrix: Floats, samples: int) -> Stretch | Series:
    """Multiplication of so many samples by the symmetric root of a positive definite matrix."""
    size = len(matrix)
    affordable = size**3 // (_SPARSE_COST * samples * (int(np.count_nonzero(matrix)) + 10 * size))
    if size >= _SMALLEST_SERIES and affordable >= 10 and (series := _series(rows, matrix, affordable)):
        return series
    values, vectors = eigh(matrix.T, driver="evd", check_finite=False)
    return Stretch(rows, vectors, np.sqrt(values.clip(0)))


def _series(rows: Ints, matrix: Floats, most_terms: int) -> Series | None:
    sparse, start = csr_array(matrix), np.cos(np.arange(len(matrix)))
    try:
        ends = eigsh(sparse, 2, which="BE", v0=start, tol=1e-3, maxiter=200, return_eigenvectors=False)
    except ArpackNoConvergence:
        return None
    low, high = 0.8 * ends.min(), 1.05 * ends.max()
    if low <= 0 or (terms := int(np.sqrt(high / low) * -np.log(_ACCURACY) / 2)) > most_terms:
        return None
    middle, half = (high + low) / 2, (high - low) / 2
    doubled = (sparse - middle * eye_array(len(matrix), format="csr")) * (2 / half)
    coefficients = chebinterpolate(lambda x: np.sqrt(middle + half * x), terms)
    needed = np.flatnonzero(np.abs(coefficients) > _ACCURACY)[-1] + 1
    return Series(rows, (doubled.data, doubled.indices, doubled.indptr), coefficients[:needed])
