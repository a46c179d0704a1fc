"""Ingest of large text matrices beside `pandas.read_csv`, and reading the store beside reading its files.

python -m benchmarks.ingest [--gigabytes 2] [--columns 200 20000]
"""

import argparse
import io
import sys
import tempfile
from pathlib import Path

import numpy as np

import ddecon
from benchmarks.harness import DDECON, best_of, command, measured, print_table
from ddecon.engine.source import source_of

PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1], sep='\\t', index_col=0)"


def write_text(path, columns, size):
    """Log-scale values with five decimals, 0.1% of them missing. The same 2 million are repeated."""
    rng = np.random.default_rng(0)
    values = rng.normal(8, 2, (max(1, 2_000_000 // columns), columns))
    values[rng.random(values.shape) < 0.001] = np.nan
    text = io.BytesIO()
    np.savetxt(text, values, "%.5f", "\t")
    lines = text.getvalue().replace(b"nan", b"NA").splitlines(keepends=True)
    rows = 0
    with path.open("wb") as file:
        file.write("\t".join(["feature", *(f"s{i}" for i in range(columns))]).encode() + b"\n")
        while file.tell() < size:
            file.writelines(b"cg%08d\t%s" % (rows + i, line) for i, line in enumerate(lines))
            rows += len(lines)
    return rows


def read_store(store):
    source = source_of(ddecon.read(store).data)
    step = 4 * source.rows
    return best_of(lambda: [source.read(at, at + step)[0, 0] for at in range(0, source.shape[0], step)], 2)


def read_files(store):
    chunks = list((store / "matrix").glob("c.*"))
    return best_of(lambda: [np.fromfile(chunk, np.uint8)[0] for chunk in chunks], 2)


def compare(columns, gigabytes):
    with tempfile.TemporaryDirectory() as folder:
        text, store = Path(folder, "matrix.tsv"), Path(folder, "matrix.zarr")
        rows = write_text(text, columns, gigabytes * 1e9)
        with measured() as ours:
            command(*DDECON, "ingest", text, store)
        opening, reading, floor = best_of(lambda: ddecon.read(store), 2), read_store(store), read_files(store)
        with measured() as theirs:
            command(sys.executable, "-c", PANDAS, text)
    return {
        "matrix": f"{rows:,} × {columns:,}",
        "ingest (s)": ours.seconds,
        "peak (MB)": ours.child_peak / 1e6,
        "read_csv (s)": theirs.seconds,
        "its peak (MB)": theirs.child_peak / 1e6,
        "speed-up": theirs.seconds / ours.seconds,
        "open store (s)": opening,
        "read store (s)": reading,
        "read its files (s)": floor,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--columns", type=int, nargs="+", default=[200, 20_000])
    options = parser.parse_args()
    print_table([compare(columns, options.gigabytes) for columns in options.columns])
