"""Total effects along a DAG: the sum over all directed paths of the product of their coefficients.

With T = (I − B)⁻¹, the total effect of s on t is T[t, s]. Its derivative by the coefficient of the edge j → i is
T[t, i]·T[j, s], which gives its variance by the delta method (Sobel 1982).
"""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from ddecon.arrays import Bools, Floats, Ints
from ddecon.errors import InputError, listed
from ddecon.kernels.tails import two_sided
from ddecon.network.equations import Equations, propagated
from ddecon.network.pathway import Pathway

COLUMNS = ["source", "target", "group", "effect", "se", "ci_low", "ci_high", "pvalue"]


def chosen_nodes(pathway: Pathway, between: Sequence[str]) -> list[int]:
    """The places of some nodes, named by the matrix's IDs, the graph's, or gene symbols."""
    dag, places = pathway.dag, []
    known = {symbol: [name] for name, symbol in dag.symbols.items()} | pathway.matching.new_ids
    known |= {name: [name] for name in dag.names}
    for given in between:
        found = [dag.names.index(name) for name in known.get(given, []) if name in dag.names]
        if not found:
            raise InputError(f"between (--between) names {given!r}, which the DAG lacks. It has {listed(dag.names)}.")
        places += found
    if len(set(places)) < 2:
        raise InputError("between (--between) needs at least two nodes.")
    return list(dict.fromkeys(places))


def total_effects(names: list[str], chosen: list[int], fits: dict[str, tuple[Ints, Equations]]) -> pd.DataFrame:
    """A row for each fit, and each ordered pair of chosen nodes that a directed path joins.

    `fits` holds, by the label of its samples, each fit with its edges as targets over sources.
    """
    rows: list[dict[str, Any]] = []
    for label, (edges, fit) in fits.items():
        targets, sources = edges
        down, up = _reach(edges, fit.beta, len(fit.n), chosen)
        below, above = (counts > 0 for counts in _reach(edges, np.ones(len(targets)), len(fit.n), chosen))
        for first, second in permutations(range(len(chosen)), 2):
            on_path: Bools = below[sources, first] & above[targets, second]
            if not on_path.any():
                continue
            gradient = (down[sources, first] * up[targets, second])[on_path]
            se = np.sqrt(gradient @ (fit.covariance[on_path][:, on_path] @ gradient))
            effect = np.nan if np.isnan(fit.estimable[on_path]).any() else down[chosen[second], first]
            se = np.nan if np.isnan(fit.variance[on_path]).any() else se
            pair = {"source": names[chosen[first]], "target": names[chosen[second]], "group": label}
            rows.append(pair | {"effect": effect, "se": se, "df": fit.df[targets[on_path]].min()})
    if not rows:
        raise InputError(f"No directed path joins any two of {listed(names[node] for node in chosen)} in the DAG.")
    table = pd.DataFrame(rows)
    effect, se, df = (table[name].to_numpy(float) for name in ("effect", "se", "df"))
    margin = stdtrit(df, 0.975) * se
    table = table.assign(ci_low=effect - margin, ci_high=effect + margin, pvalue=two_sided(effect / se, df))
    return table[COLUMNS].sort_values(["source", "target"], kind="stable", ignore_index=True)


def _reach(edges: Ints, weights: Floats, variables: int, chosen: list[int]) -> tuple[Floats, Floats]:
    """Variables × chosen nodes: the total effects of each of those, and on each of them."""
    b = csr_array((weights, tuple(edges)), shape=(variables, variables))
    unit = np.zeros((variables, len(chosen)))
    unit[chosen, np.arange(len(chosen))] = 1
    return propagated(b, unit), propagated(csr_array(b.T), unit)
