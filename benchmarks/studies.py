"""The default on real studies, beside limma (with voom for counts) and sva + limma on the same features.

python -m benchmarks.studies [STUDY...]
"""

import logging
import sys

import pandas as pd

import ddecon
from benchmarks.accuracy import study
from benchmarks.harness import REFERENCE, print_table, r_table

PROLIFERATION = ["PLK1", "CDK1", "CCNB1"]
#: By label: the data, the primary term, the known covariates, and markers that are known to respond.
STUDIES = {
    "brca": ("brca", "tumour", None, PROLIFERATION),
    "brca, paired": ("brca", "tumour", "patient", PROLIFERATION),
    "bladder": ("bladder", "I(cancer == 'Cancer')", None, []),
    "prostate, paired": ("prostate", "prepost", "patient", ["ENSG00000142515"]),
    "uneven response, paired": ("paired-uneven-response", "group", "patient", [f"g{i}" for i in range(300)]),
    "airway": ("airway", "dex", None, []),
    "airway, paired": ("airway", "dex", "celltype", []),
    "bottomly": ("bottomly", "strain", None, []),
    "pasilla": ("pasilla", "treated", None, []),
    "als": ("als", "als", None, []),
}


def matrix(name):
    if name == "pasilla":
        y = ddecon.read(REFERENCE / "data/formats/pasilla_gene_counts.tsv")
        return y.assign_coords(treated=("sample", y.indexes["sample"].str.startswith("treated")))
    if name == "paired-uneven-response":
        return ddecon.read(REFERENCE / "cases" / name / "y.tsv", REFERENCE / "cases" / name / "s.csv")
    return study(name)


def peers(y, fit):
    """limma's effects and adjusted p-values, without and with sva's factors."""
    table = r_table("studies.R", y.sel(feature=fit["feature"]), fit["design"])
    return pd.DataFrame(table, fit.indexes["feature"], ["beta", "padj", "sva_beta", "sva_padj"])


def row(label):
    name, primary, adjust, markers = STUDIES[label]
    y = matrix(name)
    fit = ddecon.fit(y, primary, adjust)
    fit = fit.isel(feature=(fit["status"] == "ok").to_numpy(), term=0)
    limma = peers(y, fit)
    beta, found = fit["beta"].to_pandas(), fit["padj"].to_pandas() < 0.05
    size = (beta[markers] / limma["beta"][markers]).agg("min" if len(markers) < 10 else "median")
    return {
        "Study": label,
        "Samples": fit.sizes["sample"],
        "Factors": fit.sizes["factor"],
        "R²": fit["factor_r2"].item(),
        "Chosen": fit["effect"].item(),
        "Direct": int((fit["padj_direct"] < 0.05).sum()),
        "Total": int((fit["padj_total"] < 0.05).sum()),
        "limma": int((limma["padj"] < 0.05).sum()),
        "sva + limma": int((limma["sva_padj"] < 0.05).sum()),
        "limma's hits found, same sign": (found & (beta * limma["beta"] > 0))[limma["padj"] < 0.05].mean(),
        "Markers ÷ limma's": size if markers else "",
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print_table([row(label) for label in STUDIES if STUDIES[label][0] in sys.argv or len(sys.argv) == 1])
