"""What the report adds to whole commands.

python -m benchmarks.report [--large]
"""

import json
import sys
import tempfile
from pathlib import Path

import ddecon
from benchmarks.harness import DDECON, REFERENCE, best_of, command, print_table
from ddecon.io.store import write_matrix


def files(name):
    return [REFERENCE / "data" / name / "matrix.tsv.gz", "--samples", REFERENCE / "data" / name / "samples.tsv"]


def compare(name, words, out, repeats):
    """The best times of a command without its report and with it, run in turn."""
    times = {"--no-report": [], "--overwrite": []}
    for _ in range(repeats):
        for option, seconds in times.items():
            seconds.append(best_of(lambda o=option: command(*DDECON, *words, "--out", out, "--overwrite", o), 1))
    without, whole = map(min, times.values())
    return {
        "run": name,
        "--no-report (s)": without,
        "with it (s)": whole,
        "added": f"{whole / without - 1:.0%}",
        "report stage (s)": json.loads((out / "run.json").read_text())["stages"]["report"],
        "page (MB)": (out / "report.html").stat().st_size / 1e6,
    }


def small(folder):
    for name, primary in (("bladder", "cancer"), ("methylation", "case"), ("brca", "tumour")):
        yield compare(f"fit, {name}", ["fit", *files(name), "--primary", primary], folder / "out", 2)
    words = ["sembap", *files("als"), "--graph", REFERENCE / "data/als/graph.tsv", "--group", "als"]
    yield compare("sembap, als", words, folder / "pathway", 2)


def large(folder):
    write_matrix(ddecon.simulate_cohort(100, 850_000, factors=5, dtype="float32"), folder / "y.zarr")
    yield compare("fit, 850,000 × 100", ["fit", folder / "y.zarr", "--primary", "x"], folder / "out", 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if "--large" in sys.argv:
            print_table(list(large(Path(scratch))))
        else:
            print_table(list(small(Path(scratch))))
