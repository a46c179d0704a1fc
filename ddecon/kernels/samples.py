"""The model of the samples: how a block of features is whitened, regressed, completed and shuffled.

Every feature is taken to have the covariance σ²Σ over the samples. Whitening multiplies by a root of Σ⁻¹, after which
the samples are independent and alike. Methods and solvers work on whitened values, and do not know which Σ they have.

Numba is imported where it is first needed, since complete and independent samples do without it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.regression import project_out

if TYPE_CHECKING:
    from ddecon.kernels.row_fits import RowModel

#: Below this share of a row's sum of squares, a difference of sums has lost too many digits.
_CANCELLED = 1e-5
#: The prior of imputed loadings has this many times their variance. A narrower one would shrink the factor scores of
#: a sample with many missing values.
_PRIOR_WIDTH = 8
_CACHED_VALUES = 1 << 18


@dataclass(frozen=True)
class SampleModel:
    """Independent samples, with Σ = diag(1 / weights)."""

    basis: Floats
    """Samples × columns: what is regressed out, whitened and orthonormal. The first is the intercept."""
    weights: Floats | None = None
    """None if they are equal."""
    ridge: Floats | None = None
    """By column, for a model that only imputes: the precision of a prior on its coefficient, for unit noise."""

    @property
    def samples(self) -> int:
        """Their number."""
        return len(self.basis)

    @property
    def absorbed(self) -> int:
        """How many fixed effects are removed without a column in the basis."""
        return 0

    @property
    def df(self) -> int:
        """The residual degrees of freedom of a complete feature."""
        return self.samples - self.absorbed - len(self.basis.T)

    @property
    def clusters(self) -> Ints | None:
        """Each sample's group, if samples come in groups."""
        return None

    @cached_property
    def root_weights(self) -> Floats:
        """The square roots of the weights."""
        return np.ones(self.samples) if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def room(self) -> Floats:
        """One less each sample's leverage: the variance of its whitened residual, for unit noise."""
        return np.asarray(1 - np.vecdot(self.basis, self.basis)).clip(min=0)

    @cached_property
    def _intercept(self) -> float:
        """The coefficient of a row of ones on the first column."""
        return float(self.whiten(np.ones((1, self.samples)))[0] @ self.basis[:, 0])

    def spanning(self, columns: Floats) -> tuple[Self, Floats]:
        """The model that regresses out these columns, and the R factor of their whitened values."""
        basis, triangle = np.linalg.qr(self.whiten(columns.T).T)
        signs = np.where(np.diag(triangle) < 0, -1, 1)
        return replace(self, basis=basis * signs), triangle * signs[:, None]

    def reweighted(self, weights: Floats | None) -> tuple[Self, Floats]:
        """The same regression under other weights, and the matrix that takes its coefficients to the new ones."""
        return replace(self, weights=weights).spanning(self.unwhiten(self.basis.T).T)

    def extended(self, vectors: Floats) -> Self:
        """The model that also regresses out some orthonormal vectors from the space of its residuals."""
        return replace(self, basis=np.hstack([self.basis, vectors]))

    def imputing(self, factors: Floats, strengths: Floats) -> Self:
        """The model that predicts missing values from some factors too, each with this variance over the noise's.

        Their coefficients are shrunk by a normal prior, since a feature with few values can fit them wildly.
        """
        ridge = np.append(np.zeros(self.basis.shape[1]), 1 / (_PRIOR_WIDTH * np.maximum(strengths - 1, 0.1)))
        return replace(self.extended(factors), ridge=ridge)

    def mean_only(self) -> "SampleModel":
        """The model that regresses out nothing but the intercept."""
        return self.spanning(np.ones((self.samples, 1)))[0]

    def whiten(self, rows: Floats) -> Floats:
        """Rows of values, whitened. The result may be the argument itself."""
        return rows if self.weights is None else rows * self.root_weights.astype(rows.dtype)

    def unwhiten(self, rows: Floats) -> Floats:
        """Whitened rows on the scale of the values."""
        return rows / self.root_weights

    def whiten_transposed(self, rows: Floats) -> Floats:
        """The rows whose products with values equal those of the argument with the whitened values."""
        return self.whiten(rows)

    def project(self, vectors: Floats) -> Floats:
        """Whitened columns less their parts in what is regressed out."""
        return project_out(vectors, self.basis.astype(vectors.dtype, copy=False))

    def regress(self, block: Floats, tested: int, out: Floats | None = None) -> tuple[Ints, dict[str, NDArray[Any]]]:
        """Regress each row on its observed samples, in float64.

        Returns the number of missing values in each sample, and by row: `coef`, `rss`, `n` (observed samples), `df`
        (residual; -1 where the row holds an infinite value), `mean`, `variation` (the sum of squares about the mean)
        and `information` on the last `tested` columns (1 for a complete row, 0 if one of them is not estimable).
        `out` gets the whitened residuals.
        """
        n = np.full(len(block), self.samples, np.int32)
        df = np.full(len(block), self.df, np.int32)
        information, missing = np.ones(len(block)), np.zeros(self.samples, np.int64)
        # Subtracting the first value keeps large means out of the sums, and zeroes constant rows.
        origin = block[:, 0].astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            values = block - origin[:, None]
            squares = np.vecdot(values, values)
        incomplete = np.flatnonzero(~np.isfinite(squares))
        if len(incomplete):
            from ddecon.kernels.row_fits import fill_missing

            filled = block[incomplete].astype(np.float64, copy=False)
            unobserved = np.isnan(filled)
            fits = fill_missing(filled, np.arange(len(filled)), self.row_model)
            n[incomplete], df[incomplete] = fits.observed, fits.df
            missing = unobserved[fits.df > 0].sum(axis=0)
            if tested:
                with np.errstate(divide="ignore"):
                    information[incomplete] = 1 / np.mean(1 / fits.pivots[:, -tested:], axis=1)
            origin[incomplete] = filled[:, 0]
            values[incomplete] = filled - filled[:, :1]
            squares = np.vecdot(values, values)
        mean = values @ np.full(self.samples, 1 / self.samples)
        variation = squares - self.samples * mean**2
        whitened = self.whiten(values)
        if whitened is not values:
            squares = np.vecdot(whitened, whitened)
        coef = whitened @ self.basis
        rss = squares - np.vecdot(coef, coef)
        inexact = np.flatnonzero(rss < _CANCELLED * squares)
        residuals = whitened[inexact] - coef[inexact] @ self.basis.T
        rss[inexact] = np.vecdot(residuals, residuals)
        if out is not None:
            np.subtract(whitened, np.dot(coef, self.basis.T), out=out, casting="same_kind")
        if not self.absorbed:
            coef[:, 0] += origin * self._intercept
        by_row = {"coef": coef, "rss": rss, "n": n, "df": df, "mean": mean + origin, "variation": variation}
        return missing, {**by_row, "information": information}

    def complete(self, block: Floats, incomplete: Bools) -> Floats:
        """The block with its missing values replaced by their predictions, and its infinite rows zeroed."""
        if not incomplete.any():
            return block
        from ddecon.kernels.row_fits import fill_missing

        block = block.copy()
        fill_missing(block, np.flatnonzero(incomplete), self.row_model)
        return block

    def residuals(self, block: Floats, dtype: DTypeLike = np.float64) -> Floats:
        """The whitened residuals of complete rows."""
        values = self.whiten(np.subtract(block, block[:, :1], dtype=dtype))
        basis = self.basis.astype(dtype, copy=False)
        values -= np.dot(values @ basis, basis.T)
        return values

    def shuffles(self, residuals: Floats, numbers: Ints, seed: int, permutations: Sequence[int]) -> Iterator[Floats]:
        """Copies of whitened residuals with each row shuffled on its own. Each copy overwrites the one before."""
        from ddecon.kernels.shuffle import shuffle_rows

        shuffled = np.empty_like(residuals)
        for permutation in permutations:
            yield shuffle_rows(residuals, numbers, seed, permutation, shuffled)

    @cached_property
    def row_model(self) -> "RowModel":
        """The model as the kernels of `row_fits` take it."""
        return self._row_model(np.zeros(self.samples, np.int64), np.inf)

    def _row_model(self, groups: Ints, group_precision: float) -> "RowModel":
        from ddecon.kernels.row_fits import RowModel, sum_by_group

        transposed = np.array(self.unwhiten(self.basis.T), order="C")
        weights, count = self.root_weights**2, int(groups.max()) + 1
        sums = np.array(sum_by_group(transposed, weights, groups, count).T, order="C")
        design = np.array(transposed.T, order="C")
        ridge = np.zeros(design.shape[1]) if self.ridge is None else self.ridge.astype(float)
        totals = np.bincount(groups, weights).astype(float)
        return RowModel(design, transposed, weights, groups, group_precision, totals, sums, ridge)


