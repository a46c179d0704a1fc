"""The default fit, with its count, on cohorts with dozens of fading factors, repeats or counts.

python -m benchmarks.speed [gram] [gram_tall] [gram_wide] [counted] [real] [peers] [second] [serial]
"""

import io
import logging
import sys
import tempfile
import threading
import time
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from unittest.mock import patch

import ddecon
from benchmarks.accuracy import study
from benchmarks.harness import DDECON, REFERENCE, best_of, command, print_table, rscript
from ddecon.cli.app import app
from ddecon.engine import tasks
from ddecon.factors import count, setup
from ddecon.factors import fit as fitting
from ddecon.io.store import write_matrix
from ddecon.kernels.eigen import smaller_gram

REAL = {"bladder": "cancer", "brca": "tumour", "hapmap24": "group", "airway": "dex", "bottomly": "strain"}
FILES = ("matrix.tsv.gz", "samples.tsv")


def fading(samples, features, dtype, **settings):
    """60 factors of strength k^-0.8."""
    settings = {"factors": 60, "fading": 0.8, "affected": 1, "confounding": 0.5} | settings
    return ddecon.simulate_cohort(samples, features, dtype=dtype, **settings).compute()


def beside_gram(samples, features, dtype, repeats, **settings):
    y, results = fading(samples, features, dtype, **settings), []
    ddecon.fit(y[:3000, ::3], "x")  # loads the libraries
    values = y.to_numpy()
    floor = best_of(lambda: smaller_gram(values), repeats)
    seconds = best_of(lambda: results.append(ddecon.fit(y, "x").sizes["factor"]), repeats)
    size = f"{samples:,} × {features:,}, {dtype}{', unequal quality' * bool(settings)}"
    return {"Matrix": size, "Factors": results[0], "Seconds": seconds, "Gram matrix": floor, "Ratio": seconds / floor}


def gram():
    yield beside_gram(1000, 20_000, "float64", 5)
    yield beside_gram(1000, 20_000, "float64", 5, quality=0.3)


def gram_tall():
    yield beside_gram(2000, 150_000, "float32", 2)


def gram_wide():
    yield beside_gram(12_000, 20_000, "float32", 1)
    yield beside_gram(30_000, 3000, "float32", 2)


def counted():
    """The count with nulls from a subset, beside that with nulls from every feature."""
    matrices = {name: (study(name), primary) for name, primary in REAL.items()}
    for samples, features, settings in (
        (500, 20_000, {}),
        (2000, 3000, {}),
        (300, 20_000, {"outliers": 0.005}),
        (300, 20_000, {"quality": 0.3, "missing": 0.05}),
        (300, 20_000, {"counts": True}),
        (300, 20_000, {"factors": 0}),
    ):
        label = f"{samples:,} × {features:,}, {settings or 'plain'}"
        matrices[label] = fading(samples, features, "float64", **settings), "x"
    for label, (y, primary) in matrices.items():
        row = {"Matrix": label}
        for method, large in product(("robust", "dsva"), (True, False)):
            with (
                patch.object(count, "is_large", return_value=large),
                patch.object(setup, "is_large", return_value=large),
            ):
                row[f"{method}, {'subset' if large else 'all'}"] = ddecon.fit(y, primary, method=method).sizes["factor"]
        yield row


def real():
    """Real studies from memory and from their files. R reads the same files, and runs sva and limma."""
    for name, primary in REAL.items():
        y, (matrix, samples) = study(name), (REFERENCE / "data" / name / file for file in FILES)
        with tempfile.TemporaryDirectory() as folder:
            words = [*DDECON, "fit", matrix, "--samples", samples, "--primary", primary, "--out", folder, "--overwrite"]
            ours = best_of(partial(command, *words), 2)
            theirs = rscript("sva_files.R", matrix, samples, primary, f"{folder}/r.tsv")
        seconds = best_of(partial(ddecon.fit, y, primary))
        yield {
            "Study": f"{name}, {y.shape[1]:,} × {len(y):,}",
            "Python (s)": seconds,
            "R, in memory (s)": theirs["fitting"],
            "Ratio": theirs["fitting"] / seconds,
            "Command, with its report (s)": ours,
            "R, from files (s)": theirs["whole"],
            "Ratio from files": theirs["whole"] / ours,
        }


def peers():
    """At 300 × 20,000."""
    for peer, label, adjust, settings in (
        ("lmer", "100 donors × 3, beside lmerTest", "(1|donor)", {"repeats": 3}),
        ("voom", "Counts, beside edgeR + voom + limma", None, {"counts": True}),
    ):
        y = ddecon.simulate_cohort(300, 20_000, factors=4, **settings)
        with tempfile.TemporaryDirectory() as folder:
            y.to_numpy().tofile(f"{folder}/y")
            y["x"].to_numpy().tofile(f"{folder}/x")
            theirs = rscript("speed.R", folder, *y.shape[::-1], peer)["seconds"]
        ours = best_of(partial(ddecon.fit, y, "x", adjust))
        yield {"Job": label, "ddecon (s)": ours, "R (s)": theirs, "Ratio": theirs / ours}


def second():
    """What the total effect adds, against a fit in which it repeats the test without factors."""
    tests = fitting.feature_tests

    def without_total(problem, solution, adjustments, direct):
        return tests(problem, solution, [direct, adjustments[2], adjustments[2]], direct)

    for samples, features in ((300, 20_000), (1000, 20_000), (100, 200_000)):
        call = partial(ddecon.fit, fading(samples, features, "float64", quality=0.3), "x")
        both = best_of(call, 5)
        with patch.object(fitting, "feature_tests", without_total):
            one = best_of(call, 5)
        yield {"Matrix": f"{samples:,} × {features:,}", "Seconds": both, "Added by the total effect": both / one - 1}


def outside_graphs(label, call):
    """The CPU time of a call, and the part of it that no task took. A task in the calling thread counts as none."""
    in_tasks, run_task = [], tasks._call

    def timed_task(*arguments):
        start = time.thread_time()
        result = run_task(*arguments)
        if threading.current_thread() is not threading.main_thread():
            in_tasks.append(time.thread_time() - start)
        return result

    with patch.object(tasks, "_call", timed_task), redirect_stdout(io.StringIO()):
        start, wall = time.process_time(), time.perf_counter()
        call()
        total, wall = time.process_time() - start, time.perf_counter() - wall
    outside = total - sum(in_tasks)
    return {
        "Job": label,
        "Seconds": wall,
        "CPU seconds": total,
        "Outside the graphs": outside,
        "Share": outside / total,
    }


def serial(features=850_000):
    """At 2,000 samples. The libraries are loaded beforehand."""
    y = fading(2000, features, "float32")
    with tempfile.TemporaryDirectory() as folder:

        def typed(store, *options):
            out = tempfile.mkdtemp(dir=folder)
            app(["fit", store, "--primary", "x", "--out", out, *options], standalone_mode=False)

        small, store = f"{folder}/small.zarr", f"{folder}/y.zarr"
        write_matrix(y[:6000, ::3], small)
        outside_graphs("", partial(typed, small))
        yield outside_graphs("Python, from memory", partial(ddecon.fit, y, "x"))
        write_matrix(y, store)
        del y
        yield outside_graphs("Python, from a store", lambda: ddecon.fit(ddecon.read(store), "x"))
        yield outside_graphs("The command, --no-report", partial(typed, store, "--no-report"))
        yield outside_graphs("The command", partial(typed, store))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = (gram, gram_tall, gram_wide, counted, real, peers, second, serial)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        print_table(list(part()))
