"""A fit's factors and covariates, laid out for the next tool."""

import logging
import re

import numpy as np
import pandas as pd
import xarray as xr

from ddecon.errors import InputError, listed
from ddecon.io.aside import new_file
from ddecon.io.labels import axis_table, oriented
from ddecon.io.paths import Location
from ddecon.io.store import open_result
from ddecon.io.text import read_rows
from ddecon.io.write import write_table
from ddecon.options.export import ExportOptions
from ddecon.options.public import Public

log = logging.getLogger(__name__)

#: plink2 stops where one covariate's mean square is about a million times another's variance.
_WIDEST_SCALES = 1e5


@Public(ExportOptions)
def export(fit: xr.Dataset | Location, options: ExportOptions) -> pd.DataFrame:
    """The table that another tool needs to adjust for a fit's hidden factors.

    It has the factors that the fit's plain columns adjust for, and so follows the fit's choice of effect.

    Parameters
    ----------
    fit : Dataset or path
        The result of `ddecon.fit`, or the output folder of `ddecon fit`.

    Returns
    -------
    DataFrame
        For limma and edger, the design and the factors. For deseq2 and pydeseq2, the sample table and the factors.
        For tensorqtl and fastqtl, the covariates as rows. For plink and regenie, the covariates after FID and IID.
        For weights, each sample's `weight`, its `block` of repeats, and the `correlation` within a block.

    Examples
    --------
    >>> import ddecon
    >>> fit = ddecon.fit(ddecon.simulate_cohort(40, 500), "x", n_factors=2, method="dsva")
    >>> list(ddecon.export(fit, "limma").columns)
    ['Intercept', 'x', 'SV1', 'SV2']
    """
    result = fit if isinstance(fit, xr.Dataset) else open_result(fit)
    if not {"factors", "design"} <= set(result.data_vars):
        raise InputError("Only a result of `fit` can be exported, and this has no factors or no design.")
    table = _table(result, options)
    if options.path is not None:
        inputs = [fit, options.like]
        with new_file(options.path, overwrite=options.overwrite, inputs=inputs, recognise=_is_export) as aside:
            write_table(table, aside, exact=True)
    return table


def _table(fit: xr.Dataset, options: ExportOptions) -> pd.DataFrame:
    if options.tool != "weights":
        _note_sample_model(fit, options.tool)
        fit = _removed_only(fit)
    if options.tool in ("plink", "regenie"):
        covariates = _on_one_scale(_covariates(fit, primary=bool(options.primary)))
        return _with_family(covariates, _samples(fit), options.like)
    if options.like is not None:
        fit = _ordered(fit, options.like)
    if options.tool == "weights":
        return _sample_model(fit)
    if options.tool in ("limma", "edger"):
        return _with_plain_names(_with_factors(_frame(fit["design"]), fit))
    if options.tool in ("deseq2", "pydeseq2"):
        return _with_factors(_samples(fit), fit)
    if not fit.attrs.get("adjust"):
        unused = [name for name in _samples(fit).columns if name not in fit.attrs.get("primary", "")]
        if unused:
            log.warning(
                f"The sample table's columns {listed(unused)} are not in the export, since the fit did not adjust "
                "for them. To include covariates such as genotype PCs, fit with them in --adjust."
            )
    return _covariates(fit, primary=options.primary is not False).T.rename_axis(index="ID", columns=None)


def _sample_model(fit: xr.Dataset) -> pd.DataFrame:
    """The arguments `weights`, `block` and `correlation` of limma's lmFit."""
    table = pd.DataFrame({"weight": 1.0, "block": np.arange(fit.sizes["sample"]) + 1, "correlation": 0.0}, _ids(fit))
    if "sample_weight" in fit.data_vars:  # a fit of 0.1 has none
        table["weight"] = fit["sample_weight"].to_numpy()
    if donor := fit.attrs.get("random"):
        table["block"] = pd.factorize(_samples(fit)[donor])[0] + 1
        table["correlation"] = correlation = fit.attrs["intraclass_correlation"]
        # limma's weights are of a sample's whole variance, and the fit's only of the part within its block.
        table["weight"] = 1 / (correlation + (1 - correlation) / table["weight"])
    return table