@dataclass(frozen=True, kw_only=True)
class _Grouped(SampleModel):
    """Σ = diag(1 / weights) + λ G Gᵀ, where G marks the groups.

    Whitening scales by the root weights, and then keeps (1 + λ Σw)^-½ of each group's weighted mean.
    """

    groups: Ints
    """Numbered from 0, as int64."""
    variance_ratio: float
    """λ: the variance of the groups over that of a sample."""

    @property
    def clusters(self) -> Ints:
        return self.groups

    @cached_property
    def group_weights(self) -> Floats:
        """Σw by group."""
        return np.bincount(self.groups, self.root_weights**2).astype(float)

    @cached_property
    def _kept(self) -> Floats:
        return np.asarray((1 + self.variance_ratio * self.group_weights) ** -0.5)

    @cached_property
    def row_model(self) -> "RowModel":
        return self._row_model(self.groups, 1 / self.variance_ratio if self.variance_ratio else np.inf)

    def whiten(self, rows: Floats) -> Floats:
        return self._means_scaled(rows * self.root_weights.astype(rows.dtype), self._kept)

    def whiten_transposed(self, rows: Floats) -> Floats:
        return self._means_scaled(rows.copy(), self._kept) * self.root_weights.astype(rows.dtype)

    def between(self, whitened: Floats) -> Floats:
        """Rows × groups: the coordinates of whitened rows along the groups' means."""
        from ddecon.kernels.row_fits import sum_by_group

        sums = sum_by_group(np.ascontiguousarray(whitened), self.root_weights, self.groups, len(self.group_weights))
        return np.asarray(sums / np.sqrt(self.group_weights))

    def _means_scaled(self, whitened: Floats, scale: Floats | float) -> Floats:
        """Multiply each group's weighted mean by `scale`. The argument may be overwritten."""
        from ddecon.kernels.row_fits import subtract_by_group

        whitened = np.ascontiguousarray(whitened)
        removed = self.between(whitened) * ((1 - scale) / np.sqrt(self.group_weights))
        subtract_by_group(whitened, removed, self.root_weights, self.groups)
        return whitened


