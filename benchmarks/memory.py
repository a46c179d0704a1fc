"""Peak memory of commands under a budget: `python -m benchmarks.memory [SEED | NAME]...`. It needs Linux.

Each seed draws a shape, a design, a share of missing values, a method and a budget. A job's ratio is its peak
resident memory, less that of the same command on a tiny matrix, over its budget.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

import ddecon
from benchmarks.harness import print_table
from ddecon.engine.blocks import map_rows
from ddecon.io.store import write_matrix

#: Runs a command, and then prints its peak resident kB and the rows that it read from the store.
GAUGE = """
import atexit, re, sys
from ddecon.cli import main
from ddecon.io.chunks import StoredMatrix
rows, read = [], StoredMatrix.read
StoredMatrix.read = lambda self, start, stop: rows.append(stop - start) or read(self, start, stop)
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), sum(rows)))
main()
"""


@dataclass(frozen=True)
class Case:
    samples: int
    features: int
    megabytes: int
    dtype: str = "float32"
    levels: int = 2
    """Of the primary variable."""
    batches: int = 1
    missing: float = 0.0
    counts: bool = False
    method: str = "robust"
    factors: str = "3"
    commands: tuple[str, ...] = ("fit",)
    fit_megabytes: int | None = None
    """Another budget for the fit, where only a later command is of interest."""


LATER_COMMANDS = ("adjust", "adjust --tsv", "score", "sweep", "ingest", "sembap")
TINY = Case(40, 300, 1000, missing=0.01, factors="permutation")
#: Jobs that need much more than their blocks.
NAMED = {
    "levels": Case(1000, 20_000, 1000, levels=100, missing=0.01),
    "scores": Case(2000, 6000, 500, factors="220", commands=("fit", "score"), fit_megabytes=8000),
    "few": Case(8000, 1400, 1000, "float64", missing=0.15, factors="auto", commands=("fit", "sweep")),
    "weighted": Case(600, 30_000, 600, batches=20, counts=True, factors="60", commands=("fit", "sweep")),
    "wide": Case(100_000, 300, 600),
    "batches": Case(100_000, 300, 600, batches=500),
}


def drawn(seed):
    rng = np.random.default_rng(seed)
    samples = int(np.exp(rng.uniform(np.log(40), np.log(30_000))))
    values = np.exp(rng.uniform(np.log(1e7), np.log(5e7)))
    return Case(
        samples,
        features=int(values / samples),
        megabytes=int(rng.choice([500, 600, 800, 1000])),
        dtype=str(rng.choice(["float32", "float64"])),
        levels=int(min(rng.choice([2, 2, 5, 30]), samples // 10)),
        batches=int(min(rng.choice([1, 1, 10, 60]), samples // 10)),
        missing=float(rng.choice([0, 0, 0.001, 0.02, 0.2])),
        counts=bool(rng.random() < 0.25),
        method=str(rng.choice(["robust", "robust", "robust", "dsva", "twostep", "leapp", "irw", "pca"])),
        factors=str(rng.choice(["auto", "auto", "3", str(min(30, samples // 5))])),
        commands=("fit", str(rng.choice(LATER_COMMANDS))),
    )


def observed(block, seeds, case):
    rng = np.random.default_rng(seeds[0])
    values = rng.poisson(np.exp(4 + block / 4)).astype(block.dtype) if case.counts else block.copy()
    values[rng.random(block.shape, np.float32) < case.missing] = np.nan
    return values


def write(case, path):
    y = ddecon.simulate_cohort(case.samples, case.features, factors=3, dtype=case.dtype, seed=1)
    rng = np.random.default_rng(0)
    labels = {
        name: ("sample", rng.permutation([f"{name}{sample % levels}" for sample in range(case.samples)]))
        for name, levels in (("group", case.levels), ("batch", case.batches))
    }
    seeds = np.arange(case.features)
    values = map_rows(y.data, lambda block, seeds: observed(block, seeds, case), seeds, dtype=case.dtype)
    write_matrix(y.copy(data=values).drop_attrs().assign_coords(labels), path)
    nodes = y.indexes["feature"][np.linspace(0, case.features - 1, min(200, case.samples // 2), dtype=int)]
    path.with_name("graph.tsv").write_text("from\tto\n" + "".join(f"{a}\t{b}\n" for a, b in pairwise(nodes)))


def measure(case):
    """Yield each command with its peak bytes, how often it read the matrix, and its error if it had one."""
    with tempfile.TemporaryDirectory() as folder:
        write(case, store := Path(folder, "y.zarr"))
        model = ["--primary", "group", "--method", case.method, *(["--adjust", "batch"] if case.batches > 1 else [])]
        options = {
            "fit": [*model, *([] if case.factors == "auto" else ["--factors", case.factors])],
            "sweep": [*model, "--largest", 6],
            "sembap": ["--graph", Path(folder, "graph.tsv")],
            "ingest": [],
        }
        for command in case.commands:
            name, *flags = command.split()
            if name not in options and not Path(folder, "fit").exists():
                continue
            megabytes = case.fit_megabytes if name == "fit" and case.fit_megabytes else case.megabytes
            words = [name, store, *flags, *options.get(name, ["--fit", f"{folder}/fit"]), "--memory", f"{megabytes}MB"]
            words += [*([] if name == "ingest" else ["--out"]), Path(folder, command.replace(" ", ""))]
            done = subprocess.run([sys.executable, "-c", GAUGE, *map(str, words)], capture_output=True, text=True)
            kilobytes, rows = map(int, done.stdout.split()[-2:])
            error = done.stderr.strip().splitlines()[-1] if done.returncode else ""
            yield command, megabytes, 1024 * kilobytes, rows / case.features, error


@cache
def start_up():
    tiny = replace(TINY, commands=("fit", *LATER_COMMANDS))
    return {command: peak for command, _, peak, _, _ in measure(tiny)}


def main(names):
    rows = []
    for name in names:
        case = NAMED.get(name) or drawn(int(name))
        for command, megabytes, peak, reads, error in measure(case):
            job = f"{case.method}, {case.factors} factors, {case.levels} levels, {case.batches} batches"
            rows.append(
                {
                    "case": name,
                    "samples × features": f"{case.samples:,} × {case.features:,}",
                    "values": f"{case.dtype}{' counts' if case.counts else ''}, {case.missing:.1%} missing",
                    "model": job,
                    "command": command,
                    "budget, MB": megabytes,
                    "peak, MB": peak / 1e6,
                    "ratio": (peak - start_up()[command]) / (1e6 * megabytes),
                    "reads": reads,
                    "refusal": error,
                }
            )
            print(*rows[-1].values(), sep=" | ", file=sys.stderr, flush=True)
    print_table(rows)
    refused = [row for row in rows if row["refusal"]]
    late = sum(row["reads"] >= 1 for row in refused)
    print(f"\nThe worst ratio of {len(rows)} jobs is {max(row['ratio'] for row in rows):.2f}.")
    print(f"{len(refused)} were refused, {late} of them after the matrix was read.")


if __name__ == "__main__":
    main(sys.argv[1:] or [*NAMED, *map(str, range(30))])
