"""One term's tests before and after the factors are allowed for."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.errors import InputError, check_choice
from ddecon.kernels.multitest import ALPHA, adjust_pvalues, inflation
from ddecon.kernels.tails import two_sided
from ddecon.prepare.matrix import sample_table

_UNITS = {"log2": "log₂ units", "logcpm": "log₂ CPM", "logit": "M-values", "rank-normal": "SDs"}
_SMALLEST = 1e-300
#: This many of the largest unadjusted statistics get exact p-values.
_EXACT = 5000


@dataclass(frozen=True)
class Pvalues:
    """P-values in rising order."""

    values: Floats

    @cached_property
    def inflation(self) -> float:
        """Their λ."""
        return inflation(self.values)

    @cached_property
    def hits(self) -> int:
        """How many Benjamini and Hochberg's rule would call."""
        return int(np.sum(adjust_pvalues(self.values) < ALPHA))

    def heights(self, edges: Floats) -> Floats:
        """The number in each bin."""
        return np.diff([0, *np.searchsorted(self.values, edges[1:-1]), len(self.values)]).astype(float)

    def quantiles(self) -> tuple[Floats, Floats]:
        """Expected and observed −log₁₀ p, for all of the smallest and ever fewer of the rest."""
        ranks = np.unique(np.geomspace(1, len(self.values), 400).round().astype(int))
        return -np.log10((ranks - 0.5) / len(self.values)), minus_log10(self.values[ranks - 1])


class TermTests:
    """The features that were tested for one term."""

    def __init__(self, fit: xr.Dataset, name: str | None = None) -> None:
        terms = list(fit.indexes["term"])
        if not terms:
            raise InputError("This fit has no primary variable, so it has no tests to show.")
        self.fit, self.name = fit, terms[0] if name is None else name
        check_choice("term", self.name, terms)
        self._column = terms.index(self.name)
        self.rows = np.flatnonzero(np.isfinite(fit["pvalue"].to_numpy()[:, self._column]))
        if not len(self.rows):
            raise InputError(f"No feature could be tested for {self.name!r}.")
        self.adjusted = bool(fit.sizes["factor"])
        self.units = _UNITS.get(fit.attrs["transform"], "the matrix's units")

    def __getitem__(self, variable: str) -> Floats:
        values = self.fit[variable].to_numpy()[:, self._column]
        return values if len(values) == len(self.rows) else values[self.rows]

    @cached_property
    def label(self) -> str:
        """The term in words: `case against control` for `status[T.case]`."""
        table = sample_table(self.fit)
        parts = re.fullmatch(r"(.+?)\[T\.(.+)]", self.name)
        if not parts or parts[1] not in table or "]:" in self.name:
            return str(self.name)
        design = self.fit["design"].to_pandas()
        own = design.loc[:, design.columns.str.startswith(f"{parts[1]}[T.") & self.fit["is_primary"].to_numpy()]
        reference = table[parts[1]][~own.any(axis=1)].iloc[0]
        levels = f"{parts[2]} against {str(reference).removesuffix('.0')}"
        several = self.fit["is_primary"].sum() > own.shape[1]
        return f"{parts[1]} {levels}" if several or len(parts[2]) < 3 else levels

    @cached_property
    def after(self) -> Pvalues:
        """The fit's own."""
        return Pvalues(np.sort(self["pvalue"]))

    @cached_property
    def before(self) -> Pvalues:
        """Ordinary least squares on the design alone."""
        scores = pd.Series(np.abs(self["t_unadjusted"])).groupby(self.fit["n"].to_numpy()[self.rows], sort=False)
        columns = self.fit.sizes["column"]
        pvalues = np.concatenate([_two_sided(t.to_numpy(), max(1, n - columns)) for n, t in scores])
        return Pvalues(np.sort(pvalues[np.isfinite(pvalues)]))

    @cached_property
    def called(self) -> Bools:
        """The hits."""
        return self["padj"] < ALPHA

    def best(self, count: int) -> Ints:
        """The places of the smallest p-values, in order. Those that underflowed are in order of t."""
        near = np.flatnonzero(self["pvalue"] <= self.after.values[:count][-1])
        return near[np.lexsort((-np.abs(self["t"][near]), self["pvalue"][near]))][:count]


def hits_of(fit: xr.Dataset) -> int:
    """The fit's hits as a sweep counts them: by the joint test, where there is one."""
    padj = fit["F_padj"].to_numpy() if "F_padj" in fit else fit["padj"].to_numpy()[:, 0]
    return int(np.sum(padj < ALPHA))


def _two_sided(t: Floats, df: int) -> Floats:
    """P-values in falling order. Where statistics crowd, most are interpolated, to about six decimals."""
    t = np.sort(t)
    knots = np.append(t[: -_EXACT : 1 + len(t) // (4 * _EXACT)], t[-_EXACT:])
    return np.interp(t, knots, two_sided(knots, np.array([df])))


def minus_log10(pvalues: Floats) -> Floats:
    """Finite even where a p-value underflowed."""
    return np.asarray(-np.log10(pvalues.clip(min=_SMALLEST)))
