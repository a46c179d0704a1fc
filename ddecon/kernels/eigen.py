"""Leading eigenpairs of a symmetric matrix, held in memory or known only by its products."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from ddecon.arrays import Floats
from ddecon.kernels.regression import project_out
from ddecon.kernels.samples import SampleModel

#: Blocks that a Krylov space holds before it restarts from its best vectors, memory permitting.
SHALLOWEST, DEEPEST = 5, 12
#: Entries of a vector that differ by less than this share are equally large.
_TIED = 1e-4


def leading_pairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues, in falling order, and their vectors, to the precision of the matrix's type."""
    size = len(matrix)
    if are_few(count, size):
        # The symmetric product reads half of the matrix, and reading is all that it costs.
        product = partial(scipy.linalg.get_blas_funcs("symv", (matrix,)), 1.0, np.asfortranarray(matrix.T))
        values, vectors = _lanczos(product, size, matrix.dtype, count)
    else:
        subset = (size - count, size - 1) if count <= size // 4 else None
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=subset, driver="evr" if subset else "evd")
    order = np.argsort(values)[::-1][:count]
    return values[order].clip(min=0), vectors[:, order]


def leading_values(matrix: Floats, count: int) -> Floats:
    """The same values, for less work."""
    if are_few(count, len(matrix)):
        return leading_pairs(matrix, count)[0]
    return np.asarray(scipy.linalg.eigvalsh(matrix.T, driver="ev", check_finite=False)[::-1][:count].clip(min=0))


def smaller_gram(rows: Floats) -> Floats:
    """MᵀM or MMᵀ, whichever is smaller. They have the same eigenvalues but for zeros."""
    return rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows


def leading_sample_vectors(rows: Floats, count: int, gram: Floats | None = None) -> Floats:
    """The leading right singular vectors of some rows, from their `smaller_gram`."""
    vectors = leading_pairs(smaller_gram(rows) if gram is None else gram, count)[1]
    return vectors if len(vectors) == rows.shape[1] else sample_vectors(rows, vectors)


def sample_vectors(rows: Floats, feature_vectors: Floats) -> Floats:
    """The right singular vectors of some rows that go with these left ones."""
    products = feature_vectors.T.astype(rows.dtype) @ rows
    return np.asarray(np.linalg.qr(products.T.astype(np.float64))[0])


def squared_pairs(upper: Floats, count: int) -> tuple[Floats, Floats]:
    """At least `count` leading eigenpairs of RᵀR for a triangular R, without the digits that forming it would lose."""
    size = len(upper)
    if not are_few(count, size):
        _, singular, rows = np.linalg.svd(upper)
        return singular**2, rows.T
    times = partial(scipy.linalg.blas.dtrmv, np.asfortranarray(upper))

    def product(pair: Floats) -> Floats:
        """By [[0, R], [Rᵀ, 0]], whose eigenvectors are pairs of singular vectors."""
        return np.concatenate([times(pair[size:]), times(pair[:size], trans=1)])

    singular, pairs = _lanczos(product, 2 * size, upper.dtype, count)
    return singular[::-1] ** 2, np.linalg.qr(pairs[size:, ::-1])[0]


def are_few(count: int, size: int) -> bool:
    """Whether Lanczos' method is quicker than reducing the whole matrix, even if the last values are in the noise."""
    return size > 400 and count <= max(size / 25, 2.5 * np.sqrt(size))


def _lanczos(product: Callable[[Floats], Floats], size: int, dtype: np.dtype[Any], count: int) -> Any:
    """The largest eigenvalues, in rising order, and their vectors."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    start = np.random.default_rng(0).standard_normal(size).astype(dtype)
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    return eigsh(LinearOperator((size, size), product, dtype=dtype), count, which="LA", v0=start, tol=tolerance)


def fix_signs(vectors: Floats) -> Floats:
    """Make the largest entry of each column positive, or the first of several that are as large.

    Within a pair, residuals are equal and opposite, and rounding must not decide between them.
    """
    sizes = np.abs(vectors)
    first = np.argmax(sizes >= (1 - _TIED) * sizes.max(axis=0), axis=0)
    largest = vectors[first, np.arange(vectors.shape[1])]
    return vectors * np.where(largest < 0, -1, 1)


class Krylov:
    """Block Lanczos from a random start, within the residual space of a model.

    The caller multiplies the matrix by `block` and hands the product to `absorb`, so that several spaces can
    share one pass over the data. `values` are the Ritz values so far.
    """

    def __init__(self, model: SampleModel, width: int, seed: int, depth: int = DEEPEST) -> None:
        self._depth = depth
        self._model = model
        size, self._room = model.samples, model.df
        self._width = min(width, self._room)
        self._space = self._images = np.empty((size, 0))
        self._random = np.random.default_rng(seed)
        self.block = self._fresh(self._random.standard_normal((size, self._width)))

    @property
    def exhausted(self) -> bool:
        """Whether the space is the whole residual space, so that the Ritz pairs are exact."""
        return not self.block.shape[1]

    def absorb(self, product: Floats) -> None:
        """Take the matrix times `block`, update the Ritz pairs and choose the next block."""
        image = self._model.project(product)
        self._space, self._images = np.hstack([self._space, self.block]), np.hstack([self._images, image])
        values, rotation = np.linalg.eigh(self._space.T @ self._images, "U")
        self.values, self._rotation = values[::-1].clip(min=0), rotation[:, ::-1]
        self.block = self._fresh(image[:, : self._room - len(values)])
        if len(values) >= self._depth * self._width and self.block.shape[1] == self._width:
            best = self._rotation[:, : self._depth // 3 * self._width]
            self._space, self._images = self._space @ best, self._images @ best
            self._rotation = np.eye(best.shape[1])

    def vectors(self, count: int) -> tuple[Floats, Floats]:
        """The leading vectors, and the norms of their Ritz residuals.

        The products are at hand, so each vector gets one step of the power method for nothing.
        """
        rotation, values = self._rotation[:, :count], self.values[:count]
        ritz, images = self._space @ rotation, self._images @ rotation
        residuals = np.linalg.norm(images - ritz * values, axis=0)
        return np.linalg.qr(np.where(values > 1e-9 * values[0], images, ritz))[0], residuals

    def _fresh(self, block: Floats) -> Floats:
        """Orthonormal directions that the space lacks. Random ones stand in where the block has none left."""
        trace = 1e-14 * np.linalg.norm(block, axis=0) + 1e-300
        block = block + trace * self._random.standard_normal(block.shape) / np.sqrt(len(block))
        for _ in range(2):
            block = np.linalg.qr(project_out(self._model.project(block), self._space))[0]
        return block
