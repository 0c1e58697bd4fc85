"""Ids, totals and covariates, which spreadsheets keep beside the numbers to be modelled."""

import re
from collections.abc import Iterable, Sequence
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
    has_numbers = len(table.iloc[:0].select_dtypes("number").columns) > 0
    for name in names:
        usual = re.fullmatch(BESIDE_COUNTS, str(name)) and (table[name] > 0).all()
        if usual or (table[name].dtype.kind == "b" and has_numbers):
            raise ValueError(
                f"column {name!r} looks like a covariate. Drop it, or name the columns of counts"
            )
