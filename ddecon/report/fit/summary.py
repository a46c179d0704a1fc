"""What a fit found, for the terminal and for run.json. It needs neither matplotlib nor the matrix."""

from typing import Any

import xarray as xr

from ddecon.kernels.multitest import ALPHA
from ddecon.report.fit.covariates import references
from ddecon.report.inputs import in_words, what_was_read


def headline(fit: xr.Dataset) -> dict[str, Any]:
    """The figures of a fit that run.json keeps."""
    hits = dict(zip(fit["term"].to_numpy(), (fit["padj"].to_numpy() < ALPHA).sum(axis=0).tolist(), strict=True))
    if "F_padj" in fit:
        hits["joint test"] = int((fit["F_padj"] < ALPHA).sum())
    tested = int((fit["status"].to_numpy() == "ok").sum())
    return {"hits": hits, **what_was_read(fit, references(fit)), "tested": tested, **fit.attrs}


def summary(fit: xr.Dataset) -> str:
    """A few lines on what a fit found."""
    facts = headline(fit)
    how = "as given" if facts["count"] == "given" else f"by {facts['count']}"
    lines = [
        *in_words(facts),
        f"Method {facts['method']}"
        + (f", hidden factors: {facts['n_factors']} ({how})." if facts["method"] != "none" else "."),
        *(f"  {term}: {count:,} features at an FDR of {ALPHA:.0%}" for term, count in facts["hits"].items()),
    ]
    return "\n".join(lines)
