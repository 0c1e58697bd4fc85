"""Data frames from files, as people really save them."""

import csv
import io
import itertools
import json
import re
import zipfile
from collections import Counter
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from polyax.data import layout
from polyax.data.files import MAX_BYTES, check_file_size, read_text, suffix_of
from polyax.priors.hyperparameters import check_whole
from polyax.priors.names import check_names

TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".tab",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".parquet",
    ".json",
    ".jsonl",
    ".ndjson",
)
MAX_CELLS, MAX_SHEET_CELLS = 2_000_000_000, 100_000_000
# pandas would add "None" and "null", which are as often a level or a word.
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL"]


def _check_quotes(path: Path, separator: str, encoding: str) -> None:
    """A quotation mark that opens a cell and is not closed would swallow the rows after it."""
    reader = csv.reader(io.StringIO(read_text(path, encoding)), delimiter=separator, strict=True)
    last = 0
    with layout.long_fields():
        try:
            for _ in reader:
                last = reader.line_num
        except csv.Error:
            raise ValueError(
                f"a cell in line {last + 1} starts with a quotation mark, but does not end with "
                "one. Put the whole cell in quotes, and double those inside it"
            ) from None


def _blank_rows(cells: pd.DataFrame) -> Bool[np.ndarray, " row"]:
    """Find the rows that hold only spaces. The first column rules out most."""
    blank = cells.iloc[:, 0].str.strip().eq("").to_numpy(bool, copy=True)
    blank[blank] = cells[blank].map(str.strip).eq("").all(axis=1)
    return blank


