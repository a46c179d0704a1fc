"""Whole-model summaries: how well the implied covariance fits, and Brown's combination of the node tests."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ddecon.arrays import Floats
from ddecon.kernels.tails import log_chi2_tail, log_t_tail
from ddecon.network.moments import is_singular


def fit_indices(s: Floats, implied: Floats, samples: int, df: int) -> dict[str, float]:
    """SRMR, the deviance and RMSEA (Hu and Bentler 1999). The last two are NaN where S is singular.

    SRMR is the root mean square of S − Σ on and below the diagonal. The deviance is
    n(log det Σ + tr SΣ⁻¹ − log det S − p), and RMSEA √(max(deviance/df − 1, 0) / (n − 1)).
    """
    residuals, p = s - implied, len(s)
    srmr = np.sqrt((np.vdot(residuals, residuals) + np.sum(np.diag(residuals) ** 2)) / (p * (p + 1)))
    deviance = np.nan
    if not is_singular(s, samples) and not is_singular(implied, samples):
        root = cho_factor(implied)
        discrepancy = 2 * np.log(np.diag(root[0])).sum() - np.linalg.slogdet(s)[1] + np.trace(cho_solve(root, s))
        deviance = samples * max(discrepancy - p, 0.0)
    ratio = deviance / df if df else np.nan
    rmsea = np.sqrt(np.maximum(ratio - 1, 0) / (samples - 1)) if df else 0.0
    return {"srmr": float(srmr), "deviance": float(deviance), "df": df, "rmsea": float(rmsea)}


def perturbation(t: Floats, df: Floats, residuals: Floats) -> dict[str, float]:
    """Brown's (1975) combination of one-sided node tests, up and down, as −log₁₀ p.

    The tests are as correlated as the nodes' `residuals`. Kost and McDermott's (2002) cubic turns that into
    the covariance of two values of −2 log p.
    """
    if not len(t):
        return dict.fromkeys(("nlog10P_up", "nlog10P_down", "nlog10P"), np.nan)
    unit = residuals / np.linalg.norm(residuals, axis=1, keepdims=True)
    r = unit @ unit.T
    # A sample correlation's square is too large by about 1/df, which adds up over many pairs.
    chance = len(t) * (len(t) - 1) / df.max()
    variance = 3.263 * r.sum() + 0.710 * max(np.vdot(r, r) - chance, len(t)) + 0.027 * np.vdot(r * r, r)
    # Where negative correlations cancel, a scaled χ² has too thin a tail. Never be bolder than Fisher.
    scale = max(variance / (4 * len(t)), 1.0)
    up, down = (
        abs(log_chi2_tail(-2 * log_t_tail(sign * t, df).sum() / scale, 2 * len(t) / scale)) / np.log(10)
        for sign in (1, -1)
    )
    both = max(up, down, np.log10(2)) - np.log10(2)
    return {"nlog10P_up": float(up), "nlog10P_down": float(down), "nlog10P": float(both)}


def chi_squares(f: Floats, columns: int, df: Floats) -> Floats:
    """F statistics as χ² on `columns` degrees of freedom: the likelihood ratio with Bartlett's correction."""
    return np.asarray((df + columns / 2 - 1) * np.log1p(columns * f / df))


def any_shift(statistic: float, columns: int, correlation: Floats, df: float) -> float:
    """log p for a sum of nodes' χ² statistics, each on `columns` degrees of freedom.

    The sum is a mixture of χ²s weighted by the eigenvalues of R, the `correlation` of the nodes' residuals. A shifted
    and scaled χ² matches its first three cumulants (Pearson 1959). They need tr R² and tr R³, which a sample
    correlation on `df` degrees of freedom overstates; the estimates here are those of its centred eigenvalues.
    """
    nodes = len(correlation)
    squares, cubes = np.vdot(correlation, correlation), np.vdot(correlation @ correlation, correlation)
    second = max(squares - nodes * (nodes - 1) / df, nodes)
    third = max(cubes - 3 * (nodes - 1) * second / df - nodes * (nodes - 1) * (nodes - 2) / df**2, second**2 / nodes)
    scale, shape = third / second, columns * second**3 / third**2
    return log_chi2_tail(max((statistic - columns * nodes) / scale + shape, 0.0), shape)
