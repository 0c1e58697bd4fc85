"""A checked table of finite numbers, with each row's other columns."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from polyax.data.bookkeeping import check_no_named_totals
from polyax.data.cells import describe_cell
from polyax.data.tables import anndata_frame, is_anndata, numeric_columns, with_row_names

MAX_NUMBERS = 2_000_000_000


class NumberTable(NamedTuple):
    """The index of ``covariates`` names the rows. The values are not copied."""

    values: Float[np.ndarray, "row column"]
    columns: pd.Index
    covariates: pd.DataFrame

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __repr__(self) -> str:
        return "NumberTable({:,} rows, {:,} column{})".format(
            *self.shape, "s" * (self.shape[1] > 1)
        )

    def take(self, rows: Any) -> "NumberTable":
        return NumberTable(self.values[rows], self.columns, self.covariates.iloc[rows])

    def require_counts(self) -> None:
        whole = (self.values >= 0) & (self.values % 1 == 0)
        self.require(whole, "a count must be a whole number from 0 up")

    def require(self, good: Bool[np.ndarray, "row column"], fault: str) -> None:
        """Refuse the first cell that is not good, by its row and column."""
        if not good.all():
            row, column = np.unravel_index(np.argmin(good), good.shape)
            place = describe_cell(self.covariates, int(row), self.columns.tolist()[column])
            count = good.size - np.count_nonzero(good)
            others = f" (one of {count:,} such cells)" if count > 1 else ""
            raise ValueError(f"{place} holds {self.values[row, column]}{others}: {fault}")


def as_number_table(
    data: Any, columns: Sequence | None = None, covariates: Collection[str] = ()
) -> NumberTable:
    """Accept a data frame, AnnData, a matrix or a vector.

    A frame's values are its ``columns`` or, without those, every numeric column that is not among
    the ``covariates``.
    """
    if isinstance(data, NumberTable):
        return data
    if is_anndata(data):
        columns = list(data.var_names) if columns is None else columns
        data = anndata_frame(data)
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if not isinstance(data, pd.DataFrame):
        try:
            values: np.ndarray = np.ma.filled(np.ma.asarray(data, float), np.nan)
        except (TypeError, ValueError):
            raise TypeError(
                f"expected a data frame or a dense array of numbers, not {data!r:.80}"
            ) from None
        if values.ndim not in (1, 2):
            raise ValueError(f"expected rows and columns, not an array of shape {values.shape}")
        data = pd.DataFrame(values, copy=False)
        columns = list(data.columns) if columns is None else columns
    data = with_row_names(data)
    names = numeric_columns(data, columns, covariates)
    if columns is None:
        check_no_named_totals(data, names)
    if not 0 < len(data) * len(names) <= MAX_NUMBERS:
        raise ValueError(
            f"a table may hold 1 to {MAX_NUMBERS:,} numbers, not {len(data):,} × {len(names):,}"
        )
    chosen = data if names == list(data.columns) else data[names]
    numbered = all(isinstance(name, int) for name in names)
    table = NumberTable(
        chosen.to_numpy(float)
        if (chosen.dtypes == "float64").all()
        else chosen.to_numpy(float, na_value=np.nan),
        pd.Index(names if numbered else [*map(str, names)], name="column"),
        data.drop(columns=names),
    )
    table.require(
        np.isfinite(table.values),
        "missing and infinite values must be filled in, or their rows dropped",
    )
    return table