def _stripped(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return column.str.strip()
    return column.map(lambda x: x.strip() if isinstance(x, str) else x)


def _read_with_header(read: Any, rows: layout.Grid, first: int) -> pd.DataFrame:
    if first >= len(rows):
        raise ValueError(f"header is row {first + 1}, but there are only {len(rows)}")
    if twice := [name for name, count in Counter(rows[first]).items() if name and count > 1]:
        raise ValueError(f"two columns are named {twice[0]!r}, in row {first + 1}")
    # QIIME 2 has a row of types under its header.
    skipped = [*range(first), *(i for i, row in enumerate(rows) if "#q2:types" in row[:1])]
    body = itertools.zip_longest(*rows[first + 1 :], fillvalue="")
    columns = zip(rows[first], body, strict=False)
    codes = [name for name, cells in columns if name and layout.are_codes(cells)]
    read = partial(
        read,
        skiprows=skipped,
        dtype=dict.fromkeys(codes, str),
        keep_default_na=False,
        na_values=_MISSING,
    )
    table = read()
    if not isinstance(table.index, pd.RangeIndex):
        # R writes no heading over the rows' names. Other programs end each row with a separator.
        if table.iloc[:, -1].isna().all():
            table = read(index_col=False)
        elif table.index.nlevels == 1 and table.index.is_unique and table.shape[1] > 1:
            table = table.reset_index(names="Unnamed: 0")
        else:
            raise ValueError(
                f"the rows have more fields than the header in row {first + 1}. Put text that "
                "holds the separator in quotes, or give the header's row, as in header=3"
            )
    if table.isna().all(axis=1).any():
        # A row of NA is missing data, which a model must refuse, and not a blank row.
        table = table[~_blank_rows(read(dtype=str, na_values=[]).fillna(""))]
        whole = [name for name in table.select_dtypes(float) if (table[name] % 1 == 0).all()]
        table = table.astype({x: int for x in whole if table[x].abs().max() < 2**53})
    table = table.rename(columns=lambda name: str(name).strip()).reset_index(drop=True)
    unnamed = table.columns.str.fullmatch(r"Unnamed: \d+|")
    empty = unnamed & table.isna().all().to_numpy()
    if unnamed[~empty][1:].any():
        raise ValueError(
            f"row {first + 1} must name every column but the first. If the header is another row, "
            "give its number, as in header=3"
        )
    table = table.loc[:, ~empty].copy()
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = _stripped(table[name])
    return table.astype({name: "category" for name in codes if name in table})


def _read_delimited(
    path: Path, header: int | None, separator: str | None, decimal: str | None, encoding: str
) -> pd.DataFrame:
    sample = read_text(path, encoding, layout.SAMPLE_SIZE)
    if "\0" in sample:
        raise ValueError("it is not plain text. For Excel's Unicode Text, give encoding='utf-16'")
    stated = re.match(r"(?i)sep=(.)\n", sample)
    separator = separator or (stated[1] if stated else layout.guess_separator(sample))
    rows = layout.first_rows(sample[stated.end() - 1 :] if stated else sample, separator)
    first = layout.find_header(rows) if header is None else header - 1
    decimal = decimal or layout.guess_decimal(rows[first + 1 :], separator)
    options = {
        "sep": separator,
        "encoding": encoding,
        "skipinitialspace": True,
        "low_memory": False,
    }
    read = partial(pd.read_csv, path, decimal=decimal, **options)  # type: ignore[call-overload]
    table = _read_with_header(read, rows, first)
    cells = {
        x: table[x].dropna().astype(str)
        for x in table.select_dtypes(exclude=["number", "bool", "category"])
    }
    if any(texts.str.contains("\n", regex=False).any() for texts in cells.values()):
        _check_quotes(path, separator, encoding)
    for name, texts in cells.items():
        if all(re.fullmatch(layout.NUMBER[decimal], x) and re.search(r"\d", x) for x in texts):
            digits = texts.astype(object).str.replace(rf"[^\deE+\-{decimal}]", "", regex=True)
            table[name] = pd.to_numeric(digits.str.replace(decimal, "."), errors="coerce")
    return table


def _read_excel(path: Path, sheet: str | None, header: int | None) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        check_file_size(
            sum(x.file_size for x in archive.infolist()), MAX_BYTES // 8, "bytes unpacked"
        )
    with pd.ExcelFile(path, engine="openpyxl") as file:
        sheets = {x.title: x for x in file.book.worksheets}
        if sheet is None:
            used = [
                name
                for name, x in sheets.items()
                if any(map(any, x.iter_rows(max_row=50, max_col=50, values_only=True)))
            ]
            if len(used) > 1:
                raise ValueError(f"it has the sheets {used}. Choose one, as in sheet={used[0]!r}")
            sheet = [*used, *sheets][0]
        check_names([sheet], sheets, "sheet")
        check_file_size(
            (sheets[sheet].max_row or 1) * (sheets[sheet].max_column or 1), MAX_SHEET_CELLS, "cells"
        )
        start = pd.read_excel(file, sheet, header=None, nrows=50, dtype=str, keep_default_na=False)
        rows = start.fillna("").map(str.strip).to_numpy().tolist()
        first = layout.find_header(rows) if header is None else header - 1
        return _read_with_header(partial(pd.read_excel, file, sheet), rows, first)


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    claimed = parquet.read_metadata(path)
    check_file_size(claimed.num_rows * claimed.num_columns, MAX_CELLS, "cells")
    return pd.read_parquet(path)


def _read_json_lines(path: Path, encoding: str) -> pd.DataFrame:
    records, text = [], read_text(path, encoding)
    if text.lstrip().startswith("["):
        return pd.DataFrame(json.loads(text))
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [dict(json.loads(line).items())] if line.strip() else []
        except (ValueError, AttributeError):
            raise ValueError(f"line {number} is not one JSON object: {line[:60]!r}") from None
    return pd.DataFrame(records)


def read_table(
    path: str | PathLike[str],
    *,
    sheet: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a table from Excel, Parquet or JSON Lines, by its suffix, or else from delimited text.

    Titles above the header, blank rows and stray spaces are left out.

    Parameters
    ----------
    sheet
        The name of a workbook's sheet, if several are in use.
    header
        The row that names the columns, counting from 1. By default it is the first that fills more
        than half of the table's width.
    separator, decimal
        By default they are told from the contents.
    encoding
        That of a text file.
    """
    path, suffix = Path(path), suffix_of(Path(path))
    path.stat()  # A missing file gets the usual error.
    if header is not None:
        check_whole("header", header, 1)
    check_names([decimal], [None, ".", ","], "decimal mark")
    try:
        if suffix == ".xls":
            raise ValueError("save this old kind of workbook as .xlsx or CSV")
        if suffix == ".h5ad":
            raise ValueError("read it with anndata.read_h5ad, and fit that")
        if suffix in (".xlsx", ".xlsm"):
            return _read_excel(path, sheet, header)
        if suffix == ".parquet":
            return _read_parquet(path)
        if suffix in (".json", ".jsonl", ".ndjson"):
            return _read_json_lines(path, encoding)
        return _read_delimited(path, header, separator, decimal, encoding)
    except (ValueError, KeyError, EOFError, csv.Error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from None
