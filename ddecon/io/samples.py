"""Sample tables, and how their rows are matched to a matrix's samples by ID."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ddecon.arrays import Ints
from ddecon.errors import InputError, listed
from ddecon.io import geo
from ddecon.io.paths import Location, open_binary, signature
from ddecon.io.r_objects import R_SIGNATURES, read_r_objects
from ddecon.io.sample_ids import by_pattern, likely_renaming, spelling
from ddecon.io.stream import arrow_column
from ddecon.io.text import MISSING, NUMBER, Row, find_header, read_rows, read_text, trimmed
from ddecon.io.workbook import XLSX

log = logging.getLogger(__name__)

_ID_NAME = re.compile(r"#?(sample([ _.]?(id|name))?|i?id|geo_accession)", re.IGNORECASE)
#: How the GDC, TCGA and SDRF files write a missing covariate, besides the usual ways.
_MISSING = MISSING | {"'--", "--", "[Not Available]", "[Not Evaluated]", "[Unknown]", "not available"}
#: Digits that would not survive as a number: 007, or a long barcode.
_LABEL = re.compile(r"0\d+|[-+]?\d{16,}")
_LABEL_NAME = re.compile(r"#?([fi]id|slide|sentrix[ _.]?(id|barcode)(_a)?|sample[ _.]?(id|name))", re.IGNORECASE)


class SampleTable:
    """A table whose IDs are not known until it meets a matrix: they may be any column, or the header."""

    def __init__(self, source: Location | pd.DataFrame) -> None:
        self.name = "the sample table" if isinstance(source, pd.DataFrame) else str(source)
        self.classes: list[str] | None = None
        self.is_text = False
        if isinstance(source, pd.DataFrame):
            self.frame = _with_index(source)
        elif re.search(r"\.cls(\.gz)?$", self.name, re.IGNORECASE):
            self.frame, self.classes = pd.DataFrame(), _read_classes(source)
        elif signature(source).startswith(b"PAR1"):
            with open_binary(source) as file:
                self.frame = _with_index(pd.read_parquet(file))
        elif signature(source).startswith(R_SIGNATURES):
            frames = [frame for own in read_r_objects(source).values() if (frame := own.frame()) is not None]
            if len(frames) != 1:
                raise InputError(
                    f"{source} holds {len(frames)} data frames. Save the sample table alone, with saveRDS()."
                )
            self.frame = _with_index(frames[0])
        else:
            self.frame, self.is_text = _read_frame(source), True
        self.names: list[str] = [str(name) for name in self.frame.columns]
        if not len(self.frame) and self.classes is None:
            raise InputError(f"{self.name} has no rows of samples.")

    @cached_property
    def _candidates(self) -> list[tuple[int | None, list[str]]]:
        """What could be the IDs, likeliest first: a column's position, or `None` for the header."""
        order = sorted(enumerate(self.names), key=lambda item: (not _ID_NAME.fullmatch(item[1]), not item[1]))
        columns = [(at, self.frame.iloc[:, at]) for at, _ in order]
        found: list[tuple[int | None, list[str]]] = [
            (at, column.astype(str).tolist())
            for at, column in columns
            if at == order[0][0] or (column.dtype.kind != "f" and column.nunique() > min(3, len(column) // 2))
        ]
        # IDs may repeat, as in a table with a row for each treatment, but that makes a column less likely.
        named = [at for at, name in order if _ID_NAME.fullmatch(name)]
        found.sort(key=lambda candidate: candidate[0] not in named and len(set(candidate[1])) < len(candidate[1]))
        return [*found, (None, self.names[1:])]

    def _best(self, ids: Iterable[str]) -> tuple[int | None, list[str]]:
        wanted = set(ids)
        if self.classes is not None:
            return None, []
        best = max(self._candidates, key=lambda candidate: len(wanted.intersection(candidate[1])))
        if wanted.isdisjoint(best[1]):
            spelt = set(map(spelling, wanted))
            return max(self._candidates, key=lambda other: len(spelt.intersection(map(spelling, other[1]))))
        return best

    def best_ids(self, ids: Iterable[str]) -> list[str]:
        """The table's IDs, given those of a matrix."""
        return self._best(ids)[1]

    def matches(self, ids: Iterable[str], *, distinct: bool = False) -> int:
        """How many of these IDs the table has. With `distinct`, only columns that hardly repeat count."""
        wanted = set(ids) - {""}
        columns = [own for _, own in self._candidates if not distinct or 2 * len(set(own)) > len(own)]
        return max((len(wanted.intersection(own)) for own in columns), default=0)

    def patterns(self, names: Sequence[str]) -> dict[str, dict[int, str]]:
        """The patterns, such as `*.bam`, by which the names hold the table's IDs. See `by_pattern`."""
        best: dict[str, dict[int, str]] = {}
        most = 1 if len(self.frame) > 1 else 0
        for at, own in self._candidates[:20]:
            is_named = at is not None and _ID_NAME.fullmatch(self.names[at])
            # Row numbers or replicate numbers would match by position.
            if not is_named and (len(set(own)) < len(own) or all(map(NUMBER.fullmatch, own))):
                continue
            groups = by_pattern(names, set(own)) if by_pattern(names[:5000], set(own)) else {}
            size = max(map(len, groups.values()), default=0)
            if size > most:
                best, most = {pattern: group for pattern, group in groups.items() if len(group) >= min(2, size)}, size
        return best

    def find(self, names: Sequence[str]) -> dict[int, str]:
        """The positions of the names that the table lists, exactly or else within one pattern, and its IDs for them."""
        own = set(self.best_ids(names)) - {""}
        if exact := {position: name for position, name in enumerate(names) if name in own}:
            return exact
        patterns = self.patterns(names)
        if len(patterns) > 1:
            raise InputError(
                f"The IDs of {self.name} fit several sets of columns: {listed(patterns, 10)}. Choose one with "
                f"--values, as in --values {next(iter(patterns))!r}."
            )
        return next(iter(patterns.values()), {})

    def covariates(self, ids: Sequence[str]) -> pd.DataFrame:
        """The table indexed by its IDs, given those of a matrix."""
        if self.classes is not None:
            if len(self.classes) != len(ids):
                raise InputError(f"{self.name} has {len(self.classes)} labels for {len(ids)} samples.")
            return pd.DataFrame({"class": self.classes}, pd.Index(ids, dtype=object))
        at, own = self._best(ids)
        if at is None:
            frame = self.frame.iloc[:, 1:].T.set_axis(self.frame.iloc[:, 0].astype(str).tolist(), axis=1)
        elif self.names[at] in set(ids) - set(own):
            raise InputError(f"{self.name} has no header: its first line is a sample. Add column names.")
        else:
            frame = self.frame.set_axis(self.names, axis=1).iloc[:, np.arange(len(self.names)) != at]
        frame = frame.set_axis(pd.Index(own, dtype=object)).loc[:, frame.columns != ""]
        if frame.columns.has_duplicates:
            frame = frame.set_axis(_numbered(self.name, frame.columns.tolist()), axis=1)
        if "" in own:
            log.warning(f"Rows with no sample ID in {self.name} are left out: {own.count('')}.")
            frame = frame[frame.index != ""]
        return frame


def _numbered(name: str, headings: list[str]) -> list[str]:
    """The headings, with each that is repeated numbered, so that none is used by mistake for another."""
    counts, seen = Counter(headings), Counter[str]()
    numbered = []
    for heading in headings:
        seen[heading] += 1
        numbered.append(f"{heading}.{seen[heading]}" if counts[heading] > 1 else heading)
    repeated = [heading for heading, count in counts.items() if count > 1]
    log.warning(f"{name} has more than one column named {listed(repeated)}. They are numbered, from {repeated[0]}.1.")
    return numbered


def _one_row_each(table: SampleTable, given: pd.DataFrame, used: pd.Index) -> pd.DataFrame:
    """A table that lists many of its samples on several rows, without the columns in which those rows differ.

    One repeated ID, or a few among many, is a mistake.
    """
    repeated = given.index[given.index.duplicated()].unique()
    if len(repeated) < max(2, given.index.nunique() / 5) or not repeated.isin(used).any():
        check_unique(table.name, given.index)
        return given
    rows = (given.mask(given.isin(_MISSING)) if table.is_text else given).groupby(level=0, sort=False)
    counts = rows.nunique()
    differs = (counts[counts.index.isin(used)] > 1).any()
    if differs.all():
        check_unique(table.name, given.index)
    note = (
        f" The columns in which they differ cannot be used: {listed(given.columns[differs], 10)}."
        * differs.any().item()
    )
    log.warning(f"{table.name} has several rows for {len(repeated):,} samples, which are merged.{note}")
    return rows.first().loc[:, ~differs]


def note_left_out(ids: Sequence[str], here: str, there: str) -> None:
    """Say which samples only one side has."""
    if len(ids):
        count = "1 sample" if len(ids) == 1 else f"{len(ids):,} samples"
        log.warning(f"{count} in {here} but not in {there} left out: {listed(ids)}.")


def match_samples(name: str, own: pd.DataFrame, table: SampleTable | None) -> tuple[Ints | None, pd.DataFrame]:
    """The positions of the samples to keep (`None` for all), and their covariates, in the matrix's order."""
    check_unique(name, own.index)
    own = _plain(own)
    if table is None:
        return None, own
    names = own.index.tolist()
    found = {} if table.classes else table.find(names)
    if renamed := [position for position, sample in found.items() if sample != names[position]]:
        log.warning(
            f"Samples take their IDs from {table.name}: {names[renamed[0]]!r} is {found[renamed[0]]!r}, and so on."
        )
        own = own.set_axis(pd.Index([found.get(position, name) for position, name in enumerate(names)], dtype=object))
    given = _one_row_each(table, table.covariates(own.index.tolist()), own.index)
    shared = own.index.isin(given.index)
    only_matrix, only_table = own.index[~shared], given.index[~given.index.isin(own.index)]
    if len(only_matrix) and (len(only_table) or not shared.any()):
        pairs = likely_renaming(only_table.tolist(), only_matrix.tolist())
        renaming = ", ".join(f"{theirs!r} to {ours!r}" for theirs, ours in pairs)
        raise InputError(
            f"Sample IDs do not match. Only in {name} ({len(only_matrix)}): {listed(only_matrix)}. "
            f"Only in {table.name} ({len(only_table)}): {listed(only_table)}. "
            + (f"Likely renaming in the sample table: {renaming}." if pairs else "")
            + ("" if pairs else "Correct them, or remove from the table the samples that the matrix lacks.")
        )
    note_left_out(only_matrix, name, table.name)
    note_left_out(only_table, table.name, name)
    kept = own[shared].drop(columns=given.columns, errors="ignore")
    given = given.loc[kept.index]
    given = typed(given) if table.is_text else _plain(given)
    return None if shared.all() else np.flatnonzero(shared), pd.concat([kept, given], axis=1)


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """Each column as numbers, booleans, categories, or text, with NaN for what is missing."""

    def plain(column: pd.Series) -> Any:
        if isinstance(column.dtype, pd.CategoricalDtype):
            return column.array
        values = np.array(arrow_column(column))
        return np.where(pd.isna(values), np.nan, values) if values.dtype == object else values

    return pd.DataFrame({name: plain(column) for name, column in frame.items()}, frame.index.astype(object))


def check_unique(name: str, ids: pd.Index) -> None:
    """Refuse repeated sample IDs."""
    if ids.has_duplicates:
        repeated = ids[ids.duplicated()].unique()
        remedy = "Give each sample its own ID."
        if any(re.fullmatch(r"\d[.,]\d+E\+\d+.*", str(text), re.IGNORECASE) for text in repeated):
            remedy = "A spreadsheet has rounded long numbers; export the IDs again as text."
        elif all(NUMBER.fullmatch(str(text)) for text in ids):
            remedy += " If these are values, the header line is missing."
        raise InputError(f"Duplicate sample IDs in {name}: {listed(repeated)}. {remedy}")


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn columns of text into numbers where every cell is one, and mark what is missing."""
    columns = {name: _typed_column(str(name), values) for name, values in frame.items()}
    return pd.DataFrame(columns, index=frame.index)


def _typed_column(name: str, column: pd.Series) -> Any:
    if not pd.api.types.is_string_dtype(column.dtype):
        return column.to_numpy()
    codes, distinct = pd.factorize(column.where(~column.isin(_MISSING)))
    levels = list(map(str, distinct.tolist()))
    labels = _LABEL_NAME.fullmatch(name) or any(map(_LABEL.fullmatch, levels))
    # A missing cell has the code -1, which picks the NaN at the end.
    if labels or not all(map(NUMBER.fullmatch, levels)) or _is_ambiguous(name, levels):
        return np.array([*(unicodedata.normalize("NFC", level) for level in levels), np.nan], object)[codes]
    numbers = np.array([*(float(cell.replace(",", ".")) for cell in levels), np.nan])[codes]
    whole = (codes >= 0).all() and all(cell.lstrip("+-").isdigit() for cell in levels)
    return numbers.astype(np.int64) if whole else numbers


def _is_ambiguous(name: str, numbers: list[str]) -> bool:
    """Whether a mark could group thousands, as in 1,250 and 980, or two marks are in use."""
    marked = [cell for cell in numbers if "." in cell or "," in cell]
    both = any("." in cell for cell in marked) and any("," in cell for cell in marked)
    grouped = marked and all(re.fullmatch(r"-?[1-9]\d?[.,]\d{3}", cell) for cell in marked)
    if both or (grouped and any(re.fullmatch(r"-?\d{3}", cell) for cell in numbers)):
        log.warning(
            f"The column {name!r} is kept as text, since {marked[0]!r} may have a thousands separator; save it without."
        )
        return True
    return False


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as the first column."""
    return frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)


def _read_frame(path: Location) -> pd.DataFrame:
    rows = read_rows(path, trim=False)
    # A workbook does not store empty cells, so only in text can a row be too short.
    written = {} if signature(path).startswith(XLSX) else {line: len(cells) for line, cells in rows}
    rows = [Row(line, trimmed(cells)) for line, cells in rows]
    if not rows:
        raise InputError(f"{path} is empty.")
    if geo.is_series([(1, rows[0].cells[0])]):
        return pd.DataFrame(geo.covariates(path, rows), dtype=object)
    section = next((at for at, row in enumerate(rows) if row.cells[0].lower() == "[data]"), -1)
    rows = rows[section + 1 :] or rows
    (_, names), *body = rows[0 if section >= 0 else find_header(rows) :]
    body = [row for row in body if len(row.cells) > 1 or not row.cells[0].startswith("#")]
    widths = Counter(len(row.cells) for row in body)
    if 2 * widths[len(names) + 1] > len(body):
        names = ["", *names]
    for line, cells in body:
        count = max(len(cells), min(written.get(line, len(names)), len(names)))
        if count != len(names) and len(cells) > 1:
            raise InputError(
                f"{path}, line {line}, column {min(count, len(names)) + 1}: the row has {count} cells and "
                f"the header has {len(names)}."
            )
    padded = [cells + [""] * (len(names) - len(cells)) for _, cells in body]
    frame = pd.DataFrame(padded, columns=names, dtype=object)
    if names.count("Sentrix_ID") == names.count("Sentrix_Position") == 1 and "Basename" not in names:
        # minfi, meffil and SeSAMe name a sample by its chip and its place on the chip.
        frame["Basename"] = frame["Sentrix_ID"] + "_" + frame["Sentrix_Position"]
    return frame


def _read_classes(path: Location) -> list[str]:
    """The labels of a GenePattern .cls file, which has no IDs and follows its GCT file's order."""
    lines = [line.split() for line in read_text(path).replace("#", "# ").splitlines() if line.strip()]
    if len(lines) != 3 or lines[1][0] != "#" or lines[0][0] != str(len(lines[2])):
        raise InputError(f"{path} is not a categorical .cls file: counts, # class names, one label a sample.")
    names, labels = lines[1][1:], lines[2]
    if set(labels) <= set(names):
        return labels
    codes = [str(code) for code in range(len(names))]
    order = codes if set(labels) <= set(codes) else list(dict.fromkeys(labels))
    if len(order) != len(names):
        raise InputError(f"{path} names {len(names)} classes and uses {len(order)}.")
    return [names[order.index(label)] for label in labels]
