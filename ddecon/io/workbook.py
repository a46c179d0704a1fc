"""The cells of .xlsx workbooks, as text."""

import csv
import datetime
import logging
import os
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ddecon.errors import InputError, listed
from ddecon.io import limits
from ddecon.io.limits import check_limit
from ddecon.io.paths import Location, open_binary

log = logging.getLogger(__name__)

XLSX = b"PK\x03\x04"


@contextmanager
def _open_sheets(path: Location, most_bytes: int) -> Iterator[list[Any]]:
    import openpyxl

    with open_binary(path) as file:
        try:
            sizes = {member.filename: member.file_size for member in zipfile.ZipFile(file).infolist()}
            check_limit(str(path), sum(sizes.values()), most_bytes, "bytes once unpacked")
            # Sheets are streamed, and the rest is held in memory.
            held = sum(size for name, size in sizes.items() if "worksheets/" not in name)
            check_limit(str(path), held, limits.TABLE_CHARACTERS, "bytes once unpacked, its sheets aside")
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()
            yield sheets
        except InputError:
            raise
        except (zipfile.BadZipFile, KeyError, IndexError, ValueError, SyntaxError) as error:
            raise InputError(f"{path} is not an .xlsx workbook that ddecon can read ({error}).") from error


def _count_rows(sheet: Any, kinds: Any) -> int:
    """How many of a visible sheet's first rows have two or more cells of these kinds."""
    rows = sheet.iter_rows(max_row=30, values_only=True) if sheet.sheet_state == "visible" else []
    return sum(sum(value is not None and isinstance(value, kinds) for value in row) > 1 for row in rows)


def _rows(path: Location, sheet: Any) -> Iterator[tuple[Any, ...]]:
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        check_limit(str(path), line, limits.TABLE_LINES, "lines")
        yield values


def sheet_rows(path: Location) -> Iterator[tuple[int, list[str]]]:
    """The numbered rows of the first sheet that holds a table."""
    with _open_sheets(path, limits.TABLE_CHARACTERS) as sheets:
        sheet = next((sheet for sheet in sheets if _count_rows(sheet, object) > 2), sheets[0])
        for line, values in enumerate(_rows(path, sheet), 1):
            yield line, list(map(_cell_text, values))


class SheetAsText:
    """A sheet, copied to a temporary tab-separated file. It opens as that file and prints as the workbook."""

    def __init__(self, path: Location, name: str | None, scratch: str | None) -> None:
        self._path = path
        descriptor, self._copy = tempfile.mkstemp(dir=scratch)
        weakref.finalize(self, Path(self._copy).unlink, missing_ok=True)
        width, cells, dates = 0, 0, []
        with os.fdopen(descriptor, "w", encoding="utf-8") as file, _open_sheets(path, limits.WORKBOOK_BYTES) as sheets:
            writer = csv.writer(file, delimiter="\t", lineterminator="\n")
            for values in _rows(path, _matrix_sheet(path, sheets, name)):
                # A workbook does not store the empty cells that end a row.
                width = max(width, len(values))
                cells += width
                check_limit(str(path), cells, limits.WORKBOOK_CELLS, "cells")
                row = [_cell_text(value).replace("\n", " ").replace("\r", "") for value in values]
                writer.writerow(row + [""] * (width - len(row)))
                if values and isinstance(values[0], datetime.date):
                    dates.append(row[0])
        if dates:
            log.warning(f"{path} has dates among its IDs, which Excel makes of names like MARCH1: {listed(dates)}.")

    def __fspath__(self) -> str:
        return self._copy

    def __str__(self) -> str:
        return str(self._path)


def _matrix_sheet(path: Location, sheets: list[Any], name: str | None) -> Any:
    by_title = {sheet.title: sheet for sheet in sheets}
    if name in by_title:
        return by_title[name]
    if name is not None:
        raise InputError(f"{path} has no sheet named {name!r}. Choose among {listed(by_title, 20)} with --layer.")
    found = [sheet for sheet in sheets if _count_rows(sheet, int | float) > 1]
    if len(found) > 1:
        titles = listed((sheet.title for sheet in found), 20)
        raise InputError(f"{path} has several sheets of numbers. Choose among {titles} with --layer.")
    return found[0] if found else max(sheets, key=lambda sheet: _count_rows(sheet, object))


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else str(value).removesuffix(" 00:00:00")
