"""The simulation of the SEMbap paper: data from a DAG whose errors are correlated."""

from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse
import xarray as xr
from scipy.sparse.linalg import spsolve_triangular

from ddecon.arrays import Bools, Floats
from ddecon.errors import InputError, check_choice

DESIGNS = ("1LV_all", "3LVS_cluster", "3LVS_over", "HDLVS_sporadic", "HDLVS_interconnected", "DAG")
COVARIANCES = ("valid", "paper")


@dataclass(frozen=True)
class SimulatedPathway:
    """Data, and the truth behind it."""

    data: xr.DataArray
    """With the coordinates `group` (1 for cases) and `true_shift` (the cases' mean error at each node)."""
    dag: Any
    """A `networkx.DiGraph`. Each edge has its `weight`, and as `beta` the same on standardised data."""
    errors: Floats
    """The errors' covariance Ψ, in the order of the features."""
    confounded: Bools
    """The pairs that the design gives a covariance."""


def simulate_pathway(
    graph: Any,
    samples: int = 400,
    design: str = "3LVS_cluster",
    *,
    covariance: str = "valid",
    effect: float = 1.0,
    damped: bool = False,
    seed: Any = 0,
) -> SimulatedPathway:
    """Draw Y = E(I − B)⁻¹ on a `networkx.DiGraph`, less any edges that close a cycle.

    Parameters
    ----------
    graph : networkx.DiGraph
        The pathway. Its edges get weights from U(0.1, 1), with random signs.
    samples : int, default 400
        The last three quarters are cases.
    design : str, default "3LVS_cluster"
        Which errors covary, as in Grassi and Tarantino (2024): all (`1LV_all`), three blocks (`3LVS_cluster`,
        `3LVS_over`), scattered pairs (`HDLVS_sporadic`, `HDLVS_interconnected`), or none (`DAG`).
    covariance : {"valid", "paper"}, default "valid"
        The paper's Ψ is not positive definite. `paper` sets its negative eigenvalues to zero, as the authors' scripts
        do, which makes the data singular. `valid` keeps the pattern and the range of the covariances, and draws them
        from real hidden variables, one a block or a pair, which add to the diagonal.
    effect : float, default 1.0
        Multiplies the differences between cases and controls.
    damped : bool, default False
        Divide each weight by the root of its target's number of parents. Without it, variances explode along the
        paths of an interactome.
    seed : int or sequence of int, default 0
        Of all draws.

    Returns
    -------
    SimulatedPathway
        The `data`, the `dag` with each edge's true `beta`, the `errors`' covariance and the `confounded` pairs.

    Examples
    --------
    >>> import ddecon, networkx as nx
    >>> truth = ddecon.simulate_pathway(nx.path_graph("abcdef", nx.DiGraph), samples=100)
    >>> truth.data.shape, int(truth.data["group"].sum()), int(truth.confounded.sum()) // 2
    ((6, 100), 75, 3)
    """
    check_choice("design", design, DESIGNS)
    check_choice("covariance", covariance, COVARIANCES)
    if samples < 8 or len(graph) < 2:
        raise InputError("A simulated pathway needs at least 8 samples and 2 nodes.")
    rng = np.random.default_rng(seed)
    dag = _acyclic(graph)
    names, p = list(dag), len(dag)
    weights = rng.uniform(0.1, 1, dag.number_of_edges()) * rng.choice([-1, 1], dag.number_of_edges())
    if damped:
        weights /= np.sqrt([dag.in_degree(target) for _, target in dag.edges])
    nx.set_edge_attributes(dag, dict(zip(dag.edges, weights.tolist(), strict=True)), "weight")
    b = nx.to_scipy_sparse_array(dag, dtype=float).T.tocsr()
    confounded = _pattern(design, (b + b.T).toarray() != 0, rng)
    errors, root = _covariance(design, confounded, np.diff(b.indptr) == 0, covariance, rng)

    group = (np.arange(samples) >= samples // 4).astype(int)
    shift, sixth = np.zeros(p), round(p / 6)
    shift[:sixth] = effect * rng.uniform(0.05, 0.75, sixth)
    shift[sixth : 2 * sixth] = -shift[:sixth]
    place = {name: i for i, name in enumerate(names)}
    order = np.array([place[name] for name in nx.topological_sort(dag)])
    lower = scipy.sparse.eye_array(p, format="csr") - b[order][:, order]
    lower.indices, lower.indptr = scipy.sparse.safely_cast_index_arrays(lower)  # SuperLU takes only 32 bits
    sources = np.column_stack([root, shift])[order]
    propagated = spsolve_triangular(lower, sources, unit_diagonal=True)[np.argsort(order)]
    values = propagated @ np.vstack([rng.standard_normal((root.shape[1], samples)), group])

    sd = np.sqrt(np.square(propagated[:, :-1]).sum(axis=1) + propagated[:, -1] ** 2 * group.var())
    for source, target, edge in dag.edges(data=True):
        edge["beta"] = float(edge["weight"] * sd[place[source]] / sd[place[target]])
    coords = {
        "feature": np.array(names, object),
        "sample": np.array([f"s{i + 1}" for i in range(samples)], object),
        "group": ("sample", group),
        "true_shift": ("feature", shift),
    }
    data = xr.DataArray(values, coords, ("feature", "sample"), attrs={"transform": "none"})
    return SimulatedPathway(data, dag, errors, confounded)


def random_dag(nodes: int, seed: Any = 0) -> Any:
    """A pathway-like `networkx.DiGraph`: after the first eighth, each node has one or two earlier parents."""
    rng = np.random.default_rng(seed)
    names = [f"g{i + 1}" for i in range(nodes)]
    dag = nx.empty_graph(names, nx.DiGraph)
    for child in range(max(1, nodes // 8), nodes):
        dag.add_edges_from((names[parent], names[child]) for parent in rng.integers(child, size=rng.integers(1, 3)))
    return dag


def _acyclic(graph: Any) -> Any:
    """A copy with IDs as text, less mutual pairs and the edges that close a cycle in the order listed."""
    from ddecon.kernels.cycles import closes_cycle

    place = {node: i for i, node in enumerate(graph)}
    edges = [edge for edge in dict.fromkeys(graph.edges()) if not graph.has_edge(*edge[::-1])]
    sources, targets = (np.array([place[edge[end]] for edge in edges], np.int64) for end in (0, 1))
    closing = closes_cycle(sources, targets, len(place))
    dag = nx.empty_graph(map(str, graph), nx.DiGraph)
    dag.add_edges_from((str(a), str(b)) for (a, b), closes in zip(edges, closing, strict=True) if not closes)
    return dag


def _blocks(design: str, p: int) -> list[slice]:
    """The nodes that each of a dense design's hidden variables acts on."""
    count = {"1LV_all": 1, "3LVS_cluster": 3, "3LVS_over": 3}.get(design, 0)
    reach = round(p / 6) if design == "3LVS_over" else 0
    return [slice(round(i * p / count), round((i + 1) * p / count) + reach) for i in range(count)]


def _pattern(design: str, adjacent: Bools, rng: np.random.Generator) -> Bools:
    p = len(adjacent)
    pattern = np.zeros((p, p), bool)
    for block in _blocks(design, p):
        pattern[block, block] = True
    if design == "HDLVS_sporadic":
        # The paper has 40 pairs for 32 nodes and 400 for 190. Other sizes follow that line.
        first, second = rng.integers(p, size=(2, max(p // 2, round(40 + (p - 32) * 360 / 158))))
        pattern[first, second] = pattern[second, first] = True
    elif design == "HDLVS_interconnected":
        pattern = nx.to_numpy_array(nx.watts_strogatz_graph(p, min(10, p), 0.9, seed=rng)) != 0
    if design.startswith("HDLVS"):
        pattern &= ~adjacent
    np.fill_diagonal(pattern, False)
    return pattern


def _covariance(
    design: str, pattern: Bools, sources: Bools, kind: str, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Ψ, and a matrix that times its transpose is Ψ."""
    low, high = {"1": (0.64, 0.81), "3": (0.2, 0.7)}.get(design[0], (0.0, 1.0))
    errors = np.triu(rng.uniform(low, high, pattern.shape) * pattern)
    errors += errors.T
    own = np.where(sources, 1.0, rng.uniform(0.1, 0.9, len(pattern)))
    if kind == "paper":
        values, vectors = np.linalg.eigh(errors + np.diag(own))
        root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
        return root @ root, root
    if blocks := _blocks(design, len(pattern)):
        errors[:] = 0
        for block in blocks:
            loadings = np.sqrt(rng.uniform(low, high, len(own[block])))
            errors[block, block] += np.outer(loadings, loadings)
    else:
        own += errors.sum(axis=1)
    errors += np.diag(own)
    return errors, np.linalg.cholesky(errors)
