"""`rdata`'s parser, extended to pass over the R objects that it cannot parse and that hold no matrix.

rdata 1.1 stops at some compiled code, which every SummarizedExperiment saved before Bioconductor 3.10 holds, and at
raw vectors. The layout of each is that of R's serialization format, version 2 or 3 (R Internals, section 1.8).
"""

from typing import Any

from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectInfo, RObjectType
from rdata.parser._xdr import ParserXDR

_WEAK_REFERENCE, _RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 23, 24, 248, 250, 252
_HAS_ATTRIBUTES = 1 << 9
_CALLS = {RObjectType.LANG.value, RObjectType.LIST.value}
_CALLS_WITH_ATTRIBUTES = {RObjectType.ATTRLANG.value, RObjectType.ATTRLIST.value}


class _Parser(ParserXDR):
    def parse_R_object(self, reference_list: Any = None, *others: Any, **named: Any) -> RObject:
        references = [] if reference_list is None else reference_list
        flags = self.parse_int()
        kind = flags & 0xFF
        if kind not in (RObjectType.BCODE.value, _WEAK_REFERENCE, _RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND):
            self.file.seek(-4, 1)
            return super().parse_R_object(references)

        null = RObject(RObjectInfo(RObjectType.NILVALUE, False, False, False, 0, 0), None, None)
        if kind == RObjectType.BCODE.value:
            self.parse_int()
            self._skip_code(references)
        elif kind == _RAW:
            self.file.read(self.parse_int())
        elif kind == _PACKAGE:
            self.parse_int()
            for _ in range(self.parse_int()):
                self.parse_R_object(references)
        if kind in (_PACKAGE, _WEAK_REFERENCE):
            references.append(null)
        if flags & _HAS_ATTRIBUTES:
            self.parse_R_object(references)
        return null

    def _skip_code(self, references: list[RObject]) -> None:
        """Pass over instructions and their constants. Their symbols are kept, since later objects refer to them."""
        self.parse_R_object(references)
        remaining = self.parse_int()
        while remaining > 0:
            remaining -= 1
            kind = self.parse_int()
            if kind == RObjectType.BCREPDEF.value:
                self.parse_int()
                kind = self.parse_int()
            if kind == RObjectType.BCODE.value:
                self._skip_code(references)
            elif kind == RObjectType.BCREPREF.value:
                self.parse_int()
            else:
                if kind in _CALLS_WITH_ATTRIBUTES:
                    self.parse_R_object(references)
                # A constant, or the tag of a call whose first element and whose rest follow.
                self.parse_R_object(references)
                remaining += 2 * (kind in _CALLS | _CALLS_WITH_ATTRIBUTES)


def parse_without_code(data: bytes) -> Any:
    """The top object of an uncompressed .rds or .RData file in R's usual binary format."""
    start = data.index(b"X\n", 0, 7) + 2
    parser = _Parser(memoryview(data)[start:], expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
    top = parser.parse_all().object
    parser.check_complete()
    return top
