"""The class of a fit: a Dataset whose display and `to_dataframe` lead to the table of results."""

from collections.abc import Hashable, Sequence

import pandas as pd
import xarray as xr

_HINT = "A ddecon fit. ddecon.top_table(fit) gives its results as a table, best first."


class FitResult(xr.Dataset):  # type: ignore[no-untyped-call]
    """What `ddecon.fit` returns. It is an `xarray.Dataset` in every other way."""

    __slots__ = ()

    @classmethod
    def of(cls, data: xr.Dataset) -> "FitResult":
        """The same variables, not copied."""
        return cls(data.data_vars, data.coords, data.attrs)

    def __repr__(self) -> str:
        return f"{_HINT}\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return f"<p>{_HINT}</p>{super()._repr_html_()}"

    def to_dataframe(self, dim_order: Sequence[Hashable] | None = None) -> pd.DataFrame:
        """The results by feature and term.

        A Dataset's own method would repeat each row for every sample, factor and design column.
        """
        if dim_order is None and "pvalue" in self and "sample" in self.dims:
            others = [dim for dim in self.dims if dim not in ("feature", "term")]
            return self.drop_dims(others).to_dataframe()
        return super().to_dataframe(dim_order)
