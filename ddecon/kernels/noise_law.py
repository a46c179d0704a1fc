"""The spectrum that noise alone gives (Marchenko and Pastur 1967), for features of equal or unequal variance.

For independent rows with sums of squares sᵢ in df dimensions, the law is traced by a complex number w:

    λ(w) = w + Σ sᵢ w / (w − sᵢ) / df

is an eigenvalue where it is real, which is where Σ sᵢ² / |w − sᵢ|² = df (Silverstein and Choi 1995). The number of
eigenvalues above it is the imaginary part of log det(λ − MᵀM) over π, and that determinant's log is

    df log w + Σ log(1 − sᵢ / w) + df (λ / w − 1).
"""

import numpy as np

from ddecon.arrays import Floats

#: The largest eigenvalue passes the edge about one time in ten, by the Tracy–Widom law. The jth passes about as often
#: the quantile above which the law has this many fewer than j eigenvalues.
_RANK_OFFSET = 1.4
#: Sums of squares are pooled in about this many classes, and the law is traced at this many points.
_CLASSES, _POINTS = 200, 300
_BISECTIONS = 30


def equal_noise_edge(df: int, features: float) -> float:
    """The largest share of the variance that a component of standardised noise has."""
    return float((1 + np.sqrt(df / features)) ** 2 / df)


def equal_noise_shares(components: int, df: int, features: float) -> Floats:
    """The leading shares that standardised noise exceeds about one time in ten."""
    fewer, more = sorted((df, features))
    ratio, angle = np.sqrt(fewer / more), np.linspace(0, np.pi, 2001)
    values = 1 + ratio**2 + 2 * ratio * np.cos(angle)
    mass = np.append(0, np.cumsum(np.sin((angle[1:] + angle[:-1]) / 2) ** 2 / (values[1:] + values[:-1])))
    return np.asarray(np.interp(_ranks(components) / fewer, mass / mass[-1], values) / fewer)


def noise_edge(squares: Floats, df: int) -> float:
    """The largest eigenvalue for rows with these sums of squares (Dobriban and Owen 2019)."""
    largest = squares.max()
    scaled = squares / largest
    w = _edge_point(scaled, np.ones(len(scaled)), df)
    return float(largest * w * (1 + np.sum(scaled / (w - scaled)) / df))


def noise_shares(components: int, df: int, squares: Floats, efficiency: float) -> Floats:
    """The leading shares that noise with these sums of squares exceeds about one time in ten.

    Rows of like size count as `efficiency` times their number.
    """
    sizes, numbers = _pooled(squares / squares.max())
    effective = 1 + (numbers - 1) * efficiency
    sizes, numbers = sizes * numbers / effective, effective
    w = _bulk_points(sizes, numbers, df, components)
    values = np.real(w * (1 + (sizes / (w[:, None] - sizes)) @ numbers / df))
    log_determinant = df * (np.log(w) + values / w - 1) + np.log(1 - sizes / w[:, None]) @ numbers
    above = np.maximum.accumulate(log_determinant.imag.clip(min=0) / np.pi)
    # Near the edge, the number of eigenvalues above a value grows as the power 3/2 of its distance.
    return np.asarray(np.interp(_ranks(components) ** (2 / 3), above ** (2 / 3), values) / (sizes @ numbers))


def _ranks(components: int) -> Floats:
    return np.asarray((np.arange(1, components + 1) - _RANK_OFFSET).clip(min=0))


def _pooled(squares: Floats) -> tuple[Floats, Floats]:
    """Falling sizes, and the numbers of rows that keep each class's two first moments. The largest rows stand alone."""
    falling = np.sort(squares[squares > 0])[::-1]
    starts = np.unique(np.geomspace(1, len(falling), _CLASSES).astype(int)) - 1
    first, second = np.add.reduceat(falling, starts), np.add.reduceat(falling**2, starts).clip(min=1e-300)
    return second / first, first**2 / second


def _edge_point(sizes: Floats, numbers: Floats, df: int) -> float:
    """The real w at the upper edge."""
    low = sizes.max()
    high = low + np.sqrt(numbers @ sizes**2 / df)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        ratios = sizes / (middle - sizes)
        low, high = (middle, high) if numbers @ ratios**2 > df else (low, middle)
    return float(high)


def _bulk_points(sizes: Floats, numbers: Floats, df: int, components: int) -> Floats:
    """Values of w from the upper edge down. A row far above the rest has an eigenvalue, and so a point, of its own."""
    second_moments = numbers * sizes**2 / df
    edge, reach = _edge_point(sizes, numbers, df), np.sqrt(second_moments.sum())
    real = np.sort(np.append(np.linspace(edge, sizes.min() - reach, _POINTS), sizes[:components]))[::-1]
    distances = (real[:, None] - sizes) ** 2
    low, high = np.zeros(len(real)), np.full(len(real), reach)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        inside = (1 / (distances + middle[:, None] ** 2)) @ second_moments > 1
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    return np.asarray(real + 1j * high)
