"""Partial correlations for Shipley's basis set: each pair with no edge, given the parents of both."""

from typing import NamedTuple

import numpy as np

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.jit import dot, jit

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
    a: Ints, b: Ints, parents: Lists, filled: Floats, gram: Floats, absent: Lists, fixed: Ints
) -> tuple[Floats, Ints]:
    """Partial correlations and sample counts, each pair on the samples that have all of its variables.

    `filled` is samples × variables with zeros where values are missing, and `gram` its Gram matrix. `absent` lists
    the samples that each variable lacks. `parents` is by node. Every test is also given the variables `fixed`.
    """
    r, counts = np.empty(len(a)), np.full(len(a), len(filled), np.int32)
    nodes, listed_in, lost_in = np.empty(len(gram), np.int64), np.full(len(gram), -1), np.full(len(filled), -1)
    largest = min(len(gram), len(fixed) + 2 * np.diff(parents.starts).max() + 2)
    block, row = np.empty((largest, largest)), np.empty(largest)
    for test in range(len(a)):
        size = len(fixed)
        for i in range(size):
            nodes[i] = fixed[i]
        for node in (a[test], b[test]):
            for place in range(parents.starts[node], parents.starts[node + 1]):
                if listed_in[parents.items[place]] != test:
                    nodes[size] = parents.items[place]
                    listed_in[nodes[size]] = test
                    size += 1
        nodes[size], nodes[size + 1] = a[test], b[test]
        size += 2
        for i in range(size):
            for k in range(i + 1):
                block[i, k] = gram[nodes[i], nodes[k]] / len(filled)
        for i in range(size):
            for place in range(absent.starts[nodes[i]], absent.starts[nodes[i] + 1]):
                if lost_in[absent.items[place]] != test:
                    lost_in[absent.items[place]] = test
                    counts[test] -= 1
                    _take_out(block, row, filled, absent.items[place], nodes, size)
        r[test] = _last_two(block, size)
    return r, counts


@jit
def _take_out(block: Floats, row: Floats, filled: Floats, sample: int, nodes: Ints, size: int) -> None:
    """Subtract one sample from the lower triangle of a Gram matrix over n."""
    for i in range(size):
        row[i] = filled[sample, nodes[i]]
        weight = row[i] / len(filled)
        for k in range(i + 1):
            block[i, k] -= weight * row[k]


@jit
def hub_tests(
    hub: int, others: Ints, parents: Lists, residuals: Floats, basis: Floats, absent: Bools
) -> tuple[Floats, Ints]:
    """As `observed_tests`, for one node with many parents against `others`.

    Only the samples that have the hub and its parents are given. `basis` spans those parents and the covariates, and
    `residuals` (nodes × samples) are the zero-filled nodes' from it. Leaving out a further sample is the same as being
    given its indicator, so each test needs only a small matrix: the indicators, the other's parents and the pair.
    """
    r, counts = np.empty(len(others)), np.empty(len(others), np.int32)
    given = np.zeros(len(residuals), np.bool_)
    for i in range(parents.starts[hub], parents.starts[hub + 1]):
        given[parents.items[i]] = True
    for test, other in enumerate(others):
        nodes = [u for u in parents.items[parents.starts[other] : parents.starts[other + 1]] if not given[u]]
        nodes.append(other)
        nodes.append(hub)
        lacking = np.zeros(len(basis), np.bool_)
        for u in nodes:
            for sample in range(len(basis)):
                lacking[sample] |= absent[u, sample]
        lost = np.flatnonzero(lacking)
        block = np.empty((len(lost) + len(nodes), len(lost) + len(nodes)))
        for i in range(len(lost)):
            for k in range(i + 1):
                block[i, k] = (i == k) - dot(basis[lost[i]], basis[lost[k]])
        for i, u in enumerate(nodes):
            row = len(lost) + i
            for k in range(len(lost)):
                block[row, k] = residuals[u, lost[k]] / np.sqrt(len(basis))
            for k in range(i + 1):
                block[row, len(lost) + k] = dot(residuals[u], residuals[nodes[k]]) / max(len(basis), 1)
        r[test], counts[test] = _last_two(block, len(block)), len(basis) - len(lost)
    return r, counts


@jit
def _last_two(gram: Floats, size: int) -> float:
    """The partial correlation of the last two of `size` variables, given the others.

    The lower triangle of `gram` is overwritten by Cholesky's factor, with reciprocals on the diagonal.
    """
    given = size - 2
    for i in range(size):
        for k in range(i + 1):
            left = gram[i, k]
            for t in range(min(k, given)):
                left -= gram[i, t] * gram[k, t]
            if k >= given:
                gram[i, k] = left
            elif k < i:
                gram[i, k] = left * gram[k, k]
            else:
                gram[i, i] = 1 / np.sqrt(left) if left > _DETERMINED else 0.0
    first, second = gram[given, given], gram[given + 1, given + 1]
    return gram[given + 1, given] / np.sqrt(first * second) if min(first, second) > _DETERMINED else np.nan
