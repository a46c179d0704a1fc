"""The objects in .rds and .RData files, parsed by `rdata`. Only the parts that are asked for are converted."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from ddecon.errors import InputError
from ddecon.io import limits
from ddecon.io.limits import check_limit, check_memory
from ddecon.io.paths import Location, open_binary

_WORKSPACES = (b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n")
R_SIGNATURES = (*_WORKSPACES, b"X\n\0\0\0", b"A\n2\n", b"A\n3\n")
#: The parser holds the bytes, a copy, and the arrays.
_COPIES = 4


class RObject:
    """One of `rdata`'s parsed objects. What is absent is an object of the kind NULL."""

    def __init__(self, parsed: Any = None) -> None:
        self._parsed = parsed and (parsed.referenced_object or parsed)
        self.kind: str = self._parsed.info.type.name if parsed else "NULL"

    @cached_property
    def slots(self) -> dict[str, "RObject"]:
        """The attributes, which for an S4 object are its slots."""
        return dict(_pairs(self._parsed and self._parsed.attributes))

    @cached_property
    def members(self) -> dict[str, "RObject"]:
        """The members of a list or an environment, by name or else by number."""
        if self.kind == "LIST":
            return dict(_pairs(self._parsed))
        if self.kind == "ENV":
            buckets = [self._parsed.value.frame, *(self._parsed.value.hash_table.value or [])]
            return dict(pair for bucket in buckets for pair in _pairs(bucket))
        return dict(zip(self.names, self.elements, strict=True))

    @property
    def elements(self) -> list["RObject"]:
        """The members of a list, in order."""
        return list(map(RObject, self._parsed.value)) if self.kind == "VEC" else []

    @property
    def names(self) -> list[str]:
        """The names of a list's members."""
        given = self.slot("names").text() or [""] * len(self.elements)
        return [name or str(number) for number, name in enumerate(given, 1)] if self.kind == "VEC" else []

    @property
    def classes(self) -> list[str]:
        return self.slot("class").text()

    def slot(self, *names: str) -> "RObject":
        """The slot of a slot of … this object."""
        found = self
        for name in names:
            found = found.slots.get(name, RObject())
        return found

    def member(self, name: str) -> "RObject":
        return self.members.get(name, RObject())

    def text(self) -> list[str]:
        """A vector as text."""
        values = self.vector()
        return [] if values is None else ["NA" if pd.isna(value) else str(value) for value in values]

    def vector(self) -> Any:
        """Numbers with NaN, text with None, or a Categorical. `None` if the object is no plain vector."""
        if self.kind == "STR":
            return np.array([_decoded(string) for string in self._parsed.value], object)
        if self.kind not in ("REAL", "INT", "LGL"):
            return None
        values = self._parsed.value
        if "factor" in self.classes:
            return pd.Categorical.from_codes(np.ma.filled(values, 0) - 1, self.slot("levels").text())
        values = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values
        if "Date" in self.classes:
            return pd.to_datetime(values, unit="D").strftime("%Y-%m-%d").to_numpy(object)
        return values

    def frame(self) -> pd.DataFrame | None:
        """A data.frame, DataFrame or AnnotatedDataFrame, with its plain columns. Automatic row names give 1, 2, …"""
        if "AnnotatedDataFrame" in self.classes:
            return self.slot("data").frame()
        if "nrows" in self.slots:
            columns, rows, count = self.slot("listData"), self.slot("rownames").text(), self.slot("nrows").vector()[0]
        elif "data.frame" in self.classes:
            columns, rows = self, self.slot("row.names").text()
            count = len(rows)
            # R stores the row names 1 to n as the pair NA, ±n.
            if self.slot("row.names").kind != "STR" and rows[:1] == ["NA"]:
                rows, count = [], abs(int(float(rows[1])))
        else:
            return None
        vectors = zip(columns.names, (column.vector() for column in columns.elements), strict=True)
        plain = [(name, values) for name, values in vectors if values is not None and len(values) == count]
        index = pd.Index(rows, dtype=object) if rows else pd.RangeIndex(1, count + 1)
        frame = pd.DataFrame(dict(enumerate(values for _, values in plain)), index)
        return frame.set_axis([name for name, _ in plain], axis=1)


def _pairs(parsed: Any) -> Iterator[tuple[str, RObject]]:
    """The names and values of a pairlist."""
    while parsed is not None and parsed.info.type.name == "LIST":
        value, rest = parsed.value
        if parsed.tag is not None:
            yield str(_decoded((parsed.tag.referenced_object or parsed.tag).value)), RObject(value)
        parsed = rest


def _decoded(string: Any) -> str | None:
    from rdata.parser import CharFlags

    encoding = "latin-1" if string.info.gp & CharFlags.LATIN1 else "utf-8"
    return None if string.value is None else str(string.value.decode(encoding, "backslashreplace"))


def read_r_objects(path: Location) -> dict[str, RObject]:
    """The objects of a workspace by name, or the one object of an .rds file under the name ''."""
    if not find_spec("rdata"):
        raise InputError(f'Reading {path} needs the rdata extra: pip install ".[rdata]"')
    content = BytesIO()
    with open_binary(path, watched=True) as file:
        while piece := file.read(1 << 24):
            content.write(piece)
            check_limit(str(path), content.tell(), limits.R_BYTES, "bytes once unpacked")
            check_memory(str(path), _COPIES * content.tell())
    data = content.getvalue()
    try:
        top = RObject(_parse(data))
    except (ValueError, LookupError, AssertionError, AttributeError, TypeError, RuntimeError, ImportError) as error:
        raise InputError(
            f"Cannot read {path}, which may be truncated, or hold an object that ddecon cannot parse. If R opens it, "
            "save the matrix alone with saveRDS()."
        ) from error
    return top.members if data.startswith(_WORKSPACES) else {"": top}


def _parse(data: bytes) -> Any:
    from rdata.parser import parse_data

    with (
        warnings.catch_warnings(action="ignore"),
        suppress(ValueError, NotImplementedError, AssertionError, IndexError),
    ):
        return parse_data(data).object
    # The extended parser builds on rdata's private names, so only the files that need it depend on them.
    from ddecon.io.r_parser import parse_without_code

    return parse_without_code(data)
