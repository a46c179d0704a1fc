"""Scaling: `python -m benchmarks.workers speedup` measures it, and `... projection` projects it."""

import copy
import json
import math
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import cloudpickle
import dask
import numpy as np
from dask.sizeof import sizeof

import ddecon
from benchmarks.harness import DDECON, best_of, command, measured, print_table
from ddecon.engine.blocks import Blocks
from ddecon.engine.context import using
from ddecon.engine.resources import Resources
from ddecon.engine.source import as_dask, source_of
from ddecon.engine.tasks import sum_tasks
from ddecon.io.store import write_matrix
from ddecon.workflow.run import session
from ddecon.workflow.settings import Settings

SAMPLES, FEATURES, MEMORY = 50_000, 1_000_000, 4 * 10**9
#: Assumed, not measured: what each link carries, in bytes a second.
LINK = 1e9


def stored(folder, samples, features):
    path = Path(folder, f"{samples}x{features}.zarr")
    write_matrix(ddecon.simulate_cohort(samples, features, factors=4, dtype="float32", seed=1), path)
    return path


def speedup(folder, samples=2000, features=250_000):
    """The whole command, with its default method and count, on one worker and on two."""
    options = ["--primary", "x", "--no-report", "--overwrite", "--out", f"{folder}/out"]
    command(*DDECON, "fit", stored(folder, 200, 3000), *options)  # so that Numba's cache is filled
    store, rows = stored(folder, samples, features), []
    for workers in (1, 2):
        with measured() as usage:
            command(*DDECON, "fit", store, *options, "--workers", workers, "--memory", "2GB")
        record = json.loads(Path(folder, "out/run.json").read_text())
        rows.append(
            {"workers": workers, "seconds": usage.seconds, "starting workers, s": record["stages"]["start workers"]}
        )
        rows[-1]["speed-up"] = rows[0]["seconds"] / usage.seconds
    print(f"{samples:,} samples × {features:,} features, float32")
    print_table(rows)


def traced_fit(y):
    """Fit on one core. Return the seconds outside passes, and each pass's arguments, result and seconds."""
    passes, map_reduce = [], Blocks.map_reduce

    def traced(blocks, *arguments, **keywords):
        start = time.perf_counter()
        result = map_reduce(blocks, *arguments, **keywords)
        passes.append((arguments, keywords, result, time.perf_counter() - start))
        return result

    with patch.object(Blocks, "map_reduce", traced), using(memory=MEMORY), dask.config.set(num_workers=1):
        seconds = best_of(lambda: ddecon.fit(y, "x", transform="none"), 1)
    return seconds - sum(each[-1] for each in passes), passes


@contextmanager
def recorded_graphs():
    """Collect the task count and the pickled size of each graph, and run none."""
    sizes = []

    def record(graph, keys, **_):
        sizes.append((len(graph), len(cloudpickle.dumps(graph))))
        return [None, *[{}] * (len(keys) - 1)]

    with dask.config.set(scheduler=record):
        yield sizes


def _grown(value):
    """An array by feature, repeated to the full size. A pass's other keywords are numbers."""
    return np.resize(value, (FEATURES, *value.shape[1:])) if isinstance(value, np.ndarray) else value


def full_size_graphs(y, passes, workers):
    """Build each pass's graphs for the full matrix. Yield their seconds, tasks, bytes and number of batches."""
    source = copy.copy(source_of(y.data))
    source.shape, source.checksums = (FEATURES, SAMPLES), bytes(4 * -(-FEATURES // source.rows))
    with using(memory=MEMORY), dask.config.set(num_workers=1):
        blocks = Blocks(as_dask(source))
    blocks.resources = Resources(workers, 1, MEMORY)
    for arguments, keywords, _, _ in passes:
        grown = {name: _grown(value) for name, value in keywords.items()}
        with recorded_graphs() as sizes:
            start = time.perf_counter()
            blocks.map_reduce(*arguments, **grown)
        yield time.perf_counter() - start, *np.sum(sizes, axis=0), len(sizes)


def _nothing(_):
    return None, None


def scheduling_seconds():
    """What Dask spends on a task that does nothing. A job is three: itself, its piece and its sum."""
    jobs = [(index,) for index in range(500)]
    with session(Settings(workers=1)):
        return best_of(lambda: sum_tasks("nothing", _nothing, jobs), 2) / (3 * len(jobs))


def projection(folder, features=4000):
    """A default fit of 50,000 × 1,000,000, from the passes of a fit on all the samples and a few features."""
    traced_fit(ddecon.simulate_cohort(200, 3000))
    y = ddecon.read(stored(folder, SAMPLES, features))
    by_samples, passes = traced_fit(y)
    by_features, _ = traced_fit(ddecon.read(stored(folder, 64, FEATURES)))
    per_task, scale = scheduling_seconds(), FEATURES / features
    work = scale * sum(each[-1] for each in passes)
    rows = []
    for workers in (10, 100, 1000):
        seconds, tasks, size, batches = np.array(list(full_size_graphs(y, passes, workers))).T
        # Each batch's arguments reach the workers as a tree, and its sum comes back as one.
        trees = np.array([sizeof(arguments) + sizeof(total) for arguments, _, (total, _), _ in passes])
        kept = scale * sum(sizeof(pieces) for _, _, (_, pieces), _ in passes)
        moving = (size.sum() + kept + math.log2(workers) * trees @ batches) / LINK
        parts = {
            "blocks, s": work / workers,
            "driver, s": by_samples + by_features + seconds.sum(),
            "scheduler, s": tasks.sum() * per_task,
            "network, s": moving,
        }
        graphs = {
            "building all graphs, s": seconds.sum(),
            "most tasks a pass": int(tasks.max()),
            "largest pass, MB": size.max() / 1e6,
        }
        rows.append({"workers": workers, **graphs, **parts, "projected minutes": sum(parts.values()) / 60})
    labels = [arguments[0] for arguments, *_ in passes]
    print(f"Passes: { {label: labels.count(label) for label in labels} }")
    print(f"{work / 3600:.2f} core-hours of blocks; {per_task * 1e3:.2f} ms a task")
    print_table(rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ["speedup", "projection"]:
            {"speedup": speedup, "projection": projection}[name](scratch)
