"""A pathway's tests as a whole, and beside the other features of the matrix.

- **Perturbation.** Each node has a χ² for the group's effect, given its parents and the covariates. Their sum has the
  null distribution that the correlation of the nodes' errors gives it.
- **Relative perturbation.** A shift that enters upstream and runs down the edges perturbs the whole pathway, so here
  each node's χ² is not given its parents. The mean of the p nodes is compared with that of N other features. As in
  camera (Wu and Smyth 2012), the variance allows for correlation: it is σ²(VIF/p + 1/N), where σ² is that of the other
  features' χ², and VIF = 1 + (p − 1)·(mean r² among the nodes + among the others − twice that between the two).
- **Direction** is Σwz / √(wᵀRw), with z the nodes' signed statistics given their parents and R their correlation. w is
  +1 for a node that on balance activates the pathway's outputs, by the signs of the edges, and −1 if it inhibits them.
- **Fit.** The log of the SRMR is compared with that of random features placed on the same DAG, by a t test. Unrelated
  features fit any DAG, so the log of the nodes' mean R² is compared too: it says whether the edges explain more.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import orth
from scipy.sparse import csr_array
from scipy.special import chdtri, stdtr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.engine.blocks import take_rows
from ddecon.engine.context import stage
from ddecon.kernels.dsep import Lists
from ddecon.kernels.placement import dag_fit, node_tests
from ddecon.kernels.tails import log_chi2_tail
from ddecon.network.covariates import Covariates, extended
from ddecon.network.dag import Dag
from ddecon.network.equations import layers, propagated
from ddecon.network.indices import any_shift, chi_squares
from ddecon.network.matrix import FEWEST_FEATURES
from ddecon.network.nodes import screen
from ddecon.network.pathway import Pathway

DRAWS = 50
#: Random features are drawn from at most this many, whose correlation matrix takes 50 MB.
_LARGEST_POOL = 2500
_ALPHA = 0.05
#: The mean squared correlations with and among other features are taken from this many of them.
_CORRELATED_SAMPLE = 500


@dataclass(frozen=True)
class Features:
    """What `kernels.placement` needs of some features."""

    residuals: Floats
    """From all covariates, with unit length, and zero where a value is missing."""
    effects: Floats
    """Features × the group's orthonormal columns, the case's last. With no effect, each has the variance 1/df."""
    df: int

    @classmethod
    def of(cls, values: Floats, covariates: Covariates) -> tuple["Features", Any]:
        """From features × samples, with each row's fault or "". Faulty rows are zeros."""
        faults, centred, residuals, absent = screen(values, covariates)
        basis, nuisance = covariates.nuisance, covariates.nuisance.shape[1]
        if covariates.group:
            basis = extended(basis, covariates.group.columns[::-1].T)
        df, effects = len(basis) - basis.shape[1], centred @ basis[:, nuisance:]
        for row in [] if absent is None else np.flatnonzero(absent.any(axis=1) & (faults == "")):
            assert absent is not None
            effects[row], own_df = _observed_effects(centred[row], absent[row], basis, nuisance)
            effects[row] *= np.sqrt(max(own_df, 0) / df)
            if own_df < 3:
                faults[row] = "too few values"
        length = np.where(faults == "", np.linalg.norm(residuals, axis=1), np.inf)[:, None]
        # Factors too weak to count widen every statistic a little, which a sum over many nodes would magnify.
        return cls(residuals / length, effects / (length * covariates.null_sd), df), faults

    def moments(self, places: Ints, rows: Ints) -> "Moments":
        """Those of some of the features, which are the `rows` of the matrix."""
        residuals = self.residuals[places]
        return Moments(residuals, residuals @ residuals.T, self.effects[places], rows, self.df)


@dataclass(frozen=True)
class Moments:
    """Some features' residuals, correlations and effects."""

    residuals: Floats
    correlation: Floats
    effects: Floats
    rows: Ints
    """Their rows in the matrix."""
    df: int

    def chi_squares(self) -> Floats:
        """For the group's effect on each, per column of the group."""
        columns = self.effects.shape[1]
        f = np.square(self.effects).sum(axis=1) * self.df / columns
        return np.asarray(chi_squares(f, columns, np.array(self.df)) / columns)


