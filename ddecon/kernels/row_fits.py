"""Generalised least squares for rows that need a fit of their own: those with missing values or their own weights.

A row's covariance is diag(1 / v) + λ G Gᵀ, where v are its weights, which are zero for missing values, and G marks
the groups. Its inverse is diag(v) less c vvᵀ within each group, with c = 1 / (Σv + 1 / λ). So λ = 0 gives independent
samples, and λ = ∞ a fixed effect for each group.
"""

from typing import NamedTuple

import numpy as np

from ddecon.arrays import Floats, Ints
from ddecon.kernels.jit import dot, jit

#: The design is orthonormal for complete rows, so a pivot is a fraction. One this small is a direction with no data.
_PIVOT = 1e-9
_INFINITE = 1e150
#: The products of the design's columns are formed about this many at a time, for at least so many samples.
_PRODUCT_VALUES, _FEWEST_SAMPLES = 1 << 20, 8


class RowModel(NamedTuple):
    """What the rows share. The design is orthonormal under the covariance of a complete row with these weights."""

    design: Floats
    """Samples × columns."""
    transposed: Floats
    weights: Floats
    groups: Ints
    group_precision: float
    """1 / λ."""
    group_weights: Floats
    """Σv by group."""
    group_sums: Floats
    """Σv × design, by group."""
    ridge: Floats
    """By column: the precision of a prior on its coefficient, which is zero but for imputation."""


class RowFits(NamedTuple):
    """The results, by row."""

    observed: Ints
    df: Ints
    """Residual degrees of freedom; -1 for a row with an infinite value."""
    pivots: Floats
    """The information on each column beyond those before it: 1 for a complete row, 0 if it is not estimable."""
    rss: Floats
    beta: Floats
    """Rows × contrasts."""
    unit_variance: Floats
    """Of beta, for unit noise. NaN where a contrast is not estimable."""
    wald: Floats
    """The joint statistic of the primary contrasts, for unit noise."""


def fill_missing(block: Floats, rows: Ints, model: RowModel) -> RowFits:
    """Replace the missing values of some rows by their predictions, in place. A row with an infinite value is zeroed.

    That leaves a row's coefficients and residual sum of squares as they are on its observed samples, so it can then
    go through BLAS with the complete rows. Only `observed`, `df` and `pivots` are filled in.
    """
    fits = _empty_fits(len(rows), model.design.shape[1], 0)
    _fill(block, rows, model, fits)
    return fits


def fit_rows(values: Floats, weights: Floats | None, model: RowModel, contrasts: Floats, primary: int) -> RowFits:
    """Fit every row, and replace it in place by its whitened residuals, which are zero where a value is missing.

    `weights` has a row for each row, or is None for the model's own. The first `primary` contrasts are tested jointly.
    """
    fits = _empty_fits(len(values), model.design.shape[1], len(contrasts))
    own: Floats = np.empty((0, 0))
    moments: Floats = np.empty((0, 0))
    if weights is not None:
        own = np.ascontiguousarray(weights, np.float64)
        moments = _weighted_products(np.where(np.isnan(values), 0, own), model.transposed)
    _fit(values, own, moments, model, np.array(contrasts, np.float64, order="C"), primary, fits)
    return fits


