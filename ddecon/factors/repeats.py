"""Repeated samples that the design does not declare. Taken as independent, they give false discoveries."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from ddecon.arrays import Floats, Ints
from ddecon.errors import InputError
from ddecon.factors.noise import MOST_VALUES
from ddecon.kernels.eigen import leading_sample_vectors, smaller_gram
from ddecon.kernels.samples import SampleModel, indicators
from ddecon.prepare.design import Design, Grouping

#: Sets are many and small if there are this many, of at most this size on average or as many as there are sets.
_FEWEST_SETS, _SMALL_SET = 6, 10
#: The correlation within sets that matters, and the score that it must reach.
_LEAST_CORRELATION, _LEAST_SCORE = 0.05, 4.0
#: The share of the repeated samples that may differ in the primary variable from the rest of their set.
_MOST_VARYING = 0.1
_FEWEST_FEATURES = 50
#: Neighbours are close if their squared distance is under this share of the next neighbour's.
_CLOSE = 0.8
#: They are copies if it is under this share of that between most nearest neighbours, or all but zero.
_COPY, _IDENTICAL = 0.05, 1e-4
#: Samples are repeats if this share has close neighbours, and this share of those agree in the primary variable,
#: beyond chance. Samples of one batch are close too, but do not all agree.
_LEAST_CLOSE, _LEAST_AGREEING, _CHANCE = 0.7, 0.98, 0.02
#: The most components that are put down to batches.
_BATCHES = 10
_MOST_QUERIES = 400
_OVERRULE = "If the samples are independent after all, say so with --independent (independent=True)."


def nested_groupings(design: Design, table: pd.DataFrame) -> list[Grouping]:
    """The unused columns that make many small sets of samples, within which a primary column is constant."""
    if not design.primary:
        return []
    primary = design.matrix.to_numpy()[:, -design.primary :]
    declared = design.random or design.absorbed
    found = []
    unused = table.drop(columns=design.coding.table.columns)
    numbers = unused.select_dtypes("floating")
    measurements = numbers.columns[(numbers > np.floor(numbers)).any()]
    for name, column in unused.drop(columns=measurements).items():
        codes, levels = pd.factorize(column)
        # A sample with no label is a set of its own.
        codes = np.where(codes < 0, len(levels) + np.cumsum(codes < 0) - 1, codes)
        sizes = np.bincount(codes)
        repeated = sizes[sizes > 1]
        if len(sizes) < _FEWEST_SETS or len(repeated) < 2 or repeated.mean() > max(_SMALL_SET, len(repeated)):
            continue
        if _constant_within(primary, codes) and not (declared and _constant_within(declared.codes[:, None], codes)):
            found.append(Grouping(str(name), codes))
    return found


def check_groupings(rows: Floats, model: SampleModel, groupings: list[Grouping]) -> None:
    """Stop if some features' standardised residuals are correlated within the sets of one of the groupings."""
    if not groupings or len(rows) < _FEWEST_FEATURES:
        return
    rows = rows * np.sqrt(model.df / np.vdot(rows, rows))
    # Under independence the samples' Gram matrix is the projector on the residuals. This is its excess.
    diagonal = np.einsum("ij,ij->j", rows, rows) - model.room
    gram = smaller_gram(rows)
    pairs = model.samples * (model.samples - 1)
    pair_sd = np.sqrt(max(np.vdot(gram, gram) - model.df - diagonal @ diagonal, 1e-12) / pairs)
    correlated = []
    for grouping in groupings:
        members = indicators(grouping.codes)
        sizes = np.bincount(grouping.codes)
        expected = model.samples - np.sum((members @ model.basis) ** 2)
        if model.absorbed and model.clusters is not None:
            shared = members @ indicators(model.clusters).T
            expected -= np.sum(shared.power(2) @ (1 / np.bincount(model.clusters)))
        within_pairs = sizes @ (sizes - 1)
        excess = (np.sum((members @ rows.T) ** 2) - expected - diagonal.sum()) / within_pairs
        if excess > _LEAST_CORRELATION and excess > _LEAST_SCORE * pair_sd / np.sqrt(within_pairs / 2):
            correlated.append((excess * np.sqrt(within_pairs), grouping.name, len(sizes)))
    if correlated:
        _, name, sets = max(correlated)
        raise InputError(
            f"The column {name!r} groups the {model.samples:,} samples into {sets:,} sets. The samples of a set are "
            "alike and share their value of the primary variable, so they are repeats, and taking them as "
            f"independent would give false discoveries. Add (1|{name}) to adjust, as in --adjust '(1|{name})'. "
            f"{_OVERRULE}"
        )


