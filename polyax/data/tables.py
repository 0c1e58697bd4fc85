"""The checks on a data frame's columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

TOTAL = r"(?i)\s*((grand|row|column)[ _.]?)?(totals?|sums?)([ _.]?(reads|counts?))?:?\s*"
_ID = (
    r"(?i:#?\s*(sample|subject|patient|participant|specimen|barcode|row|index|key|name)s?"
    r"|(.*[\W_])?(id|no|nr)\.?|id[\W_].*|(sample|subject|patient)[\W_]?(id|number|code)"
    r"|unnamed: \d+)|.*[a-z]I[Dd]"
)
# Whole numbers that stand beside counts, and are not counts.
BESIDE_COUNTS = (
    r"(?i)(age|bmi|year|month|week|day|time(point)?|dose|sex|group|batch|plate|run|rep(licate)?"
    r"|depth|n?reads|lib(rary)?.?size|length|label|numotus|tax.?id)s?"
    r"([ _.]?\(?(years?|yrs|months|weeks|days|mg)\)?)?"
)


def is_anndata(data: Any) -> bool:
    return all(hasattr(type(data), name) for name in ("X", "obs", "var_names"))


def is_id_name(name: Any) -> bool:
    return re.fullmatch(_ID, str(name)) is not None


def check_not_ids(table: pd.DataFrame, names: Iterable) -> None:
    """Refuse numbers that count up, and whole numbers under a name such as ``id``."""
    names = list(names)
    starts = np.diff(table.iloc[:6][names].to_numpy(float, na_value=np.nan), axis=0)
    for name, steps in zip(names, starts.T, strict=True):
        if len(steps) == 5 and (steps == 1).all() and (table[name].diff().iloc[1:] == 1).all():
            kind = "row numbers"
        elif str(name).startswith("Unnamed: ") or (
            is_id_name(name)
            and (table[name] % 1 == 0).all()
            and (table[name].nunique() > 0.9 * len(table) or (table[name] > 0).all())
        ):
            kind = "ids or row numbers"
        else:
            continue
        raise ValueError(f"column {name!r} looks like {kind}. Drop it, or name the columns to use")


def check_no_totals(counts: pd.DataFrame) -> None:
    """Refuse the totals that spreadsheets keep beside counts."""
    values = counts.to_numpy(float, na_value=np.nan)
    for table, kind, names in ((values, "column", counts.columns), (values.T, "row", counts.index)):
        sums = table.sum(axis=1, keepdims=True)
        same = np.flatnonzero((2 * table == sums).all(axis=0))
        if len(same) == 1 and min(table.shape) >= 3 and sums.sum() >= 100:
            raise ValueError(
                f"{kind} {names[int(same[0])]!r} is the total of the other {kind}s. Drop it"
                + ", or name the columns of counts" * (kind == "column")
            )


def check_no_named_totals(table: pd.DataFrame, names: Sequence) -> None:
    """Refuse a column that is called a total, and is at least as large as each of the others."""
    for name in (x for x in names if re.fullmatch(TOTAL, str(x)) and len(names) > 2):
        others = table[[x for x in names if x != name]]
        if (others.le(table[name], axis=0).all()).mean() > 0.5 and (table[name] > 0).all():
            raise ValueError(
                f"column {name!r} looks like the total of others. "
                "Drop it, or name the columns to use"
            )


def check_last_row(table: pd.DataFrame) -> None:
    """Refuse a spreadsheet's last row of totals or averages."""
    if len(table) <= 2:
        return
    columns: list[Any] = [table.index, *(x for _, x in table.iloc[:, :2].items())]
    for column in columns:
        word = column.take([-1]).tolist()[0]
        named = isinstance(word, str) and re.fullmatch(f"{TOTAL}|average|mean", word)
        if named and (column == word).sum() == 1:
            raise ValueError(f"the last row, {word!r}, is the total or mean of the others. Drop it")


def check_no_covariates(table: pd.DataFrame, names: Iterable) -> None:
    """Refuse answers of true or false, and a column such as ``age`` that is never 0, as counts."""
    for name in names:
        usual = re.fullmatch(BESIDE_COUNTS, str(name)) and (table[name] > 0).all()
        if usual or (table[name].dtype.kind == "b" and len(table.select_dtypes("number").columns)):
            raise ValueError(
                f"column {name!r} looks like a covariate. Drop it, or name the columns of counts"
            )


def column_names(columns: Any) -> tuple | None:
    """Give a model's choice of columns in a form that can be hashed and saved."""
    return None if columns is None else tuple(np.atleast_1d(np.asarray(columns, object)).tolist())


def _without_duplicates(table: pd.DataFrame) -> pd.DataFrame:
    if table.columns.has_duplicates:
        raise ValueError(f"two columns are named {table.columns[table.columns.duplicated()][0]!r}")
    return table


def as_stored(column: pd.Series) -> pd.Series:
    """Give a column as a fit keeps it: what its file could not hold exactly goes as text.

    Levels are read through this, so that those of new rows match those of a stored fit.
    """
    if isinstance(column.dtype, pd.IntervalDtype | pd.PeriodDtype):
        column = column.astype("category")
    if column.dtype == "category":
        levels = column.cat.categories
        plain = levels.dtype.kind in "biu" or (
            levels.dtype.kind == "f" and (levels.to_numpy(float).round(10) == levels).all()
        )
        return column if plain else column.cat.rename_categories(str)
    if column.dtype.kind == "f":
        return column if isinstance(column.dtype, np.dtype) else column.astype(float)
    if column.dtype.kind not in "Oc" or pd.api.types.infer_dtype(column) == "string":
        return column

    def is_plain(x: Any) -> bool:
        return isinstance(x, str | float | np.bool_) or (
            isinstance(x, Integral) and abs(int(x)) < 2**63
        )

    return column.map(lambda x: x if is_plain(x) else str(x), na_action="ignore")


