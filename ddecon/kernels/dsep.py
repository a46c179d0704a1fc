"""Partial correlations for Shipley's basis set: each pair with no edge, given the parents of both."""

from typing import NamedTuple

import numpy as np

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.jit import jit

#: A variable with a smaller share of its variance left is taken as fully determined.
_DETERMINED = 1e-10


class Lists(NamedTuple):
    """Lists of integers, end to end: list `i` is `items[starts[i] : starts[i + 1]]`."""

    starts: Ints
    items: Ints


@jit
def family_tests(
    first: int, last: int, s: Floats, parents: Lists, members: Lists, cmax: int
) -> tuple[Ints, Ints, Ints, Floats]:
    """Test the families `first` to `last` against themselves and all earlier ones.

    A family is the nodes that have the same parents; families come in order of how many. The larger parent
    set is projected out of every node once, so a pair of families needs only a small Cholesky factor, and a
    pair of nodes only a dot product. Returns the two nodes, the size of the conditioning set and the partial
    correlation, which is NaN where that set determines either node.
    """
    before, upto = members.starts[first], members.starts[last]
    room = (upto - before) * (upto + before) // 2
    a, b, sizes = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    r = np.empty(room)
    nodes = np.empty(2 * len(s), np.int64)
    scale = np.empty(2 * len(s))
    factor = np.empty((2 * len(s), parents.starts[last] - parents.starts[last - 1]))
    parent_of = np.full(len(s), -1)
    extra_in = np.full(len(s), -1)
    done = 0
    for g in range(first, last):
        given = parents.items[parents.starts[g] : parents.starts[g + 1]]
        for u in given:
            parent_of[u] = g
        along = _project(s, given)
        for h in range(g + 1):
            meeting, extra = g * len(s) + h, 0
            for i in range(parents.starts[h], parents.starts[h + 1]):
                if parent_of[parents.items[i]] != g:
                    nodes[extra] = parents.items[i]
                    extra_in[nodes[extra]] = meeting
                    extra += 1
            if len(given) + extra > cmax:
                continue
            middle = _enlist(members, g, extra_in, meeting, nodes, extra)
            end = middle if h == g else _enlist(members, h, parent_of, g, nodes, middle)
            _extend(s, along, nodes, extra, end, factor, scale)
            for i in range(extra, middle):
                for k in range(i + 1 if h == g else middle, end):
                    u, v = nodes[i], nodes[k]
                    left = s[u, v]
                    for t in range(along.shape[1]):
                        left -= along[u, t] * along[v, t]
                    for t in range(extra):
                        left -= factor[i, t] * factor[k, t]
                    a[done], b[done], sizes[done] = min(u, v), max(u, v), len(given) + extra
                    r[done] = left * scale[i] * scale[k]
                    done += 1
    return a[:done], b[:done], sizes[:done], r[:done]


@jit
def _enlist(members: Lists, family: int, marks: Ints, mark: int, nodes: Ints, count: int) -> int:
    """Append a family's members to `nodes`, but for those marked as parents of the other family."""
    for i in range(members.starts[family], members.starts[family + 1]):
        if marks[members.items[i]] != mark:
            nodes[count] = members.items[i]
            count += 1
    return count


@jit
def _project(s: Floats, given: Ints) -> Floats:
    """Every node's coordinates in an orthonormal basis of `given`. A redundant one adds a column of zeros."""
    along = np.empty((len(s), len(given)))
    basis = np.zeros((len(given), len(s)))
    for i, u in enumerate(given):
        row = s[u].copy()
        for t in range(i):
            weight = basis[t, u]
            for v in range(len(s)):
                row[v] -= weight * basis[t, v]
        scale = 1 / np.sqrt(row[u]) if row[u] > _DETERMINED else 0.0
        for v in range(len(s)):
            along[v, i] = basis[i, v] = row[v] * scale
    return along


@jit
def _extend(s: Floats, along: Floats, nodes: Ints, extra: int, end: int, factor: Floats, scale: Floats) -> None:
    """Carry the Cholesky factor on over the first `extra` nodes; `scale` gets one over each residual SD."""
    for i in range(end):
        u = nodes[i]
        variance = s[u, u]
        for t in range(along.shape[1]):
            variance -= along[u, t] ** 2
        for k in range(min(i, extra)):
            v = nodes[k]
            left = s[u, v]
            for t in range(along.shape[1]):
                left -= along[u, t] * along[v, t]
            for t in range(k):
                left -= factor[i, t] * factor[k, t]
            factor[i, k] = left * scale[k]
            variance -= factor[i, k] ** 2
        scale[i] = 1 / np.sqrt(variance) if variance > _DETERMINED else (0.0 if i < extra else np.nan)


@jit
def observed_tests(
    a: Ints, b: Ints, parents: Lists, filled: Floats, gram: Floats, absent: Bools, fixed: Ints
) -> tuple[Floats, Ints]:
    """Partial correlations and sample counts, each pair on the samples that have all of its variables.

    `filled` is samples × variables with zeros where `absent` (variables × samples), and `gram` its Gram
    matrix. `parents` is by node. Every test is also given the variables `fixed`.
    """
    r, counts = np.empty(len(a)), np.empty(len(a), np.int32)
    nodes = np.empty(len(gram), np.int64)
    seen = np.full(len(gram), -1)
    for test in range(len(a)):
        size = len(fixed)
        for i in range(size):
            nodes[i] = fixed[i]
        for node in (a[test], b[test]):
            for u in parents.items[parents.starts[node] : parents.starts[node + 1]]:
                if seen[u] != test:
                    seen[u], nodes[size] = test, u
                    size += 1
        nodes[size], nodes[size + 1] = a[test], b[test]
        block, counts[test] = _observed_gram(nodes[: size + 2], filled, gram, absent)
        along = _project(block, np.arange(size))
        first, second = block[size, size], block[size + 1, size + 1]
        between = block[size, size + 1]
        for t in range(size):
            first -= along[size, t] ** 2
            second -= along[size + 1, t] ** 2
            between -= along[size, t] * along[size + 1, t]
        r[test] = between / np.sqrt(first * second) if min(first, second) > _DETERMINED else np.nan
    return r, counts


@jit
def _observed_gram(nodes: Ints, filled: Floats, gram: Floats, absent: Bools) -> tuple[Floats, int]:
    """The Gram matrix of some variables over n, without the samples that lack any; and how many are left."""
    size, count = len(nodes), len(filled)
    block, row = np.empty((size, size)), np.empty(size)
    lacking = np.zeros(len(filled), np.bool_)
    for i in range(size):
        for k in range(size):
            block[i, k] = gram[nodes[i], nodes[k]] / len(filled)
        for sample in range(len(filled)):
            lacking[sample] |= absent[nodes[i], sample]
    for sample in range(len(filled)):
        if lacking[sample]:
            count -= 1
            for i in range(size):
                row[i] = filled[sample, nodes[i]]
            for i in range(size):
                weight = row[i] / len(filled)
                for k in range(size):
                    block[i, k] -= weight * row[k]
    return block, count
