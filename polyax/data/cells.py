"""The checks on a data frame's cells, and how a message names one."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd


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
        times = text.value_counts()
        distinct = pd.Series(times.index, dtype=text.dtype)
        digits = distinct.str.replace(r"(?<=\d)[,\s'](?=\d)", "", regex=True)
        numbers = pd.to_numeric(digits, errors="coerce").notna().to_numpy()
        dashes = distinct.str.fullmatch(r"(?i)[-–—.?]+|n\.?d\.?").to_numpy(bool)
        if numbers.any() and times[numbers | dashes].sum() > column.notna().sum() / 2:
            odd = pd.to_numeric(text, errors="coerce").isna() & column.notna()
            row = int(np.argmax(odd if odd.any() else text.str.contains(".", regex=False)))
            raise ValueError(
                f"{describe_cell(table, row, name)} holds the text {column.iloc[row]!r}, in a "
                "column of numbers. Correct it or, if these are labels, make the column categorical"
            )


def plain_name(name: Any) -> str:
    """Give what is left of a name without its letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def plain_level(level: Any) -> str:
    """A level, unlike a column's name, is also the same without a final stop."""
    return plain_name(level).rstrip(".")


def check_spelling(table: pd.DataFrame, names: Iterable) -> None:
    """Refuse levels that differ only in case, spacing, a final stop or Unicode's form."""
    for name in names:
        if not pd.api.types.is_string_dtype(table[name].dtype):
            continue
        levels = pd.Series(table[name].dropna().unique()).astype(str)
        plain = levels.map(plain_level)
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
