"""Data frames from files, as people really save them."""

import csv
import gzip
import io
import itertools
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from polyax.priors.hyperparameters import check_whole
from polyax.priors.spec import check_names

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
MAX_BYTES, MAX_CELLS, MAX_SHEET_CELLS = 32_000_000_000, 2_000_000_000, 100_000_000
# The layout of a file is told from this many of its first characters and rows.
_SAMPLE_SIZE, _SAMPLE_ROWS = 2**22, 2000
# A number under each decimal mark, with or without marks between its thousands.
_NUMBER = {
    mark: rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other} '\xa0\u202f]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    for mark, other in (".,", ",.")
}
# pandas would add "None" and "null", which are as often a level or a word.
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL"]
Grid = Sequence[Sequence[str]]


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _check_size(size: float, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"it has {size:,.0f} {unit}; the limit is {limit:,}")


def read_text(path: Path, encoding: str = "utf-8", size: int = -1) -> str:
    """Read a file, through gzip if it is named so, and without any byte-order mark."""
    _check_size(path.stat().st_size, MAX_BYTES, "bytes")
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            return file.read(size).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise ValueError(
            f"it is not {encoding.upper()} text, or is gzipped but not named .gz. "
            "Save it as UTF-8, or give its encoding, such as encoding='cp1252' or 'utf-16'"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"it is not a whole gzip file: {error}") from None


