"""Corpora from files of raw text: a table's column, a folder, or lines."""

import inspect
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyax.data.corpus import Corpus
from polyax.data.files import read_whole_file
from polyax.data.names import with_names
from polyax.data.table_files import read_table
from polyax.data.texts import from_texts
from polyax.priors.names import check_names


def _text_column(table: pd.DataFrame) -> Any:
    """Take the column whose entries are by far the longest."""
    each = table.head(1000).map(lambda x: len(x) if isinstance(x, str | list | np.ndarray) else 0)
    sizes = each.mean().sort_values(ascending=False)
    if sizes.empty or sizes.iloc[0] <= max(12, 3 * sizes.iloc[1:2].sum()):
        raise ValueError(
            f"say which column holds the texts, with text=, among {list(table.columns)!s:.300}"
        )
    return sizes.index[0]


def _read_folder(
    path: Path, metadata: pd.DataFrame | None, encoding: str
) -> tuple[list[str], pd.DataFrame]:
    every = (x.relative_to(path) for x in path.rglob("*") if x.suffix.lower() in (".txt", ".md"))
    files = sorted(x for x in every if not any(part.startswith(".") for part in x.parts))
    if not files:
        raise ValueError(f"{path} holds no .txt or .md files")
    index = pd.Index([x.as_posix() for x in files], name="file")
    folders = [x.parent.as_posix() for x in files]
    table = pd.DataFrame({"folder": folders} if len(set(folders)) > 1 else {}, index)
    if metadata is not None:
        names = (
            metadata.iloc[:, 0].astype(str) if metadata.index.dtype.kind == "i" else metadata.index
        )
        rows = {name: row for row, name in enumerate(names)}
        found = [rows.get(x.as_posix(), rows.get(x.with_suffix("").as_posix())) for x in files]
        if None in found or len(rows) < len(names):
            which = index[found.index(None)] if None in found else "each file"
            raise ValueError(f"the first column of the metadata must name {which!s} once")
        table = metadata.iloc[found].set_axis(index).drop(columns="file", errors="ignore")  # type: ignore[index]
    return [read_whole_file(path / x, encoding) for x in files], table


def read_texts(
    path: str | PathLike[str], text: str | None = None, *, metadata: Any = None, **options: Any
) -> Corpus:
    """Count the words of a table's column, of a folder's .txt files, or of a .txt file's lines.

    Parameters
    ----------
    text
        The column of texts. By default it is the one that is by far the longest. The other columns
        become the metadata. A folder's has each ``file``, and its ``folder`` if there are several.
    metadata
        For a folder, a table or its file, whose first column names the files. For lines, a row for
        each.
    **options
        Those of `from_texts` and `read_table`.
    """
    path, of_file = Path(path), list(inspect.signature(read_table).parameters)[1:]
    check_names(options, [*list(inspect.signature(from_texts).parameters)[2:], *of_file], "option")
    reading = {name: options.pop(name) for name in of_file if name in options}
    encoding = reading.get("encoding", "utf-8")
    metadata = read_table(metadata, **reading) if isinstance(metadata, str | PathLike) else metadata
    if path.is_dir():
        return from_texts(*_read_folder(path, metadata, encoding), **options)
    if path.suffix.lower() == ".txt" and text is None:
        lines = read_whole_file(path, encoding).rstrip("\n").split("\n")
        if not all("\t" in line for line in lines[:2]):
            return from_texts(lines, metadata, **options)
    if metadata is not None:
        raise ValueError("a table's other columns are its metadata, so leave metadata out")
    table = with_names(read_table(path, **reading), [text] if text else [])
    try:
        check_names([text := text or _text_column(table)], table.columns, "column of texts")
        return from_texts(table[text], table.drop(columns=text), **options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
