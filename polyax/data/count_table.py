"""A checked table of counts by category, with each row's covariates."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy import sparse

from polyax.data.bookkeeping import check_no_covariates, check_no_named_totals, check_no_totals
from polyax.data.cells import describe_cell
from polyax.data.checks import MAX_TOKENS, check_counts, matrix_entries
from polyax.data.corpus import Corpus
from polyax.data.tables import is_anndata, numeric_columns, with_row_names


def aligned(covariates: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Match rows by name. Rows that have only numbers, and other ones, go by position."""
    if covariates.index.equals(index):
        return covariates
    lacking = index.difference(covariates.index)
    if len(lacking) and "i" not in (index.dtype.kind, covariates.index.dtype.kind):
        raise ValueError(f"the covariates have no row named {lacking[0]!r}")
    return covariates if len(lacking) else covariates.loc[index]


class CountTable:
    """Counts by row and category. Empty rows and unused categories are kept.

    Parameters
    ----------
    counts
        A rows × categories matrix, sparse or dense. It is copied.
    categories
        A name for each column. Without it, they go by their numbers.
    covariates
        A row for each row of counts: by name if both are frames with names, and otherwise in
        order. Its index names the rows in results.

    Examples
    --------
    >>> CountTable([[2, 0, 1], [0, 0, 0]], ["a", "b", "c"])
    CountTable(2 rows, 3 categories, 3 counts)
    """

    def __init__(
        self,
        counts: Any,
        categories: Iterable[str] | None = None,
        covariates: pd.DataFrame | None = None,
    ) -> None:
        if isinstance(counts, pd.DataFrame):
            categories = counts.columns if categories is None else categories
            covariates = counts[[]] if covariates is None else aligned(covariates, counts.index)
            counts = counts.to_numpy(float, na_value=np.nan)
        entries = matrix_entries(counts)
        rows, size = entries.shape
        names = [*(range(size) if categories is None else categories)]
        numbered = all(isinstance(name, int | np.integer) for name in names)
        self.categories = pd.Index(names if numbered else [*map(str, names)], name="category")
        self.covariates = pd.DataFrame(index=range(rows)) if covariates is None else covariates
        if (len(self.covariates), len(names)) != (rows, size):
            raise ValueError(
                f"counts of shape {entries.shape} do not suit {len(self.covariates):,} rows of "
                f"covariates and {len(names):,} category names"
            )
        if size < 2:
            raise ValueError(
                f"counts need at least two categories, not only {names}. If there "
                "is a row for each count, use read_counts(path, long=[...])"
            )
        if self.categories.has_duplicates:
            raise ValueError(
                f"two categories are named {self.categories[self.categories.duplicated()][0]!r}"
            )
        check_counts(
            entries.data.astype(float),
            lambda i: describe_cell(self.covariates, entries.row[i], names[entries.col[i]]),
        )
        totals = np.bincount(entries.row, entries.data, rows)
        if totals.max() > MAX_TOKENS:
            raise ValueError(
                f"a row may total at most {MAX_TOKENS:,}, but row {totals.argmax()} "
                f"totals {totals.max():,.0f}"
            )
        self.counts = sparse.csr_array(
            (entries.data.astype(np.int32), entries.coords), (rows, size)
        )
        self.counts.eliminate_zeros()

    @property
    def shape(self) -> tuple[int, int]:
        return self.counts.shape

    @property
    def totals(self) -> Int[np.ndarray, " row"]:
        return self.counts.sum(axis=1)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "CountTable":
        """Select rows by position: a number, a slice, a list or a mask."""
        rows = np.atleast_1d(np.arange(len(self))[rows])
        return CountTable(self.counts[rows], self.categories, self.covariates.iloc[rows])

    def __repr__(self) -> str:
        rows, size = self.shape
        total = self.totals.sum(dtype=np.int64)
        return f"CountTable({rows:,} rows, {size:,} categories, {total:,} counts)"


def as_count_table(
    data: Any, columns: Sequence | None = None, covariates: Collection[str] = ()
) -> CountTable:
    """Accept a `CountTable`, a `Corpus`, AnnData, a matrix, or a data frame.

    A frame's counts are its ``columns`` or, without those, every numeric column that is not among
    the ``covariates``. If it has no index, a first column of distinct texts names the rows.
    """
    if isinstance(data, Corpus):
        data = CountTable(data.counts, data.vocabulary, data.metadata)
    elif is_anndata(data):
        data = CountTable(data.X[:], data.var_names, data.obs)
    if not isinstance(data, pd.DataFrame):
        table = data if isinstance(data, CountTable) else CountTable(data)
        # A file's columns of whole numbers were all read as counts, a covariate such as age too.
        if moved := [x for x in covariates if x in table.categories and x not in table.covariates]:
            values = table.counts[:, table.categories.get_indexer(pd.Index(moved))].toarray()
            beside = table.covariates.assign(**dict(zip(moved, values.T, strict=True)))
            table = CountTable(table.counts, table.categories, beside)
            columns = list(table.categories.drop(moved)) if columns is None else columns
        if columns is None:
            return table
        places = table.categories.get_indexer(pd.Index(columns))
        if (places < 0).any():
            raise ValueError(f"the counts have no category {columns[int(places.argmin())]!r}")
        return CountTable(table.counts[:, places], columns, table.covariates)
    data = with_row_names(data)
    names = numeric_columns(data, columns, covariates)
    if columns is None:
        check_no_totals(data[names])
        check_no_named_totals(data, names)
    table = CountTable(data[names], covariates=data.drop(columns=names))
    check_no_covariates(data, names if columns is None else ())
    return table