def with_row_names(table: pd.DataFrame) -> pd.DataFrame:
    """Let a first column of distinct texts name the rows of a table that has no index."""
    check_last_row(_without_duplicates(table))
    if table.empty or table.index.name is not None or table.index.dtype.kind != "i":
        return table
    first = table.iloc[:, 0]
    is_text = pd.api.types.is_string_dtype(first) and first.is_unique and first.notna().all()
    if is_text and not first.astype(str).str.fullmatch(r"[\d.,\s]+").any():
        return table.set_axis(pd.Index(first))
    return table


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a data frame or a dictionary of columns, for a formula to read."""
    if isinstance(data, Mapping):
        data = pd.DataFrame({name: x if np.ndim(x) else [x] for name, x in data.items()})
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"a formula needs a data frame, not {data!r:.80}")
    if data.empty:
        raise ValueError("the data have no rows")
    return _without_duplicates(data.rename(columns=str))


def numeric_columns(table: pd.DataFrame, chosen: Sequence | None, others: Collection) -> list:
    """Check the chosen columns or, without a choice, take every numeric one but the ``others``."""
    if chosen is None:
        candidates = [name for name in table.columns if name not in others]
        check_not_mistyped(table, candidates)
        chosen = [name for name in candidates if is_numeric(table[name])]
        check_not_ids(table, chosen)
    for name in chosen:
        if name not in table.columns:
            raise ValueError(
                f"the data have no column {name!r}; they have {list(table.columns)!s:.300}"
            )
        if not is_numeric(table[name]):
            check_not_mistyped(table, [name])
            raise TypeError(f"column {name!r} holds {table[name].dtype}, not numbers")
    if len(chosen) == 0:
        raise ValueError("the data have no column of numbers")
    return list(chosen)


def is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def describe_cell(table: pd.DataFrame, row: int, column: object) -> str:
    """Name a cell by its row's position, and by its row's label if that is another thing."""
    label = table.index[row]
    return f"row {row}{'' if str(label) == str(row) else f' ({label})'}, column {column!r}"


def other_rows(rows: np.ndarray) -> str:
    """Continue a message about the first of some rows."""
    listed = ", ".join(map(str, rows[1:6])) + ", ..." * (len(rows) > 6)
    return f"; so too for {len(rows) - 1:,} more (rows {listed})" if len(rows) > 1 else ""


def check_not_mistyped(table: pd.DataFrame, names: Iterable) -> None:
    """Refuse a column of text that is mostly numbers: one stray character turns numbers to text."""
    for name in names:
        column = table[name]
        if not pd.api.types.is_string_dtype(column.dtype):
            continue
        text = column.astype(str)
        numbers = pd.to_numeric(
            text.str.replace(r"(?<=\d)[,\s'](?=\d)", "", regex=True), errors="coerce"
        )
        dashes = text.str.fullmatch(r"(?i)[-–—.?]+|n\.?d\.?").sum() * numbers.notna().any()
        if numbers.notna().sum() + dashes > column.notna().sum() / 2:
            odd = pd.to_numeric(text, errors="coerce").isna() & column.notna()
            row = int(np.argmax(odd if odd.any() else text.str.contains(".", regex=False)))
            raise ValueError(
                f"{describe_cell(table, row, name)} holds the text {column.iloc[row]!r}, in a "
                "column of numbers. Correct it or, if these are labels, make the column categorical"
            )


def plain_spelling(texts: pd.Series) -> pd.Series:
    plain = texts.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True)
    return plain.str.strip().str.rstrip(".")


def check_spelling(table: pd.DataFrame, names: Iterable) -> None:
    """Refuse levels that differ only in case, spacing, a final stop or Unicode's form."""
    for name in names:
        if not pd.api.types.is_string_dtype(table[name].dtype):
            continue
        levels = pd.Series(table[name].dropna().unique()).astype(str)
        plain = plain_spelling(levels)
        if plain.duplicated().any():
            alike = levels[plain == plain[plain.duplicated()].iloc[0]].tolist()
            raise ValueError(
                f"column {name!r} has the levels {alike!a}. Spell them alike or, if they do "
                "differ, make the column categorical"
            )


def check_unseen(table: pd.DataFrame, name: str, levels: Sequence) -> None:
    """Refuse a level that a fit has not seen, by its column and rows."""
    unseen = np.flatnonzero(~table[name].isin(levels))
    if len(unseen):
        raise ValueError(
            f"{describe_cell(table, int(unseen[0]), name)} holds the level "
            f"{table[name].tolist()[unseen[0]]!r}, which the fit has not seen{other_rows(unseen)}. "
            f"It has {list(levels)!s:.200}"
        )


def check_complete(table: pd.DataFrame, names: Iterable) -> None:
    """Refuse a missing or infinite value, so that no row is dropped unnoticed."""
    for name in names:
        column = table[name]
        plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        bad = np.flatnonzero(
            ~np.isfinite(column.to_numpy())
            if plain
            else column.isna() | column.isin([np.inf, -np.inf])
        )
        if len(bad):
            raise ValueError(
                f"{describe_cell(table, int(bad[0]), name)} is missing or infinite"
                f"{other_rows(bad)}. Fill it in, or drop the row"
            )