def candidate_rows(y: xr.DataArray, seed: int) -> Ints:
    """Random rows for the pool, with some to spare. They are drawn by ID, so the matrix's order changes nothing."""
    by_id = np.argsort(y.indexes["feature"].astype(str), kind="stable")
    return np.asarray(np.random.default_rng(seed).permutation(by_id)[: 2 * _LARGEST_POOL])


def pool_of(features: Features, faults: Any, places: Ints, rows: Ints, y: xr.DataArray) -> Moments:
    """The first usable candidates. They are the `places` of `features`, and the `rows` of the matrix."""
    usable = faults[places] == ""
    if "low_count" in y.coords:
        usable &= ~y["low_count"].to_numpy().astype(bool)[rows]
    return features.moments(places[usable][:_LARGEST_POOL], rows[usable][:_LARGEST_POOL])


def baseline(pathway: Pathway, seed: int) -> dict[str, Any] | None:
    """One pathway's tests, or `None` if the matrix has too few other features."""
    if not pathway.comparable or pathway.dag.latent.any() or 2 * len(pathway.rows) > _LARGEST_POOL:
        return None
    nodes, rows = pathway.nodes, candidate_rows(pathway.source, seed)
    with stage("baseline"):
        others, faults = Features.of(np.asarray(take_rows(pathway.source.data, rows), float), nodes.covariates)
        pool = pool_of(others, faults, np.arange(len(rows)), rows, pathway.source)
        values = nodes.values if nodes.absent is None else np.where(nodes.absent, np.nan, nodes.values)
        own = Features.of(values, nodes.covariates)[0].moments(np.arange(len(values)), pathway.rows)
        row = compare(pathway.dag, own, pool, DRAWS, seed)
    return row | {"draws": DRAWS} if "srmr_random" in row else None


