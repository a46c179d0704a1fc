"""A fit's factors and covariates, laid out for the next tool."""

import logging
import re

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.errors import InputError, check_choice, listed
from ddecon.io.inputs import open_parts
from ddecon.io.labels import axis_table, oriented
from ddecon.io.options import Options
from ddecon.io.paths import Location, locate
from ddecon.io.store import open_result
from ddecon.io.stream import Stream
from ddecon.io.text import read_rows
from ddecon.io.write import write_table

log = logging.getLogger(__name__)

TOOLS = ("limma", "edger", "deseq2", "pydeseq2", "tensorqtl", "fastqtl", "plink", "regenie")


def export(
    fit: xr.Dataset | Location,
    tool: str,
    path: Location | None = None,
    *,
    like: Location | None = None,
    primary: bool | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """The table that another tool needs to adjust for a fit's hidden factors.

    Args:
        fit: The result of `ddecon.fit`, or the output folder of `ddecon fit`.
        tool: limma or edger (the design), deseq2 or pydeseq2 (the sample table), tensorqtl or fastqtl
            (covariates as rows), plink or regenie (covariates after FID and IID).
        path: Where to write the table as well, as TSV, or as CSV if the name says so.
        like: A matrix, such as a phenotype BED, whose samples and order the table must have. For PLINK and
            regenie, a .fam or .psam file that gives the family IDs.
        primary: Whether the primary variable is among the covariates. By default it is for QTL tools, and is
            not for PLINK and regenie, where it is usually the phenotype.
        overwrite: Replace a file at `path`.
    """
    check_choice("tool", tool := tool.lower(), TOOLS)
    fit = fit if isinstance(fit, xr.Dataset) else open_result(fit)
    if not {"factors", "design"} <= set(fit.data_vars):
        raise InputError("Only a result of `fit` can be exported, and this has no factors or no design.")
    if tool in ("plink", "regenie"):
        table = _with_family(
            _covariates(fit, primary=bool(primary)), axis_table(fit, "sample").set_axis(_ids(fit)), like
        )
    else:
        fit = fit if like is None else _ordered(fit, like)
        if tool in ("limma", "edger"):
            table = _with_factors(_frame(fit["design"]), fit)
        elif tool in ("deseq2", "pydeseq2"):
            table = _with_factors(axis_table(fit, "sample").set_axis(_ids(fit)), fit)
        else:
            table = _covariates(fit, primary=primary is not False).T.rename_axis(index="ID", columns=None)
    if path is not None:
        filesystem, inner = locate(path)
        if filesystem.isdir(inner):
            raise InputError(f"{path} is a folder. Give the name of the file to write.")
        if filesystem.exists(inner) and not overwrite:
            raise InputError(f"{path} exists. Replace it with --overwrite (overwrite=True).")
        write_table(table, path)
    return table


def _ids(data: xr.Dataset | xr.DataArray) -> pd.Index:
    return data.get_index("sample").astype(str).rename("sample")


def _frame(array: xr.DataArray) -> pd.DataFrame:
    array = oriented(array, ("sample", ...))
    return pd.DataFrame(array.to_numpy(), _ids(array), array.get_index(array.dims[1]).astype(str).tolist())


def _with_factors(table: pd.DataFrame, fit: xr.Dataset) -> pd.DataFrame:
    factors = _frame(fit["factors"])
    if len(clashing := table.columns.intersection(factors.columns)):
        log.warning(f"Columns named like the factors get the prefix 'sample_': {listed(clashing)}.")
    return pd.concat([table.rename(columns={name: f"sample_{name}" for name in clashing}), factors], axis=1)


def _covariates(fit: xr.Dataset, *, primary: bool) -> pd.DataFrame:
    """Numeric columns with plain names. With an intercept, which the tool adds, they have full rank."""
    design = _frame(fit["design"])
    table = _with_factors(design if primary else design.loc[:, ~fit["is_primary"].to_numpy()], fit)
    basis, kept = np.full((len(table), 1), len(table) ** -0.5), []
    for name, column in table.items():
        centred = rest = column.to_numpy() - column.iloc[0]
        for _ in range(2):
            rest = rest - basis @ (basis.T @ rest)
        if np.linalg.norm(rest) > 1e-7 * np.linalg.norm(centred):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(name)
    if not kept:
        raise InputError("The fit has no factors and no covariates to export.")
    if dropped := [name for name in table.columns if name not in (*kept, "Intercept")]:
        log.warning(f"Left out, since the other covariates determine them: {listed(dropped)}.")
    # These tools split lines at spaces, and PLINK reads commas and hyphens in a name as lists and ranges.
    names = pd.Series([re.sub(r"[^\w.]+", "_", name).strip("_") or "x" for name in kept])
    repeat = names.groupby(names).cumcount()
    return table[kept].set_axis(names.where(repeat == 0, names + "_" + (repeat + 1).astype(str)).tolist(), axis=1)


def _ordered(fit: xr.Dataset, like: Location) -> xr.Dataset:
    [(_, matrix)] = open_parts(like, Options())
    wanted = matrix.columns.index if isinstance(matrix, Stream) else _ids(matrix)
    order = _ids(fit).get_indexer(wanted)
    if (order < 0).any():
        raise InputError(
            f"{like} has {(order < 0).sum()} samples that the fit lacks: {listed(wanted[order < 0])}. "
            "Remove them from it, or fit them too."
        )
    return fit.isel(sample=order)


def _with_family(table: pd.DataFrame, samples: pd.DataFrame, like: Location | None) -> pd.DataFrame:
    ids = table.index.to_series()
    family = samples.get("FID", samples.get("#FID", ids)).fillna(ids).astype(str)
    if like is not None:
        family = ids.map(_families(like, set(ids)))
        if family.isna().all():
            raise InputError(f"{like} has none of the fit's samples, such as {listed(ids)}.")
        if family.isna().any():
            log.warning(f"Samples that {like} lacks are left out: {listed(ids[family.isna()])}.")
        table, ids, family = table[family.notna()], ids[family.notna()], family.dropna()
    if spaced := [name for name in (*ids, *family) if re.search(r"\s", name)]:
        raise InputError(f"PLINK and regenie cannot take IDs with spaces: {listed(dict.fromkeys(spaced))}.")
    for name in table.columns[(table == -9).any()]:
        log.warning(f"The covariate {name!r} is shifted to start at 0, since PLINK reads -9 as missing.")
        table = table.assign(**{name: table[name] - table[name].min()})
    return pd.concat([family.rename("FID"), ids.rename("IID"), table], axis=1).reset_index(drop=True)


def _families(path: Location, wanted: set[str]) -> dict[str, str]:
    """The family ID of each individual in a .fam or .psam file."""
    rows = [row.cells for row in read_rows(path) if not row.cells[0].startswith("##")]
    if rows and rows[0][0] == "#IID":
        return {cells[0]: "0" for cells in rows}
    families: dict[str, str] = {}
    for family, individual, *_ in (cells for cells in rows if len(cells) > 1 and cells[1] in wanted):
        if families.setdefault(individual, family) != family:
            raise InputError(f"{path} has {individual!r} in more than one family.")
    return families