def check_duplicates(rows: Floats, model: SampleModel, design: Design) -> None:
    """Stop if samples have near-duplicates with the same primary values, which the design does not account for.

    `rows` are some features' standardised residuals.
    """
    if not design.primary or model.clusters is not None or len(rows) < _FEWEST_FEATURES or model.df < 4:
        return
    corner = rows[:_FEWEST_FEATURES, :_FEWEST_FEATURES]
    if 4 * np.linalg.matrix_rank(corner, 1e-6) < min(model.df, _FEWEST_FEATURES):
        return  # in a matrix with no noise, samples are close by chance
    queries = np.arange(
        0, model.samples, -(-model.samples // min(_MOST_QUERIES, MOST_VALUES // 4 // model.samples + 1))
    )
    primary = np.unique(design.matrix.to_numpy()[:, -design.primary :], axis=0, return_inverse=True)[1]
    nearest, closeness, distance = _nearest(rows, model, queries)
    suspect = distance < max(_COPY * float(np.median(distance)), _IDENTICAL)
    if _paired_off(primary, queries, nearest, closeness):
        # A few strong batches can cluster the samples too, but those clusters go with the leading components.
        rest = model.extended(leading_sample_vectors(rows, int(np.clip(model.df // 8, 1, _BATCHES))))
        if _paired_off(primary, queries, *_nearest(rest.project(rows.T).T, rest, queries)[:2]):
            suspect = closeness < _CLOSE
    suspects = np.flatnonzero(suspect & (primary[queries] == primary[nearest]))
    if len(suspects):
        ids = design.matrix.index.astype(str)
        closest = suspects[np.argsort(distance[suspects])]
        named = dict.fromkeys(tuple(sorted((queries[query], nearest[query]))) for query in closest)
        examples = "; ".join(f"{ids[first]!r} and {ids[second]!r}" for first, second in list(named)[:3])
        raise InputError(
            f"Some samples are near-duplicates with the same value of the primary variable, such as {examples}. "
            "If they are repeats of one donor or specimen, taking them as independent would give false discoveries: "
            f"name their source in a column of the sample table, and add it to adjust as (1|donor). {_OVERRULE}"
        )


def _paired_off(primary: Ints, queries: Ints, nearest: Ints, closeness: Floats) -> bool:
    """Whether most samples have close neighbours, and those have the same primary values."""
    close = closeness < _CLOSE
    agrees = (primary[queries] == primary[nearest])[close]
    if close.mean() <= _LEAST_CLOSE or agrees.mean() < _LEAST_AGREEING:
        return False
    chance = np.sum((np.bincount(primary) / len(primary)) ** 2)
    return bool(bdtrc(agrees.sum() // 2 - 1, len(agrees) // 2, chance) < _CHANCE)


def _constant_within(columns: Floats | Ints, codes: Ints) -> bool:
    """Whether some column is the same for nearly all the samples of each set."""
    first = np.unique(codes, return_index=True)[1]
    differing = np.sum(columns != columns[first[codes]], axis=0)
    # A rare level is constant in most sets by its rarity alone.
    rare = np.minimum(len(codes) - len(first), np.sum(columns != np.median(columns, axis=0), axis=0))
    return bool(np.any(differing <= _MOST_VARYING * rare))


def _nearest(rows: Floats, model: SampleModel, queries: Ints) -> tuple[Ints, Floats, Floats]:
    """Each query's nearest sample, the smallest ratio of two successive neighbours' distances, and the least distance.

    A distance is the mean squared difference of two samples' residuals, over what it is for independent samples of
    their variances. The least distance is on one scale for all samples.
    """
    rows = rows.astype(np.float32)
    variances = np.einsum("ij,ij->j", rows, rows) / len(rows)
    squared = variances[queries, None] + variances - 2 * (rows[:, queries].T @ rows) / len(rows)
    expected = model.room[queries, None] + model.room + 2 * model.basis[queries] @ model.basis.T
    scale = np.sqrt(variances / model.room.clip(min=1e-6))
    known = (expected > 0.5) & (model.room > 0.1) & (model.room[queries, None] > 0.1)
    distances = np.where(known, squared / (expected * np.outer(scale[queries], scale)).clip(min=1e-9), np.inf)
    distances[np.arange(len(queries)), queries] = np.inf
    neighbours = np.sort(distances, axis=1)[:, : 1 + int(np.clip(model.samples // 4, 1, _SMALL_SET))].clip(min=1e-9)
    nearer, further = neighbours[:, :-1], neighbours[:, 1:]
    steps = np.divide(nearer, further, out=np.ones_like(nearer), where=np.isfinite(further))
    nearest = distances.argmin(axis=1)
    return nearest, steps.min(axis=1), neighbours[:, 0] * scale[queries] * scale[nearest]
