"""The fit indices that a report shows, with their usual cut-offs."""

from dataclasses import dataclass

import numpy as np

from ddecon.network.sem import Model


@dataclass(frozen=True)
class FitIndex:
    """A measure of misfit, and the value below which a fit is usually called good."""

    name: str
    cutoff: float


INDICES = {"srmr": FitIndex("SRMR", 0.08), "rmsea": FitIndex("RMSEA", 0.06), "ratio": FitIndex("Deviance / df", 2)}


def index_values(model: Model) -> dict[str, float]:
    """A model's value for each of `INDICES`, or NaN where it has none."""
    known = model.indices
    return {
        "srmr": known["srmr"],
        "rmsea": known["rmsea"],
        "ratio": known["deviance"] / known["df"] if known["df"] else np.nan,
    }