def _note_sample_model(fit: xr.Dataset, tool: str) -> None:
    """Say what the fit knows of its samples that no table of covariates can hold."""
    lost, arguments = [], []
    if "sample_weight" in fit.data_vars and np.ptp(fit["sample_weight"].to_numpy()) > 0:
        lost.append("gives noisy samples less weight")
        arguments.append("weights = w$weight")
    if donor := fit.attrs.get("random"):
        lost.append(f"takes samples with the same {donor!r} as repeats")
        arguments.append("block = w$block, correlation = w$correlation[1]")
    if not lost:
        return
    remedy = f"Export `--for weights` too, read that table as w, and give lmFit {', '.join(arguments)}."
    if tool != "limma":
        remedy = "An export `--for weights` has it, for a tool that takes it, as limma does."
    if donor:
        remedy += " Repeats that are taken as independent give false discoveries."
    log.warning(f"The fit {' and '.join(lost)}, which this table cannot hold. {remedy}")


def _removed_only(fit: xr.Dataset) -> xr.Dataset:
    """The fit without the factors that it takes as part of the response."""
    if "removed" not in fit["factor"].coords:  # a fit of 0.1 removes all
        return fit
    removed = fit["removed"].to_numpy()
    if not removed.all():
        log.warning(
            f"{listed(fit['factor'].to_numpy()[~removed])} are left out, since the fit takes them as part of the "
            "response. A fit with --effect direct and no --keep-factors exports all its factors."
        )
    return fit.isel(factor=removed)


def _is_export(text: str) -> bool:
    """Whether a file starts as one of the layouts does, and has a factor or an intercept, or is the weights' table."""
    if re.match(r"sample[\t,]weight[\t,]block[\t,]correlation\r?\n", text):
        return True
    starts = re.match(r"(sample|ID|FID[\t,]IID)[\t,]", text)
    return bool(starts and re.search(r"(^|[\t,])(SV\d+|Intercept)($|[\t,])", text, re.MULTILINE))


def _samples(fit: xr.Dataset) -> pd.DataFrame:
    """The user's sample table, without the library sizes that a transform of counts adds."""
    added = [name for name, values in fit.coords.variables.items() if "reference_size" in values.attrs]
    return axis_table(fit.drop_vars(added), "sample").set_axis(_ids(fit))


def _with_plain_names(table: pd.DataFrame) -> pd.DataFrame:
    """Columns under unique names that R's makeContrasts accepts, and in which PLINK sees no list or range."""
    names = pd.Series([re.sub(r"[^\w.]+", "_", name).strip("_.") or "x" for name in table.columns])
    names = names.where(names.str.match(r"\D"), "X" + names)
    repeat = names.groupby(names).cumcount()
    return table.set_axis(names.where(repeat == 0, names + "_" + (repeat + 1).astype(str)).tolist(), axis=1)


def _on_one_scale(table: pd.DataFrame) -> pd.DataFrame:
    """Standardise the covariates whose scale would stop plink2. That changes no test of a variant."""
    measured = table.columns[~table.isin([0, 1]).all()]
    small = table[measured].var() < 0.01
    least_variance = min([0.25, *table.drop(columns=measured[small]).var()])
    large = (table[measured] ** 2).mean() > _WIDEST_SCALES * least_variance
    names = measured[small | large]
    if len(names):
        log.warning(f"Standardised, since PLINK needs covariates of a like scale: {listed(names)}.")
    return table.assign(**{name: (table[name] - table[name].mean()) / table[name].std() for name in names})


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
    return _with_plain_names(table[kept])


def _ordered(fit: xr.Dataset, like: Location) -> xr.Dataset:
    from ddecon.io.inputs import open_parts
    from ddecon.io.options import Options
    from ddecon.io.stream import Stream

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
