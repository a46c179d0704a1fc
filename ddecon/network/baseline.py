"""A pathway's tests as a whole, and beside random features of the matrix in its place.

Each node has a χ² for the group's effect, given its parents and the covariates.

- **Perturbation** is their sum, with the null distribution that the correlation of the nodes' errors gives it.
- **Relative perturbation** compares the cube root of their mean with that of random features on the same DAG, by a t
  test on the draws. As in camera (Wu and Smyth 2012), its variance is inflated where the pathway's own errors are more
  correlated than those of the draws, here by the ratio of their sums of squared correlations.
- **Direction** is Σwz / √(wᵀRw), with z the nodes' signed statistics and R their correlation. w is +1 for a node that
  on balance activates the pathway's outputs, through the signs of the edges below it, and −1 if it inhibits them.
- **Fit** compares the log of the SRMR with that of the same draws.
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
from ddecon.kernels.placement import fit_placement
from ddecon.network.covariates import Covariates, extended
from ddecon.network.dag import Dag
from ddecon.network.equations import layers, propagated
from ddecon.network.indices import any_shift
from ddecon.network.nodes import screen
from ddecon.network.pathway import Pathway

DRAWS = 50
#: Random features are drawn from at most this many, whose correlation matrix takes 50 MB.
_LARGEST_POOL = 2500
_ALPHA = 0.05


@dataclass(frozen=True)
class Features:
    """What `fit_placement` needs of some features."""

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
        return cls(residuals / length, effects / length, df), faults

    def moments(self, rows: Ints, ids: Ints) -> "Moments":
        """Those of some rows, which are the rows `ids` of the matrix."""
        residuals = self.residuals[rows]
        return Moments(residuals @ residuals.T, self.effects[rows], ids, self.df)


@dataclass(frozen=True)
class Moments:
    """Some features' correlations and effects."""

    correlation: Floats
    effects: Floats
    rows: Ints
    """Their rows in the matrix."""
    df: int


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
    chi_square, shift, correlation, srmr = fit_placement(own.correlation, own.effects, order, parents, own.df)
    tested = ~np.isnan(chi_square)
    if not tested.any():
        return {}
    row: dict[str, Any] = {"srmr": srmr}
    correlation = correlation[np.ix_(tested, tested)]
    df = own.df - float(np.diff(parents.starts)[tested].mean())
    if columns:
        row["perturbed"] = int(np.sum(chi_square > chdtri(columns, _ALPHA)))
        row["statistic"] = float(np.nanmean(chi_square) / columns)
        row["pvalue"] = float(np.exp(any_shift(float(np.nansum(chi_square)), columns, correlation, df)))
        case_only = chi_square
        if columns > 1:
            case_only = fit_placement(own.correlation, own.effects[:, -1:].copy(), order, parents, own.df)[0]
        row |= _direction(_roles(dag)[order][tested], (np.sign(shift) * np.sqrt(case_only))[tested], correlation, df)

    others = np.flatnonzero(~np.isin(pool.rows, own.rows))
    if len(others) < 2 * nodes:
        return row
    rng, drawn = np.random.default_rng([seed, nodes, len(dag.sources)]), np.empty((draws, 3))
    for draw in drawn:
        chosen = rng.choice(others, nodes, replace=False)
        chi_square, _, errors, misfit = fit_placement(pool.correlation, pool.effects, chosen, parents, pool.df)
        known = ~np.isnan(chi_square)
        if not known.all():
            chi_square, errors = chi_square[known], errors[np.ix_(known, known)]
        draw[:] = chi_square.mean() / max(columns, 1), _redundancy(errors, df), misfit
    statistics, redundancies, misfits = drawn.T
    # The pathway differs from the pool's mean by more than a draw from the pool does.
    finite_pool = (len(others) + nodes) / (len(others) - nodes)
    if columns:
        inflation = max(_redundancy(correlation, df) / redundancies.mean(), 1.0)
        row["statistic_random"] = float(statistics.mean())
        row["pvalue_relative"] = _upper_tail(np.cbrt(row["statistic"]), np.cbrt(statistics), finite_pool * inflation)
    row["srmr_random"] = float(misfits.mean())
    row["pvalue_fit"] = np.nan
    if misfits.min() > 1e-8:  # a DAG that lacks no edge fits anything
        row["pvalue_fit"] = _upper_tail(-np.log(max(srmr, 1e-8)), -np.log(misfits), finite_pool)
    return row


def _observed_effects(values: Floats, absent: Bools, basis: Floats, nuisance: int) -> tuple[Floats, int]:
    """A feature's coordinates along the group's columns, made orthonormal on its observed samples, and its df."""
    seen = basis[~absent]
    others = orth(seen[:, :nuisance], 1e-8)
    left, strengths, right = np.linalg.svd(seen[:, nuisance:] - others @ (others.T @ seen[:, nuisance:]), False)
    kept = strengths > 1e-8
    return values[~absent] @ left[:, kept] @ right[kept], len(seen) - others.shape[1] - int(kept.sum())


def _topological(dag: Dag) -> tuple[Ints, Lists]:
    """The nodes in an order that `fit_placement` takes, and each one's parents as places in that order."""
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


def _redundancy(correlation: Floats, df: float) -> float:
    """tr R² / p, less what chance adds to it: 1 for independent nodes, and p for identical ones."""
    nodes = len(correlation)
    return float(max(np.vdot(correlation, correlation) / nodes - (nodes - 1) / df, 1.0))


def _upper_tail(value: float, draws: Floats, inflation: float) -> float:
    """The chance that a further draw is as large, by Student's t."""
    variance = draws.var(ddof=1) * (inflation + 1 / len(draws))
    return float(stdtr(len(draws) - 1, (draws.mean() - value) / np.sqrt(variance)))
