"""Column-by-column ascent on a covariance matrix W, for Gaussian models with a sparse inverse."""

import numpy as np

from ddecon.arrays import Bools, Floats, Ints
from ddecon.kernels.jit import jit

#: A smaller pivot in a matrix of correlations means that it is singular.
_LEAST_PIVOT = 1e-5
_MOST_PASSES = 300


@jit
def constrained_sweep(w: Floats, s: Floats, starts: Ints, neighbours: Ints, beta: Floats, relax: float) -> float:
    """One sweep of algorithm 17.1 in Hastie, Tibshirani and Friedman (2009), with over-relaxation.

    `beta` gets each node's regression on its neighbours. Along a column, det W is a quadratic, so any `relax`
    below 2 still ascends. Returns the root of the sum of squared steps.
    """
    column = np.empty(len(w))
    moved = 0.0
    for j in range(len(w)):
        near, own = neighbours[starts[j] : starts[j + 1]], beta[starts[j] : starts[j + 1]]
        for i in range(len(near)):
            own[i] = s[j, near[i]]
        solve_positive(_gather(w, near), own)
        _combine(w, near, own, column)
        moved += _set_column(w, j, column, relax)
    return float(np.sqrt(moved))


@jit
def lasso_sweep(w: Floats, s: Floats, allowed: Bools, beta: Floats, penalty: float, accuracy: float) -> float:
    """One sweep of the graphical lasso. Row j of `beta` is node j's lasso, warm from the last sweep.

    Each lasso runs on a small working set, which grows by the worst violators until there are none.
    Returns the root of the sum of squared steps.
    """
    column, working = np.empty(len(w)), np.empty(len(w), np.int64)
    moved = 0.0
    for j in range(len(w)):
        count = 0
        for k in range(len(w)):
            if beta[j, k] != 0:
                working[count] = k
                count += 1
        while True:
            near = working[:count]
            own, target = np.empty(count), np.empty(count)
            for i in range(count):
                own[i], target[i] = beta[j, near[i]], s[j, near[i]]
            _descend(_gather(w, near), target, own, penalty, accuracy)
            for i in range(count):
                beta[j, near[i]] = own[i]
            _combine(w, near, own, column)
            grown = _add_violators(s[j], column, allowed[j], penalty + accuracy, working, count)
            if grown == count:
                break
            count = grown
        moved += _set_column(w, j, column, 1.0)
    return float(np.sqrt(moved))


@jit
def _add_violators(target: Floats, column: Floats, allowed: Bools, bound: float, working: Ints, count: int) -> int:
    """Append the entries outside the bound, or the worst of them if they would swamp the working set."""
    gaps = np.empty(len(target))
    for k in range(len(target)):
        gaps[k] = abs(target[k] - column[k]) * allowed[k]
    for i in range(count):
        gaps[working[i]] = 0.0
    worst = 0.0
    for k in range(len(target)):
        worst = max(worst, gaps[k])
    if worst <= bound:
        return count
    for _ in range(8):
        many = 0
        for k in range(len(target)):
            many += gaps[k] > bound
        if many <= 20 + count:
            break
        bound += 0.3 * (worst - bound)
    for k in range(len(target)):
        if gaps[k] > bound:
            working[count] = k
            count += 1
    return count


@jit
def _descend(gram: Floats, target: Floats, beta: Floats, penalty: float, accuracy: float) -> None:
    """Coordinate descent on a lasso, in shuffled order: a fixed one is far slower where all is correlated."""
    size = len(beta)
    order, state = np.arange(size), 1
    for i in range(size):
        for k in range(size):
            target[i] -= gram[i, k] * beta[k]
    for _ in range(_MOST_PASSES):
        largest = 0.0
        for turn in range(size):
            state = (state * 1103515245 + 12345) & 0x7FFFFFFF
            pick = turn + ((state * (size - turn)) >> 31)
            i = order[pick]
            order[pick], order[turn] = order[turn], i
            pull = target[i] + gram[i, i] * beta[i]
            new = (pull - min(max(pull, -penalty), penalty)) / gram[i, i]
            step = new - beta[i]
            if step != 0:
                beta[i] = new
                largest = max(largest, abs(step))
                for k in range(size):
                    target[k] -= step * gram[i, k]
        if largest < accuracy:
            return


@jit
def _gather(w: Floats, near: Ints) -> Floats:
    block = np.empty((len(near), len(near)))
    for i in range(len(near)):
        row = w[near[i]]
        for k in range(len(near)):
            block[i, k] = row[np.uint64(near[k])]
    return block


@jit
def solve_positive(gram: Floats, x: Floats) -> None:
    """Solve in place by Cholesky's method. Raises `LinAlgError` unless the matrix is positive definite."""
    upper = np.linalg.cholesky(gram).T
    for i in range(len(x)):
        if upper[i, i] < _LEAST_PIVOT:
            raise np.linalg.LinAlgError
        solved = x[i] = x[i] / upper[i, i]
        rest, row = x[i + 1 :], upper[i, i + 1 :]
        for t in range(len(rest)):
            rest[t] -= solved * row[t]
    for i in range(len(x) - 1, -1, -1):
        left, rest, row = x[i], x[i + 1 :], upper[i, i + 1 :]
        for t in range(len(rest)):
            left -= row[t] * rest[t]
        x[i] = left / upper[i, i]


@jit
def _combine(w: Floats, near: Ints, weights: Floats, column: Floats) -> None:
    for k in range(len(w)):
        column[k] = 0.0
    for i in range(len(near)):
        weight, row = weights[i], w[near[i]]
        if weight != 0:
            for k in range(len(w)):
                column[k] += weight * row[k]


@jit
def _set_column(w: Floats, j: int, column: Floats, relax: float) -> float:
    """Step row and column j towards `column`, keep the diagonal, and return the squared distance."""
    row, distance = w[j], 0.0
    column[j] = row[j]
    for k in range(len(w)):
        step = column[k] - row[k]
        distance += step * step
        row[k] += relax * step
    for k in range(len(w)):
        w[k, j] = row[k]
    return distance
