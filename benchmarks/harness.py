"""What every benchmark needs: a clock, a memory gauge, R, and a table."""

import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

HERE = Path(__file__).resolve().parent
REFERENCE = Path(os.environ.get("DDECON_REFERENCE_DIR", HERE.parents[1] / "shared")).resolve()
DDECON = [sys.executable, "-m", "ddecon"]


@dataclass
class Usage:
    seconds: float = 0.0
    peak: int = 0
    """Resident bytes of this process."""
    child_peak: int = 0
    """Resident bytes of its largest descendant: a worker, or a command."""


@contextmanager
def measured():
    """Time a block, and sample resident memory every 50 ms."""
    usage, done, me = Usage(), threading.Event(), psutil.Process()

    def watch():
        children, looked = [], 0.0
        while True:
            if time.monotonic() - looked > 0.5:
                children, looked = me.children(recursive=True), time.monotonic()
            usage.peak = max(usage.peak, me.memory_info().rss)
            for child in children:
                with suppress(psutil.Error):
                    usage.child_peak = max(usage.child_peak, child.memory_info().rss)
            if done.wait(0.05):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = time.perf_counter()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start
        done.set()
        watcher.join()


def best_of(call, repeats=3):
    """The fewest seconds that a call took."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*words):
    """Run a program to its end, and return what it printed."""
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{words} failed:\n{done.stderr}")
    return done.stdout


def rscript(script, *arguments):
    """Run an R script of this folder, and return the `name value` lines that it marks with `@`."""
    lines = command("Rscript", HERE / script, *arguments).splitlines()
    return {words[1]: float(words[2]) for words in map(str.split, lines) if words[:1] == ["@"]}


def r_table(script, values, design):
    """Run an R script of this folder on a matrix and a design, and return the table that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("y.csv", "design.csv", "out.txt")]
        np.savetxt(paths[0], values, "%.10g", ",")
        np.savetxt(paths[1], design, "%.10g", ",")
        rscript(script, *paths)
        return np.loadtxt(paths[2])


def print_table(rows):
    """Print dictionaries as a Markdown table, under a line about the machine."""
    memory = psutil.virtual_memory().total / 2**30
    print(f"\n{platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}\n")
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([_cell(row.get(name, "")) for name in columns] for row in rows)]
    for line in lines:
        print("| " + " | ".join(line) + " |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
