"""The KEGG interactome on two workers of 4 GB: `python -m benchmarks.network_interactome [DESIGN [METHOD]]`."""

import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import networkx as nx
import psutil

import ddecon
from benchmarks.harness import REFERENCE, measured, print_table
from ddecon.engine.context import timing
from ddecon.io.graphs import read_graph
from ddecon.io.store import write_matrix
from ddecon.options.pathway import SembapOptions
from ddecon.simulate.pathway import simulate_pathway
from ddecon.workflow.pathway import run_sembap, summary
from ddecon.workflow.run import open_run
from ddecon.workflow.settings import Settings

GRAPH = REFERENCE / "data/graphs/kegg_interactome.tsv.gz"


class Stages(dict):
    """Stage timings that also note the most memory held, here and by a worker, since the last stage ended."""

    def __init__(self):
        self.peaks, self.recent = {}, [(0, 0)]
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self):
        me = psutil.Process()
        while not time.sleep(0.1):
            with suppress(psutil.Error):
                held = [process.memory_info().rss / 1e9 for process in (me, *me.children(recursive=True))]
                self.recent.append((held[0], max(held[1:], default=0)))

    def __setitem__(self, name, seconds):
        super().__setitem__(name, seconds)
        recent, self.recent = self.recent, self.recent[-1:]
        self.peaks[name] = [max(column) for column in zip(*recent, self.peaks.get(name, (0, 0)), strict=True)]


def main(folder, design="3LVS_cluster", method="joint"):
    truth = simulate_pathway(read_graph(GRAPH), 1000, design, damped=True)
    write_matrix(truth.data, folder / "cohort.zarr")
    true = nx.get_edge_attributes(truth.dag, "beta")
    del truth
    settings = Settings(out=str(folder / "out"), workers=2, memory="4GB")
    with measured() as usage, open_run("sembap", settings) as run, timing(Stages()) as stages:
        results = run_sembap(run, ddecon.read(folder / "cohort.zarr"), SembapOptions(GRAPH, method, group="group"))
    stages.peaks["end to end"] = usage.peak / 1e9, usage.child_peak / 1e9
    rows = [
        {"stage": name, "seconds": seconds} | dict(zip(("driver (GB)", "worker (GB)"), stages.peaks[name], strict=True))
        for name, seconds in (stages | {"end to end": usage.seconds}).items()
    ]
    print(summary(results), results.bap, sep="\n")
    for name in "unadjusted", "model":
        edges = getattr(results, name).edges
        errors = edges["beta"] - [true.get(edge, 0.0) for edge in zip(edges["source"], edges["target"], strict=True)]
        print(
            f"{name}: RMSE {(errors**2).mean() ** 0.5:.3f}, coverage {(errors.abs() < 1.96 * edges['se']).mean():.2f}"
        )
    print_table(rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *sys.argv[1:])
