"""Library sizes of counts, for a whole matrix and for samples that come later, and the low-count filter."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ddecon.arrays import Bools, Floats
from ddecon.engine.blocks import BlockResult, Blocks, take_columns
from ddecon.engine.scheduler import local_threads
from ddecon.errors import InputError, listed
from ddecon.io.labels import free_name, relabelled
from ddecon.kernels import transforms

#: TMM uses every k-th feature where the matrix has more values than this.
_TMM_VALUES = 20_000_000
#: Above this size of the smallest group, a feature need be expressed in only this share of its further samples.
_LARGE_GROUP, _SHARE_OF_LARGE = 10, 0.7
#: A feature's total must be this many times the threshold.
_TOTAL_PER_THRESHOLD = 1.5


@dataclass(frozen=True)
class Libraries:
    """A matrix's normalisation. It is kept in two coordinates, which a fit inherits."""

    sizes: Floats
    """By sample: the total count times the TMM factor."""
    mean_size: float
    reference: Floats
    """By feature: the count of TMM's reference sample. NaN for a row that has no say in library sizes."""
    reference_size: float
    """The reference sample's entry in `sizes`."""
    step: int
    """TMM uses every `step`-th feature."""

    @classmethod
    def of(cls, y: xr.DataArray) -> "Libraries":
        """Normalise a matrix among its own samples, so that the factors have a geometric mean of 1."""
        step = -(-y.size // _TMM_VALUES)
        chosen = np.arange(len(y)) % step == 0
        totals, found = Blocks(y.data).map_reduce("library sizes", _totals_of_counts, chosen=chosen)
        _check_totals(y, totals)
        counts, usable = np.asfortranarray(found["counts"]), found["usable"]
        typical = transforms.tmm_reference(counts, totals) if len(counts) else 0
        if step == 1:
            column = counts[:, typical]
        else:
            column = Blocks(y.data).map_reduce("reference", _column, typical)[1]["column"][usable]
        reference = np.full(len(y), np.nan)
        reference[usable] = np.nan_to_num(column)
        factors = _tmm_factors(counts, totals, reference[usable & chosen], np.nansum(reference))
        sizes = totals * factors / np.exp(np.log(factors).mean())
        return cls(sizes, float(sizes.mean()), reference, float(sizes[typical]), step)

    @classmethod
    def kept_by(cls, data: xr.DataArray | xr.Dataset) -> "Libraries | None":
        """The normalisation that a transformed matrix or a fit holds, if any."""
        if not _holds_libraries(data) or "reference_count" not in data.coords:
            return None
        sizes, facts = data.coords["library_size"].to_numpy(), data.coords["library_size"].attrs
        reference = data.coords["reference_count"].to_numpy()
        return cls(sizes, facts["mean_size"], reference, facts["reference_size"], facts["step"])

    def attached(self, y: xr.DataArray) -> xr.DataArray:
        """The matrix with this normalisation as the coordinates `library_size` and `reference_count`."""
        coords: dict[str, Any] = {}
        if "library_size" in y.coords and not _holds_libraries(y):
            # A covariate of this name is still found under it, by its attribute `column`.
            own = y.coords["library_size"].variable
            name = free_name("library_size", "sample", y.coords)
            coords[name] = (own.dims, own.data, own.attrs | {"column": "library_size"})
            y = y.drop_vars("library_size")
        facts = {"mean_size": self.mean_size, "reference_size": self.reference_size, "step": self.step}
        sizes = ("sample", self.sizes, facts)
        return relabelled(y, y.data, library_size=sizes, reference_count=("feature", self.reference), **coords)

    def sizes_of_new(self, y: xr.DataArray, rows: Any) -> Floats:
        """The library sizes of other samples, each against the reference alone.

        `rows` gives each feature's place in the matrix that was normalised, or -1.
        """
        reference = np.where(rows >= 0, self.reference[rows], np.nan)
        usable = ~np.isnan(reference)
        chosen = usable & (rows % self.step == 0)
        reference_total = float(np.nansum(reference))
        sizes = []
        batch = max(1, _TMM_VALUES // max(1, int(chosen.sum())))
        for start in range(0, y.shape[1], batch):
            columns = np.arange(start, min(start + batch, y.shape[1]))
            blocks = Blocks(y.data if len(columns) == y.shape[1] else take_columns(y.data, columns))
            totals, found = blocks.map_reduce("library sizes", _totals, usable=usable, chosen=chosen)
            _check_totals(y[:, columns], totals)
            counts = np.asfortranarray(found["counts"])
            sizes.append(totals * _tmm_factors(counts, totals, reference[chosen], reference_total))
        return np.asarray(np.concatenate(sizes) * self.reference_size / reference_total)


def _tmm_factors(counts: Floats, totals: Floats, reference: Floats, reference_total: float) -> Floats:
    """The samples are divided among this process's threads."""
    cuts = np.linspace(0, len(totals), local_threads() + 1).astype(int)

    def part(start: int, stop: int) -> Floats:
        return transforms.tmm_factors(counts[:, start:stop], totals[start:stop], reference, reference_total)

    with ThreadPoolExecutor(len(cuts) - 1) as threads:
        return np.concatenate(list(threads.map(part, cuts[:-1], cuts[1:])))


def low_counts(y: xr.DataArray, sizes: Floats, min_count: float, smallest_group: float | None) -> Bools:
    """The features with too few reads to be tested, by the rule of edgeR's `filterByExpr` (Chen et al. 2016).

    A feature must reach `min_count` reads, scaled to the median library size, in as many samples as the smallest
    group has. Where there are no groups, two samples or one in twenty will do.
    """
    if not min_count:
        return np.zeros(len(y), bool)
    if smallest_group is None:
        needed = max(2, len(sizes) / 20)
    else:
        needed = min(smallest_group, _LARGE_GROUP + _SHARE_OF_LARGE * (smallest_group - _LARGE_GROUP))
    blocks = Blocks(y.data)
    _, found = blocks.map_reduce("low counts", _expressed, min_count * sizes / np.median(sizes), tile=blocks.tile(1))
    return np.asarray((found["samples"] < needed - 1e-9) | (found["total"] < _TOTAL_PER_THRESHOLD * min_count))


def _holds_libraries(data: xr.DataArray | xr.Dataset) -> bool:
    return "library_size" in data.coords and "reference_size" in data.coords["library_size"].attrs


def _check_totals(y: xr.DataArray, totals: Floats) -> None:
    if not totals.all():
        raise InputError(
            f"These samples have no counts: {listed(y.indexes['sample'][totals == 0])}. "
            "Remove them from the sample table."
        )


def _totals_of_counts(block: Floats, chosen: Bools) -> BlockResult:
    usable = transforms.are_counts(block)
    totals, found = _totals(block, usable, chosen)
    return totals, found | {"usable": usable}


def _totals(block: Floats, usable: Bools, chosen: Bools) -> BlockResult:
    totals = np.sum(block, axis=0, dtype=float, where=usable[:, None] & np.isfinite(block))
    return totals, {"counts": block[usable & chosen].astype(np.float32)}


def _column(block: Floats, sample: int) -> BlockResult:
    return None, {"column": block[:, sample].copy()}


def _expressed(block: Floats, enough: Floats) -> BlockResult:
    total = np.sum(block, axis=1, where=block > 0)
    return None, {"samples": np.count_nonzero(block >= enough, axis=1), "total": total}
