"""`ddecon.read` beside pandas for each kind of file, at ten times its usual size. The two must agree.

python -m benchmarks.readers [--folder DIR] [--only long workbook]
"""

import argparse
import logging
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import rdata
import scipy.io
import scipy.sparse

import ddecon
from benchmarks.harness import command, print_table


def counts(features, samples):
    values = np.random.default_rng(0).poisson(200, (features, samples))
    return pd.DataFrame(values, [f"g{i:06}" for i in range(features)], [f"s{i:04}" for i in range(samples)])


def write_long(path):
    table = (counts(3000, 900).T / 32).rename_axis(index="SampleID", columns="OlinkID").stack().rename("NPX")
    table.reset_index().assign(Assay=lambda rows: rows["OlinkID"] + "x", PlateID="p1", LOD=0.5).to_csv(
        path, index=False
    )


def write_per_sample(path):
    path.mkdir()
    table = pd.DataFrame({"Length": 900, "EffectiveLength": 729.5, "TPM": 12.25, "NumReads": counts(60_000, 1).s0000})
    text = table.to_csv(sep="\t", index_label="Name")
    for sample in range(120):
        (path / f"s{sample:04}").mkdir()
        (path / f"s{sample:04}/quant.sf").write_text(text)


def read_per_sample(path):
    columns = [pd.read_table(file, index_col=0, usecols=["Name", "NumReads"]) for file in sorted(path.glob("*/*.sf"))]
    return pd.concat(columns, axis=1)


def write_maxquant(path):
    measures = ["Peptides", "Unique peptides", "Intensity", "iBAQ", "LFQ intensity", "MS/MS count"]
    table = pd.concat([1000 * counts(60_000, 24).add_prefix(f"{name} ") for name in measures], axis=1)
    table.assign(Reverse="").to_csv(path, sep="\t", index_label="Protein IDs")


def read_maxquant(path):
    return pd.read_table(path, index_col=0, usecols=lambda name: name.startswith(("Protein", "LFQ")))


def write_workbook(path):
    book, table = openpyxl.Workbook(write_only=True), counts(20_000, 120) / 32
    sheet = book.create_sheet()
    sheet.append(["gene", *table.columns])
    for row in table.itertuples():
        sheet.append(row)
    book.save(path)


def write_sparse(path):
    rng = np.random.default_rng(0)
    matrix = scipy.sparse.random_array(
        (20_000, 5000), density=0.1, rng=rng, dtype=int, data_sampler=lambda size: rng.integers(1, 9, size)
    )
    with path.open("wb") as file:
        scipy.io.mmwrite(file, matrix)


def read_sparse(path):
    entries = pd.read_csv(path, sep=" ", comment="%", header=None).to_numpy()
    values = np.zeros(entries[0, :2])
    values[entries[1:, 0] - 1, entries[1:, 1] - 1] = entries[1:, 2]
    return values


def write_rds(path):
    script = "x <- matrix(rnorm(12e6), 2e4, dimnames = list(paste0('g', 1:2e4), paste0('s', 1:600)))"
    command("Rscript", "-e", f"{script}; saveRDS(x, '{path}')")


#: For each kind: how it is written, and how pandas reads it. pandas has no reader of R files, so rdata stands in.
KINDS = {
    "long": (write_long, lambda path: pd.read_csv(path).pivot(index="OlinkID", columns="SampleID", values="NPX")),
    "per-sample": (write_per_sample, read_per_sample),
    "maxquant": (write_maxquant, read_maxquant),
    "workbook": (write_workbook, lambda path: pd.read_excel(path, index_col=0)),
    "matrix-market": (write_sparse, read_sparse),
    "rds": (write_rds, lambda path: rdata.read_rds(path).to_pandas()),
}


def compare(kind, folder):
    write, read_with_pandas = KINDS[kind]
    if not (path := folder / kind).exists():
        write(path)
    start = time.perf_counter()
    ours = ddecon.read(path).values
    middle = time.perf_counter()
    theirs = read_with_pandas(path)
    end = time.perf_counter()
    assert np.array_equal(ours, theirs)
    shape = "{:,} × {:,}".format(*ours.shape)
    return {
        "file": kind,
        "matrix": shape,
        "read (s)": middle - start,
        "pandas (s)": end - middle,
        "speed-up": (end - middle) / (middle - start),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, help="keep the inputs here, to use them again")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    ddecon.read(counts(3, 3))  # The imports are not timed.
    with tempfile.TemporaryDirectory() as scratch:
        print_table([compare(kind, options.folder or Path(scratch)) for kind in options.only])
