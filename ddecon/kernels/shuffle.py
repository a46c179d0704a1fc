"""Shuffles that depend on a seed, a permutation's number and a row's number, and on nothing else."""

import numpy as np

from ddecon.arrays import Floats, Ints
from ddecon.kernels.jit import jit

_STEP = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFFFFFF)


def shuffle_rows(block: Floats, numbers: Ints, seed: int, permutation: int, out: Floats) -> Floats:
    """Shuffle each row on its own into `out`. `numbers` names each row's random stream."""
    key = np.random.SeedSequence([seed, permutation]).generate_state(1, np.uint64)[0]
    _shuffle(block, numbers.astype(np.uint64), key, out)
    return out


@jit
def _mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@jit
def _shuffle(block: Floats, numbers: Ints, key: np.uint64, out: Floats) -> None:
    """Fisher–Yates from the inside out, with two positions from each 64-bit draw."""
    one, length = np.uint64(1), np.uint64(block.shape[1])
    for row in range(len(block)):
        source, target = block[row], out[row]
        state = _mix(key + numbers[row] * _STEP)
        target[0] = source[0]
        i = length & one
        while i < length:
            state += _STEP
            bits = _mix(state)
            for draw in (bits >> _HALF, bits & _LOW):
                j = (draw * (i + one)) >> _HALF
                target[i] = target[j]
                target[j] = source[i]
                i += one
