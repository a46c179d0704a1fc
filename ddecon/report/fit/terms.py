"""One term's tests: direct, total, and without the factors."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from ddecon.arrays import Bools, Floats, Ints
from ddecon.errors import InputError, check_choice
from ddecon.factors.overlap import lie_apart
from ddecon.kernels.multitest import ALPHA, inflation
from ddecon.prepare.matrix import feature_table
from ddecon.report.fit.covariates import references
from ddecon.report.words import level_name

_UNITS = {"log2": "log₂ units", "logcpm": "log₂ CPM", "logit": "M-values", "rank-normal": "SDs"}
_SMALLEST = 1e-300


@dataclass(frozen=True)
class Pvalues:
    """P-values in rising order."""

    values: Floats

    @cached_property
    def inflation(self) -> float:
        """Their λ."""
        return inflation(self.values)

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
        self.effect = str(fit["effect"].to_numpy()[self._column])
        self.separated = bool(fit["separated"].to_numpy()[self._column])
        self.units = _UNITS.get(fit.attrs["transform"], "the matrix's units")

    def __getitem__(self, variable: str) -> Floats:
        values = self.fit[variable].to_numpy()[:, self._column]
        return values if len(values) == len(self.rows) else values[self.rows]

    def evidence(self, variable: str) -> float:
        """One of the numbers by which the effect was chosen."""
        return float(self.fit[variable].to_numpy()[self._column])

    @property
    def apart(self) -> bool:
        """Whether the groups hardly overlap along the factors, be that enough for `separated` or not."""
        r2, pvalue, crossing = map(self.evidence, ("factor_r2", "factor_pvalue", "crossing"))
        return self.separated or bool(lie_apart(r2, pvalue, crossing))

    def hits(self, effect: str) -> Bools:
        """The hits of the `direct` or the `total` effect."""
        return self[f"padj_{effect}"] < ALPHA

    @cached_property
    def label(self) -> str:
        """The term in words: `case against control` for `status[T.case]`."""
        parts, known = re.fullmatch(r"(.+?)\[T\.(.+)]", self.name), references(self.fit)
        if not parts or parts[1] not in known or "]:" in self.name:
            return str(self.name)
        levels = f"{parts[2]} against {level_name(known[parts[1]])}"
        primary = self.fit.indexes["column"][self.fit["is_primary"].to_numpy()]
        several = not primary.str.startswith(f"{parts[1]}[T.").all()
        return f"{parts[1]} {levels}" if several or len(parts[2]) < 3 else levels

    @cached_property
    def after(self) -> Pvalues:
        """The fit's own."""
        return Pvalues(np.sort(self["pvalue"]))

    @cached_property
    def before(self) -> Pvalues:
        """Those of the same test without the factors."""
        pvalues = self["pvalue_unadjusted"]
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


def feature_names(fit: xr.Dataset, rows: Ints) -> list[str]:
    """Gene symbols where the annotations have them, and otherwise IDs."""
    table = feature_table(fit[["n"]].isel(feature=rows))
    table = table.select_dtypes(["object", "category", "string"])
    if table.columns.empty:
        return list(map(str, table.index))
    from ddecon.io.id_maps import symbol_column  # loads networkx, which a fit otherwise does without

    column = symbol_column(table)
    symbols = [None] * len(rows) if column is None else table[column]
    return [s if isinstance(s, str) and s.strip() else str(name) for name, s in zip(table.index, symbols, strict=True)]


def minus_log10(pvalues: Floats) -> Floats:
    """Finite even where a p-value underflowed."""
    return np.asarray(-np.log10(pvalues.clip(min=_SMALLEST)))
