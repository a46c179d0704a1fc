"""What a fit found, for the terminal and the output folder. It needs neither matplotlib nor the matrix."""

from typing import Any

import pandas as pd
import xarray as xr

from ddecon.factors.frozen import as_fit
from ddecon.io.paths import Location
from ddecon.report.fit.attention import attention
from ddecon.report.fit.covariates import references
from ddecon.report.fit.effects import hit_counts
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.factors import factor_table
from ddecon.report.fit.findings import details, findings
from ddecon.report.inputs import what_was_read
from ddecon.report.words import as_text


def headline(evidence: Evidence) -> dict[str, Any]:
    """For run.json: the terminal's text, both counts by term, the sentences, what was read, and the attributes."""
    fit, counts = evidence.fit, hit_counts(evidence.fit)
    opening, further, warnings = findings(evidence), details(evidence), attention(evidence)
    return {
        "effects": counts,
        "findings": [line for lines in opening for line in lines],
        "attention": warnings,
        "details": [line for lines in further for line in lines],
        "summary": as_text([*opening, *further], warnings),
        "hits": {term: own["hits"] for term, own in counts.items()},
        **what_was_read(fit, references(fit)),
        "tested": evidence.tested,
        **fit.attrs,
    }


def describe_factors(fit: xr.Dataset | Location) -> pd.DataFrame:
    """Say what each hidden factor of a fit is.

    Parameters
    ----------
    fit : Dataset or path
        The result of `ddecon.fit`, or the output folder of `ddecon fit`.

    Returns
    -------
    pandas.DataFrame
        A row for each factor and `term`: their `correlation`; the share of the total effect that is `mediated` by
        the factor; whether the results have it `removed`, and whether each test adjusts for it (`in_direct`,
        `in_total`); the columns of the sample table that it `tracks`; and its `top_features`.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(60, 600), "x", n_factors=2)
    >>> ddecon.describe_factors(fit)["tracks"].str[:2].to_dict()
    {'SV1': 'z1', 'SV2': 'z2'}
    """
    return factor_table(Evidence(as_fit(fit)))
