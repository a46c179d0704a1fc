"""Everything that a report on a fit draws on, each part worked out once and only if it is needed."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.arrays import Ints
from ddecon.errors import InputError
from ddecon.factors.matching import turned
from ddecon.factors.stored import checked_fit
from ddecon.kernels.multitest import ALPHA
from ddecon.kernels.samples import tiles
from ddecon.options.methods import METHODS
from ddecon.prepare.matrix import as_labelled
from ddecon.report.fit.confounders import Confounder, confounder
from ddecon.report.fit.covariates import Associations, associations, named_in
from ddecon.report.fit.effects import joint_effect
from ddecon.report.fit.subsample import Components, Subsample
from ddecon.report.fit.terms import TermTests, hits_of

#: Of more terms than this, those with the most hits are shown.
_MOST_TERMS = 4
#: A subsample with fewer hits than this says little about their number.
_COUNTABLE = 20
#: A factor is described by this many features.
TOP_FEATURES = 5
#: The costly parts that the matrix has no say in.
_OF_THE_FIT = ("terms", "strongest", "associations", "confounders")


@dataclass
class Evidence:
    """A fit, and the matrix that it was made from if that is at hand."""

    fit: xr.Dataset
    y: xr.DataArray | None = None

    def __post_init__(self) -> None:
        self.fit = checked_fit(self.fit)
        if self.y is not None:
            self.y = turned(as_labelled(self.y), self.fit)

    def with_matrix(self, y: xr.DataArray) -> "Evidence":
        """The evidence with the matrix too. What has been worked out from the fit alone is kept."""
        fuller = Evidence(self.fit, y)
        vars(fuller).update({name: value for name, value in vars(self).items() if name in _OF_THE_FIT})
        return fuller

    @cached_property
    def terms(self) -> list[TermTests]:
        """The terms that get figures."""
        padj = self.fit["padj"].to_numpy()
        ranked = np.argsort(-np.sum(padj < ALPHA, axis=0), kind="stable")[:_MOST_TERMS]
        shown = [column for column in sorted(ranked) if np.isfinite(padj[:, column]).any()]
        return [TermTests(self.fit, name) for name in self.fit.indexes["term"][shown]]

    @cached_property
    def untested(self) -> pd.Series:
        """How many features were left out for each reason."""
        status = self.fit["status"].to_numpy()
        return pd.Series(status[status != "ok"].astype(object)).value_counts()

    @property
    def tested(self) -> int:
        """How many features were tested."""
        return int(self.fit.sizes["feature"] - self.untested.sum())

    @property
    def weighs_samples(self) -> bool:
        """Whether a noisy sample would have been given a low weight. A fit of 0.1 has no `count_weights`."""
        attrs = self.fit.attrs
        by_default = "both" if METHODS[attrs["method"]].weighted and "count_weights" in attrs else "none"
        return attrs.get("weights", by_default) in ("both", "samples")

    @cached_property
    def weights(self) -> pd.Series | None:
        """Each sample's weight over the median. `None` where all weigh the same."""
        weights = pd.Series(self.fit["sample_weight"].to_numpy(), self.fit.indexes["sample"])
        return None if np.allclose(weights, weights.iloc[0]) else weights / weights.median()

    @cached_property
    def strongest(self) -> dict[str, Ints]:
        """By factor, the places of the tested features that weigh most in it, the strongest first."""
        loadings, tested = self.fit["loadings"].to_numpy(), self.fit["status"].to_numpy() == "ok"
        scale = np.where(tested, np.sqrt(self.fit["weight"].to_numpy()), np.nan)
        runs = list(tiles(len(loadings), max(1, loadings.shape[1])))
        peaks = np.array([np.fmax.reduce(np.abs(loadings[run]) * scale[run, None]) for run in runs])
        places, found = np.arange(len(loadings)), {}
        for column, factor in enumerate(self.fit.indexes["factor"]):
            # The largest values lie in the runs with the highest peaks.
            highest = np.sort(np.argsort(-peaks[:, column], stable=True)[:TOP_FEATURES])
            rows = np.concatenate([places[runs[run]] for run in highest])
            sizes = pd.Series(np.abs(loadings[rows, column]) * scale[rows], rows)
            found[factor] = sizes.nlargest(TOP_FEATURES).dropna().index.to_numpy()
        return found

    @cached_property
    def associations(self) -> Associations:
        """Of the factors with the known covariates."""
        return associations(self.fit)

    @cached_property
    def confounders(self) -> list[tuple[TermTests, Confounder]]:
        """The known columns that confound a term, each with its first such term."""
        found: dict[str, tuple[TermTests, Confounder]] = {}
        for term in self.terms:
            column = confounder(self.fit, term.name)
            if column:
                found.setdefault(column.name, (term, column))
        return list(found.values())

    @cached_property
    def primary(self) -> list[str]:
        """The covariates that the primary terms name."""
        return named_in(self.fit, "primary")

    @cached_property
    def suspects(self) -> pd.Index:
        """The other covariates that some factor follows beyond chance."""
        padj = self.associations.padj
        return padj.index[(padj < 0.05).any(axis=1)].drop(self.primary, errors="ignore")

    @cached_property
    def subsample(self) -> Subsample | None:
        """`None` without the matrix."""
        return None if self.y is None or not self.tested else Subsample.of(self.y, self.fit)

    @cached_property
    def swept(self) -> xr.Dataset | None:
        """The direct effect's hits by count. `None` where the results give another, or the subsample is too small."""
        direct = self.terms and self.fit.attrs["method"] != "none" and joint_effect(self.fit) == "direct"
        if direct and self.subsample and self.subsample.all_samples:
            with suppress(InputError):
                return self.subsample.swept()
        return None

    @property
    def sweep_is_telling(self) -> bool:
        """Whether the subsample has enough hits to count, and agrees with the fit at its own count."""
        if not (self.subsample and self.swept):
            return False
        own, estimate = hits_of(self.fit), float(self.swept["hits"].sel(n_factors=self.fit.sizes["factor"]))
        return own >= _COUNTABLE * self.subsample.scale and own / 2 < estimate < own * 2

    @cached_property
    def components(self) -> tuple[Components, Components]:
        """Before and after."""
        if not self.subsample:
            raise InputError("The samples' components need the matrix that was fitted.")
        return self.subsample.components()