@dataclass(frozen=True, kw_only=True)
class AbsorbedBlocks(_Grouped):
    """A fixed effect for each group, removed by centring within the groups. The basis has no intercept."""

    variance_ratio: float = np.inf

    @property
    def absorbed(self) -> int:
        return len(self.group_weights)

    @cached_property
    def room(self) -> Floats:
        group_leverage = self.root_weights**2 / self.group_weights[self.groups]
        return np.asarray(1 - np.vecdot(self.basis, self.basis) - group_leverage).clip(min=0)

    def mean_only(self) -> SampleModel:
        return SampleModel(self.basis, self.weights).mean_only()

    def level_means(self, rows: Floats) -> Floats:
        """Rows × groups: the weighted means of complete rows."""
        return np.asarray(self.between(rows * self.root_weights) / np.sqrt(self.group_weights))

    def project(self, vectors: Floats) -> Floats:
        return super().project(self._means_scaled(vectors.T.copy(), 0.0).T)


@dataclass(frozen=True, kw_only=True)
class RandomIntercept(_Grouped):
    """A random effect for each group, with a variance ratio that all features share."""

    def unwhiten(self, rows: Floats) -> Floats:
        return super().unwhiten(self._means_scaled(rows.copy(), 1 / self._kept))

    def shuffles(self, residuals: Floats, numbers: Ints, seed: int, permutations: Sequence[int]) -> Iterator[Floats]:
        """Each shuffled row is rescaled to its own sums of squares between and within the groups."""
        between, within = self._variance_parts(residuals)
        for shuffled in super().shuffles(residuals, numbers, seed, permutations):
            null_between, null_within = self._variance_parts(shuffled)
            within_scale = np.sqrt(within / null_within)[:, None]
            between_scale = np.sqrt(between / null_between)[:, None]
            shuffled = self._means_scaled(shuffled, between_scale / within_scale)
            shuffled *= within_scale
            yield shuffled

    def _variance_parts(self, whitened: Floats) -> tuple[Floats, Floats]:
        total, coordinates = np.vecdot(whitened, whitened), self.between(whitened)
        between = np.vecdot(coordinates, coordinates)
        floor = 1e-4 * total + 1e-30
        return np.maximum(between, floor), np.maximum(total - between, floor)


def indicators(groups: Ints) -> sparse.csr_array:
    """Groups × samples: 1 where the sample is in the group."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def tiles(rows: int, samples: int) -> Iterator[slice]:
    """Runs of rows that stay in the processor's cache."""
    step = max(16, _CACHED_VALUES // samples)
    return (slice(start, start + step) for start in range(0, rows, step))