def read_whole_file(path: Path, encoding: str) -> str:
    """Apply `read_text`, and name the file in any error."""
    try:
        return read_text(path, encoding)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _width(row: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


@contextmanager
def _long_fields() -> Iterator[None]:
    """A speech is longer than the csv module expects."""
    limit = csv.field_size_limit(2**30)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _rows(sample: str, separator: str) -> Grid:
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    with _long_fields():
        return [[cell.strip() for cell in row] for row in itertools.islice(reader, _SAMPLE_ROWS)]


def _guess_separator(sample: str) -> str:
    """Take the one that gives the most rows equally many fields. A comma loses a tie."""

    def evenness(separator: str) -> float:
        sizes = Counter(len(row) for row in _rows(sample, separator) if any(row))
        usual = max((count for size, count in sizes.items() if size > 1), default=0)
        return usual / max(1, sizes.total())

    if re.match(r'"[^"]*"( "[^"]*")+\n', sample):
        return " "  # As R's write.table has it.
    best = max("\t;,|", key=evenness)
    one_column = evenness(best) <= 0.5 or (best == "," and _is_column_of_decimals(sample))
    return "\x1f" if one_column and best not in sample.strip().partition("\n")[0] else best


def _is_column_of_decimals(sample: str) -> bool:
    return all(re.fullmatch(_NUMBER[","], x.strip()) for x in sample.strip().split("\n")[1:-1])


def _find_header(rows: Grid) -> int:
    """Pass over blank rows and titles, which fill at most half of the table's width."""
    starts = ([*map(bool, row)].index(True) for row in rows if sum(map(bool, row)) > 1)
    margin = min(starts, default=0)
    widths = sorted(filter(None, map(_width, rows)))
    if not widths:
        raise ValueError("it is empty")
    usual = widths[len(widths) * 3 // 4]
    first = next(i for i, row in enumerate(rows) if 2 * _width(row) > usual + margin)
    cells = rows[first][: _width(rows[first])]
    # Numbers that count up evenly, such as years, do name columns.
    if all(re.fullmatch(r"[+-]?\d*[.,]?\d+", x) for x in cells):
        steps = (
            {int(b) - int(a) for a, b in itertools.pairwise(cells)}
            if "".join(cells).isdigit()
            else set()
        )
        if len(steps) != 1 or len(cells) < 3:
            raise ValueError(
                f"row {first + 1} is the first that is as wide as the table, but holds only "
                "numbers. Add a header, or say which row it is, as in header=1"
            )
    return first


def _guess_decimal(rows: Grid, separator: str) -> str:
    cells = {x for row in rows for x in row if len(x) < 40 and re.search(r"\d[.,]|[.,]\d", x)}
    point, comma = ({x for x in cells if re.fullmatch(_NUMBER[mark], x)} for mark in ".,")
    if point != comma:
        return "," if len(comma - point) > len(point - comma) else "."
    usual = "," if separator == ";" else "."
    if separator != "," and (doubtful := sorted(x for x in point if usual not in x)):
        raise ValueError(
            f"{doubtful[0]!r} could be a fraction or thousands. Say which mark is the decimal one, "
            "with decimal='.' or decimal=','"
        )
    return usual


def _are_codes(cells: Sequence[str]) -> bool:
    """Say whether these would lose something as numbers, as 007 would, or 1.1 beside 1.10."""
    distinct = set(cells) - {""}
    if not distinct or not all(re.fullmatch(r"\d+(\.\d+)?", x) for x in distinct):
        return False
    merged = len(distinct) == len(cells) > len({*map(float, distinct)}) and all(
        "." in x for x in distinct
    )
    return merged or any(re.match(r"0\d", x) for x in distinct)


def _check_quotes(path: Path, separator: str, encoding: str) -> None:
    """A quotation mark that opens a cell and is not closed would swallow the rows after it."""
    reader = csv.reader(io.StringIO(read_text(path, encoding)), delimiter=separator, strict=True)
    last = 0
    with _long_fields():
        try:
            for _ in reader:
                last = reader.line_num
        except csv.Error:
            raise ValueError(
                f"a cell in line {last + 1} starts with a quotation mark, but does not end with "
                "one. Put the whole cell in quotes, and double those inside it"
            ) from None


def _read_with_header(read: Any, rows: Grid, first: int) -> pd.DataFrame:
    if first >= len(rows):
        raise ValueError(f"header is row {first + 1}, but there are only {len(rows)}")
    if twice := [name for name, count in Counter(rows[first]).items() if name and count > 1]:
        raise ValueError(f"two columns are named {twice[0]!r}, in row {first + 1}")
    # QIIME 2 has a row of types under its header.
    skipped = [*range(first), *(i for i, row in enumerate(rows) if "#q2:types" in row[:1])]
    body = itertools.zip_longest(*rows[first + 1 :], fillvalue="")
    columns = zip(rows[first], body, strict=False)
    codes = [name for name, cells in columns if name and _are_codes(cells)]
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
        cells = read(dtype=str, na_values=[]).fillna("")
        filled = cells.map(str.strip).ne("").any(axis=1).to_numpy()
        table = table[filled]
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
        table[name] = table[name].map(lambda x: x.strip() if isinstance(x, str) else x)
    return table.astype({name: "category" for name in codes if name in table})


def _read_delimited(
    path: Path, header: int | None, separator: str | None, decimal: str | None, encoding: str
) -> pd.DataFrame:
    sample = read_text(path, encoding, _SAMPLE_SIZE)
    if "\0" in sample:
        raise ValueError("it is not plain text. For Excel's Unicode Text, give encoding='utf-16'")
    stated = re.match(r"(?i)sep=(.)\n", sample)
    separator = separator or (stated[1] if stated else _guess_separator(sample))
    rows = _rows(sample[stated.end() - 1 :] if stated else sample, separator)
    first = _find_header(rows) if header is None else header - 1
    decimal = decimal or _guess_decimal(rows[first + 1 :], separator)
    options = {
        "sep": separator,
        "encoding": encoding,
        "skipinitialspace": True,
        "low_memory": False,
    }
    read = partial(pd.read_csv, path, decimal=decimal, **options)  # type: ignore[call-overload]
    table = _read_with_header(read, rows, first)
    cells = {
        x: table[x].dropna().astype(str).astype(object)
        for x in table.select_dtypes(exclude=["number", "bool", "category"])
    }
    if any("\n" in x for texts in cells.values() for x in texts):
        _check_quotes(path, separator, encoding)
    for name, texts in cells.items():
        if all(re.fullmatch(_NUMBER[decimal], x) and re.search(r"\d", x) for x in texts):
            digits = texts.str.replace(rf"[^\deE+\-{decimal}]", "", regex=True)
            table[name] = pd.to_numeric(digits.str.replace(decimal, "."), errors="coerce")
    return table


def _read_excel(path: Path, sheet: str | None, header: int | None) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(x.file_size for x in archive.infolist()), MAX_BYTES // 8, "bytes unpacked")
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
        _check_size(
            (sheets[sheet].max_row or 1) * (sheets[sheet].max_column or 1), MAX_SHEET_CELLS, "cells"
        )
        start = pd.read_excel(file, sheet, header=None, nrows=50, dtype=str, keep_default_na=False)
        rows = start.fillna("").map(str.strip).to_numpy().tolist()
        first = _find_header(rows) if header is None else header - 1
        return _read_with_header(partial(pd.read_excel, file, sheet), rows, first)


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    claimed = parquet.read_metadata(path)
    _check_size(claimed.num_rows * claimed.num_columns, MAX_CELLS, "cells")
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
