"""The matrix in an R file: a plain or sparse matrix, a data frame, or a Bioconductor container."""

import logging
from typing import Any, NamedTuple

import pandas as pd

from ddecon.errors import InputError, listed
from ddecon.io.options import Options, choose_matrix, samples_are_rows
from ddecon.io.paths import Location
from ddecon.io.r_objects import RObject, read_r_objects
from ddecon.io.stream import Stream, array_blocks, labels_of
from ddecon.io.table import Table, frame_table

log = logging.getLogger(__name__)

#: The member that holds the values of an ExpressionSet, a DGEList or tximport's list, and an EList.
_USUAL = ["exprs", "counts", "E"]


class _Assay(NamedTuple):
    """A matrix or a data frame, and what its container says about the rows and columns."""

    values: RObject
    features: RObject = RObject()
    samples: RObject = RObject()
    feature_ids: RObject = RObject()
    is_default: bool = True


def open_r_matrix(path: Location, options: Options) -> Stream | Table:
    """Open the matrix that `layer` names, as `object`, `assay` or `object$assay`, or else the file's usual one."""
    assays: dict[str, _Assay] = {}
    for name, value in read_r_objects(path).items():
        assays |= {"$".join(filter(None, [name, member])): assay for member, assay in _assays(value).items()}
    defaults = [title for title, assay in assays.items() if assay.is_default]
    if options.layer:
        chosen = [title for title in assays if options.layer in (title, title.partition("$")[2])]
        chosen = chosen or [title for title in defaults if title.partition("$")[0] == options.layer]
    else:
        # Beside a matrix, a data frame describes its samples or features.
        matrices = [title for title in defaults if _is_matrix(assays[title].values)]
        chosen = _without_subsets({title: assays[title] for title in matrices}) or defaults
    title = choose_matrix(path, chosen, None) if chosen else choose_matrix(path, list(assays), options.layer)
    if len(assays) > 1 and not options.layer:
        log.warning(f"Read {title!r} from {path}. --layer chooses among {listed(assays, 10)}.")
    assay = assays[title]
    if (frame := assay.values.frame()) is not None:
        return frame_table(str(path), frame)
    return _stream(str(path), assay, options)


def _without_subsets(assays: dict[str, _Assay]) -> list[str]:
    """The largest matrix alone, if the others are all parts of it with the same values."""
    if len(assays) < 2 or any(assay.values.kind == "S4" for assay in assays.values()):
        return list(assays)
    frames = {}
    for title, assay in assays.items():
        names = [own.text() or None for own in assay.values.slot("dimnames").elements]
        frames[title] = pd.DataFrame(_values(assay.values), *names, dtype=float, copy=False)
    largest = max(frames, key=lambda title: frames[title].size)
    whole = frames.pop(largest)
    if whole.index.is_unique and whole.columns.is_unique:
        parts = frames.values()
        if all(part.size < whole.size and whole.reindex_like(part).equals(part) for part in parts):
            return [largest]
    return list(assays)


def _is_matrix(value: RObject) -> bool:
    is_dense = value.kind in ("REAL", "INT") and len(value.slot("dim").text()) == 2
    return is_dense or value.classes[:1] in (["dgCMatrix"], ["dgTMatrix"])


def _assays(value: RObject) -> dict[str, _Assay]:
    """The matrices in an object, by their names within it."""
    if _is_matrix(value) or "data.frame" in value.classes:
        return {"": _Assay(value)}
    is_container = True
    if "assayData" in value.slots:
        members = value.slot("assayData").members
        assay = _Assay(value, value.slot("featureData"), value.slot("phenoData"))
    elif "assays" in value.slots and "colData" in value.slots:
        # Before Bioconductor 3.10 the assays lay in the environment of a reference class.
        fields = value.slot("assays", ".xData").members
        assays = fields.get(".->data") or fields.get("data") or value.slot("assays", "data")
        members = assays.slot("listData").members
        ranges = value.slot("rowRanges")
        if "partitioning" in ranges.slots or "ranges" in ranges.slots:
            ids = ranges.slot("partitioning" if "partitioning" in ranges.slots else "ranges", "NAMES")
            assay = _Assay(value, ranges.slot("elementMetadata"), value.slot("colData"), ids)
        else:
            assay = _Assay(value, value.slot("elementMetadata"), value.slot("colData"), value.slot("NAMES"))
    else:
        members = value.members if value.kind == "VEC" else {}
        is_container = bool({"DGEList", "EList"}.intersection(value.classes))
        samples = value.member("targets" if "EList" in value.classes else "samples")
        assay = _Assay(value, value.member("genes"), samples) if is_container else _Assay(value)
    names = [name for name, member in members.items() if _is_matrix(member)]
    default = [name for name in _USUAL if name in names][:1] or (names[:1] if is_container else names)
    if not is_container and not names:
        default = names = [name for name, member in members.items() if "data.frame" in member.classes]
    return {name: assay._replace(values=members[name], is_default=name in default) for name in names}


def _values(matrix: RObject) -> Any:
    if matrix.kind != "S4":
        return matrix.vector().reshape(matrix.slot("dim").vector(), order="F")
    from scipy import sparse

    entries, rows, shape = (matrix.slot(name).vector() for name in ("x", "i", "Dim"))
    if "p" in matrix.slots:
        return sparse.csc_array((entries, rows, matrix.slot("p").vector()), tuple(shape)).tocsr()
    return sparse.csr_array((entries, (rows, matrix.slot("j").vector())), tuple(shape))


def _stream(name: str, assay: _Assay, options: Options) -> Stream:
    values = _values(assay.values)
    dimnames = assay.values.slot("Dimnames" if assay.values.kind == "S4" else "dimnames").elements or [RObject()] * 2
    rows = _axis(name, "rows", values.shape[0], assay.features, assay.feature_ids.text() or dimnames[0].text())
    columns = _axis(name, "columns", values.shape[1], assay.samples, dimnames[1].text())
    is_bare = assay.samples.kind == "NULL"
    if is_bare and samples_are_rows(name, columns.index.tolist(), rows.index.tolist(), options):
        values, rows, columns = values.T, columns, rows
    return Stream(name, columns, array_blocks(values, labels_of(rows)))


def _axis(name: str, what: str, count: int, described: RObject, ids: list[str]) -> pd.DataFrame:
    """The table along one side of a matrix. An S4 container's own names come before the matrix's, as in R."""
    frame = described.frame()
    if frame is None:
        frame = pd.DataFrame(index=pd.RangeIndex(1, count + 1))
    if len(frame) != count:
        raise InputError(f"{name} has {count:,} {what} in its matrix and describes {len(frame):,}.")
    has_names = not isinstance(frame.index, pd.RangeIndex)
    if ids and not (has_names and described.kind == "S4"):
        frame = frame.set_axis(ids)
    elif not has_names:
        log.warning(f"The {what} of {name} have no names, so they are numbered from 1.")
    return frame.set_axis(frame.index.astype(str)).loc[:, ~frame.columns.duplicated()]