def _weighted_products(weights: Floats, transposed: Floats) -> Floats:
    """For each row of weights v, the lower triangle of Dᵀ diag(v) D, row after row.

    An entry is v times the product of two columns of D, so matrix products give it for all rows at once.
    """
    pairs = len(transposed) * (len(transposed) + 1) // 2
    total, step = np.zeros((len(weights), pairs)), max(_FEWEST_SAMPLES, _PRODUCT_VALUES // pairs)
    for start in range(0, weights.shape[1], step):
        samples = slice(start, start + step)
        total += weights[:, samples] @ _column_products(np.ascontiguousarray(transposed[:, samples])).T
    return total


@jit
def _column_products(transposed: Floats) -> Floats:
    columns, samples = transposed.shape
    products = np.empty((columns * (columns + 1) // 2, samples))
    for a in range(columns):
        for b in range(a + 1):
            product = products[a * (a + 1) // 2 + b]
            for sample in range(samples):
                product[sample] = transposed[a, sample] * transposed[b, sample]
    return products


@jit
def sum_by_group(rows: Floats, multipliers: Floats, groups: Ints, count: int) -> Floats:
    """For each row, the sum of value × multiplier within each group."""
    sums = np.zeros((len(rows), count))
    for i in range(len(rows)):
        for sample in range(len(groups)):
            sums[i, groups[sample]] += rows[i, sample] * multipliers[sample]
    return sums


@jit
def subtract_by_group(rows: Floats, sums: Floats, multipliers: Floats, groups: Ints) -> None:
    """From each value, subtract its row's sum for its group × its sample's multiplier, in place."""
    for i in range(len(rows)):
        for sample in range(len(groups)):
            rows[i, sample] -= sums[i, groups[sample]] * multipliers[sample]


def _empty_fits(rows: int, columns: int, contrasts: int) -> RowFits:
    observed, df = np.zeros((2, rows), np.int64)
    rss, wald = np.zeros((2, rows))
    beta, unit_variance = np.zeros((2, rows, contrasts))
    return RowFits(observed, df, np.zeros((rows, columns)), rss, beta, unit_variance, wald)


class _Work(NamedTuple):
    """One row's state, in arrays that the next row reuses."""

    y: Floats
    weights: Floats
    missing: Ints
    scaled: Floats
    vectors: Floats
    lower: Floats
    coef: Floats
    group_weights: Floats
    group_totals: Floats
    group_sums: Floats


@jit
def _new_work(model: RowModel) -> _Work:
    samples, columns = model.design.shape
    groups = len(model.group_weights)
    return _Work(
        np.empty(samples),
        np.empty(samples),
        np.empty(samples + 1, np.int64),
        np.empty(samples),
        np.empty((samples, columns)),
        np.empty((columns, columns)),
        np.empty(columns),
        np.zeros(groups),
        np.zeros(groups),
        np.zeros((groups, columns)),
    )


@jit
def _fill(block: Floats, rows: Ints, model: RowModel, fits: RowFits) -> None:
    work = _new_work(model)
    for i in range(len(rows)):
        row = block[rows[i]]
        missing, mean = _load(row, model.weights, work)
        fits.observed[i] = len(row) - missing
        if not abs(mean) < _INFINITE:
            row[:] = 0
            fits.df[i] = -1
            continue
        _downdated_moments(model, work, missing)
        fits.df[i] = max(0, fits.observed[i] - _solve(model, work, fits.pivots[i]))
        for sample in work.missing[:missing]:
            group = model.groups[sample]
            group_residual = work.group_totals[group] - dot(work.group_sums[group], work.coef)
            group_effect = group_residual * _shrinkage(work.group_weights[group], model.group_precision)
            row[sample] = mean + dot(model.design[sample], work.coef) + group_effect


@jit
def _fit(
    values: Floats, weights: Floats, moments: Floats, model: RowModel, contrasts: Floats, primary: int, fits: RowFits
) -> None:
    work = _new_work(model)
    roots = np.empty(contrasts.shape)
    for i in range(len(values)):
        row = values[i]
        if len(weights):
            missing, _ = _load(row, weights[i], work)
            _weighted_moments(model, work, moments[i])
        else:
            missing, _ = _load(row, model.weights, work)
            _downdated_moments(model, work, missing)
        fits.observed[i] = len(row) - missing
        fits.df[i] = max(0, fits.observed[i] - _solve(model, work, fits.pivots[i]))
        _whitened_residuals(model, work, row)
        fits.rss[i] = dot(row, row)
        for term in range(len(contrasts)):
            for column in range(len(work.coef)):
                roots[term, column] = contrasts[term, column]
            estimable = _forward(work.lower, roots[term]) <= _PIVOT * dot(contrasts[term], contrasts[term])
            fits.beta[i, term] = dot(contrasts[term], work.coef)
            fits.unit_variance[i, term] = dot(roots[term], roots[term]) if estimable else np.nan
        fits.wald[i] = _wald(roots[:primary], fits.beta[i], fits.unit_variance[i])


@jit
def _load(row: Floats, weights: Floats, work: _Work) -> tuple[int, float]:
    """Copy a row less its mean, with zero for missing values and their weights. Returns their number and the mean."""
    missing = 0
    for sample in range(len(row)):
        work.missing[missing] = sample
        missing += row[sample] != row[sample]
    first = 0
    while first < missing and work.missing[first] == first:
        first += 1
    # Differences from an observed value are exactly zero in a constant row.
    origin = float(row[first]) if first < len(row) else 0.0
    total = 0.0
    for sample in range(len(row)):
        total += row[sample] - origin if row[sample] == row[sample] else 0.0
    mean = origin + total / max(1, len(row) - missing)
    for sample in range(len(row)):
        work.y[sample] = row[sample] - mean
        work.weights[sample] = weights[sample]
    for sample in work.missing[:missing]:
        work.y[sample] = work.weights[sample] = 0
    return missing, mean


@jit
def _shrinkage(group_weight: float, group_precision: float) -> float:
    """c, or zero for a group with no observed sample."""
    return 1 / (group_weight + group_precision) if group_weight > _PIVOT else 0.0


@jit
def _whitening(group_weight: float, group_precision: float) -> float:
    """Whitening subtracts this multiple of its group's weighted sum from a value."""
    kept = np.sqrt(max(0.0, 1 - group_weight * _shrinkage(group_weight, group_precision)))
    return (1 - (kept if group_precision else 0.0)) / group_weight if group_weight > _PIVOT else 0.0


@jit
def _downdated_moments(model: RowModel, work: _Work, missing: int) -> None:
    """The normal matrix of a complete row, less one product for each missing sample."""
    columns = len(work.coef)
    for group in range(len(work.group_weights)):
        work.group_weights[group] = model.group_weights[group]
    for sample in work.missing[:missing]:
        for column in range(columns):
            work.group_sums[model.groups[sample], column] = model.group_sums[model.groups[sample], column]
    for number in range(missing):
        sample = work.missing[number]
        group, weight = model.groups[sample], model.weights[sample]
        shrinkage = _shrinkage(work.group_weights[group], model.group_precision)
        left = 1 - shrinkage * weight  # zero for the last sample of a fixed group, which holds no information
        scale = np.sqrt(weight / left) if left > _PIVOT else 0.0
        for column in range(columns):
            value = model.design[sample, column]
            work.vectors[number, column] = scale * (value - shrinkage * work.group_sums[group, column])
            work.group_sums[group, column] -= weight * value
        work.group_weights[group] -= weight
    _products(work.vectors[:missing], work.lower)
    for a in range(columns):
        for b in range(a + 1):
            work.lower[a, b] = (a == b) * (1 + model.ridge[a]) - work.lower[a, b]


@jit
def _weighted_moments(model: RowModel, work: _Work, products: Floats) -> None:
    """The normal matrix: the row's `_weighted_products`, less c ssᵀ for each group's weighted sum s of the design."""
    samples, columns = model.design.shape
    groups = len(work.group_weights) if model.group_precision < np.inf else 0
    if groups:
        work.group_weights[:] = 0
        work.group_sums[:] = 0
        for sample in range(samples):
            group = model.groups[sample]
            work.group_weights[group] += work.weights[sample]
            for column in range(columns):
                work.group_sums[group, column] += work.weights[sample] * model.design[sample, column]
    for group in range(groups):
        root = np.sqrt(_shrinkage(work.group_weights[group], model.group_precision))
        for column in range(columns):
            work.vectors[group, column] = root * work.group_sums[group, column]
    _products(work.vectors[:groups], work.lower)
    for a in range(columns):
        for b in range(a + 1):
            work.lower[a, b] = products[a * (a + 1) // 2 + b] - work.lower[a, b]


@jit
def _solve(model: RowModel, work: _Work, pivots: Floats) -> int:
    """Factor the normal matrix and solve for the coefficients. Returns the rank, fixed groups included."""
    rank = _cholesky(work.lower)
    for sample in range(len(work.y)):
        work.scaled[sample] = work.weights[sample] * work.y[sample]
    if model.group_precision < np.inf:
        work.group_totals[:] = 0
        for sample in range(len(work.y)):
            work.group_totals[model.groups[sample]] += work.scaled[sample]
        for sample in range(len(work.y)):
            group = model.groups[sample]
            shrinkage = _shrinkage(work.group_weights[group], model.group_precision)
            work.scaled[sample] -= work.weights[sample] * shrinkage * work.group_totals[group]
    for column in range(len(work.coef)):
        work.coef[column] = dot(model.transposed[column], work.scaled)
        pivots[column] = work.lower[column, column] ** 2
    _forward(work.lower, work.coef)
    _backward(work.lower, work.coef)
    if model.group_precision == 0:
        for weight in work.group_weights:
            rank += weight > _PIVOT
    return rank


@jit
def _whitened_residuals(model: RowModel, work: _Work, out: Floats) -> None:
    for column in range(len(work.coef)):
        coefficient = work.coef[column]
        for sample in range(len(out)):
            work.y[sample] -= coefficient * model.transposed[column, sample]
    if model.group_precision < np.inf:
        work.group_totals[:] = 0
        for sample in range(len(out)):
            work.group_totals[model.groups[sample]] += work.weights[sample] * work.y[sample]
        for group in range(len(work.group_totals)):
            work.group_totals[group] *= _whitening(work.group_weights[group], model.group_precision)
        for sample in range(len(out)):
            work.y[sample] -= work.group_totals[model.groups[sample]]
    for sample in range(len(out)):
        out[sample] = np.sqrt(work.weights[sample]) * work.y[sample]


@jit
def _wald(roots: Floats, beta: Floats, variance: Floats) -> float:
    """βᵀ C⁻¹ β, where C = roots · rootsᵀ."""
    if len(roots) == 1:
        return float(beta[0] ** 2 / variance[0])
    z, correlation = np.empty(len(roots)), np.empty((len(roots), len(roots)))
    for a in range(len(roots)):
        if variance[a] != variance[a]:
            return np.nan
        z[a] = beta[a] / np.sqrt(variance[a])
        for b in range(a + 1):
            correlation[a, b] = dot(roots[a], roots[b]) / np.sqrt(variance[a] * variance[b])
    _cholesky(correlation)
    _forward(correlation, z)
    return dot(z, z)


@jit
def _products(vectors: Floats, out: Floats) -> None:
    """vectorsᵀ · vectors."""
    if vectors.size:
        np.dot(vectors.T, vectors, out)
    else:
        out[:] = 0


@jit
def _cholesky(lower: Floats) -> int:
    """Factor a lower triangle in place, and return its rank. A direction with no data gets a zero column."""
    rank = 0
    for a in range(len(lower)):
        for b in range(a):
            rest = lower[a, b] - dot(lower[a, :b], lower[b, :b])
            lower[a, b] = rest / lower[b, b] if lower[b, b] else 0.0
        pivot = lower[a, a] - dot(lower[a, :a], lower[a, :a])
        lower[a, a] = np.sqrt(pivot) if pivot > _PIVOT else 0.0
        rank += pivot > _PIVOT
    return rank


@jit
def _forward(lower: Floats, x: Floats) -> float:
    """Solve in place, and return the squared size of what lay in directions with no data."""
    lost = 0.0
    for a in range(len(x)):
        rest = x[a] - dot(lower[a, :a], x[:a])
        x[a] = rest / lower[a, a] if lower[a, a] else 0.0
        lost += 0.0 if lower[a, a] else rest * rest
    return lost


@jit
def _backward(lower: Floats, x: Floats) -> None:
    for a in range(len(x) - 1, -1, -1):
        x[a] = x[a] / lower[a, a] if lower[a, a] else 0.0
        for b in range(a):
            x[b] -= lower[a, b] * x[a]
