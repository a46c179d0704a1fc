"""The factor count by permutation (Buja and Eyuboglu 1992), with no more permutations than can change it."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.special import stdtr

from ddecon.arrays import Floats
from ddecon.engine.svd import Decomposition

PERMUTATIONS = 20
#: A component counts while at most this many nulls reach it, which is p ≤ 0.1.
_ALLOWED = PERMUTATIONS // 10
FEWEST_NULLS = _ALLOWED + 1
#: A component is safe once a further null would reach it with less than this probability.
_SAFE = 1e-4


def count_by_permutation(decomposition: Decomposition, observed: Floats, total: float) -> tuple[int, Floats]:
    """How many leading shares stand above their nulls, and the nulls that it took (permutations × components).

    The nulls are weighed in their own order, so the count does not depend on how many a pass carries.
    """
    nulls = np.empty((0, len(observed)))
    passes = null_passes(decomposition.nulls_per_pass(len(observed)))
    for null in chain.from_iterable(decomposition.null_shares(len(observed), own, total) for own in passes):
        nulls = np.vstack([nulls, null])
        reached = (nulls >= observed).sum(axis=0)
        count = int(np.argmax(np.append(reached > _ALLOWED, True)))
        if len(nulls) >= FEWEST_NULLS and _settled(observed[:count], nulls[:, :count]):
            break
    return count, nulls


def null_passes(most: int) -> Iterator[range]:
    """The permutations of each pass, if one can carry `most`. Passes grow, and most counts need only the first."""
    done = 0
    while done < PERMUTATIONS:
        stop = min(PERMUTATIONS, done + min(most, max(FEWEST_NULLS, done)))
        yield range(done, stop)
        done = stop


def _settled(observed: Floats, nulls: Floats) -> bool:
    """Whether each component is beyond the reach of the remaining nulls, by their number or by its distance."""
    done = len(nulls)
    too_few_left = (nulls >= observed).sum(axis=0) + PERMUTATIONS - done <= _ALLOWED
    spread = nulls.std(axis=0, ddof=1) * np.sqrt(1 + 1 / done) + 1e-300
    too_far = stdtr(done - 1, (nulls.mean(axis=0) - observed) / spread) < _SAFE
    return bool((too_few_left | too_far).all())
