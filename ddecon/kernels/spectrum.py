"""Rules that read a number of factors off a falling spectrum."""

import numpy as np

from ddecon.arrays import Floats, Ints

#: A component left in the data moves the variance of null z scores by its share times a χ². This much matters.
_MATERIAL_SHARE = 0.04
#: With fewer features, their unequal noise alone makes components stand out.
_FEWEST_FEATURES = 100
#: Counting stops where a further factor would leave fewer residual degrees of freedom than this.
_FEWEST_DF = 4
#: A small study has at most this many residual degrees of freedom. This many components are a few.
_SMALL_STUDY, _FEW = 30, 3
#: A component is above the noise if it exceeds the mean by this many times what the noise edge does.
_ABOVE_NOISE = 1.4


def unmasked_count(shares: Floats, counted: int, df: int, features: int) -> int:
    """Go on counting the components that the counted ones mask. `shares` are the leading ones, of standardised rows.

    A null divides the whole variance among all components, so strong factors lift it above weaker ones. Here each
    further component is compared with the noise that those before it leave. It counts if it holds a material share
    of that, or in a small study if it is one of a few that stand above an otherwise flat spectrum.
    """
    if not counted or features < _FEWEST_FEATURES:
        return counted
    place = np.arange(min(len(shares), df - 1))
    left = 1 - np.append(0, np.cumsum(shares))[place]
    share, level = shares[place] / left.clip(min=1e-4), 1 / (df - place)
    edge = level * (1 + np.sqrt((df - place) / (features - place).clip(min=1))) ** 2
    material = share > np.where(df - place > _FEWEST_DF, edge + _MATERIAL_SHARE, 1.5 * edge)
    counted += int(np.argmin(np.append(material[counted:] & (left[counted:] > 1e-4), False)))
    above_noise = share - level > _ABOVE_NOISE * (edge - level)
    flat_from = counted + int(np.argmin(np.append(above_noise[counted:], False)))
    few = flat_from < len(place) and flat_from - counted <= _FEW and df - flat_from >= _FEWEST_DF
    return flat_from if few and df <= _SMALL_STUDY else counted


def onatski(values: Floats) -> int:
    """The last gap that is wider than twice the slope of the noise edge beyond it (Onatski 2010)."""
    most = len(values) - 5
    if most < 1:
        return 0
    gaps, count = -np.diff(values[: most + 1]), most
    for _ in range(10):
        slope = np.polyfit(np.arange(count, count + 5) ** (2 / 3), values[count : count + 5], 1)[0]
        last, count = count, int(np.flatnonzero(np.append(True, gaps >= 2 * abs(slope)))[-1])
        if count == last:
            break
    return count


def elbow(values: Floats) -> int:
    """The components before the point of the scree plot that lies furthest below its chord."""
    return int(np.argmax(np.linspace(values[0], values[-1], len(values)) - values))


def leek(spectra: Floats, features: Ints, samples: int) -> int:
    """Leek's (2011) count from the whole residual spectra of nested subsets of the features.

    Eigenvalues count if they exceed the noise by a · samples / ∛features. The constant a is taken from the
    first stretch, after the counts of the subsets have disagreed most, over which they agree again.
    """
    excess = (spectra - spectra[:, -1:]) / features[:, None]
    thresholds = np.linspace(0, 2, 100)[:, None] * samples / np.cbrt(features)
    counts = (excess >= thresholds[..., None]).sum(axis=2)
    disagreement = counts.var(axis=1, ddof=1)
    peak = int(disagreement.argmax())
    calm = disagreement[peak:] <= disagreement[peak:].min() + 0.1
    start = int(calm.argmax())
    length = int(np.append(~calm[start:], True).argmax())
    return int(np.bincount(counts[peak + start : peak + start + length, -1]).argmax())
