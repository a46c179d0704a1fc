"""The default fit, with its count, on cohorts with dozens of fading factors, repeats or counts.

python -m benchmarks.speed [gram] [gram_tall] [gram_wide] [peers] [second] [serial]
"""

import logging
import sys
import tempfile
import threading
import time
from functools import partial
from unittest.mock import patch

import ddecon
from benchmarks.harness import best_of, print_table, rscript
from ddecon.engine import tasks
from ddecon.factors import fit as fitting


def fading(samples, features, dtype, **settings):
    """60 factors of strength k^-0.8."""
    settings = {"factors": 60, "fading": 0.8, "affected": 1, "confounding": 0.5} | settings
    return ddecon.simulate_cohort(samples, features, dtype=dtype, **settings).compute()


def beside_gram(samples, features, dtype, repeats, **settings):
    y, results = fading(samples, features, dtype, **settings), []
    ddecon.fit(y[:3000, ::3], "x")  # loads the libraries
    values = y.to_numpy()
    floor = best_of(lambda: values.T @ values, repeats)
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


def serial(features=850_000):
    """The CPU time outside the task graphs. The matrix is in memory, so that reading adds nothing to the tasks'."""
    y, in_tasks, call = fading(2000, features, "float32"), [], tasks._call
    ddecon.fit(y[:3000, ::3], "x")

    def timed_call(*arguments):
        start = time.thread_time()
        result = call(*arguments)
        in_tasks.append((time.thread_time() - start, threading.current_thread() is threading.main_thread()))
        return result

    with patch.object(tasks, "_call", timed_call):
        start, own, wall = time.process_time(), time.thread_time(), time.perf_counter()
        ddecon.fit(y, "x")
        total, own, wall = time.process_time() - start, time.thread_time() - own, time.perf_counter() - wall
    outside = own - sum(seconds for seconds, in_caller in in_tasks if in_caller)
    yield {"Seconds": wall, "CPU seconds": total, "In the calling thread": outside, "Share": outside / total}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = (gram, gram_tall, gram_wide, peers, second, serial)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        print_table(list(part()))
