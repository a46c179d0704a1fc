"""The covariates in the preamble of a GEO series matrix."""

from collections.abc import Sequence

from ddecon.errors import InputError
from ddecon.io.paths import Location
from ddecon.io.text import Row

ID = "geo_accession"
END = "!series_matrix_table_end"
_FIELDS = {"!Sample_geo_accession": ID, "!Sample_title": "title", "!Sample_source_name_ch1": "source_name"}


def is_series(lines: Sequence[tuple[int, str]]) -> bool:
    """Whether a file's first lines are those of a series matrix."""
    return bool(lines) and lines[0][1].lstrip('"').lower().startswith(("!series_", "!sample_"))


def covariates(path: Location, rows: Sequence[Row]) -> dict[str, list[str]]:
    """Accessions, titles and characteristics by name. A `key: value` cell counts by its key, not its line."""
    described = [row for row in rows if row.cells[0].startswith("!Sample_")]
    count = max((len(row.cells) - 1 for row in described), default=0)
    columns: dict[str, list[str]] = {}
    for line, (field, *cells) in described:
        if field in _FIELDS:
            columns[_FIELDS[field]] = cells + [""] * (count - len(cells))
        elif field.startswith("!Sample_characteristics"):
            channel = "" if field.endswith("ch1") else field[-4:]
            for sample, cell in enumerate(cells):
                key, colon, value = (part.strip() for part in cell.partition(":"))
                key, value = (key, value) if colon and key else ("characteristics", cell)
                if value:
                    column = columns.setdefault(key + channel, [""] * count)
                    column[sample] = f"{column[sample]}; {value}" if column[sample] else value
            if len(columns) > 10_000:
                raise InputError(f"{path}, line {line}: more than 10,000 characteristics, which is the limit.")
    return columns
