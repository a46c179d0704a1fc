"""MatrixMarket files, with the lists of features and samples that lie beside them."""

import logging
import os
import re

import pandas as pd

from ddecon.errors import InputError
from ddecon.io import limits
from ddecon.io.limits import check_limit, check_memory
from ddecon.io.options import Options, reading, samples_are_rows
from ddecon.io.paths import Location, locate, open_binary
from ddecon.io.samples import typed
from ddecon.io.stream import Stream, array_blocks, labels_of
from ddecon.io.text import open_text, read_rows

log = logging.getLogger(__name__)

BANNER = b"%%Matrix"
#: What follows the matrix's own prefix in the lists' names: Cell Ranger, STARsolo, kallisto and Expression Atlas.
_FEATURES = ["features.tsv", "genes.tsv", "features.txt", "genes.txt", "mtx_rows"]
_SAMPLES = ["barcodes.tsv", "barcodes.txt", "samples.tsv", "samples.txt", "mtx_cols"]
#: An entry as coordinates, and again in compressed rows.
_BYTES_PER_ENTRY = 32


def open_matrix_market(path: Location, options: Options) -> Stream:
    """Read the entries into memory, and give them out as dense blocks."""
    from scipy.io import mmread
    from scipy.sparse import csr_array

    height, width, entries = _sizes(path)
    check_limit(str(path), max(height, width), limits.ROWS, "rows or columns")
    check_limit(str(path), height * width, limits.SPARSE_VALUES, "values, zeros included")
    check_memory(str(path), _BYTES_PER_ENTRY * entries + 100 * (height + width))
    features, samples = _rows_beside(path, _FEATURES), _rows_beside(path, _SAMPLES)
    turn = options.samples_in == "rows"
    if not options.samples_in and features and samples:
        turn = len(features) - height not in (0, 1) and len(features) - width in (0, 1)
    elif not options.samples_in and not features and not samples and options.samples:
        columns, rows = ([str(number + 1) for number in range(size)] for size in (width, height))
        turn = samples_are_rows(str(path), columns, rows, options)
    with open_binary(path, watched=True) as file, reading(path):
        matrix = csr_array(mmread(file, spmatrix=False), dtype=float)
    matrix = csr_array(matrix.T) if turn else matrix
    features_table = _labels(path, features, matrix.shape[0], "features", ["gene_name", "feature_type"])
    samples_table = _labels(path, samples, matrix.shape[1], "samples", [])
    return Stream(str(path), typed(samples_table), array_blocks(matrix, labels_of(features_table)))


def _sizes(path: Location) -> tuple[int, int, int]:
    """The rows, columns and entries that the file declares."""
    with open_text(path) as file:
        lines = (file.readline(limits.LINE_CHARACTERS) for _ in range(limits.PREAMBLE_LINES))
        banner = next(lines).lower()
        sizes = next((line.split() for line in lines if line.strip() and not line.startswith("%")), [])
    if "complex" in banner:
        raise InputError(f"{path} holds complex numbers.")
    if len(sizes) not in (2, 3) or not all(map(str.isdecimal, sizes)):
        raise InputError(
            f"{path} does not give its numbers of rows, columns and entries below its MatrixMarket banner."
        )
    height, width = int(sizes[0]), int(sizes[1])
    return height, width, int(sizes[2]) if len(sizes) == 3 else height * width


def lists_beside(path: Location) -> list[str]:
    """The lists of features and samples that are read with a MatrixMarket file."""
    return [*_beside(path, _FEATURES), *_beside(path, _SAMPLES)]


def _beside(path: Location, endings: list[str]) -> list[str]:
    """The first file beside the matrix that has one of the endings, or none."""
    stem = re.sub(r"\.mtx(\.\w+)?$", "", os.fspath(path))
    prefixes = [f"{stem}.", f"{stem}_", re.sub(r"(matrix|counts)$", "", stem), stem[: stem.rfind("/") + 1]]
    for other in (prefix + ending + packed for prefix in prefixes for ending in endings for packed in ("", ".gz")):
        filesystem, inner = locate(other)
        if filesystem.exists(inner):
            return [other]
    return []


def _rows_beside(path: Location, endings: list[str]) -> list[list[str]]:
    return [row.cells for other in _beside(path, endings) for row in read_rows(other, spaces=False)]


def _labels(path: Location, rows: list[list[str]], count: int, what: str, usual: list[str]) -> pd.DataFrame:
    """A list as a table indexed by ID. It has a header if it is one line longer than the matrix."""
    if not rows:
        log.warning(f"No list of {what} lies beside {path}, so they are numbered from 1.")
        return pd.DataFrame(index=pd.RangeIndex(1, count + 1).astype(str))
    has_header = len(rows) == count + 1 and rows[0][0].replace("_", "").isalpha() and not rows[1][0].isalpha()
    if len(rows) != count + has_header:
        raise InputError(f"{path} has {count:,} {what}, and the list beside it has {len(rows):,}.")
    table = pd.DataFrame(rows[has_header:], dtype=object).set_index(0)
    names = (rows[0][1:] if has_header else usual)[: table.shape[1]]
    return table.iloc[:, : len(names)].set_axis(names, axis=1)
