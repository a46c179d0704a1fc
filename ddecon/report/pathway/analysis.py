"""What `dsep`, `sembap` or `sem` found, in the one shape that the figures need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ddecon.network.dag import Edits
from ddecon.network.sem import Model
from ddecon.network.sembap import Bap


@dataclass(frozen=True)
class Analysis:
    """What an analysis did not compute is `None`. Without a model there is a `dag`."""

    edits: Edits
    bowfree: pd.DataFrame
    dag: Any = None
    tests: pd.DataFrame | None = None
    bap: Bap | None = None
    model: Model | None = None
    unadjusted: Model | None = None

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """The measured nodes, by name, with the model's columns."""
        if self.model:
            return self.model.nodes.set_index("node")
        return pd.DataFrame(index=[node for node, latent in self.dag.nodes(data="latent") if not latent])

    @cached_property
    def edges(self) -> pd.DataFrame:
        """The edges among the measured nodes, with the model's columns."""
        edges = self.model.edges if self.model else pd.DataFrame(self.dag.edges, columns=["source", "target"])
        return edges[edges["source"].isin(self.nodes.index)]

    @cached_property
    def degrees(self) -> pd.Series:
        """Each node's number of bow-free edges."""
        counts = (self.bowfree[end].value_counts().reindex(self.nodes.index, fill_value=0) for end in "ab")
        return next(counts) + next(counts)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The options, counts and sizes that the results carry."""
        facts = dict(self.model.summary) if self.model else {}
        facts |= self.bap.summary | self.bap.options if self.bap else {}
        return facts | ({} if self.tests is None else self.tests.attrs)

    def strongest(self, count: int, among: pd.Index | None = None) -> pd.DataFrame:
        """Some bow-free edges, the strongest first."""
        pairs = self.bowfree
        pairs = pairs if among is None else pairs[pairs["a"].isin(among) & pairs["b"].isin(among)]
        weak = -np.abs(pairs["r" if "r" in pairs else "precision"].to_numpy(float))
        kept = np.argpartition(weak, count)[:count] if len(weak) > count else np.arange(len(weak))
        return pairs.iloc[kept[np.argsort(weak[kept])]]
