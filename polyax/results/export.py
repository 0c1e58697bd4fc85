"""Tables as CSV files that a spreadsheet opens safely."""

from os import PathLike
from typing import Any

import pandas as pd

from polyax.results.atomic import replacing


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads."""
    risky = isinstance(value, str) and (
        value[:1] in ("\t", "\r") or value.lstrip()[:1] in (*"=+-@",)
    )
    return f"'{value}" if risky else value


def write_csv(
    table: pd.DataFrame | pd.Series, path: str | PathLike[str], *, index: bool = True
) -> None:
    """Write a table as UTF-8 with a byte-order mark, which Excel needs, and no live formula."""
    table = pd.DataFrame(table).rename(index=_as_text, columns=_as_text)
    table.index.names = [*map(_as_text, table.index.names)]
    for place, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(place, table.iloc[:, place].astype(object).map(_as_text))  # type: ignore[arg-type]
    with replacing(path) as draft:
        table.to_csv(draft, index=index, encoding="utf-8-sig")
