"""A tour on simulated data, where the truth is known."""

from dataclasses import replace

from ddecon.factors.fit import fit
from ddecon.io.ingest import ingest
from ddecon.io.read import read
from ddecon.io.write import write_table
from ddecon.options.fit import FitOptions
from ddecon.prepare.matrix import sample_table
from ddecon.simulate.cohort import simulate_cohort
from ddecon.simulate.truth import discoveries
from ddecon.workflow.fit import run_fit
from ddecon.workflow.pathway import demo_pathway
from ddecon.workflow.run import Run


def run_demo(run: Run) -> str:
    """Simulate a confounded cohort, ingest it and fit it; then do the same for a pathway. Returns what was found."""
    truth = simulate_cohort(100, 5000, factors=3, seed=run.seed).rename(x="disease")
    matrix, samples, store = (run.path(name) for name in ("input/matrix.tsv", "input/samples.tsv", "cohort.zarr"))
    write_table(truth.round(4).to_pandas(), matrix, exact=True)
    write_table(sample_table(truth)[["disease"]], samples)
    ingest(matrix, store, samples, overwrite=True)
    y = read(store)
    fits = {
        "Without adjustment": fit(y, "disease", method="none"),
        "With ddecon": run_fit(run, y, FitOptions("disease", seed=run.seed)),
    }
    responds = truth["true_beta"].to_numpy() != 0
    lines = [
        f"1. A cohort of {y.shape[1]} samples and {len(y):,} features, of which {responds.sum()} respond to disease.",
        f"   It has 3 hidden factors, one of them confounded with disease. "
        f"ddecon found {fits['With ddecon'].sizes['factor']}.\n",
        f"   {'Discoveries at an FDR of 5%':<30}{'true':>6}{'false':>7}",
    ]
    for name, result in fits.items():
        found = discoveries(result["padj"].to_numpy()[:, 0], responds)
        lines.append(f"   {name:<30}{found['true']:>6}{found['false']:>7}")
    pathway = demo_pathway(replace(run, folder="pathway", record={**run.record, "results": {}})).replace("\n", "\n   ")
    return "\n".join([*lines, "", f"2. A pathway with hidden confounding. {pathway}"])