def compare(dag: Dag, own: Moments, pool: Moments, draws: int, seed: int) -> dict[str, Any]:
    """A pathway's row in a scan, less the columns that it cannot have. `own` is in the order of its nodes."""
    nodes, columns = len(dag.names), own.effects.shape[1]
    order, parents = _topological(dag)
    chi_square, shift, correlation = node_tests(own.correlation, own.effects, order, parents, own.df)
    tested = ~np.isnan(chi_square)
    if not tested.any():
        return {}
    row: dict[str, Any] = dict(zip(("srmr", "r2"), dag_fit(own.correlation, order, parents), strict=True))
    if columns:
        correlation, df = correlation[np.ix_(tested, tested)], own.df - float(np.diff(parents.starts)[tested].mean())
        row["perturbed"] = int(np.sum(chi_square > chdtri(columns, _ALPHA)))
        row["statistic"] = float(own.chi_squares().mean())
        row["pvalue"] = float(np.exp(any_shift(float(np.nansum(chi_square)), columns, correlation, df)))
        if columns > 1:
            chi_square = node_tests(own.correlation, own.effects[:, -1:].copy(), order, parents, own.df)[0]
        row |= _direction(_roles(dag)[order][tested], (np.sign(shift) * np.sqrt(chi_square))[tested], correlation, df)

    others = np.flatnonzero(~np.isin(pool.rows, own.rows))
    if len(others) < max(nodes, FEWEST_FEATURES // 2):
        return row
    if columns:
        row |= _relative(own, pool, others)
    rng = np.random.default_rng([seed, nodes, len(dag.sources)])
    drawn = np.array(
        [dag_fit(pool.correlation, rng.choice(others, nodes, replace=False), parents) for _ in range(draws)]
    )
    misfits, explained = drawn.T
    row |= {"srmr_random": float(misfits.mean()), "r2_random": float(explained.mean())}
    row |= {"pvalue_fit": np.nan, "pvalue_edges": np.nan}
    if len(others) >= 2 * nodes:
        # The pathway differs from the pool's mean by more than a draw from the pool does.
        finite_pool = (len(others) + nodes) / (len(others) - nodes)
        if misfits.min() > 1e-8:  # a DAG that lacks no edge, or has none, fits anything
            row["pvalue_fit"] = _upper_tail(-np.log(max(row["srmr"], 1e-8)), -np.log(misfits), finite_pool)
        if explained.min() > 0 and np.ptp(explained) > 1e-8:
            row["pvalue_edges"] = _upper_tail(np.log(max(row["r2"], 1e-12)), np.log(explained), finite_pool)
    return row


def _upper_tail(value: float, draws: Floats, inflation: float) -> float:
    """The chance that a further draw is as large, by Student's t."""
    sd = draws.std(ddof=1) * np.sqrt(inflation + 1 / len(draws))
    return float(stdtr(len(draws) - 1, (draws.mean() - value) / sd))


def _relative(own: Moments, pool: Moments, others: Ints) -> dict[str, float]:
    """The test against the other features. A shifted χ² gives the mean the skewness that theirs implies."""
    nodes, scores = len(own.rows), pool.chi_squares()[others]
    sample = others[:_CORRELATED_SAMPLE]
    among_others = _mean_square(pool.correlation[np.ix_(sample, sample)])
    between = np.mean(np.square(own.residuals @ pool.residuals[sample].T))
    inflation = 1 + (nodes - 1) * max(_mean_square(own.correlation) + among_others - 2 * between, 0.0)
    effective_nodes = nodes / inflation
    mean, sd = scores.mean(), scores.std(ddof=1)
    z = (own.chi_squares().mean() - mean) / (sd * np.sqrt(1 / effective_nodes + 1 / len(others)))
    skewness = max(np.mean((scores - mean) ** 3) / sd**3, 0.1)
    df = 8 * effective_nodes / skewness**2
    log_p = log_chi2_tail(max(df + z * np.sqrt(2 * df), 0.0), df)
    return {"statistic_random": float(mean), "pvalue_relative": float(np.exp(log_p))}


def _mean_square(correlation: Floats) -> float:
    """Off the diagonal."""
    size = len(correlation)
    return float((np.vdot(correlation, correlation) - size) / (size * (size - 1)))


def _observed_effects(values: Floats, absent: Bools, basis: Floats, nuisance: int) -> tuple[Floats, int]:
    """A feature's coordinates along the group's columns, made orthonormal on its observed samples, and its df."""
    seen = basis[~absent]
    others = orth(seen[:, :nuisance], 1e-8)
    left, strengths, right = np.linalg.svd(seen[:, nuisance:] - others @ (others.T @ seen[:, nuisance:]), False)
    kept = strengths > 1e-8
    return values[~absent] @ left[:, kept] @ right[kept], len(seen) - others.shape[1] - int(kept.sum())


def _topological(dag: Dag) -> tuple[Ints, Lists]:
    """The nodes in an order that `kernels.placement` takes, and each one's parents as places in that order."""
    nodes = len(dag.names)
    b = csr_array((np.ones(len(dag.sources)), (dag.targets, dag.sources)), shape=(nodes, nodes))
    order = np.concatenate([np.flatnonzero(np.diff(b.indptr) == 0), *layers(b)])
    place = np.argsort(order)
    by_target = np.argsort(place[dag.targets], kind="stable")
    starts = np.searchsorted(place[dag.targets][by_target], np.arange(nodes + 1))
    return order, Lists(starts, place[dag.sources][by_target])


def _roles(dag: Dag) -> Floats:
    """By node: the sign of its influence. An output's is 1, and any other's the mean of sign × its children's."""
    nodes, signed = len(dag.names), dag.signs != 0
    sources, targets = dag.sources[signed], dag.targets[signed]
    children = np.bincount(sources, minlength=nodes)
    downstream = csr_array((dag.signs[signed] / children[sources], (sources, targets)), shape=(nodes, nodes))
    return np.asarray(np.sign(propagated(downstream, (children == 0)[:, None] * 1.0)[:, 0].round(12)))


def _direction(roles: Floats, z: Floats, correlation: Floats, df: float) -> dict[str, Any]:
    variance = roles @ correlation @ roles
    score = float(roles @ z / np.sqrt(variance)) if variance > 1e-8 else 0.0
    pvalue = float(2 * stdtr(df, -abs(score)))
    word = "activated" if score > 0 else "inhibited"
    return {"direction": word if pvalue < _ALPHA else "unclear", "direction_z": score, "pvalue_direction": pvalue}
